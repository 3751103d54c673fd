"""Running a user's own transform, such as a MONAI pipeline."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.data.geometry.space import Space, in_millimetres
from heatproof.data.geometry.warps import Warp
from heatproof.errors import ImageError, first_line

# One file, or one for each channel.
Files = str | Path | Sequence[str]

_SHAPES = {2: "(C, H, W)", 3: "(C, D, H, W)"}


def run_transform(
    transform: Callable[[Any], Any], files: Files, rank: int = 2
) -> tuple[Tensor, np.ndarray | None]:
    """Its result as float32 (C, *grid), and the affine if that has one, as MONAI's do."""
    try:
        result = _call(transform, str(files) if isinstance(files, str | Path) else list(files))
        x = torch.as_tensor(result).as_subclass(Tensor).detach().float().cpu()
    except Exception as error:
        # MONAI wraps the cause in errors that only name the step.
        cause: BaseException = error
        while str(cause).startswith("applying transform") and cause.__cause__:
            cause = cause.__cause__
        raise ImageError(f"the transform failed: {first_line(cause)}") from error
    x = x[None] if x.ndim == rank else x[0] if x.ndim == rank + 2 and len(x) == 1 else x
    if x.ndim != rank + 1:
        raise ImageError(
            f"the transform gave shape {tuple(x.shape)}; it must give {_SHAPES[rank]}."
        )
    affine = getattr(result, "affine", None)
    return x, None if affine is None else np.asarray(affine, float)


def by_affines(image: Tensor, space: Space | None, x: Tensor, affine: np.ndarray | None) -> Warp:
    """The way from a volume to the `x` that a transform made of it, checked on the voxels."""
    remedy = (
        "Let it return MONAI's MetaTensor, or describe it with --orientation, --spacing, "
        "--size and --z-score."
    )
    if affine is None or affine.shape != (4, 4):
        raise ImageError(f"the transform does not say where it moved the voxels. {remedy}")
    own = space.affine if space else np.eye(4)
    # MONAI keeps the file's unit.
    affine = in_millimetres(affine, space.unit if space else None)
    warp = Warp.between(tuple(image.shape[1:]), tuple(x.shape[1:]), np.linalg.solve(own, affine))
    if not (warp.seen.any() and warp.explains(image, x)):
        raise ImageError(f"the transform's result does not lie where its affine says. {remedy}")
    return warp


def _call(transform: Callable[[Any], Any], files: str | list[str]) -> Any:
    """A pipeline of dictionaries gets the image under its first step's first key."""
    steps = getattr(getattr(transform, "function", transform), "transforms", None)
    keys = getattr(steps[0], "keys", None) if isinstance(steps, list | tuple) and steps else None
    if not isinstance(keys, tuple):
        return transform(files)
    result = transform({keys[0]: files})
    return result[keys[0]] if isinstance(result, Mapping) else result
