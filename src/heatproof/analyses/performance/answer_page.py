"""The first screen's answers on performance, and on whether it is the same for everyone."""

from functools import partial

from heatproof.analyses.performance import number_page
from heatproof.analyses.performance.results import (
    ColumnRemarks,
    Concern,
    EvaluateResults,
    Evaluation,
    Gap,
    Split,
    own_columns,
)
from heatproof.analyses.performance.subgroups import MOST_VALUES
from heatproof.data.splits import is_for_testing
from heatproof.evidence.attributes.results import attribute_rows
from heatproof.evidence.attributes.wording import (
    by_harm,
    fall,
    flatters,
    named,
    on_other_split,
    standing,
    within_groups,
)
from heatproof.evidence.figures import BY_NAME, figure_of, plainly, spelt, title, without_leaks
from heatproof.files import typed
from heatproof.report.blocks import Status
from heatproof.report.page import Answer, unmeasured
from heatproof.report.privacy import WITHHELD
from heatproof.report.words import (
    Entry,
    capital,
    counted,
    known,
    listed,
    number,
    percent,
    sentences,
)

TOPIC = "How well does the model do?"
_MOST_SPLITS = 4
_MOST_GAPS = 2


def _images(count: int, split: str, *more: str) -> str:
    return counted(count, sentences(*more, "" if split == "all" else split, "image"))


def _leading_images(about: Evaluation) -> str:
    """What one image of the leading figure is called."""
    first = about.splits[0]
    unseen = first.partly_leaked and "unseen"
    return sentences(unseen, first.split != "all" and first.split, "image")


def _on_split(results: EvaluateResults, split: Split) -> str:
    lead, name = results.evaluate.lead, split.split
    figures = results.performance[name]
    if unseen := without_leaks(figures):
        images = _images(split.images - split.leaked, name, "unseen")
        return f"{spelt(figure_of(unseen, lead), lead)} on {images}"
    leaked = " that have all leaked" if split.leaked else ""
    return f"{spelt(figure_of(figures, lead), lead)} on {_images(split.images, name)}{leaked}"


def _context(results: EvaluateResults) -> str:
    """What the leading figure is to be set against, or what it comes to at the decision."""
    about, figures = results.evaluate, results.quoted()
    where = f"on the {_leading_images(about)}s, " if len(about.splits) > 1 else ""
    if about.kind == "number":
        return capital(where + number_page.context(figures))
    if about.kind == "grades":
        error, right = (spelt(figure_of(figures, m), m) for m in ("grade_error", "accuracy"))
        return capital(f"{where}it is off by {error} grades on average, and right on {right}.")
    if positive := about.positive_class:
        found, cleared = (figures[positive][name] for name in ("sensitivity", "specificity"))
        return capital(
            f"{where}at its threshold it finds {spelt(found, 'sensitivity')} of {positive}, and "
            f"clears {spelt(cleared, 'specificity')} of the rest."
        )
    if about.exclusive and len(about.classes) == 2:
        each = [f"{spelt(figures[n]['sensitivity'], 'sensitivity')} of {n}" for n in about.classes]
        return capital(f"{where}it finds {listed(each)}.")
    if about.lead == "auroc":
        areas = {name: figures[name]["auroc"]["estimate"] for name in about.classes}
        ranked = sorted((area, name) for name, area in areas.items() if known(area))
        ends = [f"{number(area, 3)} for {name}" for area, name in ranked[:1] + ranked[-1:]]
        return (
            f"That is the mean of {len(ranked)} findings, from {' to '.join(ends)}." if ends else ""
        )
    other = "accuracy" if about.lead == "balanced_accuracy" else "balanced_accuracy"
    text = f"{where}always naming the commonest class would get {percent(about.no_skill)}"
    value = figure_of(figures, other)["estimate"]
    if value != figure_of(figures, about.lead)["estimate"]:
        text += f" in {title(about.lead)}. The model's {title(other)} is {percent(value, 1)}"
    return capital(text) + "."


