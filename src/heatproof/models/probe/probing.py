"""One forward on a probe image, with every grid marked in its graph."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from heatproof.data.preprocessing import InputSpec
from heatproof.models.probe.behaviour import differ
from heatproof.models.probe.following import ZeroPadding, follow
from heatproof.models.probe.placements import Placement, coordinates, placement_from
from heatproof.models.run.engine import Engine
from heatproof.models.run.graphs import (
    Node,
    operands,
    operands_but_gates,
    shape_of,
    upstream,
    weighs_places,
)
from heatproof.models.run.grids import Grid
from heatproof.models.run.tracing import Layer, change_output, probe_image

# A larger output is worked out again in the rare case that it is needed.
_MOST_BYTES_KEPT = 2**22


class Probe:
    """Answers what depends on what, among the image, the scores and `layers`."""

    def __init__(
        self,
        engine: Engine,
        spec: InputSpec,
        layers: Iterable[Layer],
        image: int = 0,
        seed: int = 0,
    ) -> None:
        self._engine, self._spec, self._seed = engine, spec, seed
        self._nodes: dict[Layer, Node] = {}
        self._values: dict[Layer, Tensor] = {}
        with torch.enable_grad():
            self._leaf = engine.place(probe_image(spec, engine.device, image)).requires_grad_()
            x = self._leaf.clone()
            self._image = x.grad_fn
            self._scores = self._run(x, layers, self._mark)

    def around(self, stops: Collection[Layer] = (), *, gates: bool = True) -> set[Layer]:
        """The layers that reach the scores other than through `stops`, if only as `gates`."""
        follow = operands if gates else operands_but_gates
        return self._among(upstream([self._scores.grad_fn], self._at(stops), follow)) - set(stops)

    def before(self, layers: Collection[Layer]) -> set[Layer]:
        """`layers`, and those that they were computed from."""
        return self._among(upstream(self._at(layers)))

    def after(self, layers: Collection[Layer]) -> set[Layer]:
        """`layers`, and those that were computed from them."""
        return self._among(self._computed_from(layers))

    def open_around(self, stops: Collection[Layer]) -> bool:
        return self._image in upstream([self._scores.grad_fn], self._at(stops))

    def attends_after(self, layer: Layer, grid: Grid) -> bool:
        """Whether attention weighs the layer's cells on their way to the scores."""
        maps = grid.as_maps(torch.empty(shape_of((self._nodes[layer], 0)), device="meta"))
        later = self._computed_from([layer])
        return any(weighs_places(node, grid.cells, maps.shape[1]) for node in later)

    def gradients(self, stops: Collection[Layer] = ()) -> tuple[set[Layer], set[Layer]]:
        """The layers whose grid gets a gradient around `stops`, and the spent ones.

        A spent layer leads to `stops`, and hands on nothing else but class tokens, as a ViT's
        last blocks do. Its gradient goes no further.
        """
        grids, earlier = self._engine.trace(self._spec).grids, self.before(stops)
        live: set[Layer] = set()

        def look(layer: Layer, arrived: tuple[Tensor | None]) -> tuple[Tensor] | None:
            (gradient,) = arrived
            if gradient is None:
                return None
            if layer not in stops and grids[layer].as_maps(gradient).any():
                live.add(layer)
            return (torch.zeros_like(gradient),) if layer in earlier - live else None

        if self._scores.requires_grad and self._nodes:
            # Unequal weights, since a plain sum of the scores can be constant.
            weights = torch.linspace(1, 2, self._scores.shape[1]).to(self._scores)[None]
            with ExitStack() as stack:
                for layer, node in self._nodes.items():
                    stack.enter_context(node.register_prehook(partial(look, layer)))
                torch.autograd.grad(
                    self._scores, self._entrances, weights, retain_graph=True, allow_unused=True
                )
        return live, (earlier - live) & self.around(stops)

    def leaks_around(self, held: Collection[Layer]) -> bool:
        """Whether another image changes the scores while `held` give what they gave for this one.

        Unlike a gradient, that also shows a detached branch or a count of pixels.
        """
        with torch.no_grad():
            if missing := set(held) - self._values.keys():
                self._run(self._leaf.detach().clone(), missing, self._keep)
            other = self._engine.place(probe_image(self._spec, self._engine.device, 1))
            scores = self._run(other, held, lambda layer, _: self._values[layer].clone())
        return differ(scores, self._scores.detach())

    def placements(self, layer: Layer, grid: Grid) -> list[Placement] | None:
        """Where each copy's grid lies; None if its cells lead back to no place in the image."""
        node, cells, found = self._nodes[layer], grid.cells, []
        for copy in range(grid.copies):
            start = self._leaf.new_zeros(1 + len(cells), *shape_of((node, 0)))
            for part, plane in zip(start, coordinates(cells), strict=True):
                grid.of_copy(grid.as_maps(part), copy).copy_(plane)
            with torch.no_grad():
                field = follow(start, node, self._image, cells)
            placement = None if field is None else placement_from(field.cpu(), cells)
            if placement is None:
                return None
            found.append(placement)
        return found

    @cached_property
    def _entrances(self) -> list[GradientEdge]:
        """Just before the first layers. The step from there to the image is the dearest."""
        firsts = set(self._nodes.values())
        reached = set(firsts)
        for node in reversed(upstream([self._scores.grad_fn])):
            if any(operand in reached for operand, _ in operands(node)):
                reached.add(node)
                firsts.discard(node)
        return [GradientEdge(*operands(node)[0]) for node in firsts]

    def _mark(self, layer: Layer, output: Tensor) -> Tensor:
        # A node of its own, which no later step in place can take out of the graph.
        marked = output.clone()
        if marked.requires_grad:
            self._nodes[layer] = marked.grad_fn
            if output.nbytes <= _MOST_BYTES_KEPT:
                self._values[layer] = output.detach()
        return marked

    def _keep(self, layer: Layer, output: Tensor) -> Tensor:
        self._values[layer] = output.clone()
        return output

    def _run(
        self, x: Tensor, layers: Iterable[Layer], change: Callable[[Layer, Tensor], Tensor]
    ) -> Tensor:
        with ExitStack() as stack:
            for layer in layers:
                hook = change_output(partial(change, layer), layer[1])
                module = self._engine.module.get_submodule(layer[0])
                stack.enter_context(module.register_forward_hook(hook))
            with ZeroPadding():
                return self._engine.scores(x, seed=self._seed, probing=True)

    def _computed_from(self, layers: Collection[Layer]) -> set[Node]:
        later = self._at(layers)
        for node in reversed(upstream([self._scores.grad_fn])):
            if any(operand in later for operand, _ in operands(node)):
                later.add(node)
        return later

    def _at(self, layers: Collection[Layer]) -> set[Node]:
        return {self._nodes[layer] for layer in layers}

    def _among(self, nodes: Iterable[Node]) -> set[Layer]:
        reached = set(nodes)
        return {layer for layer, node in self._nodes.items() if node in reached}
