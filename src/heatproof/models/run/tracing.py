"""One forward that learns what a model does with inputs of one shape."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from heatproof.data.preprocessing import InputSpec
from heatproof.models.run.convolutional_heads import ConvolutionCall, head_among
from heatproof.models.run.dropout import Site, first_of_each_channel
from heatproof.models.run.extra_inputs import arguments_for
from heatproof.models.run.graphs import nearest_of, operation, upstream
from heatproof.models.run.grids import Grid, find_grid
from heatproof.models.run.heads import Head, HeadFinder
from heatproof.models.run.interception import (
    CHANNEL_DROPOUT,
    CONVOLUTION,
    LINEAR,
    Call,
    Interceptor,
    Squeeze,
)
from heatproof.models.run.outputs import Ending, find_ending
from heatproof.models.run.recomputation import no_checkpoints
from heatproof.models.run.returns import Choice, choose_scores
from heatproof.models.run.seeding import generator_states, seeded
from heatproof.spatial import resize

ROWS = 2
_NEVER_CHOSEN = (
    *(nn.Linear, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d),
    *(nn.AdaptiveAvgPool3d, nn.AdaptiveMaxPool3d),
)
_PASS_THROUGH = (nn.Identity, nn.Dropout, nn.Dropout2d, nn.Dropout3d)

Layer = tuple[str, int]  # a module's name, and which of its calls


@dataclass(frozen=True)
class Trace:
    choice: Choice
    score_count: int
    ending: Ending
    heads: list[Head]
    middle: Head | None
    head_convolutions: list[str]  # linear layers that are written as convolutions
    sites: list[Site]
    grids: dict[Layer, Grid]  # in the order of the forward
    candidates: list[Layer]
    cubes: set[Layer]  # as many channels as rows and columns, so the layout is a guess
    order: list[str]  # modules, as they are first called
    draws: list[str]  # the libraries whose global generators the forward draws from
    dropout_left_on: bool
    channels_last: bool
    forward_bytes: int  # for one image, roughly
    graph_bytes: int
    one_at_a_time: bool  # it takes no batch but one of a single image
    squeezes: Sequence[Squeeze]


def channels_last_format(x: Tensor) -> torch.memory_format:
    return torch.channels_last_3d if x.ndim == 5 else torch.channels_last


def probe_image(spec: InputSpec, device: torch.device, number: int = 0) -> Tensor:
    """Fixed noise, so that what is learnt does not depend on which image came first.

    Later ones add ever stronger blotches of colour. The first two are positive, for models that
    take a root or a logarithm of their input.
    """
    random = torch.Generator().manual_seed(number)
    image = torch.rand(1, *spec.shape, generator=random)
    if number:
        coarse = torch.randn(1, spec.channels, *[4] * len(spec.size), generator=random)
        image = image / 4 + number * resize(coarse.square() if number == 1 else coarse, spec.size)
    return image.to(device)


def trace_model(
    module: nn.Module,
    image: Tensor,
    extra: Tensor | None,
    rows: int,
    channels_last: bool,
    class_count: int | None,
) -> Trace:
    """Trace a frozen module on `rows` copies of `image`.

    An output then requires a gradient exactly if it depends on the input, and its equal
    halves show where the batch lies in it. The graph keeps no tensors.
    """
    x = torch.cat([image] * rows)
    if channels_last:
        x = x.contiguous(memory_format=channels_last_format(x))
    recorder, finder = _Recorder(x), HeadFinder(module)
    with ExitStack() as stack:
        for name, layer in module.named_modules():
            if name:
                stack.enter_context(layer.register_forward_hook(partial(recorder.on_layer, name)))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(recorder.on_save, _unused))
        x = x.requires_grad_().clone()
        stack.enter_context(seeded(0, x.device))
        before = generator_states(x.device)
        interceptor = Interceptor(recorder.on_call, recorder.on_squash)
        arguments = arguments_for(x, extra)
        with no_checkpoints(), finder, interceptor:
            output = module(*arguments)
        after = generator_states(x.device)
        choice = choose_scores(output, rows, class_count, recorder.makers)
        scores = choice.scores(output, rows)
    scoring = recorder.scoring(scores)
    heads = finder.heads(scores, recorder.makers, recorder.outside_batch)
    giving = [head.name for head in heads if head.weights[1][0] == scores.shape[1]]
    written = head_among(recorder.convolution_calls, giving)
    if written and written[0].slides and written[0].cells > 1:
        features = takewhile(lambda layer: layer[0] != written[0].name, recorder.candidates)
        recorder.candidates = list(features)
    return Trace(
        choice=choice,
        score_count=scores.shape[1],
        ending=find_ending(scores.detach().float(), recorder.squashes, recorder.squashed(scores)),
        heads=heads,
        middle=finder.middle(rows, recorder.outside_batch),
        head_convolutions=[call.name for call in written],
        sites=[site for site in recorder.sites if site.call not in scoring],
        grids=recorder.grids,
        candidates=recorder.candidates,
        cubes=recorder.cubes,
        order=list(recorder.calls),
        draws=[library for library in before if before[library] != after[library]],
        dropout_left_on=interceptor.dropout_left_on,
        channels_last=channels_last and recorder.convolutions > 1,
        forward_bytes=4 * recorder.largest // rows,
        graph_bytes=(6 * recorder.largest + recorder.saved) // rows,
        one_at_a_time=rows == 1,
        squeezes=interceptor.squeezes,
    )


def first_tensor(output: Any) -> Any:
    """Transformer blocks may return their tokens first in a tuple."""
    return output[0] if type(output) is tuple and output else output


def change_output(change: Callable[[Tensor], Tensor], call: int) -> Callable[..., Any]:
    """A forward hook that applies `change` in one call of its module."""
    calls = iter(range(2**62))

    def hook(layer: nn.Module, inputs: Any, output: Any) -> Any:
        if next(calls) != call:
            return None
        with torch._C.DisableTorchFunction():
            changed = change(first_tensor(output))
        return (changed, *output[1:]) if type(output) is tuple else changed

    return hook


class _Recorder:
    def __init__(self, x: Tensor) -> None:
        self.sites: list[Site] = []
        self.squashes: list[tuple[int, str, Tensor]] = []
        self.grids: dict[Layer, Grid] = {}
        self.candidates: list[Layer] = []
        self.cubes: set[Layer] = set()
        self.calls: Counter[str] = Counter()
        self.makers: dict[Any, str] = {}
        self.convolution_calls: list[ConvolutionCall] = []
        self.convolutions = self.saved = 0
        self._copies = self._outer = 1  # of each image, in the latest convolution's batch
        self.largest = x.nbytes
        self._rows, self._rank = len(x), x.ndim - 2
        self._seen = [tuple(x.shape[1:])]
        self._weighted: dict[Any, tuple[Call, int]] = {}
        self._latest: Tensor | None = None

    def on_save(self, tensor: Tensor) -> None:
        if tensor.requires_grad:
            self.saved += tensor.nbytes
            self.largest = max(self.largest, tensor.nbytes)

    def on_squash(self, index: int, name: str, before: Tensor) -> None:
        if sum(side > 1 for side in before.shape[1:]) <= 1:
            self.squashes.append((index, name, before.detach().clone()))

    def on_call(self, call: Call, output: Tensor) -> Tensor:
        if not output.requires_grad:
            return output
        self.largest = max(self.largest, output.nbytes)
        rows, grid = self._rows, output.shape[2:]
        if call.kind == CONVOLUTION and 2 <= len(grid) <= self._rank and math.prod(grid) > 1:
            self.convolutions += len(grid) == self._rank
            self._seen.append(tuple(output.shape[1:]))
            if len(output) != rows * self._copies and len(output) % rows == 0:
                self._copies = len(output) // rows
                self._outer = min(self.outside_batch(output.detach()) or 1, self._copies)
        if call.kind in (CONVOLUTION, LINEAR):
            features = output.shape[1 if call.kind == CONVOLUTION else -1]
            self._weighted[output.grad_fn] = (call, features)
        elif not call.rate:
            return output
        values = output.detach()
        if call.kind == CHANNEL_DROPOUT:
            values = first_of_each_channel(values)
        outer = self.outside_batch(values)
        if outer is not None:
            self.sites.append(Site(call, outer, values.numel() // (outer * rows)))
        return output

    def on_layer(self, name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
        key = (name, self.calls[name])
        self.calls[name] += 1
        tensor = first_tensor(output)
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            return
        if tensor.requires_grad:
            self.makers[tensor.grad_fn] = name
            if isinstance(layer, nn.Conv2d | nn.Conv3d):
                cells = math.prod(tensor.shape[2:])
                self.convolution_calls.append(ConvolutionCall(name, layer, cells))
        grid = self._grid(tensor.shape)
        if grid is None or not tensor.requires_grad:
            return
        self.grids[key] = grid
        if tensor.ndim > 3 and len(set(tensor.shape[1:])) == 1:
            self.cubes.add(key)
        repeated = isinstance(layer, _PASS_THROUGH) and tensor is self._latest
        if tensor is output and not repeated and not isinstance(layer, _NEVER_CHOSEN):
            self.candidates.append(key)
        self._latest = tensor

    def _grid(self, shape: Sequence[int]) -> Grid | None:
        grid = find_grid(shape, self._rows, self._seen)
        if grid is None and self._copies > 1:
            grid = find_grid(shape, self._rows * self._copies, self._seen)
            grid = grid and replace(grid, copies=self._copies, outer=self._outer)
        if grid is None or len(grid.size) == self._rank:
            return grid
        # A flat network on a volume. Where its rows lie in that is for the proof to find.
        in_order = grid.outer in (1, grid.copies)
        return replace(grid, slices=grid.copies, copies=1) if in_order else None

    def outside_batch(self, values: Tensor) -> int | None:
        return 1 if self._rows == 1 else _elements_outside_batch(values)

    def scoring(self, scores: Tensor) -> set[Call]:
        """The calls that give class scores: no layer with weights lies between them and those."""
        last = [self._weighted[node] for node in nearest_of(scores.grad_fn, self._weighted)]
        side_by_side = sum(features for _, features in last) == scores.shape[1]
        return {call for call, features in last if side_by_side or features == scores.shape[1]}

    def squashed(self, scores: Tensor) -> bool:
        """Whether a softmax or a sigmoid lies on every path from a layer to the scores."""
        every = upstream([scores.grad_fn])
        squashes = {node for node in every if operation(node) in ("softmax", "sigmoid")}
        ends = nearest_of(scores.grad_fn, {*squashes, *self._weighted})
        return bool(ends) and ends <= squashes


def _elements_outside_batch(values: Tensor) -> int | None:
    """`outer` such that `values` is laid out as (outer, images, inner).

    It is 1 for most layers and for Swin's windows, and the token count where tokens lead.
    """

    def layouts() -> Iterator[int]:
        for axis, side in enumerate(values.shape):
            if side % ROWS == 0:
                yield math.prod(values.shape[:axis])
                yield math.prod(values.shape[: axis + 1]) // ROWS
        # Several views of each image, each cut into several tiles.
        copies = len(values) // ROWS if values.ndim and len(values) % ROWS == 0 else 0
        yield from (outer for outer in range(2, copies) if copies % outer == 0)

    options = list(dict.fromkeys(layouts()))
    for outer in options:
        first, second = values.reshape(outer, ROWS, -1).unbind(1)
        if (first - second).abs().max() <= 1e-4 * (first.max() - first.min()):
            return outer
    return options[0] if options else None


def _unused(nothing: None) -> Tensor:
    raise RuntimeError("the model takes gradients inside its own forward")
