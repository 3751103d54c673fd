"""A backbone and a linear head as one network, and the features that may pass between them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from heatproof.errors import UsageError, first_line, some
from heatproof.models.options import FEATURES, UNIT
from heatproof.models.run.borrowing import borrow, unwrap

# The weights that are tokens before the patches, as timm and transformers call them.
_LEADING_TOKENS = (
    *("cls_token", "class_embedding", "dist_token", "distillation_token"),
    *("reg_token", "register_tokens"),
)
_POOLING_QUERIES = ("head.probe", "attn_pool.latent")
_BLOCKS = ("encoder.layers", ".blocks")


class ImageHalf(nn.Module):
    """A model of images and text, such as CLIP or SigLIP, without the text."""

    def __init__(self, whole: Any) -> None:
        super().__init__()
        self.config = whole.config
        self.vision_model = whole.vision_model
        self.visual_projection = getattr(whole, "visual_projection", None)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        output = dict(self.vision_model(x))
        if self.visual_projection is not None:
            output["image_embeds"] = self.visual_projection(output["pooler_output"])
        return output


class WithHead(nn.Module):
    """`head` takes the backbone's `features`, which `features_of` names. `task` is what the
    outputs are, if not the logits of one softmax."""

    def __init__(
        self, backbone: nn.Module, features: str, head: nn.Linear, task: str | None = None
    ) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.features, self.task = features, task

    def forward(self, x: Tensor) -> Tensor:
        return self.head(chosen_features(features_of(self.backbone, x), self.features))


def layers_for_cams(module: nn.Module) -> tuple[str, ...]:
    """The middle block of a backbone that pools by attention, as SigLIP does; else none.

    Its later blocks keep what they have gathered in patches of plain background, and the pooling
    reads it there. So a map of the last block lights those, and not the object.
    """
    if not isinstance(module, WithHead):
        return ()
    if not any(name.endswith(_POOLING_QUERIES) for name, _ in module.named_parameters()):
        return ()
    for name, blocks in module.named_modules():
        if name.endswith(_BLOCKS) and isinstance(blocks, nn.ModuleList | nn.Sequential):
            return (f"{name}.{(len(blocks) - 1) // 2}",)
    return ()


def as_backbone(module: nn.Module) -> nn.Module:
    module = unwrap(module)
    has_text = hasattr(module, "vision_model") and hasattr(module, "text_model")
    return ImageHalf(module) if has_text else module


def features_of(backbone: Any, x: Tensor) -> dict[str, Tensor]:
    """Each kind of features (N, F) that one forward gives, with the library's usual one first."""
    output: Mapping[str, Any]
    if type(backbone).__module__.startswith("timm.") and hasattr(backbone, "num_prefix_tokens"):
        tokens = backbone.forward_features(x)
        output = {"last_hidden_state": tokens, "pooler_output": backbone.forward_head(tokens)}
    else:
        output = _by_name(backbone(x))
    found: dict[str, Any] = {
        "projected": output.get("image_embeds"),
        "pooled": output.get("pooler_output", output.get("logits")),
        "token": output.get("x_norm_clstoken"),
    }
    if found["pooled"] is not None:
        is_vector = sum(side > 1 for side in found["pooled"].shape[1:]) <= 1
        found["pooled"] = found["pooled"].flatten(1) if is_vector else None
    places = output.get("last_hidden_state", output.get("x_norm_patchtokens"))
    if places is not None and places.ndim > 3:
        found["mean"] = places.flatten(2).mean(2)
    elif places is not None:
        leading = _leading_tokens(backbone) if "last_hidden_state" in output else 0
        found["mean"] = places[:, leading:].mean(1)
        if leading:
            found |= {"token": places[:, 0], "mean-all": places.mean(1)}
        if found["token"] is not None:
            found["token+mean"] = torch.cat([found["token"], found["mean"]], 1)
    return {name: one for name in FEATURES if (one := found.get(name)) is not None}


def chosen_features(found: Mapping[str, Tensor], name: str) -> Tensor:
    features = found[name.removeprefix(UNIT)]
    return functional.normalize(features, dim=1) if name.startswith(UNIT) else features


def feature_widths(backbone: nn.Module, shape: tuple[int, ...]) -> dict[str, int]:
    """Of `features_of`, for inputs (C, *size)."""
    with borrow(backbone, torch.device("cpu")) as lent, torch.no_grad():
        try:
            found = features_of(lent, torch.zeros(2, *shape))
        except Exception as error:
            raise UsageError(
                f"the backbone fails on an input of shape {shape}: "
                f"{first_line(error).rstrip('.')}. Give the --size that it takes."
            ) from error
    if not found:
        raise UsageError(
            "the backbone gives nothing that is known as features; make it return one row of "
            f"them for each image, alone or under {some(('pooler_output', 'last_hidden_state'))}."
        )
    return {name: features.shape[1] for name, features in found.items()}


def _by_name(output: Any) -> Mapping[str, Any]:
    if isinstance(output, Tensor):
        return {"last_hidden_state" if output.ndim > 2 else "pooler_output": output}
    return output if isinstance(output, Mapping) else {}


def _leading_tokens(backbone: nn.Module) -> int:
    named = backbone.named_parameters()
    return sum(one.shape[:-1].numel() for name, one in named if name.endswith(_LEADING_TOKENS))
