"""Choosing the layer that CAMs read."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from heatproof.data.preprocessing import InputSpec
from heatproof.errors import UsageError, nearest
from heatproof.models.engine import Engine
from heatproof.models.grids import Grid
from heatproof.models.tracing import Layer, change_output, probe_image


def choose_layer(engine: Engine, spec: InputSpec, name: str | None) -> Layer | None:
    """The layer called `name`, or else the usual one; None if the model has no grid."""
    known = engine.probes.layers
    if (spec, name) in known:
        return known[spec, name]
    if name is not None:
        return known.setdefault((spec, name), _named_layer(engine, spec, name))
    trace = engine.trace(spec)
    middle = len(trace.candidates) // 2
    connected: list[Layer] = []
    # The later half nearly always settles it, and needs only half the graph.
    for half in (trace.candidates[middle:], trace.candidates[:middle]):
        reached = _gradient_on_grid(engine, spec, half)
        live = [layer for layer in reached if reached[layer]]
        if live:
            # Class-attention blocks, as in XCiT, leave the patches as the layer before gave them.
            late = trace.candidates[trace.candidates.index(live[-1]) // 2 + 1 :]
            plain = [layer for layer in live if layer in late and not trace.grids[layer].prefix]
            return known.setdefault((spec, name), (plain or live)[-1])
        connected = connected or list(reached)
    # A head of zeros: every map is empty, and the choice is not worth remembering.
    return connected[-1] if connected else None


def layer_grid(engine: Engine, spec: InputSpec, layer: Layer) -> Grid | None:
    """How to read `layer`'s output for inputs of `spec`."""
    if (spec, layer) in engine.probes.grids:
        return engine.probes.grids[spec, layer]
    trace = engine.trace(spec)
    if layer not in trace.cubes:
        return trace.grids.get(layer)
    grid = trace.grids[layer]
    # A wider input tells channels from columns, unless the model has a fixed size.
    with suppress(UsageError):
        wider = engine.trace(spec.stretched(2)).grids.get(layer, grid)
        grid = replace(grid, layout=wider.layout)
    return engine.probes.grids.setdefault((spec, layer), grid)


def _named_layer(engine: Engine, spec: InputSpec, name: str) -> Layer:
    grids = engine.trace(spec).grids
    modules = dict(engine.module.named_modules(remove_duplicate=False))
    own_names = {id(module): own for own, module in engine.module.named_modules()}
    # The user may have read the name off the model in its wrappers.
    bare = name.removeprefix("module.").removeprefix("_orig_mod.").removeprefix("module.")
    own_name = own_names.get(id(modules.get(name, modules.get(bare))))
    calls = [layer for layer in grids if layer[0] == own_name]
    live = [layer for layer, on in _gradient_on_grid(engine, spec, calls).items() if on]
    if live:
        return live[-1]
    if own_name is None:
        fault = f"the model has no layer {name!r}"
    elif calls:
        fault = f"no gradient reaches the grid of layer {name!r}"
    else:
        fault = f"layer {name!r} gives no spatial grid"
    usable = {own for (own, _), on in _gradient_on_grid(engine, spec, list(grids)).items() if on}
    if not usable:
        raise UsageError(f"{fault}, and no other layer is usable; leave --layer out.")
    raise UsageError(
        f"{fault}; the nearest usable layers are {nearest(name, sorted(usable))}. "
        "Leave --layer out to have one chosen."
    )


def _gradient_on_grid(
    engine: Engine, spec: InputSpec, layers: Sequence[Layer]
) -> dict[Layer, bool]:
    """For each of `layers` that the scores depend on, whether its grid has any gradient."""
    if not layers:
        return {}
    taps: dict[Layer, Tensor] = {}

    def tap(layer: Layer, output: Tensor) -> Tensor:
        taps[layer] = output.new_zeros(()).expand(output.shape).requires_grad_()
        return output + taps[layer]

    grids = engine.trace(spec).grids
    with ExitStack() as stack, torch.enable_grad():
        for layer in layers:
            hook = change_output(partial(tap, layer), layer[1])
            stack.enter_context(engine.module.get_submodule(layer[0]).register_forward_hook(hook))
        scores = engine.scores(engine.place(probe_image(spec, engine.device)))
        if not scores.requires_grad:
            return {}
        # Unequal weights, since a plain sum of the scores can be constant.
        weights = torch.linspace(1, 2, scores.shape[1], device=scores.device)[None]
        gradients = torch.autograd.grad(scores, list(taps.values()), weights, allow_unused=True)
    return {
        layer: bool(grids[layer].as_maps(gradient).any())
        for layer, gradient in zip(taps, gradients, strict=True)
        if gradient is not None
    }
