"""Layer-wise relevance propagation, operation by operation, for any architecture."""

import torch
from torch import Tensor

from heatproof.methods.lrp_calls import RuledCalls
from heatproof.methods.lrp_graph import share_products
from heatproof.methods.lrp_rules import ForwardState
from heatproof.methods.protocol import Attribution, Method, relative_gap, require_gradient
from heatproof.models.network import Network
from heatproof.spatial import axes_from


class Lrp(Method):
    """LRP (Bach et al., 2015): the target's logit, shared out from layer to layer to the pixels.

    R_i = sum_j z_ij R_j / sum_k z_kj, where each operation's rule says what input i contributes
    to output j. The first convolution has the box rule of Montavon et al. (2017). Attention and
    gates are after Achtibat et al. (2024). For a grade or a number, each output starts with its
    value times the slope of that quantity on it.
    """

    batched = True
    full_graph = True
    error_name = "conservation"
    forwards = 6

    def run(self, network: Network, x: Tensor, targets: Tensor | None, seed: int) -> Attribution:
        image = x.detach().to(network.device).requires_grad_()
        # Probing an unseen size must not happen under the rules.
        network.in_batches(lambda rows: None, 0, x.shape[1:])
        state, decision = ForwardState(len(x)), network.decision
        with torch.enable_grad():
            head = map(network.module.get_submodule, network.head_convolutions)
            with RuledCalls(head, network.preprocessing, state) as calls:
                scores = network.scores(image)
            if decision.task:
                logits = decision.logits(scores.detach())
                explained = (scores * decision.slopes(scores)).sum(1)
            else:
                logits = decision.logits(scores)
                explained = logits.gather(1, network.chosen_classes(logits, targets)[:, None])[:, 0]
        pixels = [pixels for pixels, _ in calls.first_inputs]
        state.attends = share_products([require_gradient(scores), *pixels])
        maps = _relevance(explained, image, calls.first_inputs)
        errors = relative_gap(maps.sum(axes_from(1, maps)) + sum(state.kept), explained.detach())
        # A model with one logit spreads it over two columns, and all of it is to be explained.
        return Attribution(2 * maps if network.has_one_logit else maps, logits, errors)


def _relevance(
    explained: Tensor, image: Tensor, first_inputs: list[tuple[Tensor, Tensor]]
) -> Tensor:
    leaves = [image, *(leaf for _, leaf in first_inputs)]
    direct, *boxes = torch.autograd.grad(
        explained, leaves, torch.ones_like(explained), retain_graph=True, materialize_grads=True
    )
    maps = (direct * image.detach()).sum(1)
    for (pixels, _), box in zip(first_inputs, boxes, strict=True):
        # The model may pad, flip or normalise the image before its first convolution.
        spread = box.sum(1, keepdim=True).expand_as(pixels)
        moved, weight = (
            torch.autograd.grad(pixels, image, values, retain_graph=True)[0].sum(1)
            for values in (spread, torch.ones_like(pixels))
        )
        maps += torch.where(weight != 0, moved / weight, 0)
    return maps
