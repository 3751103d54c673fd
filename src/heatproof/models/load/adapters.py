"""An adapter that peft saved, merged into its base model, so that every method sees plain layers.

The base model is named by a file and not by the user, so it is only looked for on this machine.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from heatproof.errors import UsageError, first_line, some
from heatproof.files import read_json
from heatproof.models.class_names import ClassNames
from heatproof.models.load import hugging_face
from heatproof.models.load.checkpoints import resize_ends
from heatproof.models.load.libraries import download_failed
from heatproof.models.load.recognising import ADAPTER, is_timm_folder
from heatproof.models.load.weight_files import stored_tensors
from heatproof.models.load.weight_names import Weights, renamed_layers
from heatproof.models.origin import Origin

_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_WRAPPER = "base_model.model."
_NARROWING = ("exclude_modules", "layers_to_transform", "layers_pattern")
# Each merges into the weights. Some other kinds open or download what their settings name.
_KINDS = (
    *("LORA", "ADALORA", "LOHA", "LOKR", "IA3", "OFT"),
    *("HRA", "VERA", "FOURIERFT", "LN_TUNING"),
)


def find_adapter(name: str, weights: Path | None) -> tuple[Path, str] | None:
    """The adapter's folder and the name of its base, if --model or --weights is an adapter."""
    source = name.removeprefix(hugging_face.PREFIX)
    if weights is not None:
        folder = weights.parent if weights.name in (ADAPTER, *_WEIGHTS) else weights
        if (Path(source) / ADAPTER).is_file():
            raise UsageError(
                f"{source} is an adapter, which has its own weights; leave --weights out, or give "
                "the base model as --model."
            )
        return (folder, name) if (folder / ADAPTER).is_file() else None
    if (Path(source) / ADAPTER).is_file():
        return Path(source), _local_base(Path(source))
    if source != name and not Path(source).exists() and (published := _download(source)):
        # The user has asked for the hub.
        return published, hugging_face.PREFIX + _named_base(published)
    return None


def open_adapter(
    folder: Path,
    base: str,
    build: Callable[[str], tuple[nn.Module, Origin]],
    *,
    transformed: bool,
    names: ClassNames | None,
) -> tuple[nn.Module, Origin]:
    """`build` gives a base that is not of transformers, with its published weights."""
    settings = _settings(folder)
    file = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if file is None:
        raise UsageError(f"the adapter in {folder} lacks its {_WEIGHTS[0]}; copy the whole folder.")
    saved = stored_tensors(file, allow_pickle=False)
    stored = {key.removeprefix(_WRAPPER): value for key, value in saved.items()}
    if (Path(base) / ADAPTER).is_file():
        raise UsageError(f"the base model {base} is itself an adapter; {_giving_base(folder)}.")
    if base.startswith(hugging_face.PREFIX) or (
        (Path(base) / "config.json").is_file() and not is_timm_folder(Path(base))
    ):
        module, origin = hugging_face.build_hugging_face(
            base, pretrained=True, transformed=transformed, adapter=folder, supplied=stored
        )
    else:
        module, origin = build(base)
        origin = replace(origin, own_weights=True)
    head = [name for name, one in module.named_modules() if isinstance(one, nn.Linear | nn.Conv2d)]
    has_head = not head or f"{head[-1]}.weight" in stored
    if not has_head and origin.is_random is not None and origin.is_random():
        raise UsageError(
            f"the adapter in {folder} holds no head, and {origin.name} has random weights; "
            f"{hugging_face.SAVING_THE_HEAD}."
        )
    resize_ends(module, stored, file)
    outputs = len(module.get_parameter(f"{head[-1]}.weight")) if head else 0
    notes = [f"The adapter {_name_of(folder)} was merged into {_name_of(Path(origin.name))}."]
    if not has_head:
        if names and len(names.names) not in (outputs, max(outputs, 2)):
            raise UsageError(
                f"the adapter in {folder} holds no head, and its base model's has {outputs:,} "
                f"outputs, not {len(names.names)}; {hugging_face.SAVING_THE_HEAD}."
            )
        notes.append(f"It holds no head, so its base model's {outputs:,} outputs are audited.")
    if any(key.endswith("running_mean") and key not in stored for key in module.state_dict()):
        notes.append(
            "It holds no statistics of batch norms. If those moved in training, this is not the "
            "model that was trained: save them too, with modules_to_save."
        )
    published = origin.class_names
    return _merged(module, folder, settings, saved), replace(
        origin,
        name=_name_of(folder),
        is_random=None,
        class_names=published if published and len(published.names) == outputs else None,
        notes=[*origin.notes, " ".join(notes)],
    )


def _name_of(path: Path) -> str:
    """The cache keeps a hub id's files in models--OWNER--NAME/snapshots/COMMIT."""
    if path.parent.name == "snapshots":
        return hugging_face.PREFIX + "/".join(path.parents[1].name.split("--")[1:])
    return path.name if path.is_absolute() else str(path)


