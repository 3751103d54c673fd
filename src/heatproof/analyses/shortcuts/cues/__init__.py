"""The kinds of cue. Each is one file, which registers its classes, and an entry of `KINDS`."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from heatproof.analyses.shortcuts.cues.kinds import KINDS

if TYPE_CHECKING:
    from heatproof.analyses.shortcuts.cues.cue import Cue

C = TypeVar("C", bound="type[Cue]")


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
