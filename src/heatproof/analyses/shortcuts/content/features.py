"""What a patch is to a model: how it changes the features, at the places where that counts.

The last layer alone will not do: there, every cue for one class looks like that class.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.nn import functional

from heatproof.models.network import Network

_MOST_LAYERS = 16
# Layers weigh the same, but for narrow ones, where unlike things point alike by chance.
_AMPLE_CHANNELS = 32

_Convolution = nn.Conv2d | nn.Conv3d
# By layer: its input, and where that lies in the graph.
_Taps = dict[int, tuple[Tensor, GradientEdge | None]]


def log_odds(network: Network, x: Tensor, target: int) -> Tensor:
    """Unlike the probability, they tell patches apart where the model is certain."""
    with torch.no_grad():
        batches = network.in_batches(
            lambda rows: network.of_rows(rows)(x[rows]), len(x), x.shape[1:]
        )
    return odds_of(torch.cat(batches), target).cpu()


def odds_of(logits: Tensor, target: int | Tensor) -> Tensor:
    """Of one target, or of one for each row."""
    own = torch.as_tensor(target, device=logits.device).expand(len(logits))[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).logsumexp(1)


def describe_change(
    network: Network, after: Tensor, before: Tensor, target: int
) -> tuple[float, Tensor]:
    """The target's mean log-odds in the images `after`, and the change as a unit vector.

    In each layer's input, the gradient credits every place with a part of the rise from `before`.
    The places are summed with the square of that credit, each less the image's mean place.
    """
    weighted = [m for m in network.module.modules() if isinstance(m, _Convolution | nn.Linear)]
    # The first layer's input is the image, which stands for it even in a model with no layers.
    layers: list[nn.Module] = [network, *weighted[1:][:: max(1, -(-len(weighted) // _MOST_LAYERS))]]
    sums = [torch.zeros(_width(layer, after), dtype=torch.float64) for layer in layers]
    total = 0.0
    # One at a time: nothing then needs to know where a layer keeps its batch.
    for row, (patched, plain) in enumerate(zip(after.split(1), before.split(1), strict=True)):
        layers[0] = own = network.of_rows([row])
        with torch.no_grad(), _tapping(layers) as old:
            own(plain)
        with torch.enable_grad(), _tapping(layers) as new:
            odds = odds_of(own(patched.clone().requires_grad_()), target)[0]
        total += float(odds.detach())
        for at, gradient in _gradients(odds, new).items():
            if at in old and old[at][0].shape == gradient.shape:
                now, then, slope = (
                    _channels_last(layers[at], v) for v in (new[at][0], old[at][0], gradient)
                )
                credit = ((now - then) * slope).sum(1).clamp_min(0)
                sums[at] += (credit**2 @ (now - then.mean(0))).cpu()
    parts = [
        functional.normalize(part, dim=0, eps=1e-300) * min(len(part), _AMPLE_CHANNELS) ** 0.5
        for part in sums
    ]
    return total / len(after), functional.normalize(torch.cat(parts), dim=0).float()


@contextmanager
def _tapping(layers: list[nn.Module]) -> Iterator[_Taps]:
    taps: _Taps = {}

    def tap(place: int, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs:
            # Both are taken now, since the model may go on to change the input in place.
            edge = get_gradient_edge(inputs[0]) if inputs[0].requires_grad else None
            taps[place] = inputs[0].detach().to(torch.float32, copy=True), edge

    with ExitStack() as stack:
        for place, layer in enumerate(layers):
            stack.enter_context(layer.register_forward_pre_hook(partial(tap, place)))
        yield taps


def _gradients(odds: Tensor, taps: _Taps) -> dict[int, Tensor]:
    edges = {place: edge for place, (_, edge) in taps.items() if edge is not None}
    found = torch.autograd.grad(odds, list(edges.values()), allow_unused=True)
    return {place: g.float() for place, g in zip(edges, found, strict=True) if g is not None}


def _channels_last(layer: nn.Module, values: Tensor) -> Tensor:
    """(places, channels)."""
    if isinstance(layer, _Convolution):
        values = values.movedim(-1 - len(layer.kernel_size), -1)
    elif not isinstance(layer, nn.Linear):
        values = values.movedim(1, -1)
    return values.reshape(-1, values.shape[-1])


def _width(layer: nn.Module, images: Tensor) -> int:
    if isinstance(layer, _Convolution):
        return layer.in_channels
    return layer.in_features if isinstance(layer, nn.Linear) else images.shape[1]
