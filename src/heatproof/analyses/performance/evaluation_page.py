"""The tables of performance: by split, by class, by patient, by subgroup and by training."""

from collections.abc import Iterator, Sequence
from typing import Any

from heatproof.analyses.performance import answer_page
from heatproof.analyses.performance.answer_page import spelt, title
from heatproof.analyses.performance.curves_page import curves
from heatproof.analyses.performance.results import (
    BY_COLUMN,
    BY_PATIENT,
    ENSEMBLE,
    LEAKAGE,
    OVER_CLASSES,
    TRAINING,
    EvaluateResults,
    Evaluation,
    figure_of,
    own_columns,
    without_leaks,
)
from heatproof.analyses.performance.subgroups import FEWEST, GAP_METRICS
from heatproof.data.splits import is_validation
from heatproof.files import typed
from heatproof.metrics import BY_NAME
from heatproof.report.blocks import Block, Finding, Fold, Heading, Section, Text, table
from heatproof.report.page import Page
from heatproof.report.source import Source
from heatproof.report.words import (
    MISSING,
    Entry,
    capital,
    counted,
    known,
    listed,
    number,
    precise,
    sentences,
)

_MAIN = ("auroc", "sensitivity", "specificity", "ppv")
_FURTHER = (
    ("average_precision", "npv", "f1", "accuracy"),
    ("balanced_accuracy", "brier", "calibration_slope", "calibration_intercept"),
)
_OVERALL = ("auroc", "accuracy", "balanced_accuracy", "brier")
_MOST_GAPS = 12
# Beyond these log odds, a probability is too near 0 or 1 to print.
_ROUNDED_AWAY = 14


def section(source: Source) -> Section | None:
    if not source.summary.get("evaluate"):
        return None
    results = typed(EvaluateResults, source.summary)
    about, figures = results.evaluate, results.performance
    positive = about.positive_class
    parts = list(_parts(figures, about))
    overall = _OVERALL if about.exclusive and not positive else _MAIN
    rows = [(name, part[positive] if positive else part) for name, part in parts]
    first = f"For {positive}" if positive else "Images"
    blocks: list[Block] = [
        Text(
            "AUROC is how often an image of a class gets a higher probability than one that is "
            f"not: 0.5 is chance. {_decision(about)} Related images count as one in every interval."
        ),
        *(Finding("warning", text) for text in answer_page.concerns(results)),
        _table(first, rows, overall, _overall_note(about, positive)),
    ]
    if shortcut := answer_page.shortcut_warning(source.summary):
        blocks.append(Finding("warning", shortcut, label="Shortcut"))
    if positive:
        blocks.append(Fold("Further figures", [_table(first, rows, own) for own in _FURTHER]))
    else:
        blocks += _by_class(parts, about.classes)
    blocks += [
        Text("The run's paper folder has these figures as CSV, Markdown and LaTeX.", quiet=True),
        *curves(source, about, positive),
        *_subgroups(figures, about, positive),
        *_trainings(figures, about, overall, positive),
    ]
    return Section("performance", "Performance", blocks)


def _parts(figures: Entry, about: Evaluation) -> Iterator[tuple[str, Entry]]:
    for split in about.splits:
        name, own = split.split, figures[split.split]
        mark = "*" if about.operating_point is not None and is_validation(name) else ""
        if unseen := without_leaks(own):
            yield f"{name}{mark}, {split.images - split.leaked:,} without leaks", unseen
        yield f"{name}{mark}, {counted(split.images, 'image')}", own
        if BY_PATIENT in own:
            yield f"{name}{mark}, {counted(split.patients, 'patient')}", own[BY_PATIENT]


def _threshold(about: Evaluation) -> str:
    given = {value for value in about.thresholds if known(value)}
    cuts = [value for value in about.threshold_log_odds if known(value)]
    if len(given) != 1:
        return "a threshold of its own"
    if len(set(cuts)) == 1 and abs(cuts[0]) > _ROUNDED_AWAY:
        return f"log odds of {cuts[0]:.4g}"
    value = given.pop()
    return f"a probability of {precise(value) if value > 0.99 else format(value, '.3g')}"


