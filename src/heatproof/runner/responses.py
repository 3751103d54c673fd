"""Knowing the user's model and functions again, by their code and by what they do to probes.

Source text misses a changed helper or global, and a probe misses a branch that it does not take,
so both must agree. Answers differ in their last bits between devices, so they are compared within
a tolerance with the ones that the folder keeps.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from heatproof.errors import HeatproofError
from heatproof.files import read_json, write_json
from heatproof.seeds import digest
from heatproof.store.folder import RunFolder

if TYPE_CHECKING:
    from torch import Tensor

_FILE = "parts/witnesses.json"
_SKETCH = 32


@dataclass
class ProbeResponses:
    """`answers` has a few numbers for each probe, and `tolerances` how far they may stray."""

    code: str
    answers: dict[str, list[float]] = field(default_factory=dict)
    tolerances: dict[str, float] = field(default_factory=dict)

    def record(self, probe: str, answer: "Tensor", tolerance: float) -> None:
        values = answer.detach().cpu().double().flatten().nan_to_num(0, 1e30, -1e30).numpy()
        # Signed sums keep any change, wherever it lies and however many values there are.
        signs = np.random.RandomState(0).choice([-1, 1], len(values))
        sketch = np.bincount(np.arange(len(values)) % _SKETCH, values * signs)
        self.answers[probe], self.tolerances[probe] = sketch.tolist(), tolerance

    def answers_as(self, other: "ProbeResponses") -> bool:
        shared = self.answers.keys() & other.answers.keys()
        return bool(shared) and all(self._close(probe, other.answers[probe]) for probe in shared)

    def matches(self, other: "ProbeResponses") -> bool:
        return self.code == other.code and self.answers_as(other)

    def _close(self, probe: str, theirs: list[float]) -> bool:
        ours = np.array(self.answers[probe])
        reach = self.tolerances[probe] * np.abs(ours).max()
        return len(ours) == len(theirs) and bool(np.abs(ours - theirs).max() <= reach)


class KnownResponses:
    """What the folder's records were computed with."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.locate(_FILE)
        self.known: dict[str, tuple[str, ProbeResponses]] = {}
        # Without the file, everything is new.
        with suppress(HeatproofError, TypeError, ValueError):
            stored = read_json(self._path).items()
            self.known = {what: (name, ProbeResponses(**kept)) for what, (name, kept) in stored}

    def name(self, what: str, responses: ProbeResponses) -> str:
        """The same name as last time, if it behaves as it did then."""
        if what not in self.known or not responses.matches(self.known[what][1]):
            unanswered = not responses.answers and np.random.default_rng().random()
            self.known[what] = digest(responses, unanswered), responses
            write_json(self._path, {w: [n, asdict(c)] for w, (n, c) in self.known.items()})
        return self.known[what][0]


def behave_alike(first: RunFolder, second: RunFolder) -> bool:
    """False if the two folders' models are known to answer the probes differently."""
    ours, theirs = (KnownResponses(folder).known.get("model") for folder in (first, second))
    return not (ours and theirs) or ours[1].answers_as(theirs[1])
