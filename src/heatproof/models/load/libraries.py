"""Architectures by name from timm and torchvision, with what each publishes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from heatproof.data.preprocessing import PUBLISHED, Framer, Preprocessing
from heatproof.errors import HeatproofError, UsageError, first_line, nearest
from heatproof.models.class_names import imagenet_names, names_by_index
from heatproof.models.origin import Origin
from heatproof.models.probe.backbones import advice_for_backbone

TORCHVISION = "torchvision:"
TIMM_HUB = ("hf-hub:", "hf_hub:")
TIMM_FOLDER = "local-dir:"
TIMM_SOURCES = (*TIMM_HUB, TIMM_FOLDER)
WRAPPING = "give a classifier, or a file.py:factory that wraps this to return one score a class"


class DownloadError(HeatproofError):
    """A model's published weights cannot be had."""


class _UnpublishedError(DownloadError, UsageError):
    """There are none, so trying again cannot help."""


def build_architecture(
    name: str, *, pretrained: bool, size: tuple[int, ...] | None = None, classes: int | None = None
) -> tuple[nn.Module, Origin]:
    """`classes` asks for a new head of that many outputs."""
    if name.startswith(TORCHVISION):
        return _from_torchvision(name, pretrained, size, classes)
    return _from_timm(name, pretrained, size, classes)


def download_failed(name: str, error: BaseException) -> DownloadError:
    return DownloadError(
        f"cannot fetch the pretrained model {name}: {first_line(error).rstrip('.')}. "
        "Check the name and the connection, or give a file with --weights."
    )


def timm_preprocessing(config: Mapping[str, Any]) -> Preprocessing:
    from timm.data import create_transform

    channels, height, width = config["input_size"]
    mean, std = tuple(config["mean"]), tuple(config["std"])
    described = Preprocessing(
        size=(height, width),
        mode="crop",
        mean=mean,
        std=std,
        # A grey model may keep the colour statistics of the one that it was made from.
        channels=max(channels, len(mean), len(std)),
        interpolation="bicubic" if config["interpolation"] == "bicubic" else "bilinear",
        crop_share=config["crop_pct"],
        squash=config["crop_mode"] == "squash",
    )
    same_crop = described.squash or (config["crop_mode"] != "border" and height == width)
    if described.channels > 3 or (same_crop and described.interpolation == config["interpolation"]):
        return described
    # The mean is also the colour of a border.
    settings = {**config, "mean": (mean * 3)[:3], "normalize": False}
    function = partial(_as_floats, create_transform(**settings))
    framer = Framer("timm transform", repr(sorted(settings.items())), function)
    return replace(described, mode=PUBLISHED, framer=framer)


def _as_floats(transform: Any, picture: Any) -> Tensor:
    return transform(picture) / 255


def _from_timm(
    name: str, pretrained: bool, size: tuple[int, ...] | None, classes: int | None
) -> tuple[nn.Module, Origin]:
    import timm
    from timm.data import infer_imagenet_subset, resolve_model_data_config

    options: dict[str, Any] = {"num_classes": classes}
    if not name.startswith(TIMM_SOURCES):
        published = _timm_configuration(name)
        if pretrained and not published.has_weights:
            raise _UnpublishedError(
                f"timm publishes no weights for {name}; give a file with --weights."
            )
        if classes is None and not published.num_classes:
            if pretrained:
                raise UsageError(_only_features(name))
            options["num_classes"] = 2  # a head for the user's weights to fill
        if size is not None and published.fixed_input_size and size != published.input_size[1:]:
            options["img_size"] = size[0] if size[0] == size[1] else size
    try:
        module = timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:
        if "img_size" in options and isinstance(error, AssertionError | TypeError | ValueError):
            raise UsageError(f"{name} cannot be built at size {size}; leave --size out.") from error
        if name.startswith(TIMM_FOLDER):
            folder = name.removeprefix(TIMM_FOLDER)
            raise UsageError(f"cannot load the model in {folder}: {first_line(error)}") from error
        if not pretrained and not name.startswith(TIMM_HUB):
            raise HeatproofError(f"timm cannot build {name}: {first_line(error)}") from error
        raise download_failed(name, error) from error
    name = name.removeprefix(TIMM_FOLDER)
    if not module.num_classes and classes is None:
        raise UsageError(_only_features(name))
    labels = module.pretrained_cfg.get("label_names") if classes is None else None
    subset = infer_imagenet_subset(module)
    names = imagenet_names(subset) if subset and not labels else None
    names = names_by_index(labels, module.num_classes) if labels else names
    return module, Origin(name, timm_preprocessing(resolve_model_data_config(module)), names)


