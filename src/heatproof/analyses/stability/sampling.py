"""An image's samples: the baseline, then passes under Monte Carlo dropout or small shifts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from heatproof.analyses.stability import check_passes, check_rate
from heatproof.errors import UsageError
from heatproof.methods.arguments import (
    as_inputs,
    as_targets,
    contents_of,
    noise_seed,
    require_finite,
)
from heatproof.methods.custom import MapFunction
from heatproof.methods.explaining import enlarged
from heatproof.methods.protocol import Attribution, Method, join, scale_maps, scale_signed
from heatproof.methods.registry import default_method, get_method
from heatproof.models.classifier import fitted_to
from heatproof.models.load.loading import as_classifier
from heatproof.models.network import Hardware, Network, open_network
from heatproof.models.run.dropout import Dropout
from heatproof.models.run.extra_inputs import as_extra
from heatproof.models.run.hardware import sent
from heatproof.seeds import derive_seed
from heatproof.shapes import Size
from heatproof.spatial import warp

T = TypeVar("T")
# From values for each image to those for each row of a batch, on the device.
ForRows = Callable[[Tensor], Tensor]

# Rows of one batch can differ by this share of the largest logit through rounding alone.
_ROUNDING = 2e-6
_PROBE_PASSES = 32
# As shares of a side, and of the input's standard deviation.
SHIFT, SCALE, NOISE = 0.03, 0.02, 0.01


class UnvariedError(UsageError):
    """Dropout changes nothing. Another source of variation may still serve."""


@dataclass(frozen=True)
class Samples:
    """Heatmaps (N, S, H, W) in [0, 1] and probabilities (N, S, K). Sample 0 is the baseline.

    `values` (N, S) are the expected grades or the numbers, and None for classes. A number's
    heatmaps are signed, in [-1, 1], and its K is 0.
    """

    heatmaps: Tensor
    probabilities: Tensor
    values: Tensor | None = None


def draw_samples(
    network: Network,
    method: Method,
    x: Tensor,
    contents: Sequence[str],
    dropout: Dropout,
    passes: int,
    targets: Tensor | None = None,
) -> Attribution:
    """1 + `passes` rows for each image. `contents` name the images and so decide the masks."""
    method.require_fit(network)

    def of_rows(bound: Network, for_rows: ForRows) -> Attribution:
        chosen = None if targets is None else for_rows(targets)
        return method.run(bound, for_rows(x), chosen, dropout.seed).set_aside()

    def of_image(image: int) -> Attribution:
        content = contents[image]
        networks = [network.under(dropout, [(content, index)]) for index in range(1 + passes)]
        chosen = None if targets is None else targets[[image]]
        return method.run_passes(networks, x[[image]], chosen, noise_seed(dropout.seed, content))

    if method.batched:
        parts = _over_passes(
            of_rows, network, x, contents, dropout, passes, gradients=method.full_graph
        )
    else:
        parts = [of_image(image) for image in range(len(x))]
    result = join(parts).on_cpu()
    logits = result.logits.unflatten(0, (len(x), 1 + passes))
    if _identical(logits) and not network.behaviour.constant:
        _require_variation(network, x, dropout)
    return result


def by_image(network: Network, rows: Attribution, passes: int) -> dict[str, Tensor]:
    """Raw `maps` (N, S, *grid), and as the task has them `probabilities` (N, S, K) and `values`."""
    maps, logits = (values.unflatten(0, (-1, 1 + passes)) for values in (rows.maps, rows.logits))
    decision, found = network.decision, {"maps": maps}
    if decision.kind != "number":
        found["probabilities"] = decision.probabilities(logits)
    if decision.kind != "classes":
        found["values"] = decision.value(logits)
    return found


def sample(
    model: Any,
    x: Any,
    method: str | MapFunction | None = None,
    *,
    dropout: float | Literal["own"] = 0.001,
    passes: int = 10,
    seed: int = 0,
    target: Any = None,
    extra: Any = None,
    device: str | None = None,
    batch_size: int | None = None,
) -> Samples:
    """Heatmaps and probabilities of each image: the baseline, then `passes` dropout passes.

    Monte Carlo dropout, as in Quattrocchio's thesis (2023-24): a pass zeroes each output of a
    layer with probability `dropout`, and divides the rest by 1 - `dropout`. A heatmap is the raw
    map's positive part m as (m - min m) / (max m - min m), or zeros if m is constant.
    An image's samples depend on its values and the seed, never on the rest of the batch.

    Args:
        model: a `Classifier`, a bare module, or a name that `load_model` takes.
        x: images (N, C, H, W) as the network takes them; see `Classifier.prepare`. Volumes
            (N, C, D, H, W) give heatmaps (N, S, D, H, W).
        method: a name such as "gradcam", or a function `(network, x, target) -> maps`; by default
            that of `explain`.
        dropout: the rate added after every layer with weights, or "own" for the sites and
            rates that the model was trained with.
        target: one class index or one for each image; by default each sample explains the
            class that it predicts itself.
        extra: the module's second input, (N, E) or (E,) for all alike. It is held fixed.
        device: where to run; by default a GPU if there is one.
        batch_size: rows in one forward; by default chosen from free memory.

    Example:
        >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
        >>> x = model.prepare(["scans/glioma/0.png", "scans/healthy/0.png"])
        >>> samples = hp.sample(model, x, dropout=0.01, passes=4)
        >>> samples.heatmaps.shape, samples.probabilities.shape
        (torch.Size([2, 5, 32, 32]), torch.Size([2, 5, 3]))
    """
    noise = Dropout(None if dropout == "own" else check_rate(dropout), seed)
    check_passes(passes)
    chosen, inputs = None if method is None else get_method(method), as_inputs(x)
    hardware = Hardware(device=str(device or "auto"), batch_size=batch_size)
    extras, contents = as_extra(extra, len(inputs)), contents_of(inputs)
    classifier = fitted_to(as_classifier(model), inputs, extras)
    with open_network(classifier, hardware, inputs[:1]) as opened:
        network = opened.given(extras)
        chosen = chosen or default_method(network)
        targets = as_targets(target, len(inputs), network.class_count, network.decision.kind)
        # A batch runs across passes, so it takes one image's extra inputs at a time.
        step = len(inputs) if extras is None else 1
        parts = [
            draw_samples(
                network.of_rows(rows),
                chosen,
                inputs[rows],
                contents[rows],
                noise,
                passes,
                None if targets is None else targets[rows],
            )
            for rows in (slice(start, start + step) for start in range(0, len(inputs), step))
        ]
        network.warn(inputs, reads_layer=chosen.coarse)
    found = by_image(network, join(parts), passes)
    maps, size = found["maps"], inputs.shape[2:]
    probabilities = found.get("probabilities", torch.empty(*maps.shape[:2], 0))
    require_finite(found.get("values", probabilities), maps)
    scale = scale_signed if network.has_signed_maps else scale_maps
    heatmaps = enlarged(maps, size, network.device, partial(scale, rank=len(size)))
    return Samples(heatmaps, probabilities, found.get("values"))


def _over_passes(
    work: Callable[[Network, ForRows], T],
    network: Network,
    x: Tensor,
    contents: Sequence[str],
    dropout: Dropout,
    passes: int,
    *,
    gradients: bool = False,
) -> list[T]:
    """`work` on batches that run across images and their passes."""

    def batch(rows: slice) -> T:
        pairs = [divmod(row, 1 + passes) for row in range(rows.start, rows.stop)]
        bound = network.under(dropout, [(contents[image], index) for image, index in pairs])
        # An image crosses to the device once, and is repeated for its passes there.
        first, last = pairs[0][0], pairs[-1][0]
        places = sent(torch.tensor([image - first for image, _ in pairs]), network.device)
        return work(
            bound, lambda each: sent(each[first : last + 1], network.device).index_select(0, places)
        )

    return network.in_batches(batch, len(x) * (1 + passes), x.shape[1:], gradients=gradients)


def pass_logits(
    network: Network, x: Tensor, contents: Sequence[str], dropout: Dropout, passes: int
) -> Tensor:
    with torch.no_grad():
        parts = _over_passes(
            lambda bound, for_rows: bound(for_rows(x)), network, x, contents, dropout, passes
        )
    return torch.cat(parts).cpu().unflatten(0, (len(x), 1 + passes))


def _identical(logits: Tensor) -> bool:
    """Whether each image's passes, in logits (N, S, K), are all the same."""
    # Rescaling alone sets a pass apart from the baseline, even if nothing is dropped.
    passes = logits[:, 1:] if logits.shape[1] > 2 else logits
    gaps = (passes - passes[:, :1]).abs().amax((1, 2))
    return bool((gaps <= _ROUNDING * passes.abs().amax((1, 2))).all())


