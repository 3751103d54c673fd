"""What a page for sharing may show of a run.

A text is withheld unless its place is listed as shareable, so a new key, column or flag gives
nobody away. A listed place holds a name, which gets an alias; or a choice among words of ours; or a
sentence of ours, in which each of the run's names is replaced by its alias.
"""

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import pandas as pd

from heatproof.data.splits import is_generic, is_validation
from heatproof.report import vocabulary
from heatproof.report.words import Entry, capital
from heatproof.store.folder import RunFolder

WITHHELD = "withheld"
_UNTOLD = "the run's summary.json says why."
_COLUMN = "column:"
_RANGE = re.compile(r"(labels of )?(?P<start>-?\d+(\.\d+)?(e[+-]\d+)?)( to \S+|(?P<cut> or more))")
_PATH = re.compile(r"\S*(?:[/\\]|\w\.[A-Za-z])\S*")
_USERS_ERROR = re.compile(r" raised \w+:.*", re.DOTALL)


def nothing(_: object) -> None:
    return None


def without_paths(text: str) -> str:
    return _PATH.sub(f"[{WITHHELD}]", text)


def public_model(name: str | None) -> str | None:
    """Any other name of a model may be that of the user's file or folder."""
    if name and re.fullmatch(r"\w+\.\w*in\d+k\w*", name):
        import timm  # It is slow to import.

        return name if name in timm.list_pretrained() else None
    return name if name and re.fullmatch(r"torchvision:\w+", name) else None


