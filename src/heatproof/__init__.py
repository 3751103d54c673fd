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

__all__ = list(_HOMES)

if TYPE_CHECKING:
    from heatproof.analyses.stability.rules import consensus as consensus
    from heatproof.analyses.stability.sampling import sample as sample
    from heatproof.api.audit import audit as audit
    from heatproof.api.compare import compare as compare
    from heatproof.api.repair import repair as repair
    from heatproof.api.results import open_run as open_run
    from heatproof.api.review import review as review
    from heatproof.api.show import show as show
    from heatproof.api.train import train as train
    from heatproof.data.images import read_image as read_image
    from heatproof.errors import HeatproofError as HeatproofError
    from heatproof.evidence.mosaics.focus import focus_score as focus_score
    from heatproof.methods.explaining import explain as explain
    from heatproof.models.classifier import Classifier as Classifier
    from heatproof.models.load.loading import load_model as load_model


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'heatproof' has no attribute {name!r}")
    return getattr(import_module(f"heatproof.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
