"""How well the model does, from the figures of `evaluate`, and what to act on."""

from collections.abc import Iterator
from dataclasses import replace

from heatproof.analyses.performance import misses_page, number_page
from heatproof.analyses.performance.results import Concern, EvaluateResults, Evaluation
from heatproof.data.splits import is_for_testing
from heatproof.evidence.attributes.results import attribute_rows
from heatproof.evidence.attributes.wording import by_harm, flatters, named, standing
from heatproof.evidence.figures import (
    figure_of,
    figure_without_leaks,
    leading_figure,
    quantity,
    sample_of,
    split_word,
    title,
)
from heatproof.files import typed
from heatproof.report.blocks import Status
from heatproof.report.page import Action, Answer, Harm, unmeasured
from heatproof.report.quantity import Quantity
from heatproof.report.questions import PERFORMANCE
from heatproof.report.words import Entry, capital, counted, known, listed, percent, sentences
from heatproof.stats import Estimate

_MOST_SPLITS = 4
# The measures whose line gives their baseline, each in two words.
_AGAINST_GUESSING = {"balanced_accuracy": "Balanced accuracy", "mae": "Mean error"}
COMMONEST, GUESSING = "always naming the commonest class", "guessing"


def answered(line: str, text: str, actions: list[Action]) -> Answer:
    status: Status = min(actions, key=lambda one: one.urgency).status if actions else "info"
    return Answer(PERFORMANCE, status, line, text, actions)


def against(figure: Quantity, baseline: str, value: float) -> Quantity:
    return replace(figure, baseline=Quantity(baseline, Estimate(value), "", figure.style))


def stated(figure: Quantity, *, with_sample: bool = True) -> str:
    text = f"{capital(figure.measure)} is {figure:interval}"
    text += f" on {figure.sample}" if with_sample else ""
    other = figure.baseline
    return f"{text}; {other.measure} gets {other}." if other else f"{text}."


def in_a_line(figure: Quantity, lead: str, images: int) -> str:
    if name := _AGAINST_GUESSING.get(lead):
        return f"{name} {figure}; guessing gets {figure.baseline}"
    sample = counted(images, "image")
    if lead == "accuracy":
        return f"Right on {figure} of {sample}"
    return f"{capital(unqualified(figure))} {figure} on {sample}"


def line_with(summary: Entry, remark: str) -> str:
    """The leading figure, and at most three words on it. A shortcut's go before any others."""
    lead, remark = summary["evaluate"]["lead"], _shortcut(summary)[0] or remark
    return (
        f"{_AGAINST_GUESSING.get(lead) or capital(title(lead))} {leading_figure(summary)}, {remark}"
    )


def unqualified(figure: Quantity) -> str:
    """Its measure, without the class."""
    return figure.measure.partition(" for ")[0]


def of_training_images(count: int) -> Iterator[Action]:
    if count:
        sentence = f"The figures include {counted(count, 'training image')}, which flatters them."
        yield Action(Harm.LEAK, "warning", sentence, "Test on images that it never saw.")


def leading(summary: Entry, place: int = 0) -> Quantity:
    """With its baseline, where that is known for the split."""
    results, figure = typed(EvaluateResults, summary), leading_figure(summary, place)
    about = results.evaluate
    if about.kind == "number":
        of_mean = results.quoted(place)["mae_of_mean"]["estimate"]
        return against(figure, "always answering the mean", of_mean)
    # Only these have the same line of no skill in every split.
    if place and about.lead not in ("auroc", "kappa"):
        return figure
    return against(figure, COMMONEST if about.lead == "accuracy" else GUESSING, about.no_skill)


def _on_other_splits(summary: Entry, about: Evaluation) -> str:
    figures = [leading_figure(summary, place) for place in range(1, len(about.splits))]
    each = listed((f"{one:interval} on {one.sample}" for one in figures), _MOST_SPLITS)
    drawn = [sample_of(s.sampled_from, s.split) for s in about.splits if s.sampled_from]
    return sentences(
        each and f"{capital(figures[0].measure)} is {each}.",
        drawn and f"That is a random sample of {listed(drawn)}.",
    )


