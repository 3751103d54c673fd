"""Running a borrowed module: traces, memory format, precision and the scores."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

from heatproof.data.preprocessing import InputSpec
from heatproof.errors import HeatproofError, UsageError, first_line, is_out_of_memory
from heatproof.models.run.borrowing import borrow, unwrap
from heatproof.models.run.dropout import PassMasks
from heatproof.models.run.extra_inputs import arguments_for, mismatch
from heatproof.models.run.hardware import (
    PRECISIONS,
    Hardware,
    choose_device,
    out_of_memory,
    plain_float32,
    repeatable_convolutions,
    rows_per_batch,
)
from heatproof.models.run.interception import Interceptor
from heatproof.models.run.recomputation import no_checkpoints
from heatproof.models.run.seeding import seeded
from heatproof.models.run.tracing import ROWS, Trace, channels_last_format, probe_image, trace_model
from heatproof.models.run.winograd import Winograd
from heatproof.shapes import sides

# Rearranging a hundred weights costs about what channels-last saves on one pixel. Two
# photographs always repay it, since a run rearranges only once.
_WEIGHTS_PER_PIXEL = 100
_PIXELS_THAT_REPAY = 2 * 224 * 224
_MOST_SHAPES_KEPT = 64


@dataclass
class Probes:
    """What probing found out about one module. `class_count` is what its user says it has."""

    signature: int = 0
    class_count: int | None = None
    traces: dict[InputSpec, Trace] = field(default_factory=dict)
    # What is worked out from further forwards, under its maker's own key.
    found: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def enlarged(self) -> "Probes":
        """Of the copy that takes mosaics, which is made afresh for each batch of them."""
        return Probes(class_count=self.class_count)


_PROBED: WeakKeyDictionary[nn.Module, Probes] = WeakKeyDictionary()


class Engine:
    """`extra` is a typical row (E,) of the module's second input, if it takes one."""

    def __init__(
        self,
        module: nn.Module,
        device: torch.device,
        hardware: Hardware,
        probes: Probes,
        extra: Tensor | None = None,
    ) -> None:
        self.module, self.device, self.hardware, self.probes = module, device, hardware, probes
        self.extra = extra
        self.most_rows: dict[tuple[InputSpec, bool], int] = {}  # learnt by running out of memory
        # A subclass may reshape its own weight, so only plain convolutions are rearranged.
        self._convolutions = [
            layer
            for layer in module.modules()
            if (type(layer) is nn.Conv2d or type(layer) is nn.Conv3d)
            and "weight" in layer._parameters
        ]
        self._weight_count = sum(layer.weight.numel() for layer in self._convolutions)
        self._arranged: dict[torch.memory_format, list[nn.Parameter]] = {}
        self._winograd: Winograd | None = None
        self._is_copy = self.inputs_are_noisy = False

    def for_copy(self, module: nn.Module, probes: Probes) -> "Engine":
        """An engine for a copy of this one's module."""
        engine = Engine(module, self.device, self.hardware, probes, self.extra)
        engine._is_copy = True
        return engine

    def trace(self, spec: InputSpec) -> Trace:
        if spec not in self.probes.traces:
            try:
                with torch.inference_mode(False), torch.autocast(self.device.type, enabled=False):
                    self.probes.traces[spec] = self._trace(spec)
            except Exception as error:
                if (explained := self._explained(error, spec)) is None:
                    raise
                raise explained from error
        return self.probes.traces[spec]

    def rows_per_batch(self, spec: InputSpec, gradients: bool = False) -> int:
        trace = self.trace(spec)
        row_bytes = trace.graph_bytes if gradients else trace.forward_bytes
        return 1 if trace.one_at_a_time else rows_per_batch(self.hardware, self.device, row_bytes)

    def place(self, x: Tensor) -> Tensor:
        """A copy of `x` for the model, which may write to it, in the weights' memory format."""
        trace = self.trace(InputSpec.of(x))
        # The format follows from this batch alone, so a resumed run rounds as an unbroken one.
        enough = self._weight_count / _WEIGHTS_PER_PIXEL
        if x.ndim == 4:  # a 3-D ResNet stays slower that way until its batch is large
            enough = min(enough, _PIXELS_THAT_REPAY)
        wins = self.device.type == "cpu" or self.hardware.precision != "float32"
        channels_last = wins and trace.channels_last and x.numel() // x.shape[1] >= enough
        layout = channels_last_format(x) if channels_last else torch.contiguous_format
        self._arrange(layout)
        return x.to(self.device).to(torch.float32, copy=True, memory_format=layout)

    def scores(
        self,
        x: Tensor,
        masks: PassMasks | None = None,
        *,
        extra: Tensor | None = None,
        seed: int | None = 0,
        probing: bool = False,
        watcher: AbstractContextManager[object] | None = None,
    ) -> Tensor:
        """The model's own scores (N, outputs) for a placed input, before any final softmax.

        A forward that draws random numbers gets them from `seed`. `probing` is in float32.
        `extra` is (E,) or (N, E), and by default the typical row. A `watcher` is a function mode
        that must see the forward's calls as the module makes them.
        """
        trace = self.trace(InputSpec.of(x))
        arguments = arguments_for(x, self.extra if extra is None else extra)
        run = partial(self._scores, trace, masks=masks, seed=seed, probing=probing, watcher=watcher)
        if trace.one_at_a_time and len(x) > 1 and masks is None:
            rows = zip(*(argument.split(1) for argument in arguments), strict=True)
            return torch.cat([run(row) for row in rows])
        return run(arguments)

    def _scores(
        self,
        trace: Trace,
        arguments: Sequence[Tensor],
        masks: PassMasks | None,
        seed: int | None,
        probing: bool,
        watcher: AbstractContextManager[object] | None = None,
    ) -> Tensor:
        ending, rows = trace.ending, len(arguments[0])
        before_squash = []

        def on_squash(index: int, name: str, before: Tensor) -> None:
            if index == ending.squash:
                before_squash.append(before.clone())

        dtype = PRECISIONS[self.hardware.precision]
        reduced = dtype != torch.float32 and not probing
        with (
            seeded(seed, self.device) if trace.draws and seed is not None else nullcontext(),
            no_checkpoints(),
            torch.autocast(self.device.type, dtype if reduced else None, enabled=reduced),
            Interceptor(
                masks.apply if masks else lambda call, output: output,
                on_squash,
                trace.squeezes,
                functional.conv2d if probing else self._conv2d(arguments[0]),
            ),
            watcher or nullcontext(),
        ):
            output = self.module(*arguments)
        if before_squash:
            return before_squash[0].reshape(rows, -1).float()
        return ending.to_logits(trace.choice.scores(output, rows).float())

    def _conv2d(self, x: Tensor) -> Callable[..., Tensor]:
        # Winograd's rounding differs from pixel to pixel, which would break the ties that a
        # gradient follows through a flat background.
        if self._winograd is None or (x.requires_grad and not self.inputs_are_noisy):
            return functional.conv2d
        return partial(self._winograd.conv2d, gradients=x.requires_grad)

    def _trace(self, spec: InputSpec) -> Trace:
        image = probe_image(spec, self.device)
        try:
            trace = self._trace_rows(image, ROWS)
        except Exception as error:
            # Wrong outputs, and 3-D convolutions on flat images, can pass for right with one row.
            wrong = isinstance(error, HeatproofError) or _is_flat_for_volumes(self.module, spec)
            if not wrong and not is_out_of_memory(error):
                with suppress(Exception):  # It may squeeze its batch away, to run over slices.
                    return replace(self._trace_rows(image, 1), squeezes=())
            raise
        if trace.squeezes:
            # A forward that copes with a batch of one may count on losing that axis.
            plain = replace(trace, squeezes=())
            with suppress(Exception), torch.no_grad():
                self._scores(plain, arguments_for(image.clone(), self.extra), None, 0, True)
                return plain
        return trace

    def _explained(self, error: Exception, spec: InputSpec) -> HeatproofError | None:
        """Why the model could not be traced, unless `error` says that already."""
        if is_out_of_memory(error):
            return out_of_memory(self.device)
        if _is_flat_for_volumes(self.module, spec):
            return UsageError(
                "the model takes volumes (it has 3-D convolutions), and was given flat images; "
                "give its depth, height and width, such as --size 32x64x64."
            )
        if other := mismatch(self.module, self.extra, error):
            return UsageError(other)
        if isinstance(error, HeatproofError):
            return None
        inputs, advice = f"{sides(spec.shape)} inputs", "Check --size and the number of channels."
        if self.extra is not None:
            inputs += f" with {len(self.extra)} extra values each"
            advice = "Check --size and the number of channels, and --inputs or extra=."
        if len(spec.size) == 3 and not _has_3d_convolutions(self.module):
            advice += " A size of three numbers means volumes, and holds no channels."
        cause = first_line(error).rstrip(".")
        return UsageError(f"the model fails on a batch of {inputs}: {cause}. {advice}")

    def _trace_rows(self, image: Tensor, rows: int) -> Trace:
        traced = partial(trace_model, self.module, image, self.extra, rows)
        try:
            self._arrange(channels_last_format(image))
            return traced(channels_last=True, class_count=self.probes.class_count)
        except RuntimeError:  # `view` refuses channels-last tensors
            self._arrange(torch.contiguous_format)
            return traced(channels_last=False, class_count=self.probes.class_count)

    def _arrange(self, layout: torch.memory_format) -> None:
        if layout not in self._arranged:
            with torch._C.DisableTorchFunction(), torch.inference_mode(False):
                self._arranged[layout] = [
                    nn.Parameter(_in_format(layer.weight, layout), False)
                    for layer in self._convolutions
                ]
            # A copy is gone too soon to repay the turning of its kernels.
            if layout == torch.channels_last and self.device.type == "cpu" and not self._is_copy:
                self._winograd = Winograd(self._arranged[layout])
        for layer, weight in zip(self._convolutions, self._arranged[layout], strict=True):
            layer._parameters["weight"] = weight


