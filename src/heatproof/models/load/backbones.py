"""A network without its head, by name, with the preprocessing that it publishes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from heatproof.errors import UsageError, some
from heatproof.models.load import hugging_face
from heatproof.models.load.libraries import TORCHVISION, build_architecture
from heatproof.models.origin import Origin
from heatproof.models.run.with_head import WithHead, as_backbone


def open_backbone(
    name: str,
    *,
    pretrained: bool = True,
    size: tuple[int, ...] | None = None,
    transformed: bool = False,
) -> tuple[nn.Module, Origin]:
    """From timm, torchvision or transformers. No code from a repository is run."""
    if name.startswith(hugging_face.PREFIX) or (Path(name) / "config.json").is_file():
        return _from_transformers(name, pretrained, transformed)
    if name.startswith(TORCHVISION):
        module, origin = build_architecture(name, pretrained=pretrained, size=size)
        return without_head(module), replace(origin, class_names=None)
    module, origin = build_architecture(name, pretrained=pretrained, size=size, classes=0)
    return module, replace(origin, class_names=None)


def without_head(classifier: Any) -> nn.Module:
    """It may change `classifier`."""
    if isinstance(classifier, WithHead):
        return classifier.backbone
    if hasattr(classifier, "base_model"):  # in transformers
        return classifier.base_model
    layers = classifier.named_modules()
    name = [name for name, layer in layers if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
    classifier.set_submodule(name, nn.Identity())
    return classifier


def describe_backbone(backbone: Any) -> dict[str, Any]:
    """What `rebuild_backbone` needs besides the name, as plain values."""
    if not hasattr(getattr(backbone, "config", None), "model_type"):
        return {}
    config = backbone.config.to_dict()
    config.pop("_name_or_path", None)
    return {"config": config, "pooler": getattr(backbone, "pooler", None) is not None}


def rebuild_backbone(name: str, described: Mapping[str, Any], size: tuple[int, ...]) -> nn.Module:
    """With random weights. Nothing is downloaded."""
    if "config" not in described:
        return open_backbone(name, pretrained=False, size=size)[0]
    transformers = hugging_face.library(name)
    with hugging_face.quiet(transformers.logging):
        config = transformers.AutoConfig.for_model(**described["config"])
        module = transformers.AutoModel.from_config(config, trust_remote_code=False).float()
    if not described["pooler"] and hasattr(module, "pooler"):
        module.pooler = None
    return as_backbone(module)


def _from_transformers(name: str, pretrained: bool, transformed: bool) -> tuple[nn.Module, Origin]:
    source = name.removeprefix(hugging_face.PREFIX)
    with hugging_face.opening(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        module = _bare_model(transformers, source, config, pretrained)
        fed = (
            None
            if transformed
            else hugging_face.published_preprocessing(transformers, source, config)
        )
    return module, Origin(name, fed)


def _bare_model(transformers: Any, source: str, config: Any, pretrained: bool) -> nn.Module:
    if config.model_type in ("siglip2", "siglip2_vision_model"):
        raise UsageError(
            f"{source} is a NaFlex model, which takes patches and not an image; give a SigLIP 2 "
            "of a fixed size, such as hf:google/siglip2-base-patch16-224."
        )
    if hasattr(config, "text_config"):
        config.text_config.num_hidden_layers = 0
    auto, safely = transformers.AutoModel, {"trust_remote_code": False, "dtype": "float32"}
    if not pretrained:
        return as_backbone(auto.from_config(config, **safely))
    module, loading = auto.from_pretrained(
        source, config=config, output_loading_info=True, **safely
    )
    missing = {key for key in loading["missing_keys"] if "num_batches_tracked" not in key}
    # A ViT that was saved as a classifier has none, and a new one would be random.
    if pooler := {key for key in missing if key.startswith("pooler.")}:
        module.pooler = None
    if missing - pooler:
        raise UsageError(
            f"{source} has no weights for {some(sorted(missing - pooler), 3)}, which would be "
            "random; give a whole backbone."
        )
    return as_backbone(module)
