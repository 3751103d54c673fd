"""Knowing the user's model and functions again, by their code and by what they do to probes.

Source text misses a changed helper or global, and a probe misses a branch that it does not take,
so both must agree. Answers differ in their last bits between devices, so they are compared within
a tolerance with the ones that the folder keeps.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.errors import HeatproofError
from heatproof.files import read_json, write_json
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.seeds import digest
from heatproof.spatial import resize
from heatproof.store.folder import RunFolder

_FILE = "parts/witnesses.json"
# As shares of an answer's largest value. Rounding can flip a ReLU, which moves a gradient more.
_OUTPUTS, _GRADIENTS = 1e-4, 1e-2
_SKETCH = 32


@dataclass
class ProbeResponses:
    """`answers` has a few numbers for each probe, and `tolerances` how far they may stray."""

    code: str
    answers: dict[str, list[float]] = field(default_factory=dict)
    tolerances: dict[str, float] = field(default_factory=dict)

    def record(self, probe: str, answer: Tensor, tolerance: float) -> None:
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


def _bytecode(value: Any) -> str:
    if isinstance(value, CodeType):
        return digest(value.co_code, value.co_names, *map(_bytecode, value.co_consts))
    # A set's order changes from one process to the next.
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def _code_of(things: Iterable[Any]) -> str:
    """Of functions, and of the methods of other objects' classes."""
    found = set()
    for thing in things:
        while isinstance(thing, partial):
            thing = thing.func
        owners = () if inspect.isroutine(thing) else type(thing).__mro__
        foreign = (owner for owner in owners if not owner.__module__.startswith("torch."))
        members = [thing, *(member for owner in foreign for member in vars(owner).values())]
        found |= {m.__code__ for m in members if inspect.isfunction(m) or inspect.ismethod(m)}
    return digest(*sorted(set(map(_bytecode, found))))


def _probes(network: Network) -> Tensor:
    """Coloured blotches under noise: one of ordinary contrast, and one far brighter and darker."""
    random, prepared = torch.Generator().manual_seed(0), network.preprocessing
    blotches = torch.randn(2, prepared.channels, *[5] * len(prepared.size), generator=random)
    x = resize(blotches, prepared.size)
    x = x + 0.2 * torch.randn(x.shape, generator=random)
    return torch.stack([x[0], 3 * x[1]])


def _with_fixed_extra(network: Network) -> Network:
    """The typical second input changes with the data, which must not make it another model."""
    if network.extra is None:
        return network
    return network.given(torch.linspace(0.3, 1, network.extra.shape[-1]))


def model_responses(network: Network, weights: str, rounding: float) -> ProbeResponses:
    """`rounding` is that of the precision in which the model runs."""
    network = _with_fixed_extra(network)
    layout = re.sub(r"0x[0-9a-f]+", "", repr(network.module))
    responses = ProbeResponses(digest(weights, layout, _code_of(network.module.modules())))
    outputs, gradients = max(_OUTPUTS, 8 * rounding), max(_GRADIENTS, 64 * rounding)
    for number, x in enumerate(_probes(network).split(1)):
        with torch.no_grad():
            responses.record(f"logits {number}", network(x), outputs)
    # A model with no layer, or no gradient, is known by its logits alone.
    with suppress(HeatproofError, RuntimeError):
        _, maps, slopes = network.activations_and_gradients(x, torch.tensor([0]))
        responses.record("layer", maps, 10 * outputs)
        responses.record("layer's gradient", slopes.norm(), gradients)
    return responses


def method_responses(
    network: Network, method: Method, function: Callable[..., Any]
) -> ProbeResponses:
    responses, network = ProbeResponses(_code_of([function])), _with_fixed_extra(network)
    # One that fails gives no answer, and so is never taken for known.
    with suppress(HeatproofError):
        for number, x in enumerate(_probes(network).split(1)):
            maps = method.run(network, x, torch.tensor([number]), 0).maps
            responses.record(f"map {number}", maps, 10 * _OUTPUTS)
    return responses


def transform_responses(
    function: Any, probes: Mapping[str, Callable[[], Tensor]]
) -> ProbeResponses:
    """A transform may read only the user's kind of file, so real ones are its probes."""
    responses = ProbeResponses(_code_of([function]))
    for name, prepare in probes.items():
        with suppress(HeatproofError):
            responses.record(name, prepare(), _OUTPUTS)
    return responses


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
