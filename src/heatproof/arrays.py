"""Tensors, arrays and lists as NumPy's floats, for the mathematics that needs no model."""

import sys
from typing import Any

import numpy as np

from heatproof.errors import UsageError, first_line


def as_numbers(values: Any, keep_float32: bool = False) -> np.ndarray:
    """float64, unless `keep_float32` spares such a tensor the copy."""
    torch = sys.modules.get("torch")  # Without it there is no tensor.
    if torch and isinstance(values, torch.Tensor):
        kept = keep_float32 and values.dtype == torch.float32
        return (values if kept else values.cpu().double()).detach().cpu().contiguous().numpy()
    if torch and isinstance(values, list | tuple) and values and torch.is_tensor(values[0]):
        values = [as_numbers(entry) for entry in values]
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise UsageError(f"expected an array of numbers: {first_line(error)}") from error
