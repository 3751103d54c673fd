"""The tables of performance: by split, by class, by patient, by subgroup and by training."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from heatproof.analyses.performance import answer_page, number_page
from heatproof.analyses.performance.curves_page import curves
from heatproof.analyses.performance.results import (
    ENSEMBLE,
    EvaluateResults,
    Evaluation,
    own_columns,
)
from heatproof.analyses.performance.subgroups import ERRORS, FEWEST, GAP_METRICS
from heatproof.data.splits import is_validation
from heatproof.evidence.figures import (
    BY_COLUMN,
    BY_NAME,
    BY_PATIENT,
    LEAKAGE,
    OVER_CLASSES,
    TRAINING,
    figure_of,
    plainly,
    spelt,
    title,
    without_leaks,
)
from heatproof.evidence.shift.page import SHAREABLE, shift_blocks
from heatproof.files import typed
from heatproof.report.blocks import Block, Finding, Fold, Heading, Section, Tabulation, Text, table
from heatproof.report.page import Page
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

_MAIN = ("auroc", "sensitivity", "specificity", "ppv")
_FURTHER = (
    ("average_precision", "npv", "f1", "accuracy"),
    ("balanced_accuracy", "brier", "calibration_slope", "calibration_intercept"),
)
_OVERALL = ("auroc", "accuracy", "balanced_accuracy", "brier")
_OF_GRADES = ("kappa", "grade_error", "accuracy", "balanced_accuracy")
_DECIDED = ("sensitivity", "specificity", "ppv", "npv")
_COMPARED: dict[str | None, str] = {
    "number": "the mean absolute error",
    "grades": "the mean error, which must also differ within grades, and each grade's sensitivity",
}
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
    overall = _overall(about)
    rows = [(name, part[positive] if positive else part) for name, part in parts]
    first = f"For {positive}" if positive else "Images"
    blocks: list[Block] = [
        Text(f"{_introduction(about)} Related images count as one in every interval."),
        *(Finding("warning", text) for text in answer_page.concerns(results)),
        _table(first, rows, overall, _overall_note(about, positive)),
    ]
    if shortcut := answer_page.shortcut_warning(source.summary):
        blocks.append(Finding("warning", shortcut, label="Shortcut"))
    if positive or about.kind == "number":
        further = _FURTHER if positive else number_page.FURTHER
        blocks.append(Fold("Further figures", [_table(first, rows, own) for own in further]))
    else:
        blocks += _by_class(parts, about)
    blocks += [
        Text("The run's paper folder has these figures as CSV, Markdown and LaTeX.", quiet=True),
        *(number_page.plots(source, results) if about.kind == "number" else ()),
        *curves(source, about),
        *_shifts(source, about),
        *_subgroups(figures, about, positive),
        *_trainings(figures, about, overall, positive),
    ]
    return Section("performance", "Performance", blocks)


def _shifts(source: Source, about: Evaluation) -> Iterator[Block]:
    if about.shifts:
        yield Heading("How the splits differ")
    for place, one in enumerate(about.shifts):
        pictures = None if source.no_images else partial(source.pictures, f"evaluate/shift-{place}")
        yield from shift_blocks(one.shift, one.splits[0], one.splits[1], pictures)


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
    yield Heading(f"By {word.lower()}")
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
            yield from (main, Fold("Further figures", [*further]))


def _subgroups(figures: Entry, about: Evaluation, positive: str | None) -> Iterator[Block]:
    splits = {name: own_columns(own) for name, own in figures.items()}
    if not any(splits.values()):
        return
    yield Heading("Subgroups")
    compared = _COMPARED.get(
        about.kind, "AUROC, sensitivity and specificity; the other figures move with prevalence"
    )
    yield Text(
        f"Each group is set against the rest of its split, in {compared}. A gap is named only if "
        f"it stands after correcting for all {counted(about.gap_tests, 'comparison')}."
    )
    texts = list(map(answer_page.gap_sentence, about.gaps))
    yield from (Finding("warning", text, label="Gap") for text in texts[:_MOST_GAPS])
    if rest := texts[_MOST_GAPS:]:
        yield Fold(counted(len(rest), "further gap"), [table(["Gap"], ([t] for t in rest))])
    few = {(e.split, e.column, e.number, e.class_) for e in about.too_few}
    note = f"Too few: under {FEWEST} unrelated images or patients have the class, or lack it."
    by_class = {"number": (), "grades": ("sensitivity",)}.get(str(about.kind), GAP_METRICS)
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
                for metric in by_class
            ]
            if about.kind in ERRORS:
                rows = [
                    (f"{value} (too few)" if (split, column, place, None) in few else value, part)
                    for place, (value, part) in enumerate(parts.items(), start=1)
                ]
                tables.insert(0, _table(column, rows, _overall(about)))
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
            ends = f"{plainly(low, lead)} to {plainly(high, lead)}"
            spread = f"{capital(title(lead))} runs from {ends} over them."
            note = sentences(positive and f"For {positive}.", spread)
            yield _table(f"On {split} images", rows, metrics, note)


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


def classes_apart(splits: Entry) -> Entry:
    """Where a class is named like a metric, each gets a key, so that the class can be numbered."""

    def apart(part: Entry) -> Entry:
        own = dict(part)
        for name in (name for name in BY_NAME if "sensitivity" in part.get(name, ())):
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