def _context(results: EvaluateResults) -> str:
    """What the leading figure comes to at the decision."""
    about, figures = results.evaluate, results.quoted()

    def share(metric: str, class_: str | None = None) -> Quantity:
        return quantity(figure_of(figures if class_ is None else figures[class_], metric), metric)

    if about.kind == "number":
        return number_page.context(figures)
    if about.kind == "grades":
        error, right = share("grade_error"), share("accuracy")
        return f"It is off by {error} grades on average, and right on {right}."
    if positive := about.positive_class:
        found, cleared = share("sensitivity", positive), share("specificity", positive)
        return f"It finds {found} of {positive} cases, and clears {cleared} of the rest."
    if about.exclusive and len(about.classes) == 2:
        each = [f"{share('sensitivity', name)} of {name} cases" for name in about.classes]
        return f"It finds {listed(each)}."
    if about.lead == "auroc":
        areas = [(share("auroc", name), name) for name in about.classes]
        areas = sorted(
            (a for a in areas if known(a[0].estimate.mean)), key=lambda a: a[0].estimate.mean
        )
        ends = " to ".join(f"{area} for {name}" for area, name in areas[:1] + areas[-1:])
        return ends and f"The {len(areas)} findings range from {ends}."
    sizes = [size for size in about.splits[0].positives if size]
    if about.lead == "accuracy":
        other = share("balanced_accuracy")
        other = against(other, GUESSING, 1 / len(sizes)) if sizes else other
    else:
        other = replace(share("accuracy"), measure="plain accuracy")
        other = against(other, COMMONEST, max(sizes) / sum(sizes)) if sizes else other
    is_same = other.estimate.mean == share(about.lead).estimate.mean
    return "" if is_same else stated(other, with_sample=False)


def _lack_of_skill(summary: Entry, about: Evaluation) -> Iterator[Action]:
    for place, split in enumerate(about.splits):
        figure = leading(summary, place)
        if not figure.baseline or (place and not is_for_testing(split.split)):
            continue
        found, line = figure.estimate, figure.baseline.estimate.mean
        if line < 1 and found.low <= line:
            worse = found.high < line
            how = "is worse than" if worse else "is not clearly better than"
            where = f" on {split_word(split.split)} images" if len(about.splits) > 1 else ""
            # A model with skill may still lose to the commonest class, so that voids nothing.
            is_plain = about.lead == "accuracy"
            rival = "always guessing one class" if is_plain else "chance"
            yield Action(
                Harm.OTHER if is_plain else Harm.SET_UP,
                "serious" if worse else "warning",
                f"The model {how} {rival}{where}.",
                "Do not deploy this model." if worse else "Train further, or test on more images.",
                figure,
                # Beside other splits the chart lacks the baseline, which the figure itself shows.
                picture="" if where or split.partly_leaked else "splits",
                size=1,
            )


def _leaks(summary: Entry, about: Evaluation) -> Iterator[Action]:
    """A check of the data says more of them."""
    if (split := next((s for s in about.splits if s.leaked), None)) and not summary.get("check"):
        images = sentences(split_word(split.split), "images")
        yield Action(
            Harm.LEAK,
            "warning",
            f"{split.leaked:,} of {split.images:,} {images} have leaked from training.",
            "Quote the figures without leaked images."
            if split.partly_leaked
            else "Test on images that it never saw.",
            figure_without_leaks(summary),
            picture="splits",
            detail="A leaked image has a copy, or its patient, among the training images.",
        )


def _lesser(results: EvaluateResults) -> Iterator[Action]:
    about, figures = results.evaluate, results.quoted()
    first = about.splits[0]

    def of_kind(kind: str) -> list[Concern]:
        return [entry for entry in about.concerns if entry.kind == kind]

    def names(concerns: list[Concern], most: int = 2) -> str:
        return listed(dict.fromkeys(misses_page.called_so(about, c.class_) for c in concerns), most)

    if absent := of_kind("absent"):
        cleared = [(one, figures[str(one.class_)]["specificity"]["estimate"]) for one in absent]
        called = [
            f"{percent(1 - s, 1)} of them {names([c])}" for c, s in cleared if known(s) and s < 1
        ]
        image = sentences(first.sampled_from and "sampled", split_word(first.split), "image")
        detail = sentences(
            f"No {image} {'that it never saw ' if first.partly_leaked else ''}is of",
            f"{names(absent, 8)}, so it is not known how often that is found.",
            called and f"Yet the model calls {listed(called, 4)}.",
        )
        sentence = f"The model was not tested on any case of {names(absent)}."
        yield Action(
            Harm.OTHER, "warning", sentence, "Test it on such cases.", detail=detail, size=0.4
        )
    if unchosen := of_kind("unchosen"):
        sentence = f"No threshold was chosen for {names(unchosen)}."
        todo = "Add validation images with it, and without."
        detail = f"The validation split lacks one or the other for {names(unchosen, 8)}."
        yield Action(Harm.OTHER, "warning", sentence, todo, detail=detail, size=0.3)
    for tied in of_kind("tied"):
        sentence = f"{counted(tied.images, 'image')} have a probability of exactly 0 or 1."
        todo, detail = "Save the probabilities unrounded, in float64.", "Ties distort AUROC."
        yield Action(Harm.OTHER, "warning", sentence, todo, picture="roc", detail=detail, size=0.2)
    if off := of_kind("calibration"):
        one = off[0]
        is_slope = one.metric == "calibration_slope"
        over, under = ("extreme", "cautious") if is_slope else ("high", "low")
        how = over if one.estimate < is_slope else under
        figure = quantity(vars(one), str(one.metric), one.class_, first.quoted_sample)
        others = [concern for concern in off if concern.class_ != one.class_]
        yield Action(
            Harm.OTHER,
            "warning",
            f"The model's probabilities for {names([one])} are too {how}.",
            "Do not read them as risks.",
            against(figure, "a calibrated model", 1 if is_slope else 0),
            picture="calibration",
            detail=f"Calibration is also poor for {names(others, 8)}." if others else "",
        )


