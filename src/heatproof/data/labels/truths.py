"""The class that a label stands for, once the task has said what `yes` means."""

from collections.abc import Iterable, Sequence

from heatproof.data.labels.classes import find_classes, match_classes
from heatproof.data.labels.numbers import whole_number
from heatproof.data.labels.outputs import answer
from heatproof.errors import UsageError
from heatproof.task import positive_by_name


def truths_of(
    labels: Iterable[str],
    classes: Sequence[str],
    positive: int | None,
    aliases: Sequence[Sequence[str]] = (),
) -> dict[str, int]:
    """As `match_classes`. But `yes` and `no`, unless classes are called so, follow `positive`."""
    distinct = sorted(set(labels))
    answers = all(answer(label) is not None for label in distinct)
    worded = any(whole_number(label) is None for label in distinct)
    if len(classes) != 2 or not (answers and worded) or _all_named(distinct, classes, aliases):
        return match_classes(distinct, classes, aliases)
    yes = positive_by_name(classes) if positive is None else positive
    if yes is None:
        raise UsageError(
            f"the labels say {' and '.join(map(repr, distinct))}: is yes {classes[0]!r} or "
            f"{classes[1]!r}? The names do not tell. Give --positive-class the one that it is."
        )
    return {label: yes if answer(label) else 1 - yes for label in distinct}


def _all_named(labels: list[str], classes: Sequence[str], aliases: Sequence[Sequence[str]]) -> bool:
    return len(find_classes(labels, classes, aliases)) == len(labels)
