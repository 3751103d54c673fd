"""Putting probes to the user's model and functions, and reading their code."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from heatproof.errors import HeatproofError
from heatproof.methods.protocol import Method
from heatproof.models.network import Network
from heatproof.runner.responses import ProbeResponses
from heatproof.seeds import digest
from heatproof.spatial import resize

# As shares of an answer's largest value. Rounding can flip a ReLU, which moves a gradient more.
_OUTPUTS, _GRADIENTS = 1e-4, 1e-2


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
