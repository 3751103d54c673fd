"""Reading autograd's graph of one forward, whose edges point from the scores to the image."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

Node = Any
Edge = tuple[Node, int]  # a node, and which of its operation's results

_SQUASHES = {"sigmoid", "softmax", "hardsigmoid"}
_PRODUCTS = {"mul", "mm", "bmm"}
# What a mask may go through between its squash and the features that it weighs.
_DRESSING = {
    *("add", "rsub", "mul", "div", "clone", "to_copy", "expand", "repeat", "view", "unsafe_view"),
    *("reshape_alias", "squeeze", "unsqueeze", "permute", "transpose", "select", "slice"),
    *("upsample_bilinear2d", "upsample_nearest2d", "upsample_trilinear3d", "upsample_nearest3d"),
}


def operation(node: Node) -> str:
    """MaxPool2DWithIndicesBackward0 is max_pool2d_with_indices."""
    name = re.sub(r"Backwards?\d*$", "", node.name().rpartition(":")[2])
    return re.sub(r"(?<=[a-zA-Z])(?=[A-Z])", "_", name).lower()


def operands(node: Node) -> list[Edge]:
    """Those that depend on the image."""
    return [edge for edge in node.next_functions if edge[0] is not None]


def shape_of(edge: Edge) -> tuple[int, ...]:
    return tuple(edge[0]._input_metadata[edge[1]].shape)


def upstream(
    starts: Iterable[Node],
    stops: Collection[Node] = (),
    follow: Callable[[Node], list[Edge]] = operands,
) -> list[Node]:
    """`starts` and what they were computed from, each before its operands.

    `stops` are listed where they are met, and not passed.
    """
    order: list[Node] = []
    seen = {None}
    pending = [(node, False) for node in starts]
    while pending:
        node, finished = pending.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if node not in stops:
                pending += [(operand, False) for operand, _ in follow(node)]
    return order[::-1]


def nearest_of(start: Node, ends: Collection[Node]) -> set[Node]:
    """The first of `ends` on each path back from `start`."""
    return {node for node in upstream([start], ends) if node in ends}


def operands_but_gates(node: Node) -> list[Edge]:
    """Of features times a mask, only the features. A mask is squashed, or else the smaller."""
    edges = operands(node)
    if len(edges) != 2 or operation(node) not in _PRODUCTS:
        return edges
    plain = [edge for edge in edges if not _is_squashed(edge[0])]
    if len(plain) == 2 and operation(node) == "mul":
        plain = [edge for edge in edges if shape_of(edge) == shape_of((node, 0))]
    return plain or edges


def gate_places(node: Node) -> list[int]:
    """Which of an operation's operands only weigh another."""
    if "attention" in operation(node):
        return [0, 1]  # the queries and the keys
    features = operands_but_gates(node)
    return [
        place
        for place, edge in enumerate(node.next_functions)
        if edge[0] is not None and edge not in features
    ]


def weighs_places(node: Node, cells: tuple[int, ...], channels: int) -> bool:
    """Whether it multiplies features by attention: a few masks over `cells`, for all channels."""
    count = math.prod(cells)
    if "attention" in operation(node):
        keys = node.next_functions[1]
        return keys[0] is not None and shape_of((node, 0))[-2] < count == shape_of(keys)[-2]
    for gate in (shape_of(node.next_functions[place]) for place in gate_places(node)):
        over_cells = gate[-len(cells) :] == cells or gate[-len(cells) - 1 : -1] == cells
        over_tokens = count in gate[1:] and (count != channels or len(gate) <= 3)
        if (over_cells or over_tokens) and math.prod(gate) < count * channels:
            return True
    return False


@contextmanager
def gates_held(start: Node) -> Iterator[None]:
    """Meanwhile no gradient passes through a gate on the way back from `start`."""

    def shut(places: list[int], gradients: tuple[Any, ...], _: Any) -> tuple[Any, ...]:
        return tuple(
            one * 0 if place in places and one is not None else one
            for place, one in enumerate(gradients)
        )

    with ExitStack() as stack:
        for node in upstream([start]):
            if places := gate_places(node):
                stack.enter_context(node.register_hook(partial(shut, places)))
        yield


def _is_squashed(node: Node) -> bool:
    while operation(node) in _DRESSING and len(operands(node)) == 1:
        node = operands(node)[0][0]
    return operation(node) in _SQUASHES