def _require_variation(network: Network, x: Tensor, dropout: Dropout) -> None:
    """Tell dropout that does nothing from a blank image or a few passes that dropped nothing."""
    noise = torch.randn(1, *x.shape[1:], generator=torch.Generator().manual_seed(0))
    if _identical(pass_logits(network, noise, ["probe"], dropout, _PROBE_PASSES)):
        cause = (
            "the model has no dropout of its own; give a rate such as 0.001"
            if dropout.rate is None
            else f"dropout at rate {dropout.rate:g} changes nothing in this model; raise the rate"
        )
        raise UnvariedError(f"all passes are identical, which would look like certainty: {cause}.")


@dataclass(frozen=True)
class Jitter:
    """Shifts, scales and adds noise to an image, all by a little. It never mirrors."""

    seed: int

    def samples(self, x: Tensor, content: str, passes: int) -> tuple[Tensor, Tensor]:
        """The image (C, *size) and its variants, and their scales and shifts (S, 2, rank)."""
        rank = x.ndim - 1
        rows, moves = [x], [torch.stack([torch.ones(rank), torch.zeros(rank)])]
        for number in range(1, 1 + passes):
            random = torch.Generator().manual_seed(derive_seed(self.seed, "input", content, number))
            draws = 2 * torch.rand(1 + rank, generator=random) - 1
            scale, shift = (1 + SCALE * draws[0]).expand(rank), 2 * SHIFT * draws[1:]
            noise = NOISE * x.std() * torch.randn(x.shape, generator=random)
            rows.append(warp(x[None], scale[None], shift[None], None)[0] + noise)
            moves.append(torch.stack([scale, shift]))
        return torch.stack(rows), torch.stack(moves)


def moved_back(maps: Tensor, moves: Tensor) -> Tensor:
    """The samples' maps (S, *size), each where its evidence lies in the image itself."""
    scales, shifts = moves[1:].unbind(1)
    return torch.cat([maps[:1], warp(maps[1:, None], 1 / scales, -shifts / scales, None)[:, 0]])


def overlap(size: Size) -> tuple[slice, ...]:
    """The part of the image that every sample shows."""
    margins = (min(math.ceil((SHIFT + SCALE / 2) * side), (side - 1) // 2) for side in size)
    return tuple(slice(margin, side - margin) for margin, side in zip(margins, size, strict=True))