def concerns(results: EvaluateResults) -> list[str]:
    about, figures = results.evaluate, results.quoted()
    if about.kind == "number":
        return number_page.concerns(figures)

    def of_kind(kind: str) -> list[Concern]:
        return [entry for entry in about.concerns if entry.kind == kind]

    def called_so(name: str | None) -> str:
        return f"grade {name}" if about.kind == "grades" and str(name).isdecimal() else str(name)

    def share_found(entry: Concern) -> str:
        split = about.splits[entry.split_number].split
        where = f" in {split}" if len(about.splits) > 1 else ""
        return f"{called_so(entry.class_)} ({percent(entry.estimate, 1)} found{where})"

    found = list(map(share_found, sorted(of_kind("missed"), key=lambda entry: entry.estimate)))
    absent, unchosen = ([str(one.class_) for one in of_kind(k)] for k in ("absent", "unchosen"))
    off = dict.fromkeys(called_so(entry.class_) for entry in of_kind("calibration"))
    images = sentences(about.splits[0].sampled_from and "sampled", _leading_images(about))
    cleared = {name: figures[name]["specificity"]["estimate"] for name in absent}
    called = [
        f"{percent(1 - share, 1)} of them {called_so(name)}"
        for name, share in cleared.items()
        if known(share) and share < 1
    ]
    texts = [
        *(
            f"{counted(entry.images, 'image')} have a probability of exactly 0 or 1. They tie, "
            "which distorts AUROC and the curves: save the probabilities unrounded, in float64."
            for entry in of_kind("tied")
        ),
        found and f"It misses most cases of {listed(found, 4)}.",
        absent
        and sentences(
            f"No {images} is of {listed(map(called_so, absent), 4)}, so it is not known how often "
            "that is found.",
            called and f"Yet the model calls {listed(called, 4)}.",
        ),
        unchosen
        and f"No threshold was chosen for {listed(unchosen, 4)}: the validation split lacks "
        "images with it, or without.",
        off
        and f"Calibration is poor for {listed(off, 4)}: do not read its probabilities as risks.",
    ]
    return [text for text in texts if text]


def _lack_of_skill(results: EvaluateResults) -> tuple[bool, list[str]]:
    """Whether the model is clearly worse than none, and the sentences on its standing."""
    about, texts, any_worse = results.evaluate, [], False
    if about.kind == "number":
        return number_page.lack_of_skill(results)
    lead, line = about.lead, about.no_skill
    for place, split in enumerate(about.splits):
        figure = figure_of(results.quoted(place), lead)
        # Only these have the same line of no skill in every split.
        judged = not place or (lead in ("auroc", "kappa") and is_for_testing(split.split))
        if judged and line < 1 and known(figure["low"]) and figure["low"] <= line:
            worse = figure["high"] < line
            standing = "clearly worse than" if worse else "not clearly better than"
            where = f" on {split.split}" if len(about.splits) > 1 else ""
            texts.append(f"Its {title(lead)}{where} is {standing} that of a model with no skill.")
            any_worse |= worse
    return any_worse, texts


def _samples(splits: list[Split]) -> str:
    drawn = [_images(s.sampled_from, s.split) for s in splits if s.sampled_from]
    return f"That is a random sample of {listed(drawn)}." if drawn else ""


def _of_trainings(about: Evaluation) -> str:
    split, (low, high) = next(iter(about.ranges.items()))
    where = f" on {split}" if len(about.splits) > 1 else ""
    subject = "Images with no fold are" if about.folds else "The images are"
    spread = f"{plainly(low, about.lead)} to {plainly(high, about.lead)}"
    return f"{subject} predicted by the first training; the trainings range from {spread}{where}."


def shortcut_warning(summary: Entry) -> str:
    """The most harmful attribute. Its AUROC may be of one class or split, so it says which."""
    rows = by_harm(attribute_rows(summary))
    if not rows:
        return ""
    row, how = rows[0], standing(rows[0])
    if how == "untestable":
        return f"The figures may say nothing of the disease: {named(row)} gives the label away."
    if how == "confirmed" and flatters(row):
        between = f"between {within_groups(row)}, the AUROC for {row.target}"
        return sentences(
            f"A shortcut flatters the figures: {between} is {fall(row)}.", on_other_split(summary)
        )
    if how == "confirmed":
        return f"The model follows {named(row)}, so expect other figures where that differs."
    return "A shortcut is suspected, and may flatter the figures." if how == "suspected" else ""


