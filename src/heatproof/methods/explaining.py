"""Running a method over a batch of images."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from heatproof.methods.arguments import (
    as_inputs,
    as_targets,
    contents_of,
    noise_seed,
    require_finite,
)
from heatproof.methods.custom import MapFunction
from heatproof.methods.protocol import Attribution, Method, join
from heatproof.methods.registry import default_method, get_method
from heatproof.models.classifier import fitted_to
from heatproof.models.load.loading import as_classifier
from heatproof.models.network import Network, open_network
from heatproof.models.options import Hardware
from heatproof.models.run.extra_inputs import as_extra
from heatproof.models.run.hardware import sent
from heatproof.spatial import resize

_VALUES_AT_ONCE = 2**24


def attribute(
    network: Network, method: Method, x: Tensor, targets: Tensor | None, seeds: Sequence[int]
) -> Attribution:
    """One raw map for each image, on the CPU. `targets=None` explains each one's top class."""
    method.require_fit(network)

    def work(rows: slice) -> Attribution:
        chosen = None if targets is None else targets[rows]
        return method.run(network.of_rows(rows), x[rows], chosen, seeds[rows.start])

    if not method.batched:
        return join([work(slice(row, row + 1)).on_cpu() for row in range(len(x))])
    parts = network.in_batches(
        lambda rows: work(rows).set_aside(), len(x), x.shape[1:], gradients=method.full_graph
    )
    return join(parts).on_cpu()


def enlarged(
    maps: Tensor,
    size: Sequence[int],
    device: torch.device,
    finish: Callable[[Tensor], Tensor] = lambda maps: maps,
) -> Tensor:
    """Maps (N, ..., *grid) at `size` and finished, on the CPU. `device` does a few at a time."""
    if maps.shape[-len(size) :] == size:
        return finish(maps)
    large = maps.new_empty(*maps.shape[: -len(size)], *size)
    step = max(1, _VALUES_AT_ONCE // large[0].numel())
    for start in range(0, len(maps), step):
        rows = slice(start, start + step)
        large[rows] = finish(resize(sent(maps[rows], device), size))
    return large


def explain(
    model: Any,
    x: Any,
    method: str | MapFunction | None = None,
    target: Any = None,
    *,
    extra: Any = None,
    seed: int = 0,
    device: str | None = None,
    batch_size: int | None = None,
) -> Tensor:
    """One raw heatmap for each image: float32 (N, H, W) on the CPU, signed if the method is.

    Each method explains the target's logit. The default is Grad-CAM (Selvaraju et al., 2017):
    ReLU(sum_k w_k A_k), enlarged bilinearly, where A_k is a channel of the model's `layer` and w_k
    the spatial mean of the gradient on it. For a model that no CAM can serve it is occlusion.
    docs/heatmaps.md defines the others. A map of grades explains the expected grade. A map of a
    number is positive where the image raises it, and negative where it lowers it.

    Args:
        model: a `Classifier`, a bare module, or a name that `load_model` takes.
        x: images (N, C, H, W) as the network takes them; see `Classifier.prepare`. Volumes
            (N, C, D, H, W) give maps (N, D, H, W).
        method: a name such as "gradcam" or "intgrad:steps=100", or a function
            `(network, x, target) -> maps`.
        target: one class index, one for each image, or None for the predicted class.
        extra: the module's second input, (N, E) or (E,) for all alike. It is held fixed.
        seed: with an image's values, it decides any noise that the method draws.
        device: where to run; by default a GPU if there is one.
        batch_size: rows in one forward; by default chosen from free memory.

    Example:
        >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
        >>> x = model.prepare(["scans/glioma/0.png", "scans/healthy/0.png"])
        >>> hp.explain(model, x, "gradcam", target=0).shape
        torch.Size([2, 32, 32])
    """
    chosen, inputs = None if method is None else get_method(method), as_inputs(x)
    hardware = Hardware(device=str(device or "auto"), batch_size=batch_size)
    extras = as_extra(extra, len(inputs))
    classifier = fitted_to(as_classifier(model), inputs, extras)
    with open_network(classifier, hardware, inputs[:1]) as opened:
        network = opened.given(extras)
        chosen = chosen or default_method(network)
        targets = as_targets(target, len(inputs), network.class_count, network.decision.kind)
        seeds = [seed] * len(inputs)
        if not chosen.batched:
            seeds = [noise_seed(seed, content) for content in contents_of(inputs)]
        result = attribute(network, chosen, inputs, targets, seeds)
        network.warn(inputs, reads_layer=chosen.coarse)
    require_finite(result.logits, result.maps)
    return enlarged(result.maps, inputs.shape[2:], network.device)
