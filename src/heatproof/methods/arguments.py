"""The images and targets of a Python call, checked and made tensors."""

from hashlib import sha256
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heatproof.errors import HeatproofError, UsageError, some
from heatproof.seeds import derive_seed
from heatproof.task import Kind


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().as_subclass(Tensor)  # MONAI's would drag its metadata along
    # A copy: torch takes neither a flipped array nor a read-only one.
    return torch.from_numpy(np.array(values, order="C"))


def as_inputs(x: Any) -> Tensor:
    """`x` as float32 (N, C, H, W) or (N, C, D, H, W) on the CPU."""
    remedy = (
        "pass floats of shape (N, C, H, W) or (N, C, D, H, W), as model.prepare(images) returns"
    )
    try:
        inputs = as_tensor(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"x is a {type(x).__name__}; {remedy}.") from error
    if inputs.ndim not in (4, 5) or not inputs.numel():
        raise UsageError(f"x has shape {tuple(inputs.shape)}; {remedy}.")
    if not inputs.is_floating_point():
        raise UsageError(f"x holds {inputs.dtype} values; {remedy}.")
    # Autograd cannot record a tensor that was made in inference mode, but it can a copy.
    with torch.inference_mode(False):
        inputs = inputs.to("cpu", torch.float32, copy=inputs.is_inference())
    if broken := _rows_not_finite(inputs):
        raise UsageError(f"image {some(broken)} of x holds NaN or infinity; replace those values.")
    return inputs


def as_targets(target: Any, count: int, class_count: int, kind: Kind = "classes") -> Tensor | None:
    """One class index for each of `count` images, or None for each image's top class."""
    if target is None:
        return None
    if kind == "grades":
        raise UsageError("a map of grades explains the expected grade; leave the target out.")
    remedy = f"give one class index from 0 to {class_count - 1}, or one for each image"
    try:
        indices = np.atleast_1d(target.cpu() if isinstance(target, Tensor) else target)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"target is not made of whole numbers; {remedy}.") from error
    if indices.ndim != 1 or len(indices) not in (1, count):
        raise UsageError(f"target has shape {indices.shape} for {count} images; {remedy}.")
    if indices.dtype.kind not in "iu":
        raise UsageError(f"target {some(indices)} is not a class index; {remedy}.")
    if (unknown := indices[(indices < 0) | (indices >= class_count)]).size:
        raise UsageError(f"the model has no class {some(unknown)}; {remedy}.")
    return torch.tensor(np.broadcast_to(indices, count).tolist())


def contents_of(x: Tensor) -> list[str]:
    """A name for each image's values, which is all that its randomness may depend on."""
    return [sha256(image.contiguous().numpy().data).hexdigest() for image in x]


def noise_seed(seed: int, content: str) -> int:
    """The seed of a method's own noise on one image."""
    return derive_seed(seed, content, "method")


def require_finite(*results: Tensor) -> None:
    """A run skips an image on which the model overflows; a Python call must say so."""
    if broken := sorted({row for result in results for row in _rows_not_finite(result)}):
        raise HeatproofError(
            f"the model gives NaN or infinity on image {some(broken)} of x; "
            "check its weights, its precision and the preprocessing."
        )


def _rows_not_finite(values: Tensor) -> list[int]:
    if values.sum().isfinite():  # one quick pass; a sum may overflow where no value does
        return []
    return (~values.flatten(1).isfinite().all(1)).nonzero().flatten().tolist()
