"""A model of images and text as a classifier: the prompts of its classes become a linear head."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from heatproof.data.labels.numbers import whole_number
from heatproof.errors import UsageError, some
from heatproof.models.class_names import ClassNames, imagenet_names
from heatproof.models.fitted.linear import FittedHead
from heatproof.models.load.backbones import open_backbone
from heatproof.models.load.hugging_face import PREFIX
from heatproof.models.load.image_text import open_image_text
from heatproof.models.options import UNIT
from heatproof.models.origin import Origin
from heatproof.models.run.with_head import WithHead
from heatproof.terminal import Terminal


def open_with_prompts(
    name: str, template: str, classes: ClassNames | None, transformed: bool
) -> tuple[WithHead, Origin]:
    """Its logits are the library's `logits_per_image`."""
    if classes is None or len(classes.names) < 2:
        raise UsageError("--prompts needs two or more classes to choose from; give --classes.")
    if not name.startswith(PREFIX) and not Path(name).is_dir():
        raise UsageError(
            f"--prompts needs a SigLIP or a CLIP as hf:ID or a folder, and {name} is neither; "
            "try hf:google/siglip-base-patch16-224."
        )
    prompts = _prompts(template, classes.names)
    model = open_image_text(
        name, torch.device("cpu"), Terminal(False), may_download=True, flag="--model"
    )
    for prompt in prompts:
        if model.is_too_long(prompt) or not model.can_read(prompt):
            raise UsageError(f"{name} cannot read {prompt!r}; write a short prompt in English.")
    backbone, origin = open_backbone(f"{PREFIX}{model.folder}", transformed=transformed)
    texts, (scale, bias) = model.of_texts(prompts), model.scale_and_bias()
    weights = scale * texts / np.linalg.norm(texts, axis=1, keepdims=True)
    head = FittedHead(weights, np.full(len(prompts), bias)).layer()
    features = "pooled" if backbone.visual_projection is None else "projected"
    note = f"The classes are told by the prompts {some(map(repr, prompts), 3)}."
    return WithHead(backbone, UNIT + features, head), replace(origin, name=name, notes=[note])


def _prompts(template: str, classes: Sequence[str]) -> list[str]:
    words = [_in_words(name) for name in classes]
    if all(whole_number(word) is not None for word in words):
        raise UsageError(
            f"the classes {some(words)} are numbers, which tell a prompt nothing; give "
            "--classes with a name for each, in their order."
        )
    return [template.replace("{}", word) for word in words]


def _in_words(name: str) -> str:
    """A folder's name has underscores for spaces, and ImageNet's are WordNet ids."""
    if re.fullmatch(r"n\d{8}", name):
        known = imagenet_names()
        pairs = zip(known.names, known.aliases, strict=True)
        name = next((own for own, aliases in pairs if name in aliases), name)
    return re.sub(r" \(n\d{8}\)$", "", name).replace("_", " ")
