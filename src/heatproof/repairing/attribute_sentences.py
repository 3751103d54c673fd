"""What became of an attribute, in sentences."""

from collections.abc import Iterable

from heatproof.evidence.attributes.attribute import NAMED
from heatproof.evidence.attributes.results import AttributeShortcut, Cell
from heatproof.evidence.attributes.testing import FEWEST
from heatproof.evidence.attributes.wording import (
    LONGEST_NAME,
    figure,
    is_inferred,
    labelled,
    matched,
    named,
    side,
    where,
    within_groups,
    worst_cell,
)
from heatproof.repairing.results import (
    HIGHEST_PULL,
    LOWEST_PULL,
    CuredAttribute,
    Doubt,
    Failure,
    ToCollect,
)
from heatproof.report.words import clipped, counted, known, listed, percent, sentences

PULL_LIMITS = f"between {LOWEST_PULL} and {HIGHEST_PULL}"
_HEADLINES: dict[Failure | Doubt, str] = {
    "pull": "The model still follows {}.",
    "turned": "The model now follows {} the other way round.",
    "auroc": "Without {}, the model does clearly worse.",
    "chance": "Without {}, the model is not clearly better than chance.",
    "untrained": "Nothing could be done about {}: too few training images break the pattern.",
    "few": "Too few cases tell whether it still follows {}.",
    "near": "The model may still follow {} a little.",
    "unseen": "These cases cannot show whether it has stopped following {}.",
    "proxy": "Only a loose stand-in for {} was repaired.",
}
_WHY: dict[Failure | Doubt | None, str] = {
    "auroc": "It does worse even between {alike}.",
    "chance": "It is not clearly better than chance between {alike}.",
    "unseen": "The held-out cases did not show that it followed {name} before the repair.",
    "proxy": "The model no longer follows the score for {name}, but that proves no repair.",
}
_MOST_LISTED = 4
# A cell is named for so great a change of its accuracy, if it has so many images.
_NOTABLE_CHANGE, _FEWEST_NAMED = 0.1, 10


def headline(one: CuredAttribute) -> str:
    cause = one.failed[0] if one.failed else one.doubt
    return (_HEADLINES[cause] if cause else "The model no longer follows {}.").format(
        named(one.before)
    )


def caveats(one: CuredAttribute) -> str:
    row = one.before
    names = {"name": named(row), "alike": within_groups(row)}
    return sentences(
        *(_WHY[cause].format(**names) for cause in (*one.failed, one.doubt) if cause in _WHY),
        not one.failed and _untested(one),
        one.after and is_inferred(row) and _only_a_score(row),
        "auroc" in one.failed and is_inferred(row) and "That score may be partly the disease.",
        one.repaired and "Report the AUROC within its groups too.",
    )


def figures(one: CuredAttribute) -> str:
    told = one.after and "pull" not in one.failed and _cells(one.before, one.after)
    return sentences(told, _pull(one))


def _untested(one: CuredAttribute) -> str:
    cells = [
        f"labelled {cell.class_} {_having(one.before, cell.with_value)}"
        for cell in one.collect
        if cell.to == "prove" and cell.have < FEWEST
    ]
    return f"Nothing is known of cases {listed(cells, _MOST_LISTED)}." if cells else ""


def _pull(one: CuredAttribute) -> str:
    row = one.before
    if not known(row.pull):
        return ""
    pull = f"Its pull, on {counted(row.images, 'held-out image')},"
    if not one.after:
        return f"{pull} stays {figure(row, 'pull')}; 0.5 is none."
    return sentences(
        f"{pull} goes from {figure(row, 'pull')} to {figure(one.after, 'pull')}; 0.5 is none.",
        one.doubt in ("few", "near")
        and not LOWEST_PULL <= one.after.pull_low <= one.after.pull_high <= HIGHEST_PULL
        and f"For a proof, that interval must lie {PULL_LIMITS}.",
        {"pull", "turned"} & set(one.failed)
        and one.after.pull_low <= 0.5 <= one.after.pull_high
        and "That is a mean over the classes, and hides the pull in one of them.",
    )


def same_cell(cell: Cell, row: AttributeShortcut) -> Cell:
    return next(c for c in row.cells if (c.class_, c.group) == (cell.class_, cell.group))


def _cells(before: AttributeShortcut, after: AttributeShortcut) -> str:
    """A gain in one cell is often paid for in another, so both are named."""

    def change(cell: Cell) -> float:
        return same_cell(cell, after).accuracy - cell.accuracy

    large = [cell for cell in before.cells if cell.images >= _FEWEST_NAMED]
    notable = sorted((cell for cell in large if abs(change(cell)) >= _NOTABLE_CHANGE), key=change)
    worst = worst_cell(after)
    cells = {
        "did worst": worst_cell(before),
        "now does worst": worst and same_cell(worst, before),
        "gains most": notable[-1] if notable and change(notable[-1]) > 0 else None,
        "loses most": notable[0] if notable and change(notable[0]) < 0 else None,
    }
    said: dict[str, str] = {}
    for how, cell in cells.items():
        if cell:
            old, new = percent(cell.accuracy), percent(same_cell(cell, after).accuracy)
            images = labelled(before, cell)
            said.setdefault(images, f"It {how} on the {images}: {old} right before, and {new} now.")
    return sentences(*said.values())


def _only_a_score(row: AttributeShortcut) -> str:
    if row.origin in NAMED:
        return (
            f"What was tested is a model's score for {matched(row)}. The new model may still "
            "follow the real thing where that score misses it."
        )
    return (
        "What was tested is a score inferred from the pixels. The new model may still follow the "
        "hospital or device behind it."
    )


def todo(one: CuredAttribute) -> str:
    if is_inferred(one.before) and ("auroc" in one.failed or not one.failed):
        return "Add a column for the real thing."
    if one.failed:
        return "Train on data that lacks this pattern."
    return "Collect cases that break the pattern."


def to_collect(one: CuredAttribute) -> str:
    row = one.before
    training = _cases(row, (c for c in one.collect if c.to == "repair"))
    held_out = _cases(row, (c for c in one.collect if c.to == "prove" and not one.failed))
    test = "To test every group of" if one.repaired else "To prove a repair of"
    aim = "To repair" if one.doubt == "untrained" else "For a better cure of"
    return sentences(
        held_out and f"{test} {named(row)}, add to the held-out split {held_out}.",
        training and f"{aim} {named(row)}, add to the training split {training}.",
        (held_out or training) and "Each should be of another patient.",
    )


def _cases(row: AttributeShortcut, wanted: Iterable[ToCollect]) -> str:
    return listed(
        (
            f"at least {counted(one.more, 'case')} labelled {one.class_} "
            f"{_having(row, one.with_value)} (it has {f'{one.have:,}' if one.have else 'none'})"
            for one in sorted(wanted, key=lambda one: one.have)
        ),
        _MOST_LISTED,
    )


def _having(row: AttributeShortcut, with_value: bool) -> str:
    if is_inferred(row):
        return side(row, with_value)
    if with_value:
        return where(row)
    cells = sorted((c for c in row.cells if not c.with_value), key=lambda cell: -cell.images)
    others = dict.fromkeys(clipped(cell.group, LONGEST_NAME) for cell in cells)
    return f"where {named(row)} is {listed(others, _MOST_LISTED, 'or') or 'anything else'}"
