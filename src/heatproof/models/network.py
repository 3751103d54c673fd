"""The model as a heatmap method sees it: logits, one layer's maps, and one dropout pass."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from heatproof.data.preprocessing import InputSpec, Preprocessing
from heatproof.errors import MethodError, UsageError, is_out_of_memory
from heatproof.models.classifier import Classifier, decision_of, details, engine_of, with_extra
from heatproof.models.probe.behaviour import CONSTANT, Behaviour, differ, find_behaviour
from heatproof.models.probe.layers import choose_layers, reading_at
from heatproof.models.probe.placements import Placement, seen_share, shared_canvas
from heatproof.models.probe.readings import NEEDS_NO_LAYER, Reading, Source
from heatproof.models.run.dropout import Dropout, PassMasks, sites_in_use
from heatproof.models.run.engine import Engine
from heatproof.models.run.enlarging import enlarged_copy
from heatproof.models.run.graphs import gates_held
from heatproof.models.run.hardware import Hardware, out_of_memory, sent
from heatproof.models.run.heads import HeadInputs
from heatproof.models.run.outputs import Decision
from heatproof.models.run.randomising import randomised_copy, weight_blocks
from heatproof.models.run.tracing import change_output, probe_image
from heatproof.models.run.with_head import layers_for_cams
from heatproof.spatial import axes_from

__all__ = ["Hardware", "Network", "open_network"]

T = TypeVar("T")
# From logits (N, K) and targets (N,) to what is explained.
Score = Callable[[Tensor, Tensor], Tensor]
# Under this share of a gate's mean weight, a cell's gradient is mostly rounding error.
_SHUT = 1e-6


@dataclass(frozen=True)
class Branch:
    """One view of the images at a layer: its channels (N, C, *grid), and where they lie."""

    activations: Tensor
    placement: Placement


class Network(nn.Module):
    """Calling it gives float32 logits (N, K), K >= 2: the model's own, whatever the threshold.

    Inputs may lie on any device; results lie on `device`. `layer_name` is a list where CAMs
    read several layers, and None for a model that they cannot serve. `spec` is the input that it
    was opened for; `decision` takes its logits on to probabilities and classes.
    For a number, K is 1. Every map of a number or of grades explains `decision.value`.
    """

    def __init__(
        self,
        engine: Engine,
        spec: InputSpec,
        decision: Decision,
        reading: Reading,
        behaviour: Behaviour,
        preprocessing: Preprocessing,
    ) -> None:
        super().__init__()
        self.module = engine.module
        self.device = engine.device
        self.layer_name = reading.name
        self.preprocessing = preprocessing
        score_count = engine.trace(spec).score_count
        self.head_convolutions = engine.trace(spec).head_convolutions
        self.has_one_logit = decision.is_binary(score_count)
        self.class_count = decision.class_count(score_count)
        self.training = False
        self._engine, self.spec, self.decision = engine, spec, decision
        self._reading, self.behaviour = reading, behaviour
        self._dropout: Dropout | None = None
        self._passes: list[tuple[str, int]] = []
        self._masks: dict[torch.Size, PassMasks] = {}
        self._targets: Tensor | None = None
        self._extra = engine.extra

    @property
    def extra(self) -> Tensor | None:
        """The module's second input: the rows that are bound, or else the typical one (E,)."""
        return self._extra

    @property
    def notes(self) -> list[str]:
        """What probing found, in sentences."""
        notes = [self._reading.note]
        if self._engine.trace(self.spec).dropout_left_on:
            notes.append(
                "The model's forward leaves dropout on in evaluation mode; it is switched off here."
            )
        return notes

    @property
    def warnings(self) -> list[str]:
        """What probing could not settle, in sentences."""
        return self._warnings(reads_layer=True, constant=self.behaviour.constant)

    def warn(self, x: Tensor, reads_layer: bool) -> None:
        """Tell the caller of `explain` or `sample` what bears on the maps of `x`."""
        constant = self.behaviour.constant
        if constant:  # a detector of one pattern is as silent on the probes
            with torch.no_grad():
                probed = self.of_rows([0])(probe_image(self.spec, self.device))
                found = self.in_batches(
                    lambda rows: self.of_rows(rows)(x[rows]), len(x), x.shape[1:]
                )
            constant = not differ(torch.cat(found), probed)
        for text in self._warnings(reads_layer, constant):
            warnings.warn(text, stacklevel=3)

    @property
    def pools_by_attention(self) -> bool:
        """Whether it is a head on a backbone that pools its patches as SigLIP does."""
        return bool(layers_for_cams(self.module))

    @property
    def has_signed_maps(self) -> bool:
        """Whether a map's negative part counts too: it is what lowers a number."""
        return self.decision.kind == "number"

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() and not x.requires_grad:
            # The weights are frozen, and methods that hook a layer expect a graph there.
            x = x.detach().clone().requires_grad_()
        return self._logits(x)

    def scores(self, x: Tensor) -> Tensor:
        """The module's own outputs, which `decision` has yet to read."""
        masks = self._masks_for(x)
        scores = self._engine.scores(self._placed(x), masks, extra=self._extra)
        if self.behaviour.constant and x.requires_grad and not scores.requires_grad:
            return scores + 0 * x.sum().to(scores)  # the gradient is zero, not missing
        return scores

    @property
    def head(self) -> list[str]:
        """The names of the layers whose input is the embedding."""
        return [head.name for head in self._engine.trace(self.spec).heads if head.name]

    def scores_and_embeddings(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From one forward: the logits of all the module's outputs, whichever one is audited; the
        features (N, F) before its head; and those half-way through it, or else the same again."""
        x = self._placed(x)
        trace = self._engine.trace(InputSpec.of(x))
        middle = [trace.middle] if trace.middle else []
        inputs = HeadInputs(self.module, [*trace.heads, *middle])
        scores = self._engine.scores(x, extra=self._extra, watcher=inputs)
        embeddings = inputs.embeddings(trace.heads, scores)
        return scores, embeddings, inputs.embeddings(middle, scores) if middle else embeddings

    def chosen_classes(self, logits: Tensor, targets: Tensor | None) -> Tensor:
        """The classes to explain: `targets`, or else those that the logits decide for."""
        return self.decision.classes(logits) if targets is None else sent(targets, logits.device)

    def branches(self, x: Tensor) -> tuple[Tensor, list[Branch]]:
        """The logits, and what each branch gives at its layer. Most models have one."""
        if self._reading_of(x).gated:
            return self.branches_and_gradients(x, None)[:2]
        with torch.no_grad():
            logits, outputs = self._run_to_layers(x)
        return logits, _branches(outputs) or [_blank(x, self.device)]

    def branches_and_gradients(
        self, x: Tensor, target: Tensor | None, score: Score | None = None
    ) -> tuple[Tensor, list[Branch], list[Tensor]]:
        """Also the gradient of the target's logit on each, or of a `score` made of the logits.

        With no target, each row takes its own. Where attention weighs the cells afterwards, both
        are as it leaves them.
        """
        gated = self._reading_of(x).gated
        with torch.enable_grad():
            logits, outputs = self._run_to_layers(x)
            if not outputs:
                blank = _blank(x, self.device)
                return logits.detach(), [blank], [blank.activations]
            target = self.chosen_classes(logits, target).reshape(-1).expand(len(x))
            # A single logit z is explained whole: as -z for class 0, and z for class 1.
            whole = logits - logits.flip(1) if self.has_one_logit else logits
            if self.decision.task:
                whole = self._value_in_every_column(logits)
            explained = score(whole, target) if score else whole.gather(1, target[:, None])
            sources, values = zip(*outputs, strict=True)
            with gates_held(logits.grad_fn) if gated else nullcontext():
                gradients = torch.autograd.grad(explained.sum(), values, materialize_grads=True)
        branches = _branches(outputs)
        slopes = [one.activations for one in _branches(list(zip(sources, gradients, strict=True)))]
        if gated:
            for place, pair in enumerate(zip(branches, slopes, strict=True)):
                branches[place], slopes[place] = _behind_gate(*pair)
        return logits.detach(), branches, slopes

    def placement_of(self, x: Tensor, grid: Sequence[int]) -> Placement:
        """Where a map of `x` lies: as the layer's cells do, if it has their `grid`."""
        known, size = self._reading_of(x).placements, tuple(x.shape[2:])
        is_the_layers = len(known) == 1 and known[0].grid == tuple(grid) != size
        return known[0] if is_the_layers else Placement.plain(tuple(grid), size)

    def activations(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and all the branches' channels (N, C, h, w), each laid where it looks."""
        logits, branches = self.branches(x)
        return logits, side_by_side(branches)

    def activations_and_gradients(
        self, x: Tensor, target: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `activations`, with the target logit's gradient laid in the same way."""
        logits, branches, gradients = self.branches_and_gradients(x, target)
        pairs = zip(gradients, branches, strict=True)
        slopes = [Branch(gradient, branch.placement) for gradient, branch in pairs]
        return logits, side_by_side(branches), side_by_side(slopes)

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
        rows = engine.rows_per_batch(*key)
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
        if self.behaviour.noise:
            raise MethodError(
                f"{self.behaviour.noise}, which would pass for the effect of dropout; "
                "switch that off unless self.training."
            )
        sites_in_use(self._engine.trace(self.spec).sites, dropout)
        bound = copy.copy(self)
        bound._dropout, bound._passes, bound._masks = dropout, list(passes), {}
        return bound

    def given(self, extra: Tensor | None) -> "Network":
        """This network with `extra` as the module's second input; with None, as it is.

        One row, (E,) or (1, E), serves every row of any batch; of (N, E), row i gets the i-th.
        """
        if extra is None:
            return self
        typical = self._engine.extra
        if typical is None or extra.ndim not in (1, 2) or extra.shape[-1] != len(typical):
            opened = "none" if typical is None else len(typical)
            raise ValueError(f"extra inputs {tuple(extra.shape)} for a network opened for {opened}")
        bound = copy.copy(self)
        bound._extra = extra
        return bound

    def of_rows(self, rows: slice | Sequence[int]) -> "Network":
        """For the batch `x[rows]`, where extra inputs were `given` for each row of `x`."""
        if self._extra is None or self._extra.ndim == 1 or len(self._extra) == 1:
            return self
        return self.given(self._extra[rows if isinstance(rows, slice) else list(rows)])

    def explaining(self, targets: Tensor | int) -> "Network":
        """This network with the whole of a single logit z in the target's column.

        Two logits can have sigmoid(z) as their softmax only if they differ by z. They are
        (-z/2, z/2) by default, (0, z) for target 1, and (-z, 0) for target 0. One target
        serves every row. Grades and numbers get their value in every column. Other models are
        unchanged.
        """
        if not (self.has_one_logit or self.decision.task):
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
                probes = self._engine.probes.enlarged
                return self._checked_on(self._engine.for_copy(enlarged, probes), spec), False
        return self, True

    def at_precision(self, precision: str) -> "Network":
        engine = copy.copy(self._engine)
        engine.hardware = replace(engine.hardware, precision=precision)
        return self._on(engine, self.spec)

    def for_noisy_inputs(self) -> "Network":
        """This network, with faster gradients for inputs that have no flat parts."""
        bound = copy.copy(self)
        bound._engine = copy.copy(self._engine)
        bound._engine.inputs_are_noisy = True
        return bound

    def rows_per_batch(self, most: int) -> int:
        return min(most, self._engine.rows_per_batch(self.spec))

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
        network = Network(
            engine, spec, self.decision, self._reading, self.behaviour, self.preprocessing
        )
        network._dropout, network._passes = self._dropout, self._passes
        network.head_convolutions = self.head_convolutions  # They show at the model's own size.
        return network.given(self._extra)

    def _checked_on(self, engine: Engine, spec: InputSpec) -> "Network":
        network = self._on(engine, spec)
        ours, theirs = self._reading.placements, reading_at(engine, spec, self._reading).placements
        # A crop of fixed size would leave most of a mosaic unseen.
        lost_layer = ours and (not theirs or seen_share(theirs) < 0.8 * seen_share(ours))
        if lost_layer or network.class_count != self.class_count:
            raise UsageError("the model is another one at this size.")
        ours_widest, theirs_widest = (
            max((site.outer * site.inner for site in one.sites), default=0)
            for one in (self._engine.trace(self.spec), engine.trace(spec))
        )
        if ours and theirs_widest == ours_widest > 0:
            raise UsageError("the model shrinks its input to one size.")
        return network

    def _warnings(self, reads_layer: bool, constant: bool) -> list[str]:
        noise = self.behaviour.noise
        found = [
            self._engine.trace(self.spec).choice.doubt,
            noise and f"Heatmaps show one draw of many: {noise}; switch that off.",
            CONSTANT if constant else None,
            *(self._reading.warnings if reads_layer else ()),
        ]
        return [text for text in found if text]

    def _placed(self, x: Tensor) -> Tensor:
        return self._engine.place(sent(x, self.device))

    def _logits(self, x: Tensor) -> Tensor:
        logits = self.decision.logits(self.scores(x))
        if self._targets is None:
            return logits
        if self.decision.task:
            return self._value_in_every_column(logits)
        with torch._C.DisableTorchFunction():
            return logits * (2 * (torch.arange(2, device=self.device) == self._targets))

    def _value_in_every_column(self, logits: Tensor) -> Tensor:
        return self.decision.value(logits)[:, None].repeat(1, logits.shape[1])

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

    def _reading_of(self, x: Tensor) -> Reading:
        return reading_at(self._engine, InputSpec.of(x), self._reading)

    def _run_to_layers(self, x: Tensor) -> tuple[Tensor, list[tuple[Source, Tensor]]]:
        """The logits and the layers' outputs, at which the graph starts."""
        reading = self._reading_of(x)
        sources = reading.sources
        if not sources and not self.behaviour.constant:
            raise MethodError(f"no CAM can be drawn. {reading.refusal}; use {NEEDS_NO_LAYER}.")
        outputs: list[tuple[Source, Tensor]] = []
        # A gradient that passed one layer is not counted again at an earlier one, unless the
        # user names a layer that gets no other.
        chained = any(source.behind for source in sources)

        def cut(source: Source, output: Tensor) -> Tensor:
            kept = chained and output.requires_grad
            outputs.append((source, output if kept else output.detach().requires_grad_()))
            return outputs[-1][1].clone()  # the next operation may work in place

        with ExitStack() as stack:
            for source in sources:
                name, call = source.layer
                hook = change_output(partial(cut, source), call)
                stack.enter_context(self.module.get_submodule(name).register_forward_hook(hook))
            logits = self._logits(x.detach())
        if len(outputs) < len(sources):
            raise MethodError(
                f"the model skipped layer {self.layer_name!r}; choose another with --layer."
            )
        return logits, outputs


def side_by_side(branches: Sequence[Branch]) -> Tensor:
    """The branches' channels on one grid over the input."""
    if len(branches) == 1 and branches[0].placement.is_plain:
        return branches[0].activations
    channels = sum(branch.activations.shape[1] for branch in branches)
    canvas = shared_canvas([branch.placement for branch in branches], channels)
    return torch.cat([branch.placement.lay(branch.activations, canvas) for branch in branches], 1)


def _branches(outputs: Sequence[tuple[Source, Tensor]]) -> list[Branch]:
    return [
        Branch(source.grid.of_copy(source.grid.as_maps(output.detach()), copy).float(), placement)
        for source, output in outputs
        for copy, placement in enumerate(source.placements)
    ]


def _behind_gate(branch: Branch, gradient: Tensor) -> tuple[Branch, Tensor]:
    """A gate that is held scales each cell's gradient by its weight. That factor moves from the
    gradient to the activations, as if the layer came after the gate."""
    places, weights = axes_from(2, gradient), gradient.abs().sum(1, keepdim=True)
    weights = weights / weights.mean(places, keepdim=True).clamp_min(torch.finfo().tiny)
    ungated = torch.where(weights > _SHUT, gradient / weights, gradient.mean(places, keepdim=True))
    return Branch(branch.activations * weights, branch.placement), ungated


def _blank(x: Tensor, device: torch.device) -> Branch:
    """For scores that depend on no layer."""
    size = tuple(x.shape[2:])
    return Branch(torch.zeros(len(x), 1, *size, device=device), Placement.plain(size, size))


@contextmanager
def open_network(
    classifier: Classifier,
    hardware: Hardware | None = None,
    example: Tensor | None = None,
    extra: Tensor | None = None,
) -> Iterator[Network]:
    """The classifier ready to run; afterwards its module is exactly as it was given.

    `example` is an input of the size and channels that will follow, if not the model's own.
    `extra` is a typical row (E,) of its second input, if not the one from `with_extra`.
    """
    classifier = classifier if extra is None else with_extra(classifier, extra)
    known = details(classifier)
    preprocessing = known.preprocessing
    spec = preprocessing.spec if example is None else preprocessing.spec.like(example.shape)
    if spec.channels != preprocessing.channels:
        mean, std = preprocessing.mean[:1], preprocessing.std[:1]
        preprocessing = replace(preprocessing, channels=spec.channels, mean=mean, std=std)
    with engine_of(classifier, hardware or Hardware()) as engine:
        decision = decision_of(classifier, engine.trace(spec))
        behaviour = find_behaviour(engine, spec)
        reading = choose_layers(engine, spec, known.layers)
        yield Network(engine, spec, decision, reading, behaviour, preprocessing)
