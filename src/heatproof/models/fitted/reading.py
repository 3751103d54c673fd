"""From what a user gives as a head, in a file or in Python, to a `FittedHead`."""

import copy
import os
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from heatproof.errors import UsageError, first_line, some
from heatproof.models.fitted.linear import FittedHead, measured, not_linear

# What the last part of an array's name may be, in lower case and without a final underscore.
_WEIGHTS = ("weight", "weights", "coef", "kernel", "w", "arr_0")
_BIAS = ("bias", "intercept", "b", "arr_1")
_CLASSES = ("classes",)
_LINEAR_LAYERS = (nn.Linear, nn.BatchNorm1d, nn.Dropout, nn.Identity, nn.Flatten)
_FORMATS = "Give a .skops, .safetensors or .npz file, or a state_dict that torch.save wrote"


def read_fitted_head(head: Any, allow_pickle: bool = False) -> FittedHead:
    if isinstance(head, str | os.PathLike):
        head = _read_file(Path(head).expanduser(), allow_pickle)
    if isinstance(head, FittedHead):
        return head
    if isinstance(head, nn.Module):
        return _from_module(head)
    if isinstance(head, Mapping):
        return _from_arrays(dict(_arrays(head)))
    if not hasattr(head, "fit"):
        raise UsageError(
            f"the head is a {type(head).__name__}; give a fitted scikit-learn model, an nn.Linear, "
            "or a dict of its weight and bias."
        )
    from heatproof.models.fitted.estimators import from_estimator

    return from_estimator(head)


def _read_file(path: Path, allow_pickle: bool) -> Any:
    if not path.is_file():
        raise UsageError(f"there is no head file {path}; check the path.")
    try:
        if zipfile.is_zipfile(path):
            return _read_archive(path, allow_pickle)
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        if allow_pickle:
            import joblib

            return joblib.load(path)
    except UsageError:
        raise
    except pickle.UnpicklingError as error:
        if not allow_pickle:
            raise _pickled(path) from error
        raise UsageError(f"cannot read {path.name}: {first_line(error)}") from error
    except Exception as error:
        reason = first_line(error).rstrip(".")
        raise UsageError(f"cannot read {path.name}: {reason}. {_FORMATS}.") from error
    with path.open("rb") as file:
        if file.read(1) == pickle.PROTO or {".joblib", ".pkl", ".pickle"} & {*path.suffixes}:
            raise _pickled(path)
    raise UsageError(f"cannot read {path.name} as a head. {_FORMATS}.")


def _pickled(path: Path) -> UsageError:
    return UsageError(
        f"{path.name} is a pickle, and opening it can run any code. Save a scikit-learn model "
        "with skops.io.dump(model, 'head.skops'), or a layer's state_dict alone; or give "
        "--allow-pickle if you trust the file."
    )


def _read_archive(path: Path, allow_pickle: bool) -> Any:
    """skops, torch and NumPy all write zip files."""
    with zipfile.ZipFile(path) as archive:
        members = {PurePosixPath(name).name for name in archive.namelist()}
    if "data.pkl" in members:
        return torch.load(path, map_location="cpu", weights_only=not allow_pickle)
    if "schema.json" not in members:
        with np.load(path, allow_pickle=allow_pickle) as arrays:
            return dict(arrays)
    import skops.io

    if untrusted := skops.io.get_untrusted_types(file=path):
        raise UsageError(
            f"{path.name} holds {some(untrusted, 3)}, which skops does not trust and no linear "
            "model needs. Save a linear model alone, or a pipeline of scalers and one."
        )
    return skops.io.load(path)


def _arrays(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Under their dotted names, without what a trainer keeps beside them."""
    for key, value in values.items():
        if isinstance(value, Mapping) and not str(key).startswith(("optim", "sched")):
            yield from _arrays(value, f"{prefix}{key}.")
        elif isinstance(value, Tensor):
            yield f"{prefix}{key}", value.detach().cpu().double().numpy()
        elif isinstance(value, np.ndarray) or _role(str(key)) in (*_WEIGHTS, *_BIAS, *_CLASSES):
            yield f"{prefix}{key}", np.asarray(value)


def _role(name: str) -> str:
    return name.rpartition(".")[2].lower().removesuffix("_")


def _from_arrays(arrays: dict[str, np.ndarray]) -> FittedHead:
    from heatproof.models.fitted.estimators import class_names

    weights, bias, classes = (
        [name for name in arrays if _role(name) in role] for role in (_WEIGHTS, _BIAS, _CLASSES)
    )
    if len(weights) > 1:
        raise not_linear(f"its {len(weights)} layers ({some(weights, 3)})")
    others = [name for name in arrays if name not in (*weights, *bias[:1], *classes[:1])]
    if others or not weights:
        raise UsageError(
            f"the head holds {some(others) or 'no weight'}. Give only `weight` (outputs, "
            "features), `bias` and perhaps `classes`, with any scaling folded into them; or in "
            "Python give the module or the pipeline itself."
        )
    matrix = np.atleast_2d(arrays[weights[0]]).astype(float)
    matrix = matrix.reshape(len(matrix), -1)
    offsets = arrays[bias[0]].astype(float).ravel() if bias else np.zeros(len(matrix))
    if len(offsets) not in matrix.shape:
        raise UsageError(
            f"the head's weight has shape {matrix.shape} and its bias {len(offsets)} numbers; "
            "give one bias for each output."
        )
    matrix = matrix if len(matrix) == len(offsets) else matrix.T
    return FittedHead(matrix, offsets, class_names(arrays[classes[0]]) if classes else None)


def _from_module(module: nn.Module) -> FittedHead:
    layers = [layer for layer in module.modules() if not any(layer.children())]
    others = [type(layer).__name__ for layer in layers if not isinstance(layer, _LINEAR_LAYERS)]
    first = next((layer for layer in layers if isinstance(layer, nn.Linear)), None)
    name = f"its {some(dict.fromkeys(others or [type(module).__name__]))}"
    if others or first is None:
        raise not_linear(name)
    exact = copy.deepcopy(module).to("cpu", torch.float64).eval().requires_grad_(False)
    return FittedHead(*measured(lambda x: exact(torch.from_numpy(x)), first.in_features, name))
