"""The names of a model's classes, and the other names that data may use for them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from heatproof.data.labels import workbooks
from heatproof.data.labels.classes import distinct_names
from heatproof.data.labels.text_files import read_text
from heatproof.errors import UsageError, nearest

IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class ClassNames:
    names: tuple[str, ...]
    aliases: tuple[tuple[str, ...], ...] = ()


def read_class_names(classes: Sequence[str] | str | Path | ClassNames) -> ClassNames:
    """From names, "a,b,c", a file with one name a line, or the word "imagenet"."""
    if isinstance(classes, ClassNames):
        return classes
    if isinstance(classes, Mapping):
        return names_by_index(classes, len(classes))
    if classes == "imagenet":
        return imagenet_names()
    if isinstance(classes, Path) or (isinstance(classes, str) and _names_a_file(classes)):
        try:
            lines = _lines(Path(classes))
        except UsageError as error:
            raise UsageError(f"cannot read the classes: {error}") from error
        names = [line.strip() for line in lines if line.strip()]
    elif isinstance(classes, str):
        names = [name.strip() for name in classes.split(",")]
    else:
        names = [str(name) for name in classes]
    if not names or not all(names):
        raise UsageError("a class has no name; give one for each of the model's outputs, in order.")
    return ClassNames(tuple(names))


def names_by_index(labels: Sequence[str] | Mapping[Any, Any], count: int) -> ClassNames:
    """From a list, or a dict either way round. An output that it skips keeps its number."""
    if not isinstance(labels, Mapping):
        return published_names([str(label) for label in labels])
    by_name = all(isinstance(value, int) for value in labels.values())
    pairs = [(value, key) if by_name else (key, value) for key, value in labels.items()]
    if not all(str(index).isdecimal() and int(index) < count for index, _ in pairs):
        raise UsageError(f"the class names are not numbered from 0 to {count - 1}; correct them.")
    names = {int(index): str(name) for index, name in pairs}
    return published_names([names.get(index, str(index)) for index in range(count)])


def _lines(path: Path) -> list[str]:
    if path.suffix.lower() not in workbooks.SUFFIXES:
        return read_text(path).splitlines()
    sheets = list(workbooks.read_workbook(path).values())
    if len(sheets) != 1 or 1 not in sheets[0].shape:
        raise UsageError(f"{path.name} must hold one sheet with one column of names.")
    return list(sheets[0].to_numpy().flat)


def published_names(labels: Sequence[str]) -> ClassNames:
    """A library's own labels, made unique, and recognised if they are ImageNet's."""
    if len(labels) == IMAGENET_CLASSES:
        imagenet = imagenet_names()
        known = zip(labels, imagenet.names, imagenet.aliases, strict=True)
        # Libraries spell a few of the thousand differently.
        if sum(label in (name, *aliases) for label, name, aliases in known) > 950:
            return imagenet
    return ClassNames(tuple(distinct_names(labels)))


@cache
def imagenet_names(subset: str = "imagenet-1k") -> ClassNames:
    """Each class by its first WordNet lemma, with the id and the other lemmas as aliases."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo(subset)
    ids = info.label_names()
    descriptions = [info.label_name_to_description(wordnet_id) for wordnet_id in ids]
    lemmas = [description.split(", ") for description in descriptions]
    counts = Counter(words[0].casefold() for words in lemmas)
    names, aliases = [], []
    for wordnet_id, description, words in zip(ids, descriptions, lemmas, strict=True):
        name = words[0] if counts[words[0].casefold()] == 1 else f"{words[0]} ({wordnet_id})"
        names.append(name)
        others = dict.fromkeys([wordnet_id, description, *words])
        aliases.append(tuple(other for other in others if other != name))
    return ClassNames(tuple(names), tuple(aliases))


def output_index(output: str | int | None, names: ClassNames | None) -> int | None:
    if output is None:
        return None
    known = list(names.names) if names else []
    for spell in (str, str.casefold):
        found = _outputs_called(output, known, spell) if isinstance(output, str) else []
        if len(found) > 1:
            raise UsageError(
                f"outputs {' and '.join(map(str, found))} are each named {output!r}; "
                "give --output the index of one."
            )
        if found:
            return found[0]
    if str(output).isdecimal() and (not known or int(output) < len(known)):
        return int(output)
    remedy = f"the nearest are {nearest(str(output), known)}" if known else "give --classes too"
    raise UsageError(f"the model has no output named {output!r}; {remedy}.")


def _outputs_called(name: str, known: Sequence[str], spell: Callable[[str], str]) -> list[int]:
    wanted, spelt = spell(name), [spell(one) for one in known]
    # Names that a model repeats were told apart by a suffix in brackets.
    namesakes = [index for index, one in enumerate(spelt) if one.startswith(f"{wanted} (")]
    exact = [index for index, one in enumerate(spelt) if one == wanted]
    return exact or (namesakes if len(namesakes) > 1 else [])


def _names_a_file(text: str) -> bool:
    return text.lower().endswith((".txt", ".names", *workbooks.SUFFIXES)) or (
        "," not in text and Path(text).is_file()
    )
