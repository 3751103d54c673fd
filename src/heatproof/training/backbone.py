"""The network that training starts from."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from heatproof.data.preprocessing import Preprocessing
from heatproof.models.checkpoints import load_weights
from heatproof.models.libraries import DownloadError
from heatproof.models.loading import build_backbone
from heatproof.seeds import derive_seed
from heatproof.training.recipes import Recipe


def starting_model(
    recipe: Recipe, classes: int, *, pretrained: bool, weights: Path | None, seed: int
) -> tuple[nn.Module, Preprocessing]:
    """The published weights, those of a file or random ones, under a head for `classes`."""
    download = pretrained and weights is None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "start"))
        try:
            module, preprocessing = build_backbone(
                recipe.model, classes=classes, size=recipe.size, pretrained=download
            )
        except DownloadError as error:
            raise type(error)(f"{error} --no-pretrained starts from random weights.") from error
    if weights is not None:
        _start_from(module, weights)
    return module, replace(preprocessing, mode=recipe.preprocess or preprocessing.mode)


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
