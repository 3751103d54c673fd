"""Telling a network with no head, whose features would pass for the scores of many classes."""

import re

from torch import nn

from heatproof.errors import UsageError
from heatproof.models.run.tracing import Trace

_FEATURE_NAMES = {"pooler_output", "last_hidden_state", "image_embeds", "x_norm_clstoken"}
_HEAD_NAME = re.compile(r"(.*\.)?(fc|heads?|classifier|last_linear)(\.\d+)?")
_FEWEST_FEATURES = 32
PROMPTS_ADVICE = "Give --prompts, as in 'a photo of a {}', to make it a classifier of --classes."


def advice_for_backbone(name: str = "NAME") -> str:
    return (
        "Give its linear head as --head, or fit one with "
        f"`heatproof train DATA --model {name} --frozen`."
    )


def refuse_library_backbone(module: nn.Module) -> None:
    """In transformers, a model's class says whether it has a head."""
    kind = type(module)
    is_bare = kind.__name__.endswith(("Model", "Backbone", "WithProjection"))
    if not is_bare or not kind.__module__.startswith("transformers."):
        return
    if hasattr(module, "text_model"):
        raise UsageError(
            f"{kind.__name__} is a model of images and text. Give its id or folder instead, as in "
            "load_model('hf:ID', prompts='a photo of a {}', classes=[...])."
        )
    raise UsageError(
        f"{kind.__name__} is a backbone: it gives features, not class scores. "
        f"{advice_for_backbone()}"
    )


def refuse_features(module: nn.Module, trace: Trace) -> None:
    """For outputs that the user did not name one by one."""
    by_name = bool(_FEATURE_NAMES & {*trace.choice.path})
    if by_name or (trace.score_count >= _FEWEST_FEATURES and _ends_without_head(module, trace)):
        raise UsageError(
            f"the model seems to be a backbone: its {trace.score_count:,} outputs are features, "
            f"not class scores. {advice_for_backbone()} If they are scores, name each with "
            "--classes."
        )


def _ends_without_head(module: nn.Module, trace: Trace) -> bool:
    """After its last weights come a norm, or the place from which a head was taken."""
    layers = dict(module.named_modules())
    for name in reversed(trace.order):
        layer = layers.get(name)
        if isinstance(layer, nn.Identity) and _HEAD_NAME.fullmatch(name):
            return True
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            return False
        if "Norm" in type(layer).__name__ and not isinstance(layer, nn.BatchNorm1d):
            # A head of bare weights, as a cosine classifier is, gives another width.
            weight = getattr(layer, "weight", None)
            if weight is not None:
                return weight.numel() == trace.score_count
    return False
