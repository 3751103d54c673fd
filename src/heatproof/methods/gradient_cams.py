"""Class activation maps weighted by the gradient at the target layer."""

from abc import abstractmethod

import torch
from torch import Tensor

from heatproof.methods.protocol import Attribution, Method
from heatproof.models.network import Network
from heatproof.spatial import axes_from


class GradientCam(Method):
    """ReLU of the weighted sum of the layer's channels. A variant is only its weights."""

    coarse = True
    batched = True

    @property
    def forwards(self) -> float:
        return 1

    @abstractmethod
    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        """From A and g, both (N, C, h, w): a weight per channel, or per channel and place."""

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        logits, activations, gradients = network.activations_and_gradients(x, targets)
        maps = (self.weights(activations, gradients) * activations).sum(1).relu()
        return Attribution(maps, logits)


class GradCam(GradientCam):
    """The spatial mean of g."""

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        return gradients.mean(axes_from(2, gradients), keepdim=True)


class GradCamPlusPlus(GradientCam):
    """The spatial sum of alpha ReLU(g), with alpha = g^2 / (2 g^2 + sum(A) g^3)."""

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        places = axes_from(2, gradients)
        # With g^2 cancelled, small gradients neither underflow nor need an epsilon.
        divisor = 2 + activations.sum(places, keepdim=True) * gradients
        return torch.where(divisor == 0, 0, gradients.relu() / divisor).sum(places, keepdim=True)


class LayerCam(GradientCam):
    """ReLU(g), place by place."""

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        return gradients.relu()


class HiResCam(GradientCam):
    """g itself, place by place."""

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        return gradients
