"""The network that training starts from."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import UsageError
from heatproof.models.load.checkpoints import load_weights
from heatproof.models.load.libraries import DownloadError
from heatproof.models.load.loading import build_backbone
from heatproof.models.load.monai_nets import MONAI, build_monai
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
    classes: int,
    channels: int,
    *,
    pretrained: bool,
    weights: Path | None,
    seed: int,
) -> StartingModel:
    """The published weights, those of a file or random ones, under a head for `classes`."""
    name, size = recipe.model, recipe.size
    arguments: dict[str, Any] = {}
    download = pretrained and weights is None and not name.startswith(MONAI)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "start"))
        if name.startswith(MONAI):
            module, arguments = build_monai(name, size=size, channels=channels, classes=classes)
            preprocessing = Preprocessing(size, "resize", (0,), (1,), channels)
        else:
            try:
                module, preprocessing = build_backbone(
                    name, classes=classes, size=size, pretrained=download
                )
            except DownloadError as error:
                raise type(error)(f"{error} --no-pretrained starts from random weights.") from error
    if channels not in (1, preprocessing.channels):
        raise UsageError(
            f"the images have {channels} channels, and {name} takes colour; train one like "
            "--model monai:resnet18, which takes any number."
        )
    if weights is not None:
        _start_from(module, weights)
    preprocessing = replace(preprocessing, mode=recipe.preprocess or preprocessing.mode)
    return StartingModel(module, preprocessing, arguments, download)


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
