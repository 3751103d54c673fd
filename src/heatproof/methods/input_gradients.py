"""SmoothGrad, and Integrated Gradients through Captum."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from heatproof.methods.protocol import (
    Attribution,
    Method,
    option,
    predict_one,
    relative_gap,
    require_gradient,
    with_batch_size,
)
from heatproof.models.network import Network
from heatproof.seeds import derive_seed
from heatproof.spatial import axes_from
from heatproof.task import Kind


@dataclass(frozen=True)
class SmoothGrad(Method):
    """SmoothGrad (Smilkov et al., 2017): the mean of the gradient at x + N(0, sigma^2).

    sigma is `noise` (max x - min x). The map is the largest absolute value over the channels.
    """

    samples: int = option(10, 1, 100_000)
    noise: float = option(0.2, 0, 10)

    unfit: ClassVar[Mapping[Kind, str]] = {
        "number": "cannot tell what raises a number from what lowers it"
    }

    @property
    def forwards(self) -> float:
        return 2.5 * self.samples

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        logits, target = predict_one(network, x, targets)
        network, sigma = network.explaining(target), self.noise * (x.max() - x.min())
        network = network.for_noisy_inputs() if sigma else network
        total = torch.zeros(x.shape[1:], device=network.device)

        def add(rows: slice) -> None:
            # Drawn a batch at once, the noise would follow the batch size.
            noise = [copy_noise(seed, copy, x.shape[1:]) for copy in range(rows.start, rows.stop)]
            noisy = (x + sigma * torch.stack(noise).to(x.device)).to(network.device)
            with torch.enable_grad():
                explained = differentiable_logits(network, noisy.requires_grad_())[:, target].sum()
            total.add_(torch.autograd.grad(explained, noisy)[0].sum(0))

        network.in_batches(add, self.samples, x.shape[1:], gradients=True)
        return Attribution((total / self.samples).abs().amax(0, keepdim=True), logits)


@dataclass(frozen=True)
class IntegratedGradients(Method):
    """Integrated Gradients (Sundararajan et al., 2017), from a zero baseline.

    x times the integral of the gradient at a x for a from 0 to 1, by Gauss-Legendre quadrature;
    channels summed.
    """

    steps: int = option(30, 2, 5_000)

    error_name = "convergence"

    @property
    def forwards(self) -> float:
        return 2.5 * self.steps

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        from captum.attr import IntegratedGradients as CaptumIntegratedGradients

        logits, target = predict_one(network, x, targets)
        network, image = network.explaining(target), x.to(network.device)
        method = CaptumIntegratedGradients(partial(differentiable_logits, network))
        attributions = with_batch_size(
            network,
            lambda rows: method.attribute(
                image, target=target, n_steps=self.steps, internal_batch_size=rows
            ),
            self.steps,
            x.shape[1:],
            gradients=True,
        )
        maps = attributions.detach().sum(1)
        with torch.no_grad():
            rise = network(image)[:, target] - network(torch.zeros_like(image))[:, target]
        return Attribution(maps, logits, relative_gap(maps.sum(axes_from(1, maps)), rise))


def copy_noise(seed: int, copy: int, shape: torch.Size) -> Tensor:
    """SmoothGrad's standard normal noise for one copy, the same on every device."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(derive_seed(seed, copy)))


def differentiable_logits(network: Network, x: Tensor) -> Tensor:
    return require_gradient(network(x))
