"""What stands for the user's names on a page for sharing.

Classes and splits get numbers, since folders are often named after patients. Any other word passes
only if it is one of heatproof's own, so no sentence, key or table can carry a name through.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from heatproof.data.splits import is_generic, is_validation
from heatproof.store.folder import RunFolder

_CLASS_COLUMNS = ("class", "target", "label", "predicted", "predicted_first", "predicted_second")
_CLASS_FIELDS = {"class", "target", "source", "classes", "fitting_order"}
_CLASS_FIELDS |= {"classes_not_in_training", "classes_lost_to_copies"}
_SPLIT_FIELDS = {"split", "splits"}
_SENTENCES = {"text", "advice", "warning", "warnings", "reason", "description"}
# These hold words of ours, which a class may happen to share.
_CHOICES = {
    *("kind", "kinds", "status", "level", "metric", "lead", "analysis", "feature", "check_feature"),
    *("score", "origin", "placement", "layout", "end", "size", "method", "rule", "column", "by"),
    *("dropout", "question", "block", "layer", "leak", "name", "variation", "test"),
}
# Here a `source` is one of variation, and no class.
_OF_VARIATION = ("uncertainty", "stability")
# Pages join tables by these, and never show them without asking `no_images`.
_KEYS = ("id", "record", "pixel_hash")

_WORD = re.compile(r"(?<![^\W_])\d+\.\d+(?![^\W_])|[^\W_]+")
# Five digits in a row may be a patient's number.
_NUMBER = re.compile(r"\d{1,4}(\.\d+)?(e|x\d{1,4})?")
# Usual names of columns and of layers, which the source has no other need of.
_ALSO_HARMLESS = (
    "age sex gender race ethnicity site hospital centre scanner vendor manufacturer device view "
    "position laterality density stage year annotation denseblock denselayer mixed downsample"
)


@cache
def _own_words() -> frozenset[str]:
    sources = (file.read_text("utf-8") for file in Path(__file__).parents[1].rglob("*.py"))
    return frozenset(re.findall(r"[a-z0-9]+", " ".join([_ALSO_HARMLESS, *sources]).lower()))


def _is_own(word: str) -> bool:
    if word.isdecimal() or _NUMBER.fullmatch(word):
        return bool(_NUMBER.fullmatch(word))
    stem = re.sub(r"(?<=[a-z]{3})(s|\d\d?)$", "", word.lower())  # a plural, or as in layer4
    return not _own_words().isdisjoint({word.lower(), stem})


def _is_foreign(text: str) -> bool:
    return not all(map(_is_own, _WORD.findall(text)))


@dataclass(frozen=True)
class Aliases:
    """`classes` and `splits` give each name's alias, which may be the name itself."""

    classes: Mapping[str, str] = field(default_factory=dict)
    splits: Mapping[str, str] = field(default_factory=dict)
    _others: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: RunFolder, keep_class_names: bool) -> "Aliases":
        summary = folder.summary()
        classes, splits = set(_found(summary, _CLASS_FIELDS)), set(_found(summary, _SPLIT_FIELDS))
        splits |= set(summary.get("performance") or ())
        listing = {"changes", "review", "class_changes", "focus_changes", "index"}
        for table in map(folder.table, listing & {*folder.table_names()}):
            classes |= set(table.filter(_CLASS_COLUMNS).stack().dropna())
            splits |= set(table.filter(["split"]).stack().dropna())
        names = [*(summary.get("model") or {}).get("classes", ()), *sorted(classes)]
        numbers = _class_numbers(names, "Finding" if "outputs" in summary else "Class")
        return cls(
            {name: name for name in names} if keep_class_names else numbers, _split_numbers(splits)
        )

    @property
    def hides_classes(self) -> bool:
        return any(name != alias for name, alias in self.classes.items())

    def words(self, text: str) -> str:
        """Each word that is not ours becomes NAME1, NAME2 and so on, the same wherever it is."""

        def shown(match: re.Match[str]) -> str:
            if _is_own(word := match[0]):
                return word
            return self._others.setdefault(word, f"NAME{len(self._others) + 1}")

        return _WORD.sub(shown, text)

    def summary(self, value: Any, name: str = "") -> Any:
        if isinstance(value, list):
            return [self.summary(entry, name) for entry in value]
        if isinstance(value, dict):
            return {
                self._key(key, value, name): self.summary(entry, _role(key, name))
                for key, entry in value.items()
            }
        return self._text(value, name) if isinstance(value, str) else value

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        changed = {}
        for name in table.columns.difference(_KEYS):
            if pd.api.types.infer_dtype(column := table[name]) == "string":
                role = "class" if name in _CLASS_COLUMNS else name.replace("source", "variation")
                shown = {text: self._text(text, role) for text in column.dropna().unique()}
                changed[name] = column.map(shown).astype(column.dtype)
        return table.assign(**changed)

    def _key(self, key: str, among: Mapping[str, Any], name: str) -> str:
        """A name that is also a key of ours counts as the name only among its like."""
        if among.keys() <= self.splits.keys():
            return self.splits[key]
        of_classes = name == "classes" or among.keys() <= self.classes.keys()
        if key in self.classes and (of_classes or _is_of_one_class(among[key])):
            return self.classes[key]
        return self._sentence(key) if _is_foreign(key) else key

    def _text(self, text: str, name: str) -> str:
        if name in _SPLIT_FIELDS and text in self.splits:
            return self.splits[text]
        if text in self.classes and (name in _CLASS_FIELDS or name.endswith("_class")):
            return self.classes[text]
        is_named = name not in _CHOICES and (name in _SENTENCES or text in self._names)
        return self._sentence(text) if is_named or _is_foreign(text) else text

    def _sentence(self, text: str) -> str:
        parts = self._pattern.split(text)
        return "".join(self._names[p] if at % 2 else self.words(p) for at, p in enumerate(parts))

    @cached_property
    def _names(self) -> dict[str, str]:
        # In a sentence, a class called 0 cannot be told from a figure; nor does it name anybody.
        return {
            name: alias
            for name, alias in {**self.splits, **self.classes}.items()
            if len(name.lstrip("0123456789")) > 1 or len(name) > 3 or _is_foreign(name)
        }

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._names, key=len, reverse=True)
        return re.compile(rf"(?<!\w)({'|'.join(map(re.escape, longest_first)) or '(?!)'})(?!\w)")


