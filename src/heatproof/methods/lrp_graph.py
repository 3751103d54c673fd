"""LRP's rules for products of two activations, and its refusal of operations with no rule.

Both read autograd's graph, where `@`, `einsum` and a norm written by hand are a few plain steps.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from heatproof.errors import MethodError, some
from heatproof.methods.lrp_rules import Linear, Rule
from heatproof.models.run.graphs import (
    Edge,
    Node,
    operands,
    operands_but_gates,
    operation,
    upstream,
)

# The last two operands of these are multiplied; one before them is added.
_MATRIX_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}
_PRODUCTS = _MATRIX_PRODUCTS | {"mul", "addcmul"}
_FUSED_ATTENTION = "scaled_dot_product"
_SOFTMAXES = {"softmax", "safe_softmax"}

# A convolution and its batch norm are still neighbours with these between them.
_KEEPING_PLACES = {
    *("alias", "as_strided", "clone", "copy_slices", "index_fill", "mul", "permute"),
    *("to_copy", "view"),
}
_REARRANGING = {
    *("alias", "clone", "to_copy", "view", "reshape_alias", "unsafe_view", "permute", "t"),
    *("transpose", "squeeze", "unsqueeze", "expand", "repeat", "select", "slice"),
}
# Autograd's own steps that share relevance in proportion. Softmax is linearised at its input.
_SERVED = {
    *(*_KEEPING_PLACES, *_REARRANGING, *_PRODUCTS, *_SOFTMAXES),
    *("accumulate_grad", "add", "sub", "rsub", "neg", "div", "sum", "mean", "cat", "stack", "copy"),
    *("relu", "leaky_relu", "prelu_kernel", "amax", "max", "maximum", "masked_fill"),
    *("avg_pool2d", "adaptive_avg_pool2d", "max_pool2d_with_indices", "max_pool2d"),
    *("adaptive_max_pool2d", "upsample_nearest2d", "upsample_bilinear2d"),
    *("avg_pool3d", "adaptive_avg_pool3d", "max_pool3d_with_indices", "max_pool3d"),
    *("adaptive_max_pool3d", "upsample_nearest3d", "upsample_trilinear3d"),
    *("reflection_pad3d", "replication_pad3d"),
    *("constant_pad_nd", "reflection_pad2d", "replication_pad2d", "flip", "roll"),
    *("index", "split", "split_with_sizes", "unbind", "im2col", "col2im", "unfold"),
}

_SPREADS = {"linalg_vector_norm", "norm", "var", "std"}
# What a spread may go through before a norm multiplies or divides by it.
_RESCALING = _REARRANGING | {
    *("add", "mul", "div", "sum", "mean", "pow", "sqrt", "rsqrt", "reciprocal"),
    *("clamp", "clamp_min"),
}


def share_products(outputs: Sequence[Tensor]) -> bool:
    """Give each product of two activations its rule, and say whether any is attention."""
    steps = upstream((output.grad_fn for output in outputs), follow=_reached)
    if unknown := set(filter(None, map(_unknown, steps))):
        raise MethodError(
            f"lrp has no rule for {some(sorted(unknown))}; use another method for this model."
        )
    for node in steps:
        if set(parts := _parts(node)) - {1}:
            node.register_hook(partial(_scaled, parts))
    attentions = list(filter(_is_attention, steps))
    before = {_origin(source) for node in attentions for source, _ in _reached(node)}
    for node in steps if attentions else ():
        if isinstance(getattr(node, "rule", None), Linear):
            node.rule.projects = node in before or _is_attention(_origin(operands(node)[0][0]))
    return bool(attentions)


def rule_that_made(x: Tensor) -> Rule | None:
    """The rule of the layer whose output is `x`, if one's is."""
    node: Any = x.grad_fn
    while node is not None and operation(node) in _KEEPING_PLACES and not _factors(node):
        node = node.next_functions[0][0]
    return node.rule if hasattr(node, "rule") and node.shape == x.shape else None


def past_a_rule(values: Sequence[Tensor]) -> bool:
    steps = upstream(
        (value.grad_fn for value in values),
        follow=lambda node: [] if hasattr(node, "rule") else operands(node),
    )
    return any(hasattr(node, "rule") for node in steps)


def _parts(node: Node) -> list[float]:
    """What each operand's gradient is multiplied by. 0 holds that operand constant.

    What only weighs the other factor gets nothing: a norm's scale, attention's weights, a gate.
    It is made from the whole image, over which its half would be smeared.
    """
    name, edges = operation(node), node.next_functions
    whole: list[float] = [1] * len(edges)
    if name.startswith(_FUSED_ATTENTION):
        queries, keys, values = (source is not None for source, _ in edges[:3])
        if values:
            return [float(place == 2) for place in range(len(edges))]
        return [0.5, 0.5, *whole[2:]] if queries and keys else whole
    if name == "div" and len(operands(node)) == 2 and _is_spread(edges[1][0]):
        return [1, 0]
    if not (factors := _factors(node)):
        return whole
    shared = [not (_is_spread(one) or _is_softmax(one)) for one in factors]
    if all(shared):
        shared = [edge in operands_but_gates(node) for edge in edges[-2:]]
    return [*whole[:-2], *((0.5, 0.5) if shared[0] == shared[1] else map(float, shared))]


def _reached(node: Node) -> list[Edge]:
    """The operands that get relevance."""
    pairs = zip(node.next_functions, _parts(node), strict=True)
    return [edge for edge, part in pairs if part and edge[0] is not None]


def _origin(node: Node) -> Node:
    """The layer, attention or join at the start of a chain of steps with one operand."""
    while not (hasattr(node, "rule") or _is_attention(node)) and len(_reached(node)) == 1:
        node = _reached(node)[0][0]
    return node


def _scaled(
    parts: list[float], gradients: tuple[Tensor | None, ...], _: Any
) -> tuple[Tensor | None, ...]:
    return tuple(
        None if gradient is None or not part else gradient if part == 1 else gradient * part
        for gradient, part in zip(gradients, parts, strict=True)
    )


def _unknown(node: Node) -> str | None:
    name = operation(node)
    if name == "div" and _parts(node)[1:] == [1] and node.next_functions[1][0] is not None:
        return "div of two activations"
    known = name in _SERVED or name.startswith(_FUSED_ATTENTION) or hasattr(node, "rule")
    return None if known else name


def _factors(node: Node) -> list[Node]:
    """The two activations that `node` multiplies, if it does."""
    factors = [source for source, _ in node.next_functions[-2:] if source is not None]
    return factors if len(factors) == 2 and operation(node) in _PRODUCTS else []


def _is_attention(node: Node) -> bool:
    name = operation(node)
    return name.startswith(_FUSED_ATTENTION) or (name in _MATRIX_PRODUCTS and bool(_factors(node)))


def _is_softmax(node: Node) -> bool:
    while operation(node) in _REARRANGING:
        node = node.next_functions[0][0]
    return operation(node) in _SOFTMAXES


def _is_spread(node: Node) -> bool:
    """Whether this is made only of lengths, variances and sums of squares, as a norm's scale."""
    name, sources = operation(node), [source for source, _ in operands(node)]
    if name in _SPREADS or (name in ("sum", "mean") and _is_square(sources[0])):
        return True
    return name in _RESCALING and all(map(_is_spread, sources))


def _is_square(node: Node) -> bool:
    if operation(node) == "mul" and _factors(node):
        return bool(node.next_functions[0] == node.next_functions[1])
    return operation(node) == "pow" and len(node.next_functions) == 1 and node._saved_exponent == 2
