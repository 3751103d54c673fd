"""Running a borrowed module: traces, memory format, precision and the scores."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from heatproof.data.preprocessing import InputSpec
from heatproof.errors import HeatproofError, UsageError, first_line, some
from heatproof.models.borrowing import borrow, unwrap
from heatproof.models.dropout import PassMasks
from heatproof.models.habits import Habits
from heatproof.models.hardware import (
    PRECISIONS,
    Hardware,
    choose_device,
    is_out_of_memory,
    out_of_memory,
    plain_float32,
    repeatable_convolutions,
)
from heatproof.models.interception import Interceptor
from heatproof.models.readings import Reading
from heatproof.models.recomputation import no_checkpoints
from heatproof.models.seeding import seeded
from heatproof.models.tracing import Trace, probe_image, trace_model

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
    habits: dict[InputSpec, Habits] = field(default_factory=dict)
    readings: dict[tuple[InputSpec, tuple[object, ...]], Reading] = field(default_factory=dict)

    @cached_property
    def enlarged(self) -> "Probes":
        """Of the copy that takes mosaics, which is made afresh for each batch of them."""
        return Probes(class_count=self.class_count)


_FINDINGS: WeakKeyDictionary[nn.Module, Probes] = WeakKeyDictionary()


class Engine:
    def __init__(
        self, module: nn.Module, device: torch.device, hardware: Hardware, probes: Probes
    ) -> None:
        self.module, self.device, self.hardware, self.probes = module, device, hardware, probes
        self.most_rows: dict[tuple[InputSpec, bool], int] = {}  # learnt by running out of memory
        # A subclass may reshape its own weight, so only plain convolutions are rearranged.
        self._convolutions = [
            layer
            for layer in module.modules()
            if type(layer) is nn.Conv2d and "weight" in layer._parameters
        ]
        self._weight_count = sum(layer.weight.numel() for layer in self._convolutions)
        self._arranged: dict[torch.memory_format, list[nn.Parameter]] = {}

    def for_copy(self, module: nn.Module, probes: Probes) -> "Engine":
        """An engine for a copy of this one's module."""
        return Engine(module, self.device, self.hardware, probes)

    def trace(self, spec: InputSpec) -> Trace:
        if spec not in self.probes.traces:
            try:
                self.probes.traces[spec] = self._trace(spec)
            except Exception as error:
                if is_out_of_memory(error):
                    raise out_of_memory(self.device) from error
                if other := _other_input(self.module, spec, error):
                    raise UsageError(other) from error
                if isinstance(error, HeatproofError):
                    raise
                raise UsageError(
                    f"the model fails on a batch of {' x '.join(map(str, spec.shape))} inputs: "
                    f"{first_line(error).rstrip('.')}. Check --size and the number of channels."
                ) from error
        return self.probes.traces[spec]

    def place(self, x: Tensor) -> Tensor:
        """A copy of `x` for the model, which may write to it, in the weights' memory format."""
        trace = self.trace(InputSpec.of(x))
        # The format follows from this batch alone, so a resumed run rounds as an unbroken one.
        enough = min(self._weight_count / _WEIGHTS_PER_PIXEL, _PIXELS_THAT_REPAY)
        wins = self.device.type == "cpu" or self.hardware.precision != "float32"
        channels_last = wins and trace.channels_last and x.numel() // x.shape[1] >= enough
        layout = torch.channels_last if channels_last else torch.contiguous_format
        self._arrange(layout)
        return x.to(self.device).to(torch.float32, copy=True, memory_format=layout)

    def scores(
        self,
        x: Tensor,
        masks: PassMasks | None = None,
        *,
        seed: int | None = 0,
        probing: bool = False,
    ) -> Tensor:
        """The model's own scores (N, outputs) for a placed input, before any final softmax.

        A forward that draws random numbers gets them from `seed`. `probing` is in float32.
        """
        trace = self.trace(InputSpec.of(x))
        ending = trace.ending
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
            Interceptor(masks.apply if masks else lambda call, output: output, on_squash),
        ):
            output = self.module(x)
        if before_squash:
            return before_squash[0].reshape(len(x), -1).float()
        return ending.to_logits(trace.choice.scores(output, len(x)).float())

    def _trace(self, spec: InputSpec) -> Trace:
        image, count = probe_image(spec, self.device), self.probes.class_count
        with torch.inference_mode(False), torch.autocast(self.device.type, enabled=False):
            try:
                self._arrange(torch.channels_last)
                return trace_model(self.module, image, channels_last=True, class_count=count)
            except RuntimeError:  # `view` refuses channels-last tensors
                self._arrange(torch.contiguous_format)
                return trace_model(self.module, image, channels_last=False, class_count=count)

    def _arrange(self, layout: torch.memory_format) -> None:
        if layout not in self._arranged:
            with torch._C.DisableTorchFunction(), torch.inference_mode(False):
                self._arranged[layout] = [
                    nn.Parameter(layer.weight.contiguous(memory_format=layout), False)
                    for layer in self._convolutions
                ]
        for layer, weight in zip(self._convolutions, self._arranged[layout], strict=True):
            layer._parameters["weight"] = weight


@contextmanager
def open_engine(
    module: nn.Module, hardware: Hardware, class_count: int | None = None
) -> Iterator[Engine]:
    """`class_count`, where it is known, tells the class scores from the model's other heads."""
    device = choose_device(hardware.device)
    probes = _findings_for(unwrap(module), class_count)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        plain_float32(device),
        repeatable_convolutions(device),
        borrow(module, device) as borrowed,
    ):
        yield Engine(borrowed, device, hardware, probes)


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


def _findings_for(module: nn.Module, class_count: int | None) -> Probes:
    signature = hash((module_signature(module), class_count))
    known = _FINDINGS.get(module)
    if known is None or known.signature != signature or len(known.traces) > _MOST_SHAPES_KEPT:
        known = _FINDINGS[module] = Probes(signature, class_count)
    return known


def _other_input(module: nn.Module, spec: InputSpec, error: Exception) -> str | None:
    """Why the model failed, if it takes something that no size would give it."""
    if len(spec.size) == 2 and any(isinstance(layer, nn.Conv3d) for layer in module.modules()):
        return (
            "the model takes volumes or clips (it has 3-D convolutions), and was given flat "
            "images; use a model that takes (N, C, H, W)."
        )
    others = list(inspect.signature(module.forward).parameters.values())[1:]
    # An optional input is needed after all if its None is what the model tripped over.
    unset = (
        (inspect.Parameter.empty, None) if "NoneType" in str(error) else (inspect.Parameter.empty,)
    )
    needed = [
        other.name
        for other in others
        if other.kind not in (other.VAR_POSITIONAL, other.VAR_KEYWORD)
        and any(other.default is value for value in unset)
    ]
    if needed:
        return (
            f"the model takes {len(needed) + 1} inputs, and was given only the image; "
            f"wrap it in a module whose forward supplies {some(needed)}."
        )
    return None