def _found(value: Any, fields: Collection[str], name: str = "") -> Iterator[str]:
    if isinstance(value, str) and name in fields:
        yield value
    elif isinstance(value, list):
        yield from (text for entry in value for text in _found(entry, fields, name))
    elif (
        isinstance(value, dict)
        and name in {"classes", "splits"} & {*fields}
        and "split" not in value
    ):
        yield from value  # Counts, by class or by split.
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from _found(entry, fields, _role(key, name))


def _role(key: str, parent: str) -> str:
    return "variation" if key == "source" and parent in _OF_VARIATION else key


def _class_numbers(names: list[str], word: str) -> dict[str, str]:
    """In the order given. One output's two classes are a finding and its absence."""
    absences = {f"not {name}": name for name in names}
    present = dict.fromkeys(name for name in names if name not in absences)
    numbers = {name: f"{word} {place}" for place, name in enumerate(present, start=1)}
    return numbers | {n: f"not {numbers.get(absences[n], word)}" for n in names if n in absences}


def _split_numbers(splits: Collection[str]) -> dict[str, str]:
    """A page tells a split's role by its name, so an alias keeps the role."""
    aliases = {name: name for name in splits if is_generic(name)}
    for name in sorted(set(splits) - set(aliases)):
        role = "val" if is_validation(name) else "test"
        numbered = (f"{role}_{number}" for number in count(1))
        aliases[name] = next(alias for alias in numbered if alias not in aliases.values())
    return aliases


def _is_of_one_class(figures: Any) -> bool:
    """Whether these are figures of performance, with no others inside."""
    inner = figures.values() if isinstance(figures, dict) and "auroc" in figures else None
    return inner is not None and not any(isinstance(one, dict) and "auroc" in one for one in inner)
