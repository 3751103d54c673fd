"""The splits side by side: whether one does worse than the internal one, or looks different."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from heatproof.analyses.performance.answer_page import answered, leading, line_with, unqualified
from heatproof.analyses.performance.results import Evaluation
from heatproof.data.splits import TRAIN, internal_first
from heatproof.evidence.figures import BY_NAME, IN_UNITS, leading_figure, split_word
from heatproof.evidence.shift.page import shift_blocks, shift_text, typical_name
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Fold, Text
from heatproof.report.page import Action, Answer, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital

# A smaller fall is not named, however clear. That of an error is a share of the internal one.
_LEAST_FALL, _LEAST_RISE = 0.05, 0.2


def _is_worse(other: Quantity, internal: Quantity, lead: str) -> bool:
    """The two intervals are joined as Newcombe does."""
    lower, upper = other.estimate, internal.estimate
    if BY_NAME[lead].lower_is_better:
        lower, upper = upper, lower
    reach = math.hypot(lower.high - lower.mean, upper.mean - upper.low)
    least = _LEAST_RISE * lower.mean if lead in IN_UNITS else _LEAST_FALL
    return upper.mean - lower.mean > max(reach, least)


def _worse(summary: Entry, about: Evaluation) -> dict[str, Quantity]:
    """By split, its figure, whose baseline is that of the internal split."""
    figures = {s.split: leading_figure(summary, at) for at, s in enumerate(about.splits)}
    if len(names := internal_first(name for name in figures if name != TRAIN)) < 2:
        return {}
    internal = replace(figures[names[0]], measure=split_word(names[0]))
    return {
        name: replace(figures[name], baseline=internal)
        for name in names[1:]
        if _is_worse(figures[name], internal, about.lead)
    }


def answer(summary: Entry) -> Answer | None:
    if not summary.get("evaluate"):
        return None
    about = typed(Evaluation, summary["evaluate"])
    worse = _worse(summary, about)
    shifted = {one.splits[1]: one for one in about.shifts if one.shift.shifted}
    actions = [
        Action(
            Harm.MISSED,
            "warning",
            f"The model does worse on the {split_word(name)} images: "
            f"{unqualified(figure)} {figure}.",
            "Quote this figure; train on such images.",
            figure,
            picture="splits",
            detail="Those images also look different." if name in shifted else "",
        )
        for name, figure in worse.items()
    ]
    for name in sorted(shifted.keys() - worse.keys()):
        internal, other = map(split_word, shifted[name].splits)
        sentence = f"The {other} images are not like the {internal} images."
        todo, picture = "Report the two sets apart.", typical_name(other, other)
        actions.append(Action(Harm.OTHER, "warning", sentence, todo, picture=picture, size=0.45))
    return answered(line_with(summary, "but splits differ"), "", actions) if actions else None


def splits_chart(summary: Entry, about: Evaluation) -> Chart:
    first, worse, rows = leading(summary), _worse(summary, about), {}
    for place, split in enumerate(about.splits):
        name = split_word(split.split) or "all images"
        if split.partly_leaked:
            rows[f"{name}, no leaks"] = leading_figure(summary, place)
        rows[name] = leading_figure(summary, place, with_leaks=True)
    partly = {one.split: ", no leaks" if one.partly_leaked else "" for one in about.splits}
    marked = [split_word(name) + partly[name] for name in worse]
    # Any other baseline holds for the first row alone.
    is_shared = len(rows) == 1 or about.lead in ("auroc", "kappa")
    draw = partial(
        charts.forest, rows, marked=marked, reference=first.baseline if is_shared else None
    )
    # A card has room for two rows.
    name, figure = next(iter(worse.items()), (about.splits[0].split, first))
    assert figure.baseline
    pair = {split_word(name) or "model": figure}
    pair[figure.baseline.measure if worse else "no skill"] = figure.baseline
    if not worse and about.splits[0].partly_leaked:
        pair = {"without leaks": first, "with leaks": leading_figure(summary, with_leaks=True)}
    brief = partial(charts.forest, pair, marked=list(pair)[:1], brief=True)
    caption = "Each line is a 95% interval."
    return Chart("splits", f"{capital(first.measure)}, by split", caption, draw, brief)


def shifts(source: Source, about: Evaluation) -> Iterator[Block]:
    for place, one in enumerate(about.shifts):
        pictures = None if source.no_images else partial(source.pictures, f"evaluate/shift-{place}")
        internal, other = map(split_word, one.splits)
        text = Text(shift_text(one.shift, internal, other))
        blocks = shift_blocks(one.shift, internal, other, pictures)
        yield Fold(f"Are the {other} images like the {internal} images?", [text, *blocks])
