"""The folder that `train` writes. Opening one runs no code and downloads nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.torch import save
from torch import nn

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import HeatproofError, first_line
from heatproof.files import read_json, write_file, write_json
from heatproof.models.class_names import read_class_names
from heatproof.models.load import hugging_face
from heatproof.models.load.backbones import describe_backbone, rebuild_backbone
from heatproof.models.load.checkpoints import load_weights
from heatproof.models.load.libraries import TIMM_SOURCES, build_architecture
from heatproof.models.load.monai_nets import MONAI, build_monai
from heatproof.models.origin import Origin
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.readout import Readout, score_count, with_readout
from heatproof.models.run.with_head import WithHead
from heatproof.task import KINDS

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
SPLIT = "split.parquet"
FORMAT = "heatproof-model"
VERSION = 3
# The key that marks a folder whose training is under way.
UNFINISHED = "unfinished"
_SPLIT_COLUMNS = ["id", "pixel_hash", "label", "split"]


def save_model(
    folder: str | Path,
    module: nn.Module,
    *,
    architecture: str,
    classes: Sequence[str],
    preprocessing: Preprocessing,
    split: pd.DataFrame,
    training: Mapping[str, Any],
    arguments: Mapping[str, Any] | None = None,
    task: str | None = None,
    inputs: Sequence[str] = (),
) -> None:
    """`arguments` are those that build a MONAI network again."""
    folder = Path(folder)
    weights = {
        key: tensor.cpu().contiguous().clone()  # safetensors refuses tied and strided tensors
        for key, tensor in unwrap(module).state_dict().items()
    }
    write_file(folder / WEIGHTS, save(weights))
    write_file(folder / SPLIT, split.to_parquet(index=False))
    description = {
        "format": FORMAT,
        "version": VERSION,
        "architecture": architecture,
        "arguments": dict(arguments or {}),
        "backbone": _described(module),
        "task": task,
        "classes": list(classes),
        "inputs": list(inputs),
        "preprocessing": preprocessing.to_dict(),
        "training": training,
    }
    write_json(folder / DESCRIPTION, description)  # last, so that it marks a whole folder


def _described(module: nn.Module) -> dict[str, Any] | None:
    """None for a network that has its library's own head."""
    network = module.network if isinstance(module, Readout) else module
    if not isinstance(network, WithHead):
        return None
    features = {"features": network.features, "width": network.head.in_features}
    return features | describe_backbone(network.backbone)


def open_model(folder: Path) -> tuple[nn.Module, Origin]:
    def damaged(what: str) -> HeatproofError:
        return HeatproofError(f"the model folder {folder} is damaged: {what}. Train it again.")

    description = read_json(folder / DESCRIPTION)
    version, architecture, classes = map(description.get, ("version", "architecture", "classes"))
    if description.get("format") != FORMAT or not isinstance(version, int):
        raise HeatproofError(f"{folder} was not written by `heatproof train`; give one that was.")
    if version > VERSION:
        raise HeatproofError(
            f"{folder} has model format {version}, and this heatproof reads up to {VERSION}; "
            "upgrade heatproof."
        )
    if description.get(UNFINISHED):
        raise HeatproofError(
            f"the training in {folder} has not finished. Run its `heatproof train` again to resume."
        )
    if not isinstance(architecture, str) or architecture.startswith(TIMM_SOURCES):
        raise damaged(f"{DESCRIPTION} names no architecture that `train` builds")
    if not isinstance(classes, list):
        raise damaged(f"{DESCRIPTION} lists no classes")
    task, inputs = description.get("task"), description.get("inputs", [])
    if task not in (None, *KINDS) or not isinstance(inputs, list):
        raise damaged(f"{DESCRIPTION} has an unknown task, or no list of inputs")
    names = read_class_names(classes)
    preprocessing = Preprocessing.from_dict(description.get("preprocessing", {}))
    try:
        split = pd.read_parquet(folder / SPLIT)
    except (OSError, ValueError) as error:
        raise damaged(f"cannot read {SPLIT} ({first_line(error)})") from error
    if not set(_SPLIT_COLUMNS) <= set(split.columns):
        raise damaged(f"{SPLIT} lacks one of the columns {', '.join(_SPLIT_COLUMNS)}")
    try:
        network = _network(description, preprocessing, score_count(task, len(classes)))
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(f"its network cannot be built ({first_line(error)})") from error
    module = with_readout(network, task, len(classes), len(inputs))
    load_weights(module, folder / WEIGHTS)
    settings = (description.get("training") or {}).get("settings") or {}
    return module, Origin(
        folder.resolve().name,
        preprocessing,
        names,
        task=task,
        inputs=tuple(map(str, inputs)),
        split=split,
        as_stored=bool(settings.get("as_stored")),
    )


def _network(
    description: Mapping[str, Any], preprocessing: Preprocessing, scores: int
) -> nn.Module:
    name, size = description["architecture"], preprocessing.size
    if described := description.get("backbone"):
        if name.startswith(hugging_face.PREFIX) and "config" not in described:
            raise ValueError("the backbone has no config")  # which would be downloaded
        backbone = rebuild_backbone(name, described, size)
        return WithHead(backbone, described["features"], nn.Linear(described["width"], scores))
    if name.startswith(MONAI):
        arguments, channels = description.get("arguments"), preprocessing.channels
        return build_monai(name, size=size, channels=channels, classes=scores, arguments=arguments)[
            0
        ]
    return build_architecture(name, pretrained=False, size=size, classes=scores)[0]
