"""A user's own function as a method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from heatproof.errors import MethodError, first_line
from heatproof.methods.arguments import as_tensor
from heatproof.methods.protocol import Attribution, Method, overflowed
from heatproof.models.network import Network
from heatproof.models.run.seeding import seeded

MapFunction = Callable[[Any, Tensor, Tensor], Any]


@dataclass(frozen=True)
class CustomMethod(Method):
    """Calls `function(network, x, target)` on one image at a time and checks what comes back."""

    function: MapFunction

    # Unknown; most attribution methods are one forward and one backward.
    forwards = 3

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        with torch.no_grad():
            logits = network(x)
        if not logits.isfinite().all():
            return overflowed(x, logits)
        # Copies, since the function may write to them or ask for their gradient.
        image = x.to(network.device, copy=True)
        target = network.chosen_classes(logits, targets).clone()
        try:
            with seeded(seed, torch.device(network.device)), torch.enable_grad():
                result = self.function(network.explaining(target), image, target)
        except Exception as error:
            raise MethodError(
                f"method {self.name} raised {type(error).__name__}: {first_line(error)}. "
                "It is called as method(network, x, target)."
            ) from error
        size = tuple(x.shape[2:])
        maps = self._as_maps(result, x.shape[2:])
        if maps.shape[1:] != size:
            maps = network.placement_of(x, maps.shape[1:]).lay(maps[:, None], size)[:, 0]
        return Attribution(maps, logits)

    def _as_maps(self, result: Any, size: torch.Size) -> Tensor:
        rank = len(size)
        remedy = f"return a tensor or array (N, {', '.join(map(str, size))}), or a coarser grid"
        try:
            maps = as_tensor(result).to("cpu", torch.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise MethodError(
                f"method {self.name} returned {type(result).__name__}; {remedy}."
            ) from error
        has_channels, grid = maps.ndim == rank + 2, maps.shape[-rank:]
        if not (
            (has_channels or maps.ndim == rank + 1)
            and len(maps) == 1
            and all(0 < side <= most for side, most in zip(grid, size, strict=True))
            # (N, H, W, C) would otherwise pass for H channels of a W x C grid.
            and (not has_channels or grid == size or maps.shape[1:-1] != size)
        ):
            raise MethodError(
                f"method {self.name} returned shape {tuple(maps.shape)} for one image; {remedy}."
            )
        if not maps.isfinite().all():
            raise MethodError(
                f"method {self.name} returned NaN or infinity; return zeros for an empty map."
            )
        return maps.sum(1) if has_channels else maps


def name_of(function: MapFunction) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))
