"""How long a plan will take, and whether half precision would help."""

import timeit
from collections.abc import Sequence

import torch

from heatproof.api.steps import Step, cost
from heatproof.errors import HeatproofError
from heatproof.evidence.bench import Bench
from heatproof.evidence.predicting import probabilities
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import get_method
from heatproof.models.network import Network
from heatproof.models.run.hardware import has_bfloat16
from heatproof.stats import correlation
from heatproof.terminal import Countdown, roughly

# Decoding, scoring and writing, beside the forwards that a plan counts.
_OVERHEAD = 1.15
# A shorter run could gain little from half precision, so its first answer does not wait for a test.
_LONG_SECONDS = 300
_LEAST_GAIN = 1.3
_LEAST_AGREEMENT = 0.99
_COMPARED = 8


def seconds_per_forward(network: Network) -> float:
    rows = network.rows_per_batch(4 if network.device.type == "cpu" else 64)
    x = torch.zeros(rows, *network.preprocessing.spec.shape)
    # The first call plans kernels and touches fresh memory.
    return min(timeit.repeat(lambda: probabilities(network, x), number=1, repeat=2)) / rows


def announce(steps: Sequence[Step], bench: Bench) -> Countdown:
    """Say the plan, and start the count of the time that is left."""
    each, terminal = seconds_per_forward(bench.network), bench.terminal
    countdown = Countdown(_OVERHEAD * each)
    countdown.expect(*cost(steps))
    seconds = countdown.left()
    terminal.say(f"Plan ({roughly(seconds)} in one process, less what is already done):", "bold")
    for analysis, plan in steps:
        terminal.say(f"  {analysis.name:<15}{plan.text}")
    if seconds > _LONG_SECONDS and (advice := precision_advice(bench, each)):
        terminal.say(f"Note   {advice}", "yellow")
    return countdown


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
