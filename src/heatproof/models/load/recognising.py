"""Saying what a path is when it is not what --model or --weights takes, and what to give."""

import re
import zipfile
from pathlib import Path, PurePosixPath

from heatproof.errors import UsageError, some
from heatproof.files import read_json
from heatproof.models.load.pickles import named_in

ADAPTER = "adapter_config.json"

_WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".tar")
# What trainers save beside the weights.
_NOT_WEIGHTS = re.compile(r"optimizer|scheduler|scaler|rng_state|random_states|training_args")
_LATER_SHARD = re.compile(r"-(?!00001)\d{5}-of-")
_AN_ARCHITECTURE = "a timm name, torchvision:NAME, monai:NAME or file.py:factory as --model"
_FIGURES_ALONE = "`heatproof evaluate LABELS --predictions FILE` judges its predictions without it"
_ITS_SOURCE = "Give the model that it was made from as --model, and its state_dict as --weights"

_TORCHSCRIPT = (
    f"a TorchScript file, whose layers cannot be watched. {_ITS_SOURCE}: "
    "torch.jit.load(FILE).state_dict() has that."
)
_EXPORTED = (
    f"a torch.export file, whose layers cannot be watched. {_ITS_SOURCE}: "
    "torch.export.load(FILE).state_dict has that."
)
_ONNX = f"an ONNX file, whose layers cannot be watched. {_ITS_SOURCE}. Or {_FIGURES_ALONE}."
_KERAS = f"a Keras or TensorFlow model, and heatmaps need one of PyTorch; {_FIGURES_ALONE}."
_SCIKIT_LEARN = (
    "a scikit-learn model, which takes features and not images; give it as --head, with the "
    "backbone that makes those as --model."
)
# Each kind by its content, since many are named .pt too: a file that only its archive holds,
_MEMBERS = {
    "constants.pkl": _TORCHSCRIPT,
    "archive_format": _EXPORTED,
    "serialized_exported_program.json": _EXPORTED,
    "model.weights.h5": _KERAS,
    "schema.json": _SCIKIT_LEARN,  # of skops
}
# or its first bytes.
_STARTS = {
    rb".{8}\{": None,  # safetensors, which begins with any number
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": _ONNX,  # the version, then a field's tag
    rb"\x89HDF|....TFL3": _KERAS,
    rb"version https://git-lfs": "a pointer of Git LFS; `git lfs pull` fetches the file itself.",
}


def is_timm_folder(path: Path) -> bool:
    """Both libraries call their description config.json."""
    config = read_json(path / "config.json") if (path / "config.json").is_file() else {}
    return "architecture" in config and "model_type" not in config


def refuse_as_model(name: str) -> None:
    """For a name that is no model's folder. It returns if that may be an architecture's."""
    path = Path(name).expanduser()
    if path.suffix == ".py":
        raise UsageError(f"name the function that builds the model too: {name}:FUNCTION.")
    if path.is_file():
        _refuse_foreign(path)
        _refuse_file_as_model(path)
    if path.suffix in _WEIGHT_SUFFIXES:
        raise UsageError(f"there is no file {name}; if it holds weights, give it as --weights.")
    is_path = ":" not in name and (path.is_absolute() or name.startswith((".", "~")))
    if name and path.is_dir():
        # A bare name may be an architecture's too.
        if is_path or len(path.parts) > 1 or not _is_architecture(name):
            _refuse_folder_as_model(path)
    elif is_path:
        raise UsageError(f"there is no folder {name}; check the path.")


def refuse_as_weights(path: Path) -> None:
    """It returns if the path may be a file of weights."""
    if path.is_dir() or path.name.endswith(".index.json"):
        folder = path if path.is_dir() else path.parent
        _refuse_tensorflow_folder(folder)
        if is_model_folder(folder):
            raise UsageError(
                f"{folder} holds a whole model; leave out --weights, and give --model {folder}"
            )
        if files := _weight_files(folder):
            raise UsageError(f"{path} is not a file of weights; give --weights {_or(files)}")
        _refuse_folder_of_models(folder)
    if not path.is_file():
        raise UsageError(f"there is no weights file {path}; check the path.")
    _refuse_foreign(path)


