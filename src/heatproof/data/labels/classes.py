"""Which of the model's classes each of the data's labels is."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from heatproof.errors import UsageError, nearest, some


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


def _whole_number(label: str) -> int | None:
    # pandas writes 1.0 for a column of whole numbers with a gap.
    match = re.fullmatch(r"([0-9]{1,9})(\.0+)?", label)
    return int(match[1]) if match else None


def find_classes(
    labels: Iterable[str], classes: Sequence[str], aliases: Sequence[Sequence[str]] = ()
) -> dict[str, int]:
    """The labels that name a class. An exact name beats a loose one, and that an alias."""
    exact, loose, other = (defaultdict[str, set[int]](set) for _ in range(3))
    for index, name in enumerate(classes):
        exact[name].add(index)
        loose[_folded(name)].add(index)
    for index, names in enumerate(aliases):
        for name in names:
            other[_folded(name)].add(index)
    found = {}
    for label in labels:
        matches = exact[label] or loose[_folded(label)] or other[_folded(label)]
        if len(matches) > 1:
            raise UsageError(
                f"{label!r} names several of the model's classes ({some(sorted(matches))}). "
                "Give --classes with a different name for each."
            )
        if matches:
            found[label] = min(matches)
    return found


def match_classes(
    labels: Iterable[str],
    classes: Sequence[str],
    aliases: Sequence[Sequence[str]] = (),
    *,
    named: bool = True,
) -> dict[str, int]:
    """The class index of every label, or a `UsageError` that says what does not match."""
    distinct = sorted(set(labels))
    found = find_classes(distinct, classes, aliases) if named else {}
    if len(found) == len(distinct):
        return found
    numbers = {label: n for label in distinct if (n := _whole_number(label)) is not None}
    # Where the class names are numbers too, a label that is not among them is just unknown.
    numbered = named and any(_whole_number(name) is not None for name in classes)
    if len(numbers) == len(distinct) and not numbered and max(numbers.values()) < len(classes):
        return numbers
    if named:
        unknown = [label for label in distinct if label not in found]
        raise UsageError(
            f"the model has no class for the labels {some(unknown)} (nearest to {unknown[0]!r}: "
            f"{nearest(unknown[0], classes)}). Give --classes with the names in the model's order."
        )
    if len(distinct) != len(classes):
        raise UsageError(
            f"the data has {len(distinct)} classes ({some(distinct)}) and the model "
            f"{len(classes)} unnamed outputs. Give --classes with the names in the model's order."
        )
    return {label: index for index, label in enumerate(distinct)}
