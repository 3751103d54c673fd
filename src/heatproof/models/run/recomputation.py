"""Running a model without its gradient checkpoints.

A checkpoint runs layers a second time in the backward pass, without the dropout masks and LRP's
rules of the first. A re-entrant one also hides them from the graph.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch.utils import checkpoint

_LOCK = threading.Lock()
_UNDO = ExitStack()
_forwards = 0


@contextmanager
def no_checkpoints() -> Iterator[None]:
    """Models import `checkpoint` by name, so what it calls is replaced, and not itself."""
    global _forwards
    with _LOCK:
        _forwards += 1
        if _forwards == 1:
            _replace("CheckpointFunction", _Direct)
            for name in list(vars(checkpoint)):
                if name.startswith("_checkpoint_without_reentrant_generator"):
                    _replace(name, _no_bookkeeping)
    try:
        yield
    finally:
        with _LOCK:
            _forwards -= 1
            if not _forwards:
                _UNDO.close()


def _replace(name: str, stand_in: object) -> None:
    _UNDO.callback(setattr, checkpoint, name, getattr(checkpoint, name))
    setattr(checkpoint, name, stand_in)


class _Direct:
    @staticmethod
    def apply(function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        return function(*args)


def _no_bookkeeping(*args: Any, **kwargs: Any) -> Iterator[None]:
    yield
