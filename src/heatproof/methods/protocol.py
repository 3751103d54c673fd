"""What a heatmap method is, and the two steps that turn its raw map into a heatmap."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from heatproof.errors import MethodError
from heatproof.models.network import Network
from heatproof.spatial import axes_from
from heatproof.task import Kind

# A map whose range is at most this share of its largest value is rounding error.
CONSTANT_RANGE = 1e-6
_SMALL_MAP = 64 * 64


@dataclass(frozen=True)
class Attribution:
    """Raw maps (N, *grid), the logits (N, K), and each map's own error where one is known."""

    maps: Tensor
    logits: Tensor
    errors: Tensor | None = None

    def set_aside(self) -> "Attribution":
        """Small maps stay on the device, so that the next batch need not wait for these."""
        return self._on(self.maps.device if self.maps[0].numel() <= _SMALL_MAP else "cpu")

    def on_cpu(self) -> "Attribution":
        """As float32 on the CPU, with NaN maps where the logits are not finite."""
        here = self._on("cpu")
        # A ReLU or a comparison can turn an overflow into a map that looks sound.
        broken = ~here.logits.isfinite().all(1).view(-1, *[1] * (here.maps.ndim - 1))
        return (
            replace(here, maps=here.maps.masked_fill(broken, torch.nan)) if broken.any() else here
        )

    def _on(self, device: torch.device | str) -> "Attribution":
        def moved(values: Tensor) -> Tensor:
            return values.detach().to(device, torch.float32)

        errors = None if self.errors is None else moved(self.errors)
        return Attribution(moved(self.maps), moved(self.logits), errors)


def join(parts: Sequence[Attribution]) -> Attribution:
    errors = [part.errors for part in parts if part.errors is not None]
    return Attribution(
        torch.cat([part.maps for part in parts]),
        torch.cat([part.logits for part in parts]),
        torch.cat(errors) if errors else None,
    )


@dataclass(frozen=True)
class Method(ABC):
    """A way to draw heatmaps. It knows nothing of dropout: the network it is handed does.

    A subclass declares with `option` what users may set in its name.
    """

    name: str

    # Maps come at the target layer's grid, not at input size.
    coarse: ClassVar[bool] = False
    # The network sees exactly one row per image, so images and passes can share a batch.
    # It draws no noise. Every other method is handed one image at a time, on the CPU.
    batched: ClassVar[bool] = False
    # The graph of the whole network is held, so fewer rows fit in a batch.
    full_graph: ClassVar[bool] = False
    error_name: ClassVar[str | None] = None
    # Why it cannot explain a kind of task.
    unfit: ClassVar[Mapping[Kind, str]] = {}

    def require_fit(self, network: Network) -> None:
        if reason := self.unfit.get(network.decision.kind):
            raise MethodError(f"{self.name} {reason}; use gradcam, lrp, intgrad or occlusion.")

    @property
    def members(self) -> Sequence["Method"]:
        """The methods whose maps it draws."""
        return (self,)

    def apart(self, raw: Tensor) -> dict[str, Tensor]:
        """One image's raw map for each member, by what that one's results are prefixed with."""
        if len(self.members) == 1:
            return {"": raw}
        return {self.prefix(member): own for member, own in zip(self.members, raw, strict=True)}

    def prefix(self, member: "Method") -> str:
        return "" if member is self else f"{member.name}/"

    @property
    @abstractmethod
    def forwards(self) -> float:
        """The rough cost of one map, in plain forwards."""

    @abstractmethod
    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        """Explain `targets`, or each row's top class, with any noise drawn from `seed`."""

    def run_passes(
        self, networks: Sequence[Network], x: Tensor, targets: Tensor | None, seed: int
    ) -> Attribution:
        """One image under the baseline network, which comes first, and under each pass.

        They share the seed, so that maps differ through dropout and not through new noise.
        """
        return join([self.run(network, x, targets, seed).on_cpu() for network in networks])


def option(default: float | None, least: float, most: float) -> Any:
    return field(default=default, kw_only=True, metadata={"range": (least, most)})


def overflowed(x: Tensor, logits: Tensor) -> Attribution:
    """The result for one image whose logits are not finite."""
    return Attribution(torch.full((1, *x.shape[2:]), torch.nan), logits)


def predict_one(network: Network, x: Tensor, targets: Tensor | None) -> tuple[Tensor, int]:
    """The logits of one image, and the class to explain."""
    with torch.no_grad():
        logits = network(x)
    return logits, int(network.chosen_classes(logits, targets))


def require_gradient(logits: Tensor) -> Tensor:
    if not logits.requires_grad:
        raise MethodError(
            "no gradient reaches the input of this model; use occlusion, scorecam or lime."
        )
    return logits


def with_batch_size(
    network: Network,
    work: Callable[[int], Tensor],
    count: int,
    shape: torch.Size,
    *,
    gradients: bool = False,
) -> Tensor:
    """`work(rows in a batch)`, for work that does its own batching of `count` rows."""
    results: list[Tensor] = []

    def first_batch(rows: slice) -> None:
        # Inside in_batches, so that running out of memory starts it again with half the rows.
        if rows.start == 0:
            results.append(work(rows.stop))

    network.in_batches(first_batch, count, shape, gradients=gradients)
    return results[0]


def relative_gap(total: Tensor, expected: Tensor) -> Tensor:
    """How far a map's sum is from what it should be, as a share of the latter."""
    return (total - expected).abs() / expected.abs().clamp_min(1e-12)


def scale_signed(maps: Tensor, rank: int = 2) -> Tensor:
    """Maps of `rank` axes, each scaled to [-1, 1] with 0 kept; a constant one is zeros."""
    axes = axes_from(maps.ndim - rank, maps)
    peak = maps.abs().amax(axes, keepdim=True)
    span = maps.amax(axes, keepdim=True) - maps.amin(axes, keepdim=True)
    return maps / peak.masked_fill(span <= CONSTANT_RANGE * peak, torch.inf)


def scale_maps(maps: Tensor, rank: int = 2) -> Tensor:
    """The positive part of maps of `rank` axes, each scaled to [0, 1]; a constant one is zeros."""
    positive, axes = maps.clamp_min(0), axes_from(maps.ndim - rank, maps)
    low, high = positive.amin(axes, keepdim=True), positive.amax(axes, keepdim=True)
    span = high - low
    return positive.sub_(low).div_(span.masked_fill(span <= CONSTANT_RANGE * high, torch.inf))
