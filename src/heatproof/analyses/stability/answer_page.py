"""The first screen's answers on stability and on the cases to review."""

from heatproof.analyses.stability.results import (
    MANY,
    STABLE_CORRELATION,
    Configuration,
    Stability,
    StabilityResults,
)
from heatproof.evidence.doubt_page import best_score
from heatproof.report.blocks import Status
from heatproof.report.page import Answer, unmeasured
from heatproof.report.words import Entry, counted, estimate, listed, number, sentences, significant
from heatproof.task import Task

# From this correlation, half of a map's variance is shared with another image's.
_ALIKE = 0.71
_UNTESTED = {
    "dropout": "dropout (--vary dropout)",
    "input": "small shifts (--vary input)",
    "weights": "another training (give --weights once for each)",
}


def stability(summary: Entry) -> Answer:
    topic = "How stable are the heatmaps?"
    if not (found := StabilityResults.of(summary)):
        return unmeasured(summary, topic, "uncertainty")
    method, against = found.shown.method, found.shown.warning
    entries = [entry for entry in found.stability if entry.method == method]
    measured = sorted((e for e in entries if e.map_correlation is not None), key=_held)
    if not measured:
        text = f"No {method} map could be compared with another: they are empty, or every pass "
        advice = "Try a lower --dropout, another --layer or another --method."
        return Answer(topic, "unmeasured", text + "changed the class.", advice, "stability")
    weakest, *others = measured
    control, (share, correlation) = weakest.control, _held(weakest)
    if control is not None and control >= STABLE_CORRELATION:
        text = (
            f"{method} gives nearly one map for every image: the maps of different images "
            f"correlate at {number(control)}. So it means nothing that they do not move."
        )
        advice = "Do not read them as explanations of single cases."
        return Answer(topic, "serious", text, advice, "stability")
    shaky = share < 1 - MANY or correlation < STABLE_CORRELATION
    hidden = [] if shaky else [text for entry in measured for text in _moving(summary, entry)]
    untested = [name for key, name in _UNTESTED.items() if all(e.source != key for e in entries)]
    quantity = Task.of_summary(summary).quantity
    rest = (f"{number(entry.map_correlation)} {entry.variation}" for entry in others)
    text = sentences(
        shaky and "They move.",
        hidden and f"They move for {listed(hidden)}.",
        f"The {method} map stays alike {weakest.variation} on {weakest.holding:,} of "
        f"{counted(weakest.images, 'image')}, with a mean correlation of "
        f"{estimate(vars(weakest), 'map_correlation')}.",
        weakest.unmeasured and f"On {weakest.unmeasured:,} it could not be measured.",
        others and f"The correlation is {listed(rest)}.",
        control is not None
        and f"Maps of different images reach {number(control)}"
        + (", so much of each map is the same for all." if control >= _ALIKE else "."),
        weakest.value_spread is not None
        and f"Over the passes, {quantity} has a mean SD of {significant(weakest.value_spread)}.",
        untested and f"Not tested: {listed(untested)}.",
        against and f"But {against}",
    )
    advice = "A map that does not move can still be wrong: an edge detector never moves."
    if against:
        advice = "Do not rely on these maps, whether they move or not."
    elif shaky or hidden:
        advice = "Do not read detail into a single map; see where it moves, case by case."
    status: Status = "warning" if shaky or hidden or against else "info"
    return Answer(topic, status, text, advice, "stability")


def _moving(summary: Entry, entry: Stability) -> list[str]:
    return [
        f"{summary['model']['classes'][one.place]} ({one.images - one.holding:,} of "
        f"{counted(one.images, 'map')} {entry.variation})"
        for one in entry.moving_classes
    ]


def _held(entry: Stability) -> tuple[float, float]:
    return entry.holding / entry.images, entry.map_correlation or 0


def flips(entry: Configuration) -> str:
    moved = entry.maps["unstable"]["kept"]
    return (
        f"Of {counted(entry.images, 'image')} tested {entry.variation}, the predicted class "
        f"changes on {entry.flipped:,}"
        + (f", and on {moved:,} more only the map moves." if moved else ".")
    )


def cases(summary: Entry) -> Answer:
    topic = "Which cases should be reviewed?"
    if not (found := StabilityResults.of(summary)):
        return unmeasured(summary, topic, "uncertainty")
    entry, ranking = found.shown, found.errors_found
    if entry.flipped is None:
        text = sentences(
            "Where there are labels, the list of cases has the largest errors first.",
            Task.of_summary(summary).without_classes("A threshold for review"),
        )
        return Answer(topic, "info", text, "", "cases")
    score = best_score(ranking) if ranking else "Which score finds the errors was not measured."
    advice = sentences(
        "Work down the list of cases: errors come first, then changed and unsure predictions.",
        "`heatproof review` sets a threshold for new images.",
    )
    status: Status = "warning" if entry.flipped > MANY * entry.images else "info"
    return Answer(topic, status, sentences(flips(entry), score), advice, "cases")
