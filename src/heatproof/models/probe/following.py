"""Following a layer's cells back through the graph to the pixels that they lie over.

A gradient is too blurred for that: a deep cell sees the whole image. So each cell's coordinates
travel instead. An operation that moves values moves them in the same way, through its own
backward step. A convolution stretches them, and a step that mixes places ends their path.

A field is (1 + rank, *shape of a tensor): a weight, and the weight times each coordinate, which
runs from -1 to 1 across the layer's grid.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from heatproof.models.run.graphs import Edge, Node, operands, operation, shape_of, upstream
from heatproof.shapes import Size

_MOVING = {
    *("flip", "rot90", "roll", "slice", "select", "split", "split_with_sizes", "unbind", "cat"),
    *("stack", "index", "index_select", "gather", "index_put", "copy_slices", "as_strided"),
    *("view", "unsafe_view", "reshape_alias", "squeeze", "unsqueeze", "t", "transpose", "permute"),
    *("constant_pad_nd", "pixel_shuffle", "pixel_unshuffle", "im2col", "col2im", "unfold"),
    *("grid_sampler2d", "grid_sampler3d", "cudnn_grid_sampler"),
}
# For each operand of a product of matrices, the axis that is summed over.
_SUMMED_AXES = {"mm": (-1, -2), "bmm": (-1, -2), "addmm": (0, -1, -2), "baddbmm": (0, -1, -2)}
_SLIDING = ("conv", "pool", "upsample", "roi")
_SAME_PLACE = 5e-3


class TwoPlacesError(Exception):
    """A cell sums what it saw in different parts of the image."""


class ZeroPadding(TorchFunctionMode):
    """A reflected border is a second copy of some pixels, which says nothing of where they lie."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.pad:
            return func(*args[:2], **{key: kwargs[key] for key in kwargs.keys() & {"input", "pad"}})
        return func(*args, **kwargs)


def follow(field: Tensor, start: Node, image: Node, cells: Size) -> Tensor | None:
    """The field on `image`'s grid, from the one on `start`; None if no path keeps places."""
    fields: dict[Edge, Tensor] = {(start, 0): field}
    for node in upstream([start], [image]):
        if node is image:
            continue
        results = [fields.pop((node, place), None) for place in range(len(node._input_metadata))]
        if all(result is None for result in results):
            continue
        for edge, moved in _step(node, results, cells):
            if moved is not None:
                fields[edge] = _merged(fields[edge], moved, cells) if edge in fields else moved
    if (image, 0) not in fields:
        return None
    arrived = _pooled(fields[image, 0], [1], math.inf)
    return None if arrived is None or not arrived[0].any() else arrived[:, 0, 0]


def _step(
    node: Node, results: Sequence[Tensor | None], cells: Size
) -> list[tuple[Edge, Tensor | None]]:
    name = operation(node)
    edges = [(place, edge) for place, edge in enumerate(node.next_functions) if edge[0] is not None]
    # No place in a spectrum is a place in the image; nor is one that the image itself chooses.
    if name.startswith("fft") or ("grid_sampler" in name and edges[-1][0] == 1):
        return []
    field = results[0]
    if name == "slice" and node._saved_step > 1:
        moved = _by_own_backward(node, results)
        return [(edge, None if one is None else _over_the_stride(node, one)) for edge, one in moved]
    if name in _MOVING or field is None:
        return _by_own_backward(node, results)
    if name in _SUMMED_AXES or "attention" in name:
        # Attention leaves its result where the query was.
        axes = dict(enumerate(_SUMMED_AXES.get(name, (-1,))))
        return [
            (edge, _spread(_pooled(field, [axes[place]]), shape_of(edge)))
            if axes.get(place)
            else (edge, _broadcast(field, shape_of(edge)) if place in axes else None)
            for place, edge in edges
        ]
    if any(word in name for word in _SLIDING) and field.ndim > 3:
        first = operands(node)[0]
        return [(first, _stretched(node, field, shape_of(first), cells))]
    if all(_broadcasts(field.shape[1:], shape_of(edge)) for _, edge in edges) and (
        name not in ("mean", "sum", "amax", "max") or len(shape_of(edges[0][1])) == field.ndim - 1
    ):
        return [(edge, _broadcast(field, shape_of(edge))) for _, edge in edges]
    return _by_own_backward(node, results)


def _by_own_backward(
    node: Node, results: Sequence[Tensor | None]
) -> list[tuple[Edge, Tensor | None]]:
    known = next(result for result in results if result is not None)
    filled = [
        known.new_zeros(len(known), *shape_of((node, place))) if result is None else result
        for place, result in enumerate(results)
    ]
    with suppress(RuntimeError, TypeError):  # a step that cannot be run alone ends the path
        parts = [node(*(result[part] for result in filled)) for part in range(len(known))]
        parts = [part if isinstance(part, tuple) else (part,) for part in parts]
        return [
            (edge, _unweighted(torch.stack(moved)))
            for edge, *moved in zip(node.next_functions, *parts, strict=True)
            if edge[0] is not None and moved[0] is not None and moved[0].shape == shape_of(edge)
        ]
    return []


