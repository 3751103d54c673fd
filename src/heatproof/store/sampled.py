"""Whether a run's images keep the prevalence of their split.

Up to 0.2.0, a limit or the quick preset drew evenly over the classes.
"""

from collections.abc import Mapping
from typing import Any

EVEN = "an earlier release drew its sample evenly over the classes, and so lost their prevalence"


def stands_for_split(summary: Mapping[str, Any]) -> bool:
    """Of the images that it predicted."""
    whole = summary["data"]["images"] >= summary["data"]["in_split"]
    return bool(whole or summary["classification"].get("at_random"))


def passes_stand_for_split(summary: Mapping[str, Any]) -> bool:
    """Of the images that got passes in its first configuration."""
    first = summary["uncertainty"][0]
    return bool(first.get("at_random") or first["images"] >= summary["data"]["in_split"])