def _of_trainings(summary: Entry, about: Evaluation) -> str:
    split, ends = next(iter(about.ranges.items()))
    where = f" on the {split_word(split)} images" if len(about.splits) > 1 else ""
    subject = "Images with no fold are" if about.folds else "The images are"
    spread = " to ".join(map(leading_figure(summary).spell, ends))
    return f"{subject} predicted by the first training; the trainings range from {spread}{where}."


def _shortcut(summary: Entry) -> tuple[str, str]:
    """What follows the figure in its line, and a sentence. Its own question has the rest."""
    row = next(iter(by_harm(attribute_rows(summary))), None)
    if row is None or (how := standing(row)) not in ("untestable", "confirmed", "suspected"):
        return "", ""
    if how == "untestable":
        text = f"The figures may say nothing of the disease: {named(row)} gives the label away."
        return "perhaps by shortcut", text
    if how == "suspected":
        return "", "A shortcut is suspected, and may flatter the figures."
    if flatters(row):
        return "inflated by shortcut", f"A shortcut, {named(row)}, flatters the figures."
    return "", f"The model follows {named(row)}, so expect other figures where that differs."


def _remark(actions: list[Action], lacks: list[Action], about: Evaluation) -> str:
    """Why a line warns, since a warning may get no card; or else which images it is of."""
    first = min(actions, key=lambda one: one.urgency, default=None)
    if not first or first.status == "serious":
        return "train-test matches excluded" if about.splits[0].partly_leaked else ""
    if first in lacks:
        return "no clear skill"
    if first.harm == Harm.LEAK:
        return "with train-test matches"
    if first.harm == Harm.MISSED and about.kind != "number":
        return "but misses cases"
    return "but poorly calibrated" if first.picture == "calibration" else "with a caveat"


def performance(summary: Entry) -> Answer | None:
    if not summary.get("evaluate"):
        quiet = summary.get("classification") or not summary["model"]
        return None if quiet else unmeasured(summary, PERFORMANCE, "evaluate")
    results, figure = typed(EvaluateResults, summary), leading(summary)
    about, first = results.evaluate, results.evaluate.splits[0]
    if about.kind == "number":
        skill, own = number_page.lack_of_skill(results), list(number_page.concerns(results))
    else:
        skill = _lack_of_skill(summary, about)
        own = [*misses_page.actions(summary), *_lesser(results)]
    # An alarm on the set-up says the same, with its likely cause.
    has_alarm = (summary.get("classification") or {}).get("warning")
    lacks = list(skill)
    trained = of_training_images(sum(split.training_images for split in about.splits))
    actions = [*([] if has_alarm else lacks), *own, *trained, *_leaks(summary, about)]
    whole = leading_figure(summary, with_leaks=True)
    remark, shortcut = _shortcut(summary)
    text = sentences(
        stated(figure),
        first.partly_leaked and f"With the leaked images, {unqualified(whole)} is {whole}.",
        first.leaked == first.images and "They have all leaked from training.",
        _context(results),
        _on_other_splits(summary, about),
        about.ranges and _of_trainings(summary, about),
        *(one.sentence for one in lacks if has_alarm),
        shortcut,
    )
    line = in_a_line(figure, about.lead, first.quoted_images)
    if remark := remark or _remark(actions, lacks, about):
        line = line_with(summary, remark)
    return answered(line, text, actions)