def _settings(folder: Path) -> dict[str, Any]:
    settings = read_json(folder / ADAPTER)
    if (kind := settings.get("peft_type")) not in _KINDS:
        raise UsageError(
            f"the adapter in {folder} is of the kind {kind}, and heatproof opens "
            f"{', '.join(_KINDS)}; give as --model a file.py:factory that returns your PeftModel."
        )
    # A task would wrap the model as one of text, and Megatron's settings name a module to import.
    unused = ("task_type", "megatron_config", "megatron_core", "runtime_config")
    return {key: value for key, value in settings.items() if key not in unused}


def _merged(
    module: nn.Module, folder: Path, settings: dict[str, Any], stored: Weights
) -> nn.Module:
    try:
        import peft
    except ImportError as error:
        raise UsageError(f'{folder} needs peft: pip install "heatproof[hf]".') from error
    try:
        settings, stored = _with_present_names(module, settings, stored)
        config = peft.PeftConfig.from_peft_type(**settings | {"inference_mode": True})
        # In half precision, small changes would be lost as they are merged.
        model = peft.PeftModel(module.float(), config)
        loaded: Any = peft.set_peft_model_state_dict(model, stored)
        unused = loaded.unexpected_keys
        # Left to choose about embeddings, peft would ask the hub.
        needed = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
        # With bias="all", peft saves the head's bias once more.
        unmatched = [key for key in (*unused, *needed.keys() - stored) if "_to_save." not in key]
        if unmatched:
            raise ValueError(f"only one of them has {some(sorted(unmatched), 1)}")
        return model.eval().merge_and_unload()
    except Exception as error:
        raise UsageError(
            f"the adapter in {folder} does not fit this {type(module).__name__} "
            f"({first_line(error).rstrip('.')}); {_giving_base(folder)}."
        ) from error


def _with_present_names(
    module: nn.Module, settings: dict[str, Any], stored: Weights
) -> tuple[dict[str, Any], Weights]:
    """transformers 5 renamed layers such as a ViT's `query`, and peft then finds none of them."""
    renamed = {_WRAPPER + old: _WRAPPER + new for old, new in renamed_layers(module).items()}
    adapted = {}  # by their old names
    present = {}
    for key, value in stored.items():
        old = next((old for old in renamed if key.startswith(f"{old}.")), None)
        present[key if old is None else renamed[old] + key.removeprefix(old)] = value
        if old is not None and key.removeprefix(old) not in (".weight", ".bias"):
            adapted[old.removeprefix(_WRAPPER)] = renamed[old].removeprefix(_WRAPPER)
    if not adapted:
        return settings, present

    def named(pattern: str) -> list[str]:
        return [new for old, new in adapted.items() if re.fullmatch(rf"(.*\.)?({pattern})", old)]

    # The weights say which layers were chosen, in whatever way that was.
    kept = {key.removeprefix(_WRAPPER).partition(".lora_")[0] for key in present if ".lora_" in key}
    changed: dict[str, Any] = {"target_modules": sorted({*adapted.values(), *kept})}
    changed |= {key: None for key in _NARROWING if key in settings}
    for key in ("rank_pattern", "alpha_pattern"):
        if given := settings.get(key):
            changed[key] = {
                new: given[one] for one in reversed(given) for new in named(one)
            } | given
    return settings | changed, present


def _giving_base(folder: Path) -> str:
    return f"give the model that it was trained on as --model, with --weights {folder}"


def _named_base(folder: Path) -> str:
    named = read_json(folder / ADAPTER).get("base_model_name_or_path")
    if not named or not isinstance(named, str):
        raise UsageError(
            f"{folder} is an adapter that names no base model; {_giving_base(folder)}."
        )
    return named


def _local_base(folder: Path) -> str:
    """A folder, or a hub id's place in the cache."""
    from huggingface_hub import try_to_load_from_cache

    named = _named_base(folder)
    # A relative path began where the training ran.
    for start in (Path.cwd(), *folder.parents):
        if (start / named / "config.json").is_file():
            return str((start / named).resolve())
    revision = read_json(folder / ADAPTER).get("revision")
    if not hugging_face.is_hub_id(named):
        raise UsageError(
            f"{folder} is an adapter whose base model is not at {named}; {_giving_base(folder)}."
        )
    config = try_to_load_from_cache(named, "config.json", revision=revision)
    if isinstance(config, str):
        cached = Path(config).parent
        has_weights = any(cached.glob("*.safetensors")) or any(cached.glob("*.bin"))
        if has_weights and any(map(hugging_face.has_processor, (folder, cached))):
            return str(cached)
    raise UsageError(
        f"{folder} is an adapter for {named}, which is not on this machine; to download it, "
        f"give --model hf:{named} --weights {folder}"
    )


def _download(hub_id: str) -> Path | None:
    """None unless the repository holds an adapter."""
    if not hugging_face.is_hub_id(hub_id):
        return None
    utils = hugging_face.library(hub_id).utils
    try:
        config = utils.find_adapter_config_file(hub_id)
        if config is None:
            return None
        for file in (*_WEIGHTS, "config.json", "preprocessor_config.json"):
            utils.cached_file(hub_id, file, _raise_exceptions_for_missing_entries=False)
    except OSError as error:
        raise download_failed(hugging_face.PREFIX + hub_id, error) from error
    return Path(config).parent
