"""The kinds of cue. Each is one file, which registers its classes, and one of `KINDS`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from heatproof.analyses.shortcuts.cues.cue import Cue

C = TypeVar("C", bound="type[Cue]")


@dataclass(frozen=True)
class Kind:
    """What a page knows of a kind. It stands apart from the kind's `file`, which loads torch."""

    file: str = ""
    # How to mend the data; and why it may be no shortcut at all, if it may.
    advice: str = "Make it as common in every class, and train again."
    doubt: str | None = None
    # What a reader calls it, in one word, if not by its name.
    noun: str = ""
    # Whether it is seldom part of a task, so that a confirmed one is serious.
    serious: bool = False
    # Whether pictures outline its `region`. Any other cue shows only beside images that lack it.
    outlined: bool = False


KINDS = {
    "mark": Kind(
        ".marks",
        "Remove the mark from the images, or put it on every class alike, and train again.",
        serious=True,
        outlined=True,
    ),
    "framing": Kind(
        ".framing",
        "Crop every class to its subject alike, and train again.",
        "Size and place can be true signs of a class",
    ),
    "tone": Kind(
        ".tone",
        "Window or normalise every class alike, and train again.",
        "Tone can be a true sign of a class",
    ),
    "texture": Kind(
        ".texture",
        "Resample and compress every class alike, and train again.",
        "Texture can be a true sign of a class",
        noun="grain",
    ),
    "margin": Kind(
        ".margin",
        "Crop or pad every class alike, and train again.",
        "In a photo the subject itself can reach the edge",
        noun="edge",
        serious=True,
    ),
}
_REGISTERED: "dict[str, type[Cue]]" = {}


def register(stored_as: str) -> Callable[[C], C]:
    """Run folders know the cue by `stored_as`, so that never changes."""

    def enter(cue: C) -> C:
        cue.stored_as, _REGISTERED[stored_as] = stored_as, cue
        return cue

    return enter


def registered() -> "list[type[Cue]]":
    """In the order of their tests. A kind may have several, one for each way to hand it on."""
    for kind in KINDS.values():
        import_module(kind.file, __name__)
    return sorted(_REGISTERED.values(), key=lambda cue: cue.order)