def performance(summary: Entry) -> Answer | None:
    if not summary.get("evaluate"):
        quiet = summary.get("classification") or not summary["model"]
        return None if quiet else unmeasured(summary, TOPIC, "evaluate")
    results = typed(EvaluateResults, summary)
    about = results.evaluate
    splits, lead = about.splits, about.lead
    figures, more = [_on_split(results, s) for s in splits[:_MOST_SPLITS]], splits[_MOST_SPLITS:]
    worse, worries = _lack_of_skill(results)
    worries += concerns(results)
    text = sentences(
        f"{capital(title(lead))} is {listed(figures)}.",
        more and f"The table has {counted(len(more), 'more split')}.",
        _samples(splits[:_MOST_SPLITS]),
        about.ranges and _of_trainings(about),
        _context(results),
        shortcut := shortcut_warning(summary),
        *worries,
    )
    trained = sum(split.training_images for split in splits)
    which = f": those on the {_leading_images(about)}s" if len(splits) > 1 else ""
    advice = sentences(
        trained and f"This includes {counted(trained, 'training image')}: expect less on new ones.",
        worse and "Do not use it on such images.",
        any(split.leaked for split in splits)
        and f"Quote the figures without leaked images{which}.",
        any(entry.kind == "missed" for entry in about.concerns)
        and lead == "auroc"
        and about.operating_point is None
        and "For a rare finding, choose the threshold with --operating-point.",
    )
    status: Status = "serious" if worse else "warning" if worries or shortcut or advice else "info"
    figure = ("scatter" if about.kind == "number" else "mistakes") if worries or advice else ""
    return Answer(TOPIC, status, text, advice, "performance", figure=figure)


def gap_sentence(gap: Gap) -> str:
    """From the side that does worse."""
    metric = BY_NAME[gap.metric]
    style = (
        partial(percent, digits=1) if metric.at_decision else partial(plainly, metric=gap.metric)
    )
    sides = [(gap.estimate, gap.value), (gap.rest, gap.other or "anything else")]
    sides.sort(key=lambda side: side[0], reverse=metric.lower_is_better)
    (worse, where), (better, elsewhere) = sides
    of_class = "" if gap.class_ is None else f" for {gap.class_}"
    split = "" if gap.split == "all" else f", in {gap.split}"
    return (
        f"{capital(title(gap.metric))}{of_class} is {style(worse)} where "
        f"{gap.column} is {where}, and {style(better)} where it is {elsewhere}{split}."
    )


def _remarks_on_columns(columns: ColumnRemarks) -> str:
    def odd(entry: Entry) -> str:
        cells = [f"“{cell}”" for cell in entry["cells"] if cell != WITHHELD]
        which = listed(cells, 4) or counted(len(entry["cells"]), "value")
        return f"In {entry['column']}, a group of its own for what fits no range: {which}."

    varied = [entry["column"] for entry in columns.too_varied]
    blank = [f"{counted(e['images'], 'image')} with no {e['column']}" for e in columns.blank]
    return sentences(
        varied and f"Not compared: {listed(varied)}, with over {MOST_VALUES} values.",
        *map(odd, columns.odd),
        blank and f"In no group: {listed(blank)}.",
    )


def fairness(summary: Entry) -> Answer | None:
    if not summary.get("evaluate"):
        return None
    results = typed(EvaluateResults, summary)
    about, topic = results.evaluate, "Does it do as well for everyone?"
    columns = {name: 1 for split in results.performance.values() for name in own_columns(split)}
    remarks = _remarks_on_columns(about.columns)

    def answer(status: Status, text: str, advice: str = "") -> Answer:
        return Answer(topic, status, sentences(text, remarks), advice, "performance")

    if not columns:
        return answer("unmeasured", "Not measured.") if remarks else None
    if not about.gap_tests:
        text = f"Not measured: the groups by {listed(columns)} are too few to tell."
        return answer("unmeasured", text)
    tests = counted(about.gap_tests, "comparison")
    if not (gaps := about.gaps):
        text = f"No gap by {listed(columns)} is clear, in {tests}."
        return answer("info", text, "A small group can hide a real gap.")
    text = sentences(
        f"No: {len(gaps):,} of {tests} {'shows' if len(gaps) == 1 else 'show'} a gap.",
        *map(gap_sentence, gaps[:_MOST_GAPS]),
    )
    cause = "the size of each group's labels" if about.kind == "number" else "how ill each group is"
    advice = f"Report these groups apart. A gap may also come from {cause}."
    return answer("warning", text, advice)
