"""Audit a PyTorch image classifier and its heatmaps.

The names in `__all__` are the public interface; every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Loaded on first use, so that `heatproof --help` does not wait for torch.
_HOMES = {
    "Classifier": "models.classifier",
    "HeatproofError": "errors",
    "audit": "api.audit",
    "compare": "api.compare",
    "consensus": "analyses.stability.rules",
    "explain": "methods.explaining",
    "focus_score": "evidence.mosaics.focus",
    "load_model": "models.load.loading",
    "open_run": "api.results",
    "read_image": "data.images",
    "repair": "api.repair",
    "review": "api.review",
    "sample": "analyses.stability.sampling",
    "show": "api.show",
    "train": "api.train",
}

__all__ = [
    "Classifier",
    "HeatproofError",
    "audit",
    "compare",
    "consensus",
    "explain",
    "focus_score",
    "load_model",
    "open_run",
    "read_image",
    "repair",
    "review",
    "sample",
    "show",
    "train",
]

if TYPE_CHECKING:
    from heatproof.analyses.stability.rules import consensus
    from heatproof.analyses.stability.sampling import sample
    from heatproof.api.audit import audit
    from heatproof.api.compare import compare
    from heatproof.api.repair import repair
    from heatproof.api.results import open_run
    from heatproof.api.review import review
    from heatproof.api.show import show
    from heatproof.api.train import train
    from heatproof.data.images import read_image
    from heatproof.errors import HeatproofError
    from heatproof.evidence.mosaics.focus import focus_score
    from heatproof.methods.explaining import explain
    from heatproof.models.classifier import Classifier
    from heatproof.models.load.loading import load_model


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'heatproof' has no attribute {name!r}")
    return getattr(import_module(f"heatproof.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