def _refuse_file_as_model(path: Path) -> None:
    if is_model_folder(path.parent) and path.name.startswith(
        ("model", "pytorch_model", "adapter_", "config.")
    ):
        raise UsageError(f"{path.name} is one file of a model's folder; give --model {path.parent}")
    named = named_in(path)
    if "fastai.learner.Learner" in named:
        raise UsageError(
            f"{path.name} is a pickled fastai Learner; give as --model a file.py:factory that "
            "returns load_learner(FILE).model, if you trust the file."
        )
    if any(name.startswith("torch.nn.modules.") and ".loss." not in name for name in named):
        raise UsageError(
            f"{path.name} holds a whole pickled model, and unpickling can run any code. If you "
            f"trust it, give {_AN_ARCHITECTURE}, with --allow-pickle --weights {path}"
        )
    if named or path.suffix in _WEIGHT_SUFFIXES:
        raise UsageError(
            f"{path.name} holds weights, not an architecture; give {_AN_ARCHITECTURE}, "
            f"with --weights {path}"
        )
    raise UsageError(f"{path.name} is not a model; give {_AN_ARCHITECTURE}, or a model's folder.")


def _refuse_folder_as_model(folder: Path) -> None:
    _refuse_tensorflow_folder(folder)
    if (folder / "open_clip_config.json").is_file():
        raise UsageError(
            f"{folder} holds an open_clip model, which has no classes; give as --model a "
            "file.py:factory that returns its `visual` part, and a --head for that."
        )
    _refuse_folder_of_models(folder)
    if files := _weight_files(folder):
        raise UsageError(
            f"{folder} holds weights, and no config.json that names their architecture; "
            f"give {_AN_ARCHITECTURE}, with --weights {_or(files)}"
        )
    raise UsageError(
        f"{folder} holds no model; give a folder that `heatproof train` has finished, or one "
        "that transformers, timm or peft saved."
    )


def _refuse_folder_of_models(folder: Path) -> None:
    """As the Trainer of transformers leaves them."""
    if models := [one for one in _in_order(folder) if is_model_folder(one)]:
        raise UsageError(
            f"{folder} holds models in folders of their own; give --model {_or(models)}"
        )


def _refuse_tensorflow_folder(folder: Path) -> None:
    if (folder / "saved_model.pb").is_file():
        raise UsageError(f"{folder} is {_KERAS}")


def _refuse_foreign(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from error
    members = _members(path)
    kinds = [
        *(kind for member, kind in _MEMBERS.items() if member in members),
        *(kind for pattern, kind in _STARTS.items() if re.match(pattern, start, re.DOTALL)),
    ]
    kind = next(iter(kinds), _ONNX if path.suffix.lower() == ".onnx" else None)
    if not kinds and not members:
        libraries = {name.partition(".")[0] for name in named_in(path)}
        if path.suffix == ".joblib" or ("sklearn" in libraries and "torch" not in libraries):
            kind = _SCIKIT_LEARN
    if kind is not None:
        raise UsageError(f"{path.name} is {kind}")


def _members(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {PurePosixPath(name).name for name in archive.namelist()}
    except (OSError, ValueError, zipfile.BadZipFile):
        return set()


def is_model_folder(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("model.json", "config.json", ADAPTER))


def _is_architecture(name: str) -> bool:
    import timm

    return timm.is_model(name)


def _weight_files(folder: Path) -> list[Path]:
    return [
        file
        for file in _in_order(folder)
        if file.suffix in _WEIGHT_SUFFIXES
        and not _NOT_WEIGHTS.match(file.name)
        and not _LATER_SHARD.search(file.name)
    ]


def _in_order(folder: Path) -> list[Path]:
    """The highest step or epoch first."""
    return sorted(folder.glob("*"), key=lambda path: (len(path.name), path.name), reverse=True)


def _or(paths: list[Path]) -> str:
    first, *others = paths
    return f"{first} (or {some((path.name for path in others), 3)})" if others else str(first)