class Anonymiser:
    """One for each page, so that a name has one alias throughout.

    `shareable` and `disguised` are as in a `Page`. `settings` names those that may be shown.
    """

    def __init__(
        self,
        folder: RunFolder,
        shareable: Mapping[str, str],
        disguised: Mapping[str, Callable[[Any], Any]],
        settings: Collection[str],
        keep_class_names: bool,
    ) -> None:
        self._places = {
            f"{at}.{end}".lstrip(".") for at, ends in shareable.items() for end in ends.split()
        }
        self._disguised, self._settings = disguised, settings
        summary, names = folder.summary(), _names_in(folder)
        classes = [*(summary.get("model") or {}).get("classes", ()), *sorted(names["class"])]
        self._aliases = {
            "class": {name: name for name in classes}
            if keep_class_names
            else _class_aliases(classes, "Finding" if "outputs" in summary else "Class"),
            "split": _split_aliases(names["split"]),
            "name": _other_aliases(names["name"]),
        }

    @property
    def hides_classes(self) -> bool:
        return any(name != alias for name, alias in self._aliases["class"].items())

    def summary(self, summary: Entry) -> dict[str, Any]:
        return {key: self._shown(value, key) for key, value in summary.items()}

    def table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Pages join tables by `id`, and ask `no_images` before they show one."""
        changed = {}
        for column in _text_columns(table):
            path = f"tables.{name}.{column}"
            texts = table[column].dropna().unique()
            if (role := vocabulary.role_of(path)) in vocabulary.NAMES or path in self._places:
                shown = {text: self._text(text, role) for text in texts}
            else:
                shown = dict.fromkeys(texts, WITHHELD)
            changed[column] = table[column].map(shown).astype("str")
        return table.assign(**changed)

    def manifest(self, manifest: Entry) -> dict[str, Any]:
        settings = {
            section: {name: self._setting(name, value) for name, value in values.items()}
            for section, values in manifest["settings"].items()
        }
        kept = {key: manifest.get(key) for key in ("versions", "data_fingerprint")}
        return kept | {"settings": settings, "command": self.command(manifest.get("command") or "")}

    def command(self, command: str) -> str:
        words = shlex.split(command)
        shown = words[:2]
        for before, word in pairwise(words[1:]):
            flag = before[2:].replace("-", "_") if re.fullmatch(r"--[a-z-]+", before) else "path"
            if re.fullmatch(r"--[a-z-]+", word) or (flag == "model" and public_model(word)):
                shown.append(word)
            else:
                value = self._setting(flag, word.strip("<>"))  # A function is <its name>.
                shown.append(flag.upper() if value == WITHHELD else value)
        return shlex.join(shown)

    def _setting(self, name: str, value: Any) -> Any:
        if value in (None, True, False, []):
            return value
        is_listed = name in self._settings and not _PATH.search(str(value))
        return self._shown(value, f"settings.{name}", is_listed=True) if is_listed else WITHHELD

    def _shown(self, value: Any, path: str, is_listed: bool = False) -> Any:
        if path in self._disguised and value is not None and not is_listed:
            value, is_listed = self._disguised[path](value), True
        if isinstance(value, list):
            return [self._shown(entry, path, is_listed) for entry in value]
        if isinstance(value, dict):
            return {
                self._key(key, value, path): self._shown(entry, f"{path}.{key}", is_listed)
                for key, entry in value.items()
            }
        if not isinstance(value, str):
            return value
        return (
            self._text(value, vocabulary.role_of(path))
            if is_listed or path in self._places
            else WITHHELD
        )

    def _text(self, text: str, role: str) -> str:
        if role in self._aliases:
            return self._aliases[role].get(text, text if vocabulary.is_usual(text) else WITHHELD)
        if role == "choice":
            is_column = text.startswith(_COLUMN)
            return _COLUMN + self._text(text.removeprefix(_COLUMN), "name") if is_column else text
        if role == "reason":
            text = _USERS_ERROR.sub(" raised an error.", text)
            if not vocabulary.is_plain_reason(self._pattern.sub("", text)):
                return _UNTOLD
        return self._pattern.sub(lambda match: self._in_sentences[match[0]], text)

    def _key(self, key: str, among: Entry, path: str) -> str:
        if role := vocabulary.role_of_keys(path):
            return self._text(key, role)
        # A class may be named like a key of ours. It is the class only among its like.
        classes = self._aliases["class"]
        if key in classes and (among.keys() <= classes.keys() or _is_of_one_class(among[key])):
            return classes[key]
        return key if re.fullmatch("[a-z0-9_]+", key) else self._text(key, "sentence")

    @cached_property
    def _in_sentences(self) -> dict[str, str]:
        """Each name as it is, as it opens a sentence, and as Python or a shell quotes it."""
        names = self._aliases["name"] | self._aliases["split"] | self._aliases["class"]
        # A class called 0 or a cannot be told from a figure or a word; nor does it name anybody.
        names = {n: alias for n, alias in names.items() if not re.fullmatch(r"\d{,3}|[A-Za-z]", n)}
        return {
            form: alias
            for name, alias in names.items()
            if name != alias
            for form in (capital(name), repr(name)[1:-1], name.replace("'", "'\"'\"'"))
        } | names

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._in_sentences, key=len, reverse=True)
        return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?!\w)")


def _is_of_one_class(figures: Any) -> bool:
    """Whether these are figures of performance, with no others inside."""
    inner = figures.values() if isinstance(figures, dict) and "npv" in figures else None
    return inner is not None and not any(isinstance(one, dict) and "npv" in one for one in inner)


def _text_columns(table: pd.DataFrame) -> list[str]:
    kinds = {name: pd.api.types.infer_dtype(table[name]) for name in table.columns if name != "id"}
    return [name for name, kind in kinds.items() if kind in ("string", "categorical")]


def _names_in(folder: RunFolder) -> dict[str, set[str]]:
    """The run's classes, splits and other names."""
    found = [*_texts(folder.summary(), "")]
    # A class or a split may be spelt otherwise there, and would get a second alias.
    settings = _texts([*folder.manifest["settings"].values()], "settings")
    found += [(role, text) for role, text in settings if role == "name"]
    for name in folder.table_names():
        table = folder.table(name)
        for column in _text_columns(table):
            found += _texts([*table[column].dropna().unique()], f"{name}.{column}")
    return {role: {text for its, text in found if its == role} for role in vocabulary.NAMES}


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each text inside `value`, with its role."""
    if isinstance(value, str):
        yield vocabulary.name_in(value, path)
    elif isinstance(value, list):
        for entry in value:
            yield from _texts(entry, path)
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield vocabulary.role_of_keys(path) or "key", key
            yield from _texts(entry, f"{path}.{key}")


def _class_aliases(names: list[str], word: str) -> dict[str, str]:
    """In the order given. One output's two classes are a finding and its absence."""
    absences = {f"not {name}": name for name in names}
    present = dict.fromkeys(name for name in names if name not in absences)
    numbers = {name: f"{word} {place}" for place, name in enumerate(present, start=1)}
    numbers |= {f"{name} or higher": f"{alias} or higher" for name, alias in numbers.items()}
    numbers |= _range_aliases(names)
    return numbers | {n: f"not {numbers.get(absences[n], word)}" for n in names if n in absences}


def _range_aliases(names: list[str]) -> dict[str, str]:
    """A number's ranges and cuts keep their order, and lose their ends, which are patients' own."""
    found = [match for match in map(_RANGE.fullmatch, names) if match]
    starts = sorted({float(match["start"]) for match in found})
    return {
        m[0]: f"range {starts.index(float(m['start'])) + 1}{' or higher' if m['cut'] else ''}"
        for m in found
    }


def _split_aliases(splits: Collection[str]) -> dict[str, str]:
    """A page tells a split's role by its name, so an alias keeps the role."""
    aliases = {name: name for name in splits if is_generic(name)}
    for name in sorted(set(splits) - set(aliases)):
        role = "val" if is_validation(name) else "test"
        numbered = (f"{role}_{number}" for number in count(1))
        aliases[name] = next(alias for alias in numbered if alias not in aliases.values())
    return aliases


def _other_aliases(names: Collection[str]) -> dict[str, str]:
    numbers = count(1)
    return {n: n if vocabulary.is_usual(n) else f"NAME{next(numbers)}" for n in sorted(names)}
