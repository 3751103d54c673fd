"""Class activation maps weighted by the gradient at the target layer."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from heatproof.methods.protocol import Attribution, Method, option
from heatproof.models.network import Branch, Network, Score
from heatproof.models.probe.placements import shared_canvas
from heatproof.spatial import axes_from
from heatproof.task import Kind


class GradientCam(Method):
    """ReLU(sum_k w_k A_k) over the layer's channels A_k. A variant is only its weights w.

    They follow from A and from g, the gradient of the target's logit on A. A number's map is
    that for g, less that for -g.
    """

    coarse = True
    batched = True
    # The weights are summed over the cells, so that a finer grid gives larger values.
    grows_with_cells: ClassVar[bool] = False
    forwards = 1

    @property
    def score(self) -> Score | None:
        """What is explained, if not the target's logit."""
        return None

    @abstractmethod
    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        """From A and g, both (N, C, *grid): a weight per channel, or per channel and place."""

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        logits, branches, gradients = network.branches_and_gradients(x, targets, self.score)
        return Attribution(self.draw(network, branches, gradients), logits)

    def draw(
        self, network: Network, branches: Sequence[Branch], gradients: Sequence[Tensor]
    ) -> Tensor:
        maps = self.combine(branches, gradients)
        if network.has_signed_maps:
            return maps - self.combine(branches, [-gradient for gradient in gradients])
        return maps

    def combine(self, branches: Sequence[Branch], gradients: Sequence[Tensor]) -> Tensor:
        placements = [branch.placement for branch in branches]
        canvas = shared_canvas(placements)
        # A cell's evidence is spread over its pixels, or a coarse branch would outshine the rest.
        spreads = [
            one.pixels_per_cell * (one.cells if self.grows_with_cells else 1) for one in placements
        ]
        laid = []
        for branch, gradient, spread in zip(branches, gradients, spreads, strict=True):
            weighted = self.weights(branch.activations, gradient) * branch.activations
            maps = weighted.sum(1).relu() * (min(spreads) / spread)
            laid.append(branch.placement.lay(maps[:, None], canvas)[:, 0])
        return sum(laid[1:], laid[0])


class GradCam(GradientCam):
    """Grad-CAM (Selvaraju et al., 2017): w is the spatial mean of g."""

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        return gradients.mean(axes_from(2, gradients), keepdim=True)


@dataclass(frozen=True)
class FinerCam(GradCam):
    """Finer-CAM (Zhang et al., 2025): Grad-CAM of the target's logit less a `share` of its rivals'.

    Those are the classes with the nearest logits, weighted by their probabilities.
    """

    share: float = option(1.0, 0, 1)
    rivals: int = option(3, 1, 1_000)

    unfit: ClassVar[Mapping[Kind, str]] = dict.fromkeys(
        ("grades", "number"), "sets a class against its rivals, and a grade or a number has none"
    )

    @property
    def score(self) -> Score:
        return self._lead

    def _lead(self, logits: Tensor, targets: Tensor) -> Tensor:
        own = logits.gather(1, targets[:, None])
        distances = (logits - own).detach().abs().scatter(1, targets[:, None], torch.inf)
        nearest = distances.argsort(dim=1, stable=True)[:, : min(self.rivals, logits.shape[1] - 1)]
        rivals = logits.gather(1, nearest)
        return own - self.share * (rivals.softmax(1) * rivals).sum(1, keepdim=True)


class GradCamPlusPlus(GradientCam):
    """Grad-CAM++ (Chattopadhay et al., 2018).

    w is the spatial sum of alpha ReLU(g), with alpha = g^2 / (2 g^2 + sum(A) g^3).
    """

    grows_with_cells = True
    unfit: ClassVar[Mapping[Kind, str]] = {"number": "would depend on the number's units"}

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        places = axes_from(2, gradients)
        # With g^2 cancelled, small gradients neither underflow nor need an epsilon.
        divisor = 2 + activations.sum(places, keepdim=True) * gradients
        return torch.where(divisor == 0, 0, gradients.relu() / divisor).sum(places, keepdim=True)


class LayerCam(GradientCam):
    """LayerCAM (Jiang et al., 2021): w = ReLU(g), place by place."""

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        return gradients.relu()


class HiResCam(GradientCam):
    """HiResCAM (Draelos and Carin, 2020): w = g, place by place."""

    def weights(self, activations: Tensor, gradients: Tensor) -> Tensor:
        return gradients


@dataclass(frozen=True)
class CamFamily(Method):
    """Several CAMs from one forward and one backward. Its maps are (N, members, *grid)."""

    cams: tuple[GradientCam, ...]

    coarse = True
    batched = True

    @property
    def members(self) -> Sequence[Method]:
        return self.cams

    forwards = 1

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        logits, branches, gradients = network.branches_and_gradients(x, targets)
        return Attribution(
            torch.stack([cam.draw(network, branches, gradients) for cam in self.cams], 1), logits
        )


def in_families(methods: Sequence[Method]) -> list[Method]:
    """The methods, with those that can share their work as one."""
    cams = tuple(one for one in methods if isinstance(one, GradientCam) and one.score is None)
    if len(cams) < 2:
        return list(methods)
    return [
        CamFamily(", ".join(cam.name for cam in cams), cams),
        *(m for m in methods if m not in cams),
    ]
