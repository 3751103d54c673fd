"""A tested attribute in the words that every page uses for it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, get_args

from heatproof.evidence.attributes.attribute import DECLARED, NAMED
from heatproof.evidence.attributes.results import AttributeShortcut, Cell, attribute_rows
from heatproof.report.page import was_asked_for
from heatproof.report.privacy import WITHHELD
from heatproof.report.quantity import Quantity
from heatproof.report.words import Entry, clipped, counted, known, listed, number

PICTURED_CLASSES = 3

# What a row means for the reader, the most harmful first.
Standing = Literal[
    "untestable",
    "confirmed",
    "suspected",
    "unclear",
    "expected",
    "explained",
    "not followed",
    "no link",
]
LONGEST_NAME = 60
# AUROC is said to be flattered if it falls by this much within groups.
LEAST_COST = 0.01
# A look is fitted to the label and a phrase is not, so the phrase leads with so much less link.
_NOT_FITTED = 0.1


def is_inferred(row: AttributeShortcut) -> bool:
    return row.origin not in DECLARED


def standing(row: AttributeShortcut) -> Standing:
    if row.confirmed:
        return "confirmed"
    if row.verdict == "untestable" or row.verdict == "followed":
        if row.expected:
            return "expected"
        return "suspected" if is_inferred(row) or row.verdict == "followed" else "untestable"
    if row.verdict == "not_followed":
        return "not followed"
    return "no link" if row.verdict == "unlinked" else row.verdict


def cost(row: AttributeShortcut) -> float:
    return row.auroc - row.auroc_within if known(row.auroc) and known(row.auroc_within) else 0


def flatters(row: AttributeShortcut) -> bool:
    return cost(row) >= LEAST_COST


def likeliness(row: AttributeShortcut) -> float:
    """To rank guesses by. One that is partly the disease costs much, so it is the link instead."""
    link = row.link if known(row.link) else 0.5
    return link + (_NOT_FITTED if row.origin == "words" else 0)


def by_harm(rows: Iterable[AttributeShortcut]) -> list[AttributeShortcut]:
    order = get_args(Standing)

    def rank(row: AttributeShortcut) -> tuple[int, bool, float]:
        is_guess = is_inferred(row) and not row.asked
        return order.index(standing(row)), is_guess, -(likeliness(row) if is_guess else cost(row))

    return sorted(rows, key=rank)


def worst_cell(row: AttributeShortcut) -> Cell | None:
    """As it stands among the `cells`, since a page for sharing has its names only there."""
    if not (worst := row.worst_cell):
        return None
    figures = worst.images, worst.quantiles
    return next((c for c in row.cells if (c.images, c.quantiles) == figures), None)


def score_name(row: AttributeShortcut) -> str:
    """What a pull compares."""
    names = {"grades": "expected grade", "number": "residual"}
    return names.get(row.scale or "", f"probability of {row.target}")


def quoted(name: str) -> str:
    return f"“{clipped(name, LONGEST_NAME)}”"


def of_examples(folder: str) -> str:
    return f"the examples in {quoted(folder)}"


def named(row: AttributeShortcut) -> str:
    if row.origin == "examples":
        return f"what {of_examples(row.attribute)} share"
    if row.origin == "words":
        # A page for sharing keeps a built-in phrase only as the guess.
        return quoted(row.guess or row.attribute)
    return quoted(row.attribute) if row.origin == "column" else row.description


def matched(row: AttributeShortcut) -> str:
    """What the images were compared with, for one of the `NAMED` origins."""
    return of_examples(row.attribute) if row.origin == "examples" else named(row)


def side(row: AttributeShortcut, with_value: bool) -> str:
    """One of the two groups of an inferred attribute, to follow `images`."""
    if row.origin not in NAMED:
        return "with that look" if with_value else "without that look"
    # The first cell is that of the high scores.
    matches = with_value == row.cells[0].with_value
    return f"that {'match' if matches else 'do not match'} {matched(row)}"


def where(row: AttributeShortcut) -> str:
    """The images that go with the target, to follow a noun: `where “view” is AP`."""
    return side(row, True) if is_inferred(row) else f"where {condition(row)}"


def condition(row: AttributeShortcut) -> str:
    """What holds of those images: `“view” is AP`."""
    if row.origin in NAMED:
        return f"there is {'a' if row.cells[0].with_value else 'no'} match with {matched(row)}"
    if is_inferred(row):
        return "that look shows"
    value = row.value
    if value == WITHHELD:
        value = listed(dict.fromkeys(cell.group for cell in row.cells if cell.with_value), 4, "or")
    elif value.startswith("not ") and not any(group.startswith("not ") for group in row.groups):
        value = f"anything but {value.removeprefix('not ')}"
    return f"{named(row)} is {clipped(value, LONGEST_NAME)}"


def labelled(row: AttributeShortcut, cell: Cell) -> str:
    """`24 images labelled ill where “view” is AP`."""
    place = f"where {named(row)} is {clipped(cell.group, LONGEST_NAME)}"
    if is_inferred(row):
        place = side(row, cell.with_value)
    return f"{counted(cell.images, 'image')} labelled {cell.class_} {place}"


def within_groups(row: AttributeShortcut) -> str:
    """To follow `between`."""
    if row.origin in NAMED:
        return f"images that are alike in {named(row)}"
    if row.origin != "column":
        return f"images that are alike in {'that look' if is_inferred(row) else row.attribute}"
    has_ranges = any(" to " in cell.group for cell in row.cells)
    return f"images with {'similar' if has_ranges else 'the same'} {named(row)}"


def quantity(row: AttributeShortcut, name: str, measure: str = "") -> Quantity:
    """`link`, `pull` or an AUROC."""
    value, low, high = (getattr(row, name + end) for end in ("", "_low", "_high"))
    style = "fine" if name.startswith("auroc") else "number"
    sample = (
        counted(row.link_images, "image")
        if name == "link"
        else counted(row.images, "held-out image")
    )
    return Quantity.of(measure, {"mean": value, "low": low, "high": high}, sample, style)


def figure(row: AttributeShortcut, name: str) -> str:
    return f"{quantity(row, name):interval}"


def aurocs(row: AttributeShortcut) -> tuple[Quantity, Quantity, Quantity]:
    """For the target: as reported, within the attribute's groups, and of the attribute alone."""
    measure = f"AUROC for {row.target}"
    within = quantity(row, "auroc_within", f"{measure} between {within_groups(row)}")
    # Performance gives its interval.
    whole = Quantity.of(measure, {"mean": row.auroc}, within.sample, within.style)
    return (
        whole,
        replace(within, baseline=replace(whole, measure="as reported")),
        quantity(row, "auroc_alone", f"{measure} of {named(row)} alone"),
    )


