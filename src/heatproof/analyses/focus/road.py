"""Removing pixels so that the hole's shape tells the model nothing (ROAD; Rong et al., 2022)."""

from functools import lru_cache, reduce
from operator import add

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import cg
from torch import Tensor

from heatproof.shapes import Size

NOISE = 0.01


@lru_cache(2)
def _laplacian(size: Size) -> sparse.csr_array:
    """A direct neighbour weighs 1/6, and one across a corner 1/12."""
    beside = [sparse.eye_array(side, k=1) + sparse.eye_array(side, k=-1) for side in size]

    def across(*axes: int) -> sparse.csr_array:
        steps = (beside[at] if at in axes else sparse.eye_array(n) for at, n in enumerate(size))
        return reduce(sparse.kron, steps).tocsr()

    axes = range(len(size))
    corners = [across(a, b) / 12 for a in axes for b in range(a)]
    weights = reduce(add, [across(a) / 6 for a in axes] + corners)
    return (sparse.diags_array(weights.sum(1)) - weights).tocsr()


def imputed(x: Tensor, removed: Tensor, seed: int) -> Tensor:
    """An image (C, *size) in which each removed pixel is its neighbours' mean, plus noise."""
    values, hole = x.flatten(1).double().numpy().copy(), removed.flatten().numpy()
    if hole.all():
        values[:] = values.mean(1, keepdims=True)
    elif hole.any():
        rows = _laplacian(tuple(removed.shape))[np.flatnonzero(hole)]
        within, around = rows[:, hole], rows[:, ~hole]
        for channel in values:
            start = np.full(hole.sum(), channel[~hole].mean())
            channel[hole] = cg(within, -around @ channel[~hole], start, rtol=1e-5)[0]
    noise = NOISE * torch.randn(x.shape, generator=torch.Generator().manual_seed(seed))
    return torch.from_numpy(values).float().view(x.shape) + noise * removed
