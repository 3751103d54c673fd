"""How long a plan will take, and whether half precision would shorten that."""

import timeit

import torch

from heatproof.errors import HeatproofError
from heatproof.evidence.bench import Bench
from heatproof.evidence.predicting import probabilities
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import get_method
from heatproof.models.network import Network
from heatproof.models.run.hardware import has_bfloat16
from heatproof.stats import correlation

_LEAST_GAIN = 1.3
_LEAST_AGREEMENT = 0.99
_COMPARED = 8


def seconds_per_forward(network: Network) -> float:
    rows = network.rows_per_batch(4 if network.device.type == "cpu" else 64)
    x = torch.zeros(rows, *network.preprocessing.spec.shape)
    # The first calls plan kernels and touch fresh memory.
    return min(timeit.repeat(lambda: probabilities(network, x), number=1, repeat=3)) / rows


def roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "a minute or less" if seconds < 60 else "a minute or two"
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"


def precision_advice(bench: Bench, seconds: float) -> str | None:
    """`seconds` is what a forward takes now. bfloat16 changes results, so it is never chosen."""
    network = bench.network
    if bench.model.settings["precision"] != "float32" or not has_bfloat16(network.device):
        return None
    halved = network.at_precision("bfloat16")
    try:
        if (gain := seconds / seconds_per_forward(halved)) < _LEAST_GAIN:
            return None
        images = bench.indexed(bench.sample(bench.images, _COMPARED)["id"])
        x = torch.stack([bench.loader.input(image) for image in images])
        targets, seeds = probabilities(network, x).argmax(1), [0] * len(x)
        both = (
            attribute(one, get_method("gradcam"), x, targets, seeds) for one in (network, halved)
        )
        pairs = [(a.numpy(), b.numpy()) for a, b in zip(*(one.maps for one in both), strict=True)]
    except (HeatproofError, RuntimeError):
        return None  # The model has no layer, or an operation that lacks this precision.
    least = min((correlation(*pair) for pair in pairs if pair[0].any()), default=0)
    if not least >= _LEAST_AGREEMENT:
        return None
    return (
        f"--precision bfloat16 runs this model {gain:.1f} times as fast here. On {len(x)} images, "
        f"its Grad-CAM maps correlate with these at {least:.3f} or more."
    )