def _decision(about: Evaluation) -> str:
    positive, at = about.positive_class, _threshold(about)
    subject = f"The class {positive}" if positive else "A finding"
    if (rule := about.operating_point) is not None:
        aim = "Youden's index" if isinstance(rule, str) else f"a sensitivity of {rule:g}"
        return (
            f"{subject} is called from {at}, chosen for {aim} on the validation split. That "
            "flatters the split's own sensitivity, specificity and the like, so it is marked *."
        )
    if any(map(known, about.thresholds)):
        return f"{subject} is called from {at}."
    return "Each image is called its most probable class."


def _overall_note(about: Evaluation, positive: str | None) -> str:
    mixed = [split.split for split in about.splits if split.mixed_patients]
    rule = "mean probability" if about.exclusive else "highest probability, and any label"
    where = "" if len(about.splits) == 1 else f" in {listed(mixed)}"
    if mixed:
        rule = "mean probability" if len(mixed) < len(about.splits) else ""
    return sentences(
        not positive and "Means over the classes that have images.",
        rule and any(s.patients for s in about.splits) and f"A patient has their {rule}.",
        mixed
        and f"Some patients' images{where} differ in class, so there a patient has a class, or is "
        "called so, if any image is.",
    )


def _table(
    first: str, rows: Sequence[tuple[str, Entry]], metrics: Sequence[str], note: str = ""
) -> Block:
    cells = [
        [name, *(spelt(figure_of(own, metric), metric) for metric in metrics)] for name, own in rows
    ]
    lacking = any(MISSING in row for row in cells)
    note = sentences(note, lacking and "A dash is undefined; the performance table says why.")
    return table([first, *(BY_NAME[metric].title for metric in metrics)], cells, note)


def _by_class(parts: list[tuple[str, Entry]], classes: list[str]) -> Iterator[Block]:
    yield Heading("By class")
    for place, (name, part) in enumerate(parts):
        rows = [(one, part[one]) for one in classes if one in part]
        rows.sort(key=lambda row: row[1]["auroc"]["estimate"] or 0)
        main = _table("Class", rows, _MAIN, f"{capital(name)}. Lowest AUROC first.")
        further = [_table("Class", rows, metrics) for metrics in _FURTHER]
        if place:
            yield Fold(capital(name), [main, *further])
        else:
            yield from (main, Fold("Further figures", further))


def _subgroups(figures: Entry, about: Evaluation, positive: str | None) -> Iterator[Block]:
    splits = {name: own_columns(own) for name, own in figures.items()}
    if not any(splits.values()):
        return
    yield Heading("Subgroups")
    yield Text(
        "Each group is set against the rest of its split, in AUROC, sensitivity and specificity; "
        "the other figures move with prevalence. A gap is named only if it stands after "
        f"correcting for all {counted(about.gap_tests, 'comparison')}."
    )
    texts = list(map(answer_page.gap_sentence, about.gaps))
    yield from (Finding("warning", text, label="Gap") for text in texts[:_MOST_GAPS])
    if rest := texts[_MOST_GAPS:]:
        yield Fold(counted(len(rest), "further gap"), [table(["Gap"], ([t] for t in rest))])
    few = {(e.split, e.column, e.number, e.class_) for e in about.too_few}
    note = f"Too few: under {FEWEST} unrelated images or patients have the class, or lack it."
    for split, columns in splits.items():
        for column, parts in columns.items():
            tables = [
                table(
                    ["Class", *parts],
                    (
                        [name]
                        + [
                            "too few to tell"
                            if (split, column, place, name) in few
                            else spelt(part[name][metric], metric)
                            for place, part in enumerate(parts.values(), start=1)
                        ]
                        for name in ([positive] if positive else about.classes)
                        if all(name in part for part in parts.values())
                    ),
                    note if few else "",
                    title=BY_NAME[metric].title,
                )
                for metric in GAP_METRICS
            ]
            yield Fold(f"By {column}" + ("" if split == "all" else f", in {split}"), [*tables])


