"""Which of the model's classes each of the data's labels is."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from heatproof.data.labels.numbers import whole_number
from heatproof.data.labels.outputs import answer
from heatproof.errors import UsageError, nearest, some
from heatproof.task import positive_by_name


def _folded(name: str) -> str:
    if (number := whole_number(name)) is not None:
        return str(number)
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def distinct_names(classes: Sequence[str]) -> list[str]:
    """A name that repeats gets its index: `crane (0)`, `dog`, `crane (2)`."""
    counts = Counter(classes)
    names = [f"{name} ({at})" if counts[name] > 1 else name for at, name in enumerate(classes)]
    return names if len(set(names)) == len(names) else distinct_names(names)


def plain_names(classes: Sequence[str]) -> list[str]:
    """The names as they were before `distinct_names`."""
    bare = [name.removesuffix(f" ({index})") for index, name in enumerate(classes)]
    counts = Counter(bare)
    return [short if counts[short] > 1 else name for short, name in zip(bare, classes, strict=True)]


def find_classes(
    labels: Iterable[str], classes: Sequence[str], aliases: Sequence[Sequence[str]] = ()
) -> dict[str, int]:
    """The labels that name a class. An exact name beats a loose one, and that an alias."""
    exact, loose, other = (defaultdict[str, set[int]](set) for _ in range(3))
    distinct = distinct_names(classes)
    for index, name in [*enumerate(plain_names(classes)), *enumerate(distinct)]:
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
                f"Write the index, or {some(repr(distinct[at]) for at in sorted(matches))}."
            )
        if matches:
            found[label] = min(matches)
    return found


def yes_class(classes: Sequence[str]) -> int | None:
    """Which of two classes means yes, where the names say: `1` beside `0`, `x` beside `not x`."""
    for yes, no in ((1, 0), (0, 1)):
        negations = [f"{word} {_folded(classes[yes])}" for word in ("no", "not", "non", "without")]
        opposite = (answer(classes[yes]), answer(classes[no])) == (True, False)
        if opposite or _folded(classes[no]) in negations:
            return yes
    return None


def _by_answer(labels: Sequence[str], classes: Sequence[str]) -> dict[str, int] | None:
    if len(classes) != 2 or any(answer(label) is None for label in labels):
        return None
    yes = positive_by_name(classes)
    return None if yes is None else {label: yes if answer(label) else 1 - yes for label in labels}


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
    numbers = {
        label: number
        for label in distinct
        if (number := whole_number(label)) is not None and 0 <= number < len(classes)
    }
    # Where the class names are numbers too, a label that is not among them is just unknown.
    if not (named and any(str(whole_number(name)).isdecimal() for name in classes)):
        if len(numbers) == len(distinct):
            return numbers
        # Among names, an index stands for a class that has no name of its own.
        plain = plain_names(classes)
        found |= {label: at for label, at in numbers.items() if plain.count(plain[at]) > 1}
        if len(found) == len(distinct):
            return found
    if (named or len(distinct) != len(classes)) and (answers := _by_answer(distinct, classes)):
        return answers
    remedy = "Give --classes with the names in the model's order."
    if any(whole_number(label) == -1 for label in distinct):
        remedy += " If -1 means uncertain, give --uncertain-labels."
    if named:
        unknown = [label for label in distinct if label not in found]
        raise UsageError(
            f"the model has no class for the labels {some(unknown)} (nearest to {unknown[0]!r}: "
            f"{nearest(unknown[0], classes)}). {remedy}"
        )
    if len(distinct) != len(classes):
        raise UsageError(
            f"the data has {len(distinct)} classes ({some(distinct)}) and the model "
            f"{len(classes)} unnamed outputs. {remedy}"
        )
    return {label: index for index, label in enumerate(distinct)}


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
    is_yes_or_no = len(classes) == 2 and answers and worded
    if not is_yes_or_no or len(find_classes(distinct, classes, aliases)) == len(distinct):
        return match_classes(distinct, classes, aliases)
    yes = positive_by_name(classes) if positive is None else positive
    if yes is None:
        raise UsageError(
            f"the labels say {' and '.join(map(repr, distinct))}: is yes {classes[0]!r} or "
            f"{classes[1]!r}? The names do not tell. Give --positive-class the one that it is."
        )
    return {label: yes if answer(label) else 1 - yes for label in distinct}
