"""A model's last layer as arrays, and a copy of its module with other ones."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

import numpy as np
import torch
from scipy.special import log_expit
from torch import Tensor, nn

from heatproof.models.classifier import Classifier, decision_of, details, engine_of
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.heads import Head
from heatproof.models.run.outputs import Decision

# Of the logits' spread. A layer that gives them this closely is all that follows the embedding.
_TOLERANCE = 1e-3
_MOST_CHECKED = 512


@dataclass(frozen=True)
class Place:
    """Where a head lies in the state dict. It takes the `features` of the embedding, and is one
    `row` of its layer, or all of them. The forward may divide it by a temperature: `gain`."""

    weight: str
    bias: str | None
    features: slice
    row: int | None
    transposed: bool
    gain: float = 1

    def matrix(self, state: Mapping[str, Tensor]) -> Tensor:
        """(outputs, features), whatever the layer's kind."""
        weight = state[self.weight]
        return weight.T if self.transposed else weight.reshape(len(torch.atleast_2d(weight)), -1)


@dataclass(frozen=True)
class LinearHead:
    """`weights` (classes, features) and `bias` (classes) give logits whose softmax is the model's
    own probabilities. Without a `place`, it is in no module."""

    weights: np.ndarray
    bias: np.ndarray
    decision: Decision = field(default_factory=Decision)
    place: Place | None = None

    @property
    def has_bias(self) -> bool:
        return self.place is None or self.place.bias is not None

    @property
    def features(self) -> slice:
        """Those of the embedding that it can weigh."""
        return self.place.features if self.place else slice(None)

    def logits(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings[:, self.features] @ self.weights.T + self.bias

    def log_odds(self, embeddings: np.ndarray) -> np.ndarray:
        """As a forward would give them, on the scale where the decision turns at 0."""
        return self.decision.log_odds(torch.from_numpy(self.logits(embeddings))).numpy()


def read_head(
    classifier: Classifier,
    embeddings: np.ndarray,
    log_odds: np.ndarray,
    decision: Decision | None = None,
) -> LinearHead | str:
    """The layer that turns these `embeddings` into these `log_odds`, or why there is none."""
    with engine_of(classifier) as engine:
        trace = engine.trace(details(classifier).preprocessing.spec)
    decision = decision or decision_of(classifier, trace)
    if not np.isfinite(embeddings).all():
        return "some images do not reach its last layer"
    state, step = unwrap(classifier.module).state_dict(), len(embeddings) // _MOST_CHECKED + 1
    logits = _centred(log_expit(decision.own_log_odds(log_odds[::step].astype(float))))
    places = list(_places(trace.heads, state, decision.is_binary(trace.score_count)))
    for place in places:
        weights = place.matrix(state).double().cpu().numpy()
        if place.row is not None:
            weights = np.outer([-0.5, 0.5], weights[place.row])
        given = embeddings[::step, place.features]
        if weights.shape != (logits.shape[1], given.shape[1]):
            continue
        own = _centred(given @ weights.T)
        ours, theirs = own - own.mean(0), logits - logits.mean(0)
        gain = float((ours * theirs).sum() / ((ours**2).sum() or np.inf))
        if (theirs - gain * ours).std() < _TOLERANCE * theirs.std():
            bias = (logits - gain * own).mean(0)
            return LinearHead(gain * weights, bias, decision, replace(place, gain=gain))
    if not places:
        return "it has no last layer with weights of its own"
    return "its scores are not one linear layer of its features"


def with_head(classifier: Classifier, old: LinearHead, new: LinearHead) -> nn.Module:
    """A copy of the module that `old` was read from. Only that head's numbers differ."""
    module, place = copy.deepcopy(classifier.module), old.place
    assert place is not None
    state = unwrap(module).state_dict()

    def add(tensor: Tensor, rows: Tensor, change: np.ndarray) -> Tensor:
        rows, step = rows.to("cpu", torch.float64, copy=True), torch.from_numpy(change / place.gain)
        if place.row is None:
            return (rows + step).to(tensor)
        rows[place.row] += step[1] - step[0]
        return rows.to(tensor)

    weight = state[place.weight]
    matrix = add(weight, place.matrix(state), new.weights - old.weights)
    state[place.weight] = matrix.T if place.transposed else matrix.reshape(weight.shape)
    if place.bias is not None:
        bias = state[place.bias]
        state[place.bias] = add(bias, bias.flatten(), new.bias - old.bias).reshape(bias.shape)
    unwrap(module).load_state_dict(state)
    return module


def _centred(logits: np.ndarray) -> np.ndarray:
    return logits - logits.mean(1, keepdims=True)


def _places(heads: list[Head], state: Mapping[str, Tensor], one_logit: bool) -> Iterator[Place]:
    """All that could be. A head that shares its features has none of its own in the embedding."""
    ends = np.cumsum([0, *(head.features for head in heads)]).tolist()
    parts = [slice(start, end) for start, end in pairwise(ends) if end > start]
    for name in (head.weights[0] for head in heads if head.weights[0] in state):
        layouts = (False, True) if state[name].ndim == 2 else (False,)
        for features, transposed in product(parts, layouts):
            place = Place(name, None, features, None, transposed)
            outputs, bias = len(place.matrix(state)), name.removesuffix("weight") + "bias"
            if bias in state and state[bias].numel() == outputs:
                place = replace(place, bias=bias)
            yield from (
                replace(place, row=row) for row in (range(outputs) if one_logit else [None])
            )
