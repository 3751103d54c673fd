"""What a report may show with `no_images`. All text is withheld unless it is listed as harmless,
so that a new key of the summary, setting or flag cannot give a file or a patient away.
What is listed then goes through the run's `Aliases`."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Any

from heatproof.data.splits import is_generic
from heatproof.report.aliases import Aliases
from heatproof.report.words import Entry

WITHHELD = "withheld"

# Settings besides those whose flags say that they are `shareable`.
_HARMLESS = frozenset(
    {
        *("seed", "limit", "split", "layer", "size", "mode", "mean", "std", "channels", "z_score"),
        *("spacing", "window", "interpolation", "crop_share", "slice_axis", "workers"),
        *("max_error", "confidence", "score"),
    }
)
_PATH = re.compile(r"\S*(?:[/\\]|\w\.[A-Za-z])\S*")
# What an error in the user's own code said.
_QUOTED = re.compile(r" raised \w+:.*", re.DOTALL)


def without_paths(text: str) -> str:
    return _PATH.sub(f"[{WITHHELD}]", _QUOTED.sub(" raised an error.", text))


def nothing(_: object) -> None:
    return None


def public_model(name: str | None) -> str | None:
    """Any other name of a model may be that of the user's file or folder."""
    if name and re.fullmatch(r"\w+\.\w*in\d+k\w*", name):
        import timm  # It is slow to import.

        return name if name in timm.list_pretrained() else None
    return name if name and re.fullmatch(r"torchvision:\w+", name) else None


def shareable_summary(
    summary: Entry,
    shareable: Mapping[str, str],
    disguised: Mapping[str, Callable[[Any], Any]],
    aliases: Aliases,
) -> dict[str, Any]:
    """`shareable` and `disguised` are as in a `Page`."""
    harmless = {f"{start}.{end}" for start, ends in shareable.items() for end in ends.split()}
    harmless |= {
        "kind",
        "outdated",
        "data.split",
        "model.classes",
        "model.layer",
        "not_run.analysis",
        *(f"model.guesses.{end}" for end in ("guessed", "flags", "labels", "tied", "published")),
        "model.guesses.better.flags",
    }
    changes = {
        "data.name": nothing,
        "predictions": nothing,
        **disguised,
    }
    changes |= {"model.preprocessing": without_paths, "not_run.reason": without_paths}
    changes["model.warnings"] = lambda texts: list(map(without_paths, texts))

    def filtered(value: Any, path: str) -> Any:
        if path in changes and value is not None:
            return changes[path](value)
        if isinstance(value, dict):
            return {key: filtered(entry, f"{path}.{key}") for key, entry in value.items()}
        if isinstance(value, list):
            return [filtered(entry, path) for entry in value]
        return WITHHELD if isinstance(value, str) and path not in harmless else value

    shown = aliases.summary({key: filtered(value, key) for key, value in summary.items()})
    # A public model's name is no word of ours.
    if shown.get("model"):
        shown["model"]["name"] = public_model(summary["model"]["name"])
    for run, given in zip(shown.get("runs", ()), summary.get("runs", ()), strict=True):
        run["model"] = public_model(given["model"])
    return shown


def shareable_manifest(
    manifest: Entry, flags: Collection[str], aliases: Aliases | None = None
) -> dict[str, Any]:
    """`flags` are those that are harmless."""
    aliases = aliases or Aliases()

    def harmless(name: str, value: Any) -> bool:
        if name == "split":
            return is_generic(str(value))
        return (name in _HARMLESS or name in flags) and not _PATH.search(str(value))

    def setting(name: str, value: Any) -> Any:
        if value in (None, True, False, []) or name == "model_weights":
            return value
        return aliases.summary(value, "name") if harmless(name, value) else WITHHELD

    settings = {
        section: {name: setting(name, value) for name, value in values.items()}
        for section, values in manifest["settings"].items()
    }
    words = shlex.split(manifest.get("command") or "")
    command = words[:2]
    for before, word in pairwise(words[1:]):
        flag = before[2:].replace("-", "_") if before.startswith("--") else "path"
        if flag == "model" and public_model(word):
            command.append(word)
        elif harmless(flag, word) or re.fullmatch(r"--[a-z-]+", word):
            command.append(word if word.isdecimal() else aliases.summary(word, "name"))
        else:
            command.append(flag.upper())
    kept = {key: manifest.get(key) for key in ("versions", "data_fingerprint")}
    return kept | {"settings": settings, "command": shlex.join(command)}
