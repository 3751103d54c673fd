"""The first screen's answers on two models."""

from heatproof.analyses.comparison.results import (
    AccuracyChange,
    CompareResults,
    Models,
)
from heatproof.files import typed
from heatproof.report.blocks import Status
from heatproof.report.page import Answer, why_not
from heatproof.report.words import (
    Entry,
    counted,
    direction,
    estimate,
    listed,
    number,
    percent,
    sentences,
)


def answers(summary: Entry) -> list[Answer]:
    models = typed(CompareResults, summary).models
    return [ask(summary, models) for ask in (_accuracy, _focus, _maps)] if models else []


def accuracy_change(models: Models, change: AccuracyChange) -> str:
    return (
        f"A is right on {percent(change.first, 1)} of {counted(change.images, 'image')} and "
        f"B on {percent(change.second, 1)}, a change of "
        f"{estimate(vars(change), 'difference', style='points')} points: "
        f"{models.newly_right:,} newly right and {models.newly_wrong:,} newly wrong."
    )


def _worse(models: Models) -> str:
    losses = [
        f"{one.class_} (from {percent(one.first)} to {percent(one.second)})" for one in models.worse
    ]
    return f"B gets clearly fewer cases right of {listed(losses)}." if losses else ""


def _unpaired(models: Models) -> str:
    first, second = models.unpaired
    if not first and not second:
        return ""
    return f"Left out: {counted(first, 'image')} that only A has, and {second:,} that only B has."


def _accuracy(summary: Entry, models: Models) -> Answer:
    topic = "Is B more accurate than A?"
    worse = _worse(models)
    if not models.accuracy:
        text = (
            f"Not measured: {why_not(summary, 'accuracy')} The models predict different classes "
            f"on {models.changed:,} of {counted(models.images, 'image')}."
        )
        level: Status = "serious" if worse else "unmeasured"
        return Answer(topic, level, sentences(worse, text), "Look at those images.", "predictions")
    outcomes: dict[int, tuple[Status, str]] = {
        1: ("good", "Yes."),
        0: ("info", "There is no clear difference."),
        -1: ("serious", "No, it is less accurate."),
    }
    status, verdict = outcomes[direction(vars(models.accuracy))]
    if worse and status != "serious":
        status, verdict = "serious", "Not for every class." if status == "good" else ""
    advice = "Look at the newly wrong images before B replaces A." if models.newly_wrong else ""
    return Answer(
        topic,
        status,
        sentences(verdict, worse, accuracy_change(models, models.accuracy), _unpaired(models)),
        advice,
        "predictions",
        figure="newly-wrong",
    )


def _focus(summary: Entry, models: Models) -> Answer:
    topic, changes = "Do B's heatmaps find the class better?", models.focus
    if not changes:
        text = f"Not measured: {why_not(summary, 'focus')}"
        return Answer(topic, "unmeasured", text, "", "not-run")
    first = changes[0]
    moved = {way: [c.method for c in changes if direction(vars(c)) == way] for way in (1, -1)}
    worse = [f"{one.class_} by {c.method}" for c in changes for one in c.worse]
    text = sentences(
        f"The Focus of {first.method} goes from {number(first.first)} to {number(first.second)}, "
        f"a change of {estimate(vars(first), 'difference', style='signed')}.",
        moved[1] and f"Clearly higher in B: {listed(moved[1])}.",
        moved[-1] and f"Clearly lower in B: {listed(moved[-1])}.",
        worse and f"By class, it is clearly lower for {listed(worse)}.",
        not moved[1] and not moved[-1] and not worse and "No change is clear.",
    )
    lost = moved[-1] or worse
    advice = "See which classes lost Focus, and search B for shortcuts." if lost else ""
    return Answer(topic, "warning" if lost else "info", text, advice, "heatmaps")


def map_likeness(maps: Entry) -> str:
    if not maps["images"]:
        return "The models never predict the same class, so their maps cannot be compared."
    return (
        f"Their {maps['method']} maps correlate at {estimate(maps, 'correlation')}, on the "
        f"{counted(maps['images'], 'image')} where both predict the same class."
    )


def _maps(summary: Entry, models: Models) -> Answer:
    topic, maps = "Do the models look at the same places?", models.maps
    if not maps:
        text = f"Not measured: {why_not(summary, 'maps')}"
        return Answer(topic, "unmeasured", text, "", "not-run")
    advice = "Two models can agree and both be wrong, if they learnt the same shortcut."
    status: Status = "info" if maps.images else "unmeasured"
    return Answer(topic, status, map_likeness(vars(maps)), advice, "heatmaps")