@contextmanager
def open_engine(
    module: nn.Module,
    hardware: Hardware,
    class_count: int | None = None,
    extra: Tensor | None = None,
) -> Iterator[Engine]:
    """`class_count`, where it is known, tells the class scores from the model's other heads."""
    device = choose_device(hardware.device)
    probes = _probes_of(unwrap(module), class_count, None if extra is None else len(extra))
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        plain_float32(device),
        repeatable_convolutions(device),
        borrow(module, device) as borrowed,
    ):
        yield Engine(borrowed, device, hardware, probes, extra)


def module_signature(module: nn.Module) -> int:
    """A number that changes when a layer, a setting or a weight is replaced or written to."""
    parts: list[object] = []
    for layer in module.modules():
        parts += [id(layer), *layer._forward_hooks, *layer._forward_pre_hooks]
        for name, value in vars(layer).items():
            if type(value) in (bool, int, float, str) and name != "training":
                parts.append(value)
            elif type(value) is tuple or callable(value):
                parts.append(id(value))
        for weight in layer._parameters.values():
            if weight is not None and not nn.parameter.is_lazy(weight):
                parts += [id(weight), weight.shape, weight.is_inference() or weight._version]
    return hash(tuple(parts))


def _probes_of(module: nn.Module, class_count: int | None, extra_count: int | None) -> Probes:
    signature = hash((module_signature(module), class_count, extra_count))
    known = _PROBED.get(module)
    if known is None or known.signature != signature or len(known.traces) > _MOST_SHAPES_KEPT:
        known = _PROBED[module] = Probes(signature, class_count)
    return known


def _in_format(weight: Tensor, layout: torch.memory_format) -> Tensor:
    fits = layout == channels_last_format(weight)
    return weight.contiguous(memory_format=layout if fits else torch.contiguous_format)


def _has_3d_convolutions(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv3d) for layer in module.modules())


def _is_flat_for_volumes(module: nn.Module, spec: InputSpec) -> bool:
    return len(spec.size) == 2 and _has_3d_convolutions(module)