def _trainings(
    figures: Entry, about: Evaluation, metrics: Sequence[str], positive: str | None
) -> Iterator[Block]:
    each = {name: own.get(BY_COLUMN, {}).get(TRAINING) for name, own in figures.items()}
    if about.folds or any(each.values()):
        yield Heading("Trainings")
    if about.folds:
        yield Text(f"Each image is predicted by the training that held it out: {_folds(about)}.")
    for split, trainings in each.items():
        if trainings:
            lead = about.lead
            rows = [(name, own[positive] if positive else own) for name, own in trainings.items()]
            low, high = about.ranges[split]
            spread = f"{capital(title(lead))} runs from {number(low)} to {number(high)} over them."
            note = sentences(positive and f"For {positive}.", spread)
            yield _table(f"On {split} images", rows, metrics, note)


def _folds(about: Evaluation) -> str:
    return listed((f"fold {e['fold']} by {e['training']}" for e in about.folds), 20)


def _procedure(summary: Entry) -> str:
    about = typed(Evaluation, summary["evaluate"])
    decision, positive = _decision(about).partition(" That ")[0], about.positive_class
    subject = f"the class {positive}" if positive else "each class"
    return (
        f"Discrimination, calibration and the figures at the decision were computed for {subject} "
        "against the rest, with 95% intervals from each metric's influence function, summed over "
        f"related images. {decision.replace(' is called ', ' was called ')}"
    )


def _numbered_values(splits: Entry) -> Entry:
    """A user's column may hold patients, and a training's name a path."""

    def numbered(column: str, parts: Entry) -> Entry:
        word = "training" if column == TRAINING else "value"
        return {
            name if column == LEAKAGE or (word, name) == (TRAINING, ENSEMBLE) else f"{word} {n}": p
            for n, (name, p) in enumerate(parts.items(), start=1)
        }

    return {
        name: {**own, BY_COLUMN: {c: numbered(c, p) for c, p in own.get(BY_COLUMN, {}).items()}}
        for name, own in classes_apart(splits).items()
    }


def classes_apart(splits: Entry) -> Entry:
    """Where a class is named like a metric, each gets a key, so that the class can be numbered."""

    def apart(part: Entry) -> Entry:
        own = dict(part)
        for name in (name for name in BY_NAME if "auroc" in part.get(name, ())):
            own[name] = {key: value for key, value in part[name].items() if key in BY_NAME}
            own[name + OVER_CLASSES] = {k: v for k, v in part[name].items() if k not in BY_NAME}
        if BY_PATIENT in part:
            own[BY_PATIENT] = apart(part[BY_PATIENT])
        if BY_COLUMN in part:
            own[BY_COLUMN] = {name: classes_apart(p) for name, p in part[BY_COLUMN].items()}
        return own

    return {name: apart(part) for name, part in splits.items()}


def _numbered_gaps(gaps: list[dict[str, Any]]) -> list[Entry]:
    return [g | {"value": f"value {g['number']}", "other": g["other"] and "value 2"} for g in gaps]


PAGE = Page(
    answers=[answer_page.performance, answer_page.fairness],
    sections=[section],
    procedures={"evaluate": _procedure},
    shareable={
        "evaluate": "classes lead operating_point splits.split folds.fold",
        "evaluate.concerns": "kind class metric",
        "evaluate.columns": "too_varied.column odd.column blank.column",
        "task": "kind",
        "evaluate.too_few": "split column class",
    },
    disguised={
        "performance": _numbered_values,
        "evaluate.gaps": _numbered_gaps,
        "evaluate.folds.training": lambda name: f"training {name.partition(':')[0]}",
    },
)
