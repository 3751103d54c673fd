"""The tables of performance: by split, by class, by patient, by subgroup and by training."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from heatproof.analyses.performance import (
    answer_page,
    external_page,
    misses_page,
    number_page,
    subgroups_page,
)
from heatproof.analyses.performance.curves_page import curves
from heatproof.analyses.performance.results import (
    ENSEMBLE,
    EvaluateResults,
    Evaluation,
)
from heatproof.analyses.performance.subgroups import ERRORS
from heatproof.data.splits import is_validation
from heatproof.evidence.figures import (
    BY_COLUMN,
    BY_NAME,
    BY_PATIENT,
    LEAKAGE,
    TRAINING,
    classes_apart,
    figure_of,
    quantity,
    spelt,
    split_word,
    title,
    without_leaks,
)
from heatproof.evidence.shift.page import SHAREABLE
from heatproof.files import typed
from heatproof.flags import several
from heatproof.report import charts
from heatproof.report.blocks import (
    Beside,
    Block,
    Chart,
    Fold,
    Section,
    Tabulation,
    Text,
    table,
)
from heatproof.report.page import Page
from heatproof.report.quantity import Quantity
from heatproof.report.questions import PERFORMANCE
from heatproof.report.source import Source
from heatproof.report.words import (
    MISSING,
    Entry,
    capital,
    counted,
    known,
    listed,
    precise,
    sentences,
)
from heatproof.stats import Estimate

_MAIN = ("auroc", "sensitivity", "specificity", "ppv")
_FURTHER = (
    ("average_precision", "npv", "f1", "accuracy"),
    ("balanced_accuracy", "brier", "calibration_slope", "calibration_intercept"),
)
_OVERALL = ("auroc", "accuracy", "balanced_accuracy", "brier")
_OF_GRADES = ("kappa", "grade_error", "accuracy", "balanced_accuracy")
_DECIDED = ("sensitivity", "specificity", "ppv", "npv")
_MOST_IN_CHART = 20
# Beyond these log odds, a probability is too near 0 or 1 to print.
_ROUNDED_AWAY = 14


def section(source: Source) -> Section | None:
    if not source.summary.get("evaluate"):
        return None
    results = typed(EvaluateResults, source.summary)
    about, first = results.evaluate, results.evaluate.splits[0]
    if about.kind == "number":
        blocks, misses = number_page.plots(source, results), []
    else:
        matrix = (
            misses_page.confusion(source, first.split, about.classes) if about.exclusive else []
        )
        blocks = [Beside([_each_class(results), *matrix])]
        misses = list(misses_page.blocks(source, first.split))
    blocks += [*misses, *subgroups_page.gap_blocks(source, results)]
    answers = (answer for ask in PAGE.answers for answer in several(ask(source.summary)))
    proves = any(one.picture == "splits" for answer in answers for one in answer.actions)
    if proves or len(about.splits) > 1 or first.partly_leaked:
        blocks.append(external_page.splits_chart(source.summary, about))
    blocks += [
        Fold("All figures, for a paper", list(_tables(results))),
        *curves(source, about),
        *subgroups_page.fold(results),
        *external_page.shifts(source, about),
    ]
    if trainings := list(_trainings(results.performance, about)):
        blocks.append(Fold("Trainings", trainings))
    blocks.sort(key=lambda block: isinstance(block, Fold))
    return Section(PERFORMANCE, blocks, first=True)


def _each_class(results: EvaluateResults) -> Chart:
    """How much of each class is found; of several findings, how well each is told apart."""
    about, figures = results.evaluate, results.quoted()
    metric = "sensitivity" if about.exclusive or about.positive_class else "auroc"
    each = {name: quantity(figures[name][metric], metric, name) for name in about.classes}
    measured = [name for name in each if known(each[name].estimate.mean)] or about.classes
    lowest = sorted(measured, key=lambda name: each[name].estimate.mean)[:_MOST_IN_CHART]
    is_cut = len(lowest) < len(measured)
    rows = {name: each[name] for name in (lowest if is_cut or metric == "auroc" else measured)}
    caption = sentences(
        f"On {about.splits[0].quoted_sample}, with 95% intervals.",
        is_cut and f"The lowest {len(rows)} of {len(measured):,}.",
    )
    if metric == "auroc":
        chance = Quantity(answer_page.GUESSING, Estimate(0.5), "", "fine")
        draw = partial(charts.forest, rows, "AUROC", reference=chance)
        return Chart("classes", "How well it tells each finding apart", caption, draw)
    missed = [c.class_ for c in about.concerns if c.kind == "missed" and not c.split_number]
    x = "Share of its cases that is found (sensitivity)"
    draw = partial(charts.forest, rows, x, marked=list(filter(None, missed)), limits=(0, 1))
    return Chart("classes", "How much of each class it finds", caption, draw)


def _tables(results: EvaluateResults) -> Iterator[Block]:
    about, positive = results.evaluate, results.evaluate.positive_class
    parts = list(_parts(results.performance, about))
    rows = [(name, _leading_part(part, about)) for name, part in parts]
    first = f"For {positive}" if positive else "Images"
    yield Text(f"{_introduction(about)} Related images count as one in every interval.")
    yield _table(first, rows, _overall(about), _overall_note(about, positive))
    if positive or about.kind == "number":
        yield from (_table(first, rows, m) for m in (_FURTHER if positive else number_page.FURTHER))
    else:
        yield from _by_class(parts, about)
    yield Text("The run's paper folder has these figures as CSV, Markdown and LaTeX.", quiet=True)


def _leading_part(part: Entry, about: Evaluation) -> Entry:
    return part[about.positive_class] if about.positive_class else part


def _overall(about: Evaluation) -> Sequence[str]:
    if about.kind in ERRORS:
        return number_page.MAIN if about.kind == "number" else _OF_GRADES
    return _OVERALL if about.exclusive and not about.positive_class else _MAIN


def _introduction(about: Evaluation) -> str:
    if about.kind == "number":
        return number_page.INTRODUCTION
    return sentences(
        about.kind == "grades"
        and "Quadratic kappa weighs an error by its square: 0 is chance, and 1 is no error.",
        about.has_probabilities
        and "AUROC is how often an image of a class gets a higher probability than one that is "
        "not: 0.5 is chance.",
        _decision(about),
    )


def _parts(figures: Entry, about: Evaluation) -> Iterator[tuple[str, Entry]]:
    for split in about.splits:
        name, own = split.split, figures[split.split]
        mark = "*" if about.operating_point is not None and is_validation(name) else ""
        name = split_word(name) or name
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
    if not about.has_probabilities:
        return "Each image is called the grade nearest to its prediction."
    positive, at = about.positive_class, _threshold(about)
    subject = f"The class {positive}" if positive else "A finding"
    if about.kind == "grades" and about.positive is not None:
        subject = f"The grade {about.classes[about.positive]}"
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
    if about.kind in ERRORS:
        rule = "highest grade"
        if about.kind == "number":
            rule = "mean label and mean prediction"
        elif about.has_probabilities and len(mixed) < len(about.splits):
            rule = "mean probability" + (f"; in {listed(mixed)}, their {rule}" if mixed else "")
        return f"A patient has their {rule}." if any(s.patients for s in about.splits) else ""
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
) -> Tabulation:
    cells = [
        [name, *(spelt(figure_of(own, metric), metric) for metric in metrics)] for name, own in rows
    ]
    lacking = any(MISSING in row for row in cells)
    note = sentences(note, lacking and "A dash is undefined; the performance table says why.")
    return table([first, *(BY_NAME[metric].title for metric in metrics)], cells, note)


def _by_class(parts: list[tuple[str, Entry]], about: Evaluation) -> Iterator[Block]:
    word = "Grade" if about.kind == "grades" else "Class"
    first, *others = (_MAIN, *_FURTHER) if about.has_probabilities else (_DECIDED, ("f1",))
    for place, (name, part) in enumerate(parts):
        rows, note = [(one, part[one]) for one in about.classes if one in part], f"{capital(name)}."
        if about.kind != "grades":
            rows.sort(key=lambda row: row[1]["auroc"]["estimate"] or 0)
            note += " Lowest AUROC first."
        main = _table(word, rows, first, note)
        further = [_table(word, rows, metrics) for metrics in others]
        if place:
            yield Fold(capital(name), [main, *further])
        else:
            yield from (main, *further)


def _trainings(figures: Entry, about: Evaluation) -> Iterator[Block]:
    each = {name: own.get(BY_COLUMN, {}).get(TRAINING) for name, own in figures.items()}
    if about.folds:
        yield Text(f"Each image is predicted by the training that held it out: {_folds(about)}.")
    for split, trainings in each.items():
        if trainings:
            rows = [(name, _leading_part(own, about)) for name, own in trainings.items()]
            ends = " to ".join(map(quantity({}, about.lead).spell, about.ranges[split]))
            spread = f"{capital(title(about.lead))} runs from {ends} over them."
            note = sentences(about.positive_class and f"For {about.positive_class}.", spread)
            yield _table(sentences("On", split_word(split), "images"), rows, _overall(about), note)


def _folds(about: Evaluation) -> str:
    return listed((f"fold {e['fold']} by {e['training']}" for e in about.folds), 20)


def _procedure(summary: Entry) -> str:
    about = typed(Evaluation, summary["evaluate"])
    decision, positive = _decision(about).partition(" That ")[0], about.positive_class
    subject = f"the class {positive}" if positive else "each class"
    intervals = (
        "with 95% intervals from each metric's influence function, summed over related images."
    )
    if about.kind == "number":
        return f"{number_page.PROCEDURE} {intervals}"
    figures = "Discrimination, calibration and the" if about.has_probabilities else "The"
    return sentences(
        about.kind == "grades"
        and "Agreement with the grades was measured by Cohen's kappa with quadratic weights, and "
        "by the mean absolute error in grades.",
        f"{figures} figures at the decision were computed for {subject} against the rest,",
        intervals,
        decision.replace(" is called ", " was called "),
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


def _numbered_gaps(gaps: list[dict[str, Any]]) -> list[Entry]:
    return [g | {"value": f"value {g['number']}", "other": g["other"] and "value 2"} for g in gaps]


PAGE = Page(
    answers=[answer_page.performance, subgroups_page.answer, external_page.answer],
    sections=[section],
    lists=[misses_page.lists, subgroups_page.error_lists],
    procedures={"evaluate": _procedure},
    shareable={
        "evaluate": "classes kind lead operating_point splits.split folds.fold",
        "evaluate.concerns": "kind class metric",
        "evaluate.columns": "too_varied.column odd.column blank.column",
        "evaluate.shifts": "splits",
        "evaluate.shifts.shift": SHAREABLE,
        "task": "kind",
        "evaluate.too_few": "split column class",
        "evaluate.group_sizes": "split column",
    },
    disguised={
        "performance": _numbered_values,
        "evaluate.gaps": _numbered_gaps,
        "evaluate.folds.training": lambda name: f"training {name.partition(':')[0]}",
    },
)