def _only_features(name: str) -> str:
    return (
        f"{name} is a backbone: it gives features, and no class scores. {advice_for_backbone(name)}"
    )


def _timm_configuration(name: str) -> Any:
    import timm

    architecture = name.partition(".")[0]
    if ":" not in name and timm.is_model(architecture):
        try:
            return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        except RuntimeError:
            known = timm.list_pretrained(f"{architecture}.*")
    else:
        from torchvision import models

        known = timm.list_pretrained() if "." in name else timm.list_models()
        if name in models.list_models(models):
            known = [TORCHVISION + name]
        elif name.count("/") == 1:
            known = [f"hf:{name}"]
    raise UsageError(
        f"unknown model {name!r}; the nearest are {nearest(name, known)}. A model is a timm "
        "name, torchvision:NAME, hf:ID, monai:NAME, file.py:factory or a folder."
    )


def _from_torchvision(
    name: str, pretrained: bool, size: tuple[int, ...] | None, classes: int | None
) -> tuple[nn.Module, Origin]:
    from torchvision import models

    architecture, _, tag = name.removeprefix(TORCHVISION).lower().partition(".")
    weights = _torchvision_weights(architecture, tag.upper() or "DEFAULT")
    published = weights.transforms()
    side = published.crop_size[0]
    options: dict[str, Any] = {}
    if architecture.startswith("vit_"):
        if size is not None and size != (side, side) and (pretrained or size[0] != size[1]):
            raise UsageError(f"{name} takes {side} x {side} only; use a timm ViT for other sizes.")
        options = {"image_size": size[0] if size else side}
    has_side_heads = architecture in ("googlenet", "inception_v3")
    if has_side_heads:  # as with the published weights, from which users fine-tune
        options = {"transform_input": True, "init_weights": False}
    try:
        module = models.get_model(architecture, weights=weights if pretrained else None, **options)
    except (OSError, RuntimeError) as error:
        raise download_failed(name, error) from error
    if has_side_heads:
        module.aux_logits = False
        module.aux1 = module.aux2 = module.AuxLogits = None
    if classes is not None:
        _replace_head(module, classes)
    preprocessing = Preprocessing(
        size=(side, side),
        mode="crop",
        mean=tuple(published.mean),
        std=tuple(published.std),
        interpolation=published.interpolation.value,
        crop_share=side / published.resize_size[0],
    )
    assumed = (
        "Weights do not record transform_input. It is assumed to be True, as in a model that "
        "began from torchvision's weights. One that began from random weights has False: "
        "give as --model a file.py:factory that builds it so."
    )
    notes = [assumed] if has_side_heads and not pretrained else []
    return module, Origin(name, preprocessing, imagenet_names(), notes)


def _torchvision_weights(architecture: str, tag: str) -> Any:
    from torchvision import models

    for kind in ("detection", "segmentation", "video"):
        if architecture in models.list_models(getattr(models, kind)):
            raise UsageError(f"{architecture} is a {kind} model; {WRAPPING}.")
    known = models.list_models(models)
    if architecture not in known:
        raise UsageError(
            f"torchvision has no classifier {architecture!r}; "
            f"the nearest are {nearest(architecture, known)}."
        )
    tags = models.get_model_weights(architecture).__members__
    if tag not in tags:
        raise UsageError(f"{architecture} has no weights {tag!r}; use {', '.join(tags)}.")
    return tags[tag]


def _replace_head(module: nn.Module, classes: int) -> None:
    name, old = [
        (name, layer)
        for name, layer in module.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
    ][-1]
    width = old.weight.shape[1]
    new = nn.Linear(width, classes) if isinstance(old, nn.Linear) else nn.Conv2d(width, classes, 1)
    module.set_submodule(name, new)
