"""The network that training starts from."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import UsageError
from heatproof.files import read_json
from heatproof.models.input_options import without_framer
from heatproof.models.load.backbones import open_backbone
from heatproof.models.load.checkpoints import load_weights
from heatproof.models.load.hugging_face import PREFIX
from heatproof.models.load.libraries import TIMM_SOURCES, DownloadError
from heatproof.models.load.loading import build_backbone
from heatproof.models.load.monai_nets import MONAI, build_monai
from heatproof.models.run.with_head import WithHead, feature_widths
from heatproof.seeds import derive_seed
from heatproof.training.recipes import Recipe


@dataclass(frozen=True)
class StartingModel:
    """`arguments` are those that build a MONAI network again."""

    module: nn.Module
    preprocessing: Preprocessing
    arguments: dict[str, Any]
    pretrained: bool


def starting_model(
    recipe: Recipe,
    scores: int,
    channels: int,
    *,
    frozen: bool,
    pretrained: bool,
    weights: Path | None,
    seed: int,
) -> StartingModel:
    """The published weights, those of a file or random ones, under a new head of `scores`."""
    name, size = recipe.model, recipe.size
    if frozen and (name.startswith(MONAI) or len(size) == 3):
        raise UsageError(
            "--frozen is for a backbone of flat images from timm, torchvision or Hugging Face. "
            "Leave it out to train a MONAI network."
        )
    arguments: dict[str, Any] = {}
    download = pretrained and weights is None and not name.startswith(MONAI)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "start"))
        if name.startswith(MONAI):
            module, arguments = build_monai(name, size=size, channels=channels, classes=scores)
            preprocessing = Preprocessing(size, "resize", (0,), (1,), channels)
        else:
            try:
                module, preprocessing = (
                    _joined(name, scores, size, download)
                    if frozen or _is_from_transformers(name)
                    else build_backbone(name, classes=scores, size=size, pretrained=download)
                )
            except DownloadError as error:
                raise type(error)(f"{error} --no-pretrained starts from random weights.") from error
    if channels not in (1, preprocessing.channels):
        raise UsageError(
            f"the images have {channels} channels, and {name} takes colour; train one like "
            "--model monai:resnet18, which takes any number."
        )
    if weights is not None:
        _start_from(module.backbone if isinstance(module, WithHead) else module, weights)
    preprocessing = replace(preprocessing, mode=recipe.preprocess or preprocessing.mode)
    return StartingModel(module, preprocessing, arguments, download)


def _is_from_transformers(name: str) -> bool:
    config = Path(name, "config.json")
    return name.startswith(PREFIX) or (config.is_file() and "model_type" in read_json(config))


def _joined(
    name: str, scores: int, size: tuple[int, ...], pretrained: bool
) -> tuple[WithHead, Preprocessing]:
    """With a head on the features that the backbone's library usually takes."""
    is_other_folder = Path(name).is_dir() and not _is_from_transformers(name)
    if name.startswith(TIMM_SOURCES) or ".py:" in name or is_other_folder:
        raise UsageError(
            f"{name} cannot be trained here; give its architecture's name as --model, and its "
            "file of weights as --weights."
        )
    backbone, origin = open_backbone(name, pretrained=pretrained, size=size)
    # The folder can hold only a description of the framing.
    preprocessing = replace(without_framer(origin.preprocessing or Preprocessing()), size=size)
    features, width = next(iter(feature_widths(backbone, preprocessing.spec.shape).items()))
    return WithHead(backbone, features, nn.Linear(width, scores)), preprocessing


def _start_from(module: nn.Module, file: Path) -> None:
    """Loading sizes the head and the first layer to the file, so it is done on a copy."""
    donor = deepcopy(module)
    load_weights(donor, file)
    own = module.state_dict()
    for key, value in donor.state_dict().items():
        if value.shape == own[key].shape:
            own[key].copy_(value)
        elif len(value) == len(own[key]):  # filters for grey, shared out over the colours
            own[key].copy_(value / own[key].shape[1])
