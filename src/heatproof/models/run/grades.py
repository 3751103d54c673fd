"""The log-probabilities of K ordered grades, from K - 1 logits (..., K - 1)."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

# Two equal cumulative logits leave a grade no probability, whose logarithm must be finite.
_LEAST_GAP = 1e-7


def from_cumulative(logits: Tensor) -> Tensor:
    """CORAL (Cao et al., 2020): P(y > k) = sigmoid(z_k), so P(y = k) = P(y > k - 1) - P(y > k).

    Logits that cross are sorted, which keeps the expected grade, the sum of their sigmoids.
    """
    z = logits.sort(dim=-1, descending=True, stable=True).values
    # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), which never rounds to 0.
    gaps = torch.log(-torch.expm1(z.diff(dim=-1).clamp_max(-_LEAST_GAP)))
    return pad(logsigmoid(z), (1, 0)) + pad(logsigmoid(-z), (0, 1)) + pad(gaps, (1, 1))


def from_conditional(logits: Tensor) -> Tensor:
    """CORN (Shi et al., 2023): P(y > k | y >= k) = sigmoid(z_k)."""
    return pad(logsigmoid(logits).cumsum(-1), (1, 0)) + pad(logsigmoid(-logits), (0, 1))
