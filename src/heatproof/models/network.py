"""The model as a heatmap method sees it: logits, one layer's maps, and one dropout pass."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor, nn

from heatproof.data.preprocessing import InputSpec, Preprocessing
from heatproof.errors import MethodError, UsageError
from heatproof.models.classifier import Classifier, decision_of
from heatproof.models.dropout import Dropout, PassMasks, sites_in_use
from heatproof.models.engine import Engine, Probes, open_engine
from heatproof.models.enlarging import enlarged_copy
from heatproof.models.grids import Grid
from heatproof.models.hardware import Hardware, is_out_of_memory, out_of_memory, rows_per_batch
from heatproof.models.layers import choose_layer, layer_grid
from heatproof.models.outputs import Decision
from heatproof.models.randomising import randomised_copy, weight_blocks
from heatproof.models.tracing import Layer, change_output

__all__ = ["Hardware", "Network", "open_network"]

T = TypeVar("T")


class Network(nn.Module):
    """Calling it gives float32 logits (N, K), K >= 2: the model's own, whatever the threshold.

    Inputs may lie on any device; results lie on `device`. `layer_name` is None for a model
    with no spatial layer. `spec` is the input that it was opened for; `decision` takes its
    logits on to probabilities and classes.
    """

    def __init__(
        self,
        engine: Engine,
        spec: InputSpec,
        decision: Decision,
        layer: Layer | None,
        preprocessing: Preprocessing,
    ) -> None:
        super().__init__()
        self.module = engine.module
        self.device = engine.device
        self.layer_name = layer[0] if layer else None
        self.preprocessing = preprocessing
        score_count = engine.trace(spec).score_count
        self._binary = decision.is_binary(score_count)
        self.class_count = decision.class_count(score_count)
        self.training = False
        self._engine, self.spec, self.decision, self._layer = engine, spec, decision, layer
        self._dropout: Dropout | None = None
        self._passes: list[tuple[str, int]] = []
        self._masks: dict[torch.Size, PassMasks] = {}
        self._targets: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() and not x.requires_grad:
            # The weights are frozen, and methods that hook a layer expect a graph there.
            x = x.detach().clone().requires_grad_()
        return self._logits(x)

    def chosen_classes(self, logits: Tensor, targets: Tensor | None) -> Tensor:
        """The classes to explain: `targets`, or else those that the logits decide for."""
        return self.decision.classes(logits) if targets is None else targets.to(logits.device)

    def activations(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the layer's maps as (N, C, h, w)."""
        with torch.no_grad():
            logits, output, grid = self._run_to_layer(x)
        return logits, grid.as_maps(output.detach()).float()

    def activations_and_gradients(
        self, x: Tensor, target: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, the layer's maps, and the target logit's gradient on them.

        With no target, each row takes its own top class.
        """
        with torch.enable_grad():
            logits, output, grid = self._run_to_layer(x)
            target = self.chosen_classes(logits, target).reshape(-1).expand(len(x))
            explained = logits.gather(1, target[:, None])
            if self._binary:
                explained = explained - logits.gather(1, 1 - target[:, None])
            (gradient,) = torch.autograd.grad(explained.sum(), output)
        maps, gradients = grid.as_maps(output.detach()), grid.as_maps(gradient)
        return logits.detach(), maps.float(), gradients.float()

    def in_batches(
        self,
        work: Callable[[slice], T],
        count: int,
        shape: Sequence[int],
        *,
        gradients: bool = False,
    ) -> list[T]:
        """`work` on consecutive slices of range(count), sized for inputs of `shape` (C, *size).

        `gradients` says that the work keeps a graph of the whole network.
        """
        engine, key = self._engine, (self.spec.like(shape), gradients)
        trace = engine.trace(key[0])
        row_bytes = trace.graph_bytes if gradients else trace.forward_bytes
        rows = rows_per_batch(engine.hardware, self.device, row_bytes)
        results: list[T] = []
        start = 0
        while start < count:
            stop = min(start + min(rows, engine.most_rows.get(key, rows)), count)
            try:
                results.append(work(slice(start, stop)))
                start = stop
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if stop - start == 1:
                    raise out_of_memory(self.device) from error
                engine.most_rows[key] = (stop - start) // 2
        return results

    def under(self, dropout: Dropout, passes: Sequence[tuple[str, int]]) -> "Network":
        """This network in the given (image content, pass number) dropout passes.

        One pass masks every row of any batch alike; of several, row i gets the i-th.
        Pass 0 is the network as it is.
        """
        sites_in_use(self._engine.trace(self.spec).sites, dropout)
        bound = copy.copy(self)
        bound._dropout, bound._passes, bound._masks = dropout, list(passes), {}
        return bound

    def explaining(self, targets: Tensor | int) -> "Network":
        """This network with the whole of a single logit z in the target's column.

        Two logits can have sigmoid(z) as their softmax only if they differ by z. They are
        (-z/2, z/2) by default, (0, z) for target 1, and (-z, 0) for target 0. One target
        serves every row. Other models are unchanged.
        """
        if not self._binary:
            return self
        bound = copy.copy(self)
        bound._targets = torch.as_tensor(targets, device=self.device).reshape(-1, 1)
        return bound

    def for_mosaics(self) -> tuple["Network", bool]:
        """A network for inputs of twice the size, and whether they must be shrunk instead."""
        spec = self.spec.stretched(2, 2)
        with suppress(UsageError):
            return self._checked_on(self._engine, spec), False
        # timm refuses a size with whichever error its layers happen to raise.
        with suppress(UsageError, RuntimeError, AssertionError, AttributeError, TypeError):
            enlarged = enlarged_copy(self.module)
            if enlarged is not None:
                enlarged.to(self.device).requires_grad_(False).eval()
                return self._checked_on(self._engine.for_copy(enlarged, Probes()), spec), False
        return self, True

    def weight_blocks(self) -> list[str]:
        """The names of a few groups that hold all the weights, the head first."""
        return list(self._weight_blocks())

    def randomised(self, seed: int, blocks: int | None = None) -> "Network":
        """A copy with the top `blocks` groups, or all of them, re-initialised."""
        groups = list(self._weight_blocks().values())[:blocks]
        module = randomised_copy(self.module, [name for group in groups for name in group], seed)
        return self._on(self._engine.for_copy(module, self._engine.probes), self.spec)

    def _weight_blocks(self) -> dict[str, list[str]]:
        trace = self._engine.trace(self.spec)
        return weight_blocks(self.module, trace.order, trace.score_count)

    def _on(self, engine: Engine, spec: InputSpec) -> "Network":
        network = Network(engine, spec, self.decision, self._layer, self.preprocessing)
        network._dropout, network._passes = self._dropout, self._passes
        return network

    def _checked_on(self, engine: Engine, spec: InputSpec) -> "Network":
        network = self._on(engine, spec)
        lost_layer = self._layer and layer_grid(engine, spec, self._layer) is None
        if lost_layer or network.class_count != self.class_count:
            raise UsageError("the model is another one at this size.")
        return network

    def _logits(self, x: Tensor) -> Tensor:
        masks = self._masks_for(x)
        logits = self.decision.logits(self._engine.scores(self._engine.place(x), masks))
        if self._targets is not None:
            with torch._C.DisableTorchFunction():
                logits = logits * (2 * (torch.arange(2, device=self.device) == self._targets))
        return logits

    def _masks_for(self, x: Tensor) -> PassMasks | None:
        if self._dropout is None or not any(number for _, number in self._passes):
            return None
        if x.shape not in self._masks:
            passes = self._passes * len(x) if len(self._passes) == 1 else self._passes
            if len(passes) != len(x):
                raise ValueError(f"{len(passes)} dropout passes were bound to {len(x)} rows")
            sites = self._engine.trace(InputSpec.of(x)).sites
            with torch._C.DisableTorchFunction():
                self._masks[x.shape] = PassMasks(sites, self._dropout, passes, self.device)
        return self._masks[x.shape]

    def _run_to_layer(self, x: Tensor) -> tuple[Tensor, Tensor, Grid]:
        """The logits and the layer's output, at which the graph starts."""
        grid = self._layer and layer_grid(self._engine, InputSpec.of(x), self._layer)
        if not self._layer or not grid:
            raise MethodError(
                "a CAM needs a layer with a spatial grid that gradients reach, and the model "
                "has none at this size; use intgrad, smoothgrad or lime."
            )
        leaves = []

        def cut(output: Tensor) -> Tensor:
            leaves.append(output.detach().requires_grad_())
            return leaves[0].clone()  # the next operation may work in place

        name, call = self._layer
        with self.module.get_submodule(name).register_forward_hook(change_output(cut, call)):
            logits = self._logits(x.detach())
        if not leaves:
            raise MethodError(f"the model skipped layer {name!r}; choose another with --layer.")
        return logits, leaves[0], grid


@contextmanager
def open_network(
    classifier: Classifier, hardware: Hardware | None = None, example: Tensor | None = None
) -> Iterator[Network]:
    """The classifier ready to run; afterwards its module is exactly as it was given.

    `example` is an input of the size and channels that will follow, if not the model's own.
    """
    preprocessing = classifier._preprocessing
    spec = preprocessing.spec if example is None else preprocessing.spec.like(example.shape)
    if spec.channels != preprocessing.channels:
        mean, std = preprocessing.mean[:1], preprocessing.std[:1]
        preprocessing = replace(preprocessing, channels=spec.channels, mean=mean, std=std)
    with open_engine(classifier.module, hardware or Hardware()) as engine:
        decision = decision_of(classifier, engine.trace(spec))
        layer = choose_layer(engine, spec, classifier._layer)
        if layer:
            layer_grid(engine, spec, layer)  # now, before a method's own hooks could see it
        yield Network(engine, spec, decision, layer, preprocessing)
