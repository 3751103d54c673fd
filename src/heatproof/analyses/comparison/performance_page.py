"""Does B do better than A? A class that is lost counts for more than any overall figure."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from heatproof.agreement import OF_GRADES, OF_NUMBERS
from heatproof.analyses.comparison.changes import (
    Paired,
    Sample,
    is_clear_fall,
    of_predictions,
    samples,
)
from heatproof.evidence.figures import BY_NAME
from heatproof.metrics import METRICS
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Fold, Section, Status, Text, table
from heatproof.report.page import Action, Answer, Harm, why_not
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry, known, listed, sentences

BETTER = Question("performance", "Performance", "Does B do better than A?")

_CHART, _CHARTED, _MOST_LOSSES = "accuracy-changes", 12, 3
_OUTCOMES: dict[int, tuple[Status, str]] = {
    1: ("good", "B does better"),
    0: ("info", "No clear difference"),
    -1: ("serious", "B does worse"),
}
_BY_CLASS = ("auroc", "sensitivity", "specificity", "ppv")


@dataclass(frozen=True)
class _Outcome:
    """`overall` has the figure that decides first. `lost` has the sensitivities that clearly
    fall, and `dropped` the classes that only A ever predicts."""

    overall: list[Paired]
    lost: dict[str, Paired]
    dropped: list[str]
    remark: str = ""


def _classes(about: Entry) -> list[str]:
    return [] if about.get("kind") == "number" else list(about["classes"])


def _positive(about: Entry) -> str | None:
    """The one class that says it all, if there is one."""
    classes, place = _classes(about), about.get("positive")
    is_single = len(classes) == (2 if about.get("exclusive") else 1)
    return (
        classes[place]
        if is_single and place is not None and about.get("kind") != "grades"
        else None
    )


def _outcome(summary: Entry) -> _Outcome | None:
    """Of `evaluate` where both runs have it, so that the figures are those of their own reports."""
    if about := summary.get("evaluate"):
        return _of_evaluations(about, samples(summary))
    if models := summary.get("models"):
        accuracy = models.get("accuracy")
        lost = {one["class"]: of_predictions(one) for one in models.get("worse", ())}
        remark = "" if accuracy else f"Accuracy was not compared: {why_not(summary, 'accuracy')}"
        return _Outcome([of_predictions(accuracy)] if accuracy else [], lost, [], remark)
    return None


def _of_evaluations(about: Entry, scored: list[Sample]) -> _Outcome:
    first, classes, positive = scored[0], _classes(about), _positive(about)
    lost: dict[str, Paired] = {}
    for sample in (one for one in scored if not one.of_patients):
        for name in classes:
            among = 1 if name == positive else len(classes)
            if name not in lost and is_clear_fall(sample.figures[name]["sensitivity"], among):
                lost[name] = sample.paired("sensitivity", name)
    ppvs = {name: first.figures[name]["ppv"] for name in classes}
    dropped = [
        name for name, ppv in ppvs.items() if known(ppv["first"]) and not known(ppv["second"])
    ]
    overall = [first.paired(about["lead"], positive if about["lead"] == "auroc" else None)]
    if about.get("exclusive") and about.get("kind") != "grades" and about["lead"] != "accuracy":
        overall.append(first.paired("accuracy"))
    ranked = classes if about.get("has_probabilities", True) and len(classes) > 1 else []
    lower = [name for name in ranked if first.paired("auroc", name).trend < 0]
    is_mirrored = about.get("exclusive") and len(classes) == 2
    gone = [name for name in dropped if name in lost]
    remark = sentences(
        gone and f"B never predicts {listed(gone)}.",
        positive and positive not in lost and f"The {first.paired('sensitivity', positive)}.",
        lower and not is_mirrored and f"AUROC is lower in B for {listed(lower, 5)}.",
        lower and len(classes) > 5 and "Among many classes, a few differ by chance alone.",
    )
    return _Outcome(overall, lost, dropped, remark)


def answer(summary: Entry) -> Answer | None:
    if not (found := _outcome(summary)):
        return None
    actions = sorted(_actions(summary, found), key=lambda action: action.urgency)
    status, line = _OUTCOMES[found.overall[0].trend] if found.overall else ("unmeasured", "")
    if actions:
        line = line if status == "serious" else "B is worse in some respects"
        status = actions[0].status
    text = sentences(
        found.overall and f"On {found.overall[0].a.sample}, {found.overall[0]}.",
        *(f"The {one}." for one in found.overall[1:]),
        len(found.lost) > _MOST_LOSSES and f"B clearly finds less of {listed(found.lost)}.",
        found.remark,
    )
    return Answer(BETTER, status, line, text, actions)


def _actions(summary: Entry, found: _Outcome) -> Iterator[Action]:
    healthy = summary.get("healthy_classes", ())
    lost = sorted(
        found.lost.items(), key=lambda one: (one[0] in healthy, one[1].change.estimate.mean)
    )
    for name, one in lost[:_MOST_LOSSES]:
        is_ill = name not in healthy
        yield Action(
            Harm.MISSED if is_ill else Harm.OTHER,
            "serious" if is_ill else "warning",
            f"B finds only {one.b} of {name} cases; A found {one.a}.",
            "Keep A until B finds them again."
            if is_ill
            else "Weigh these errors against any gain.",
            one.b,
            _CHART,
            "newly-wrong",
            f"That is a change of {one.gap}.",
            -one.change.estimate.mean,
        )
    if dropped := [name for name in found.dropped if name not in found.lost]:
        sentence = f"B never predicts {listed(dropped, 3)}, and A does."
        yield Action(Harm.MISSED, "warning", sentence, "Check B's threshold.", picture=_CHART)
    if worse := next((one for one in found.overall if one.trend < 0), None):
        yield Action(
            Harm.MISSED,
            "serious",
            f"B's {worse.a.measure} is {worse.b}, clearly worse than A's {worse.a}.",
            "See what B now gets wrong.",
            worse.b,
            picture="newly-wrong",
            cases="newly-wrong",
        )


def section(source: Source) -> Section | None:
    if not (found := _outcome(source.summary)):
        return None
    about, scored = source.summary.get("evaluate"), samples(source.summary)
    if about:
        classes = {name: scored[0].paired("sensitivity", name) for name in _classes(about)}
        sample, tables = scored[0].name, list(_tables(about, scored))
    elif source.has("class_changes"):
        rows = source.table("class_changes").to_dict("records")
        classes = {row["class"]: of_predictions(row) for row in rows}
        sample = f"the {sum(row['images'] for row in rows):,} labelled images"
        tables = [Fold("By class", [_table("Sensitivity for", classes)])]
    else:
        return None
    return Section(BETTER, [*_chart(classes, sample, found), *tables])


def _chart(classes: dict[str, Paired], sample: str, found: _Outcome) -> list[Block]:
    measured = {name: one for name, one in classes.items() if known(one.change.estimate.mean)}
    order = sorted(measured, key=lambda name: measured[name].change.estimate.mean)
    if not (rows := {name: measured[name].b for name in order[:_CHARTED]}):
        return []
    caption = sentences(
        f"On {sample}, the greatest loss first.",
        found.lost and "Orange marks a loss that chance does not explain.",
        len(order) > len(rows) and f"{len(rows)} of {len(order):,} classes.",
    )
    x = "Share of the class's cases that the model gets right (sensitivity)"
    draw = partial(charts.pairs, rows, ("A", "B"), x, marked=found.lost)
    return [Chart(_CHART, "What each model finds, by class", caption, draw)]


def _table(first: str, rows: dict[str, Paired], note: str = "") -> Block:
    cells = ([name, one.a, one.b, one.gap] for name, one in rows.items())
    return table([first, "A", "B", "B less A"], cells, note, file="tables/performance_changes.csv")


def _tables(about: Entry, scored: list[Sample]) -> Iterator[Block]:
    positive, kind = _positive(about), about.get("kind")
    if kind == "number":
        metrics = [metric.name for metric in OF_NUMBERS if not metric.name.endswith("_of_mean")]
        note = "A lower error is better; so are a slope nearer 1 and a bias nearer 0."
    else:
        metrics = [metric.name for metric in OF_GRADES if kind == "grades"]
        metrics += [
            m.name for m in METRICS if m.at_decision or about.get("has_probabilities", True)
        ]
        note = f"For {positive}." if positive else "Means over the classes that have images."
        if not positive:  # Those of the classes cancel out.
            metrics = [name for name in metrics if name != "calibration_intercept"]
        if "brier" in metrics:
            note += " A lower Brier score is better, and so is a slope nearer 1."
    for place, sample in enumerate(scored):
        rows = {BY_NAME[name].title: sample.paired(name, positive) for name in metrics}
        blocks = [_table("Measure", rows, note)]
        for metric in () if positive else (name for name in _BY_CLASS if name in metrics):
            rows = {name: sample.paired(metric, name) for name in _classes(about)}
            blocks.append(Fold(f"{BY_NAME[metric].title} by class", [_table("Class", rows)]))
        if kind == "number" and not place:
            yield from blocks
        else:
            yield Fold(f"Every figure, on {sample.name}", blocks)
    yield Text("Both models are scored on the same images, and related images count as one.", True)