def fall(row: AttributeShortcut) -> str:
    """With its sample, which lacks the images whose value is unknown."""
    within, reported = number(row.auroc_within, 3), number(row.auroc, 3)
    return f"{within}, not {reported} ({counted(row.images, 'image')})"


def on_other_split(summary: Entry) -> str:
    """`bias` tests the audited split, and performance may lead with another."""
    if not (summary.get("evaluate") and was_asked_for(summary, "bias")):
        return ""
    own, leading = summary["data"]["split"], summary["evaluate"]["splits"][0]["split"]
    if not own or own == leading:
        return ""
    if there := [named(row) for row in attribute_rows(summary) if row.only_on_leading_split]:
        return f"The figures for {listed(there)} are of the {leading} images, any others of {own}."
    return f"That was measured on the {own} images."


def chief_cells(row: AttributeShortcut, classes: int, groups: int) -> list[list[Cell]]:
    """For each of at most so many `classes`, its cells of at most so many `groups`.

    The target and the worst cell are among them, and groups of either side. Size settles the rest.
    """
    worst = worst_cell(row)
    of_class, of_group = Counter[str](), Counter[tuple[bool, str]]()
    for cell in row.cells:
        weight = row.images if cell is worst else cell.images
        of_class[cell.class_] += weight
        of_group[cell.with_value, cell.group] += weight
    names = sorted(of_class, key=lambda name: (name != row.target, -of_class[name]))[:classes]
    if row.scale:
        names = [name for name in of_class if name in names]
    sides = [[g for (own, g), _ in of_group.most_common() if own == side] for side in (True, False)]
    kept = sorted((turn, group) for side in sides for turn, group in enumerate(side))[:groups]
    chosen = {group for _, group in kept}
    cells = sorted((c for c in row.cells if c.group in chosen), key=lambda c: not c.with_value)
    return [[cell for cell in cells if cell.class_ == name] for name in names]
