"""In which order a plan runs, and what it costs."""

from collections.abc import Sequence

from heatproof.analyses import FIRST
from heatproof.evidence.analysis import Analysis, Plan

Step = tuple[Analysis, Plan]

# The order must not depend on a timing, so it takes every model for a ResNet-18 on two cores.
_USUAL_FORWARD = 0.02


def cheapest_first(steps: Sequence[Step]) -> list[Step]:
    """As far as their needs allow."""
    ordered = [step for step in steps if step[0] in FIRST]
    rest = [step for step in steps if step[0] not in FIRST]
    rest.sort(key=lambda step: _USUAL_FORWARD * step[1].forwards + step[1].seconds)
    while rest:
        missing = {key for analysis, _ in rest for key in analysis.keys}
        ordered.append(next(step for step in rest if missing.isdisjoint(step[0].needs("run"))))
        rest.remove(ordered[-1])
    return ordered


def cost(steps: Sequence[Step]) -> tuple[float, float]:
    """Forwards, and the seconds besides."""
    return sum(plan.forwards for _, plan in steps), sum(plan.seconds for _, plan in steps)