def _over_the_stride(node: Node, field: Tensor) -> Tensor:
    """An entry that a stride keeps stands for those that it skips."""
    # Autograd hands negative numbers back as unsigned ones.
    axis, start = ((n + 2**63) % 2**64 - 2**63 for n in (node._saved_dim, node._saved_start or 0))
    dim, step = axis % (field.ndim - 1) + 1, node._saved_step
    side = field.shape[dim]
    kept = torch.arange(side, device=field.device) // step * step + start % side % step
    return field.index_select(dim, torch.where(kept < side, kept, kept - step))


def _unweighted(field: Tensor, least: float = 1e-6) -> Tensor:
    """With weights of 0 or 1, so that the other two planes are plain coordinates."""
    return torch.where(field[0].abs() > least, field / field[0], 0)


def _merged(first: Tensor, second: Tensor, cells: Size) -> Tensor:
    if torch.equal(first, second):
        return first
    both = first[0] * second[0]
    gaps = ((first[1:] - second[1:]).abs() * both).flatten(1).sum(1) / both.sum().clamp_min(1)
    if any(gap > max(0.2, 1.8 / side) for gap, side in zip(gaps, cells, strict=True)):
        raise TwoPlacesError
    return _unweighted(first + second)


def _pooled(field: Tensor, axes: Sequence[int], reach: float = _SAME_PLACE) -> Tensor | None:
    """One entry along `axes` of the tensor; None if places further apart than `reach` meet."""
    dims = [axis + 1 if axis >= 0 else axis for axis in axes]
    for dim in dims:
        if field.stride(dim) == 0:
            field = field.narrow(dim, 0, 1)
    if all(field.shape[dim] == 1 for dim in dims):
        return field
    mean = _unweighted(field.sum(dims, keepdim=True))
    strayed = ((field[1:] - mean[1:]).abs() * field[0]).sum() / field[0].sum().clamp_min(1)
    return mean if strayed <= reach else None


def _spread(field: Tensor | None, shape: Sequence[int]) -> Tensor | None:
    if field is None or field.ndim != len(shape) + 1:
        return None
    fits = all(have in (1, want) for have, want in zip(field.shape[1:], shape, strict=True))
    return field.expand(len(field), *shape) if fits else None


def _broadcasts(first: Sequence[int], second: Sequence[int]) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1], strict=False))


def _broadcast(field: Tensor, shape: Sequence[int]) -> Tensor | None:
    """For an operand that was broadcast, or that a statistic was taken over."""
    missing = field.ndim - 1 - len(shape)
    if missing < 0:
        return None
    padded = (*[1] * missing, *shape)
    spread = _spread(_pooled(field, [a for a, side in enumerate(padded) if side == 1]), padded)
    return None if spread is None else spread.squeeze(tuple(range(1, 1 + missing)))


def _stretched(node: Node, field: Tensor, shape: Sequence[int], cells: Size) -> Tensor | None:
    """Through a convolution, a pooling or a resize."""
    # After a pixel shuffle, the channels of one entry lie over its several pixels.
    cell = 2 / min(side for side in cells if side > 1)
    plane = _pooled(field, [1], 0.6 * max(cell, 2 / max(field.shape[3:])))
    if plane is None or plane.ndim != len(shape) + 1:
        return None
    if any(side == 1 < count for side, count in zip(shape[2:], plane.shape[3:], strict=True)):
        return None  # a mean over the image, enlarged again
    rank = len(shape) - 2
    whole = plane[0].flatten(1).all(1).view(-1, *[1] * (rank + 1))
    extended = clamped = plane
    for axis in range(2, 2 + rank):
        count, side = plane.shape[axis + 1], shape[axis]
        centre, extent = _span(node, axis - 2, count, side)
        at = (torch.arange(side, device=field.device) + 0.5 - centre) * count / extent
        at = at + (count - 1) / 2
        extended = _sampled(extended, axis + 1, at)
        clamped = _sampled(clamped, axis + 1, at.clamp(0, count - 1))
    return _spread(_unweighted(torch.where(whole, extended, clamped), 0.499), shape)


def _span(node: Node, axis: int, count: int, side: int) -> tuple[float, float]:
    """The centre and the length of what a result's `count` entries lie over, of the operand's
    `side`. With the usual padding, that is all of it."""

    def saved(name: str, default: int = 0) -> int:
        value = getattr(node, f"_saved_{name}", None) or default
        return value if isinstance(value, int) else value[axis % len(value)]

    kernel = saved("kernel_size")
    stride = saved("stride", kernel)
    if not stride:
        return side / 2, side
    if getattr(node, "_saved_transposed", False):
        return side / 2, count / stride
    if count * stride >= side + stride:  # padded beyond the kernel's reach
        return side / 2, count * stride
    if not kernel and hasattr(node, "_saved_weight"):
        kernel = node._saved_weight.shape[2 + axis]
    reach = (kernel - 1) * saved("dilation", 1) + 1
    covered = (count - 1) * stride + reach
    # Windows with no padding begin at the first entry, and may never come to the last ones.
    from_start = not saved("padding") and reach >= stride and covered < side
    return covered / 2 if from_start else side / 2, min(count * stride, side)


def _sampled(values: Tensor, dim: int, at: Tensor) -> Tensor:
    """Linear between the entries along `dim`, and beyond them."""
    last = values.shape[dim] - 1
    low = at.floor().clamp(0, max(last - 1, 0)).long()
    share = (at - low).view(-1, *[1] * (values.ndim - dim - 1))
    below, above = (values.index_select(dim, index) for index in (low, (low + 1).clamp_max(last)))
    return below + share * (above - below)
