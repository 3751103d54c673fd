"""A new head on stored embeddings, whose scores do not go with an attribute inside any class.

One head is fitted to the classes, and another to the attribute inside the classes. So much of the
second is taken from the first that, out of fold, no covariance with the attribute is left.
Measured on the images of the fit itself, that amount comes out far too small.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression, Ridge

from heatproof.repairing.head_weights import LinearHead
from heatproof.repairing.rating import Cells, rate
from heatproof.repairing.regressions import Regressions, Scores
from heatproof.repairing.results import TriedCure

# The first is the default. The others serve embeddings in which the subject is faint but clean.
_PENALTIES = 2.5, 0.25, 0.01
_ATTRIBUTE_PENALTY = 1.2
# A few dozen crossed cases are a noisy judge, so a head must cut the loss by this share to win.
_CLEARLY_BETTER = 0.05
# With fewer patients or images in some class, the old head knows more than a new one could learn.
_FEWEST_TO_REFIT = 10
# A class that is this many times rarer than another keeps its share of the probabilities.
_RARE = 4
# Of the AUROC within groups. An attribute such as age may show only as the disease does, and
# cannot go without it. The first attribute goes whatever it costs, and the proof says how much.
_MOST_COST = 0.01
_SOME = " (for {} of {} attributes: the rest would take the subject with them)"
_WORDS = {
    "offset": "a new last layer, fitted within the attribute's groups, less the attribute's score",
    "refitted": "a new last layer, less the attribute's score",
    "corrected": "the old last layer, less the attribute's score",
}


@dataclass(frozen=True)
class NewHead:
    """`chosen` is its own rating, out of fold, among those `tried`, on the attributes it took."""

    head: LinearHead
    chosen: TriedCure
    tried: list[TriedCure]


def new_head(
    old: LinearHead,
    embeddings: np.ndarray,
    truth: np.ndarray,
    unit: np.ndarray,
    attributes: Sequence[np.ndarray],
) -> NewHead | str:
    """The best head for these training images, or why none can be fitted.

    Each attribute has a group's number for each image, or -1 where that is not known. The
    gravest comes first.
    """
    cells, unit = Cells.of(truth, attributes), pd.factorize(unit)[0]
    if len(cells.present) < 2:
        return "the training images are all of one class"
    crossed = [codes for codes in attributes if Cells.of(truth, [codes]).contrasts.size]
    if not crossed:
        return "no class has training images both with the attribute and without it"
    features, logits, present = embeddings[:, old.features], old.logits(embeddings), cells.present
    regressions = Regressions(features, cells.weights(even_groups=False), unit, cells.cell)
    fewest = pd.Series(unit).groupby(truth).nunique().min()
    # The rows of classes that the data lacks make sense only beside the old ones.
    keeps_old = len(present) < len(old.bias) or fewest < _FEWEST_TO_REFIT
    kept = Scores(old.weights[present].T, old.bias[present], logits[:, present])

    taken: list[np.ndarray] = []
    heads: dict[str, Scores] = {}
    for codes in crossed:
        together = Cells.of(truth, [*taken, codes])
        further = _heads(regressions, together, kept if keeps_old else None)
        if (
            not taken
            or _skill(heads, together, unit) - _skill(further, together, unit) <= _MOST_COST
        ):
            taken, heads = [*taken, codes], further
    if not keeps_old:
        shares = _log_shares(old, logits)
        heads = {name: own.mixed(np.eye(len(shares)), shares) for name, own in heads.items()}
    tried, limit = [], _SOME.format(len(taken), len(crossed)) if len(taken) < len(crossed) else ""
    for name, scores in heads.items():
        logits[:, present] = scores.unseen
        log_odds = old.decision.log_odds(torch.from_numpy(logits)).numpy()
        tried.append(rate(name, _WORDS[name] + limit, log_odds, truth, unit, taken))
    return NewHead(_replaced(old, present, heads[tried[0].name], features), tried[0], tried)


def _heads(regressions: Regressions, cells: Cells, old: Scores | None) -> dict[str, Scores]:
    """By name, the best first. With `old` scores, only those are corrected."""
    [telling] = regressions.fit(cells.contrasts, cells.classes, _ATTRIBUTE_PENALTY)
    if old is not None:
        return {"corrected": _corrected(old, telling, cells)}
    heads = {}
    for name, fits in _refitted(regressions, cells):
        calibrated = [_calibrated(_corrected(scores, telling, cells), cells) for scores in fits]
        heads[name] = calibrated[_first_good(calibrated, cells)]
    first = list(heads)[_first_good(list(heads.values()), cells)]
    return {first: heads[first], **heads}


def _skill(heads: dict[str, Scores], cells: Cells, unit: np.ndarray) -> float:
    """Of the first."""
    return cells.auroc_within(log_softmax(next(iter(heads.values())).unseen, 1), unit)


def _replaced(old: LinearHead, rows: np.ndarray, new: Scores, features: np.ndarray) -> LinearHead:
    weights, bias = old.weights.copy(), old.bias.copy()
    weights[rows], bias[rows] = new.weights.T, new.bias
    if old.has_bias:
        return replace(old, weights=weights, bias=bias)
    return replace(old, weights=weights + np.outer(bias - old.bias, _constant(features)))


def _refitted(regressions: Regressions, cells: Cells) -> Iterator[tuple[str, list[Scores]]]:
    """The offset cannot learn a class that has a group to itself, so it has a rival."""
    groups = np.column_stack([codes[:, None] == np.unique(codes) for codes in cells.attributes])
    yield "offset", regressions.fit(cells.classes, groups, *_PENALTIES)
    yield "refitted", regressions.fit(cells.classes, groups[:, :0], *_PENALTIES)


def _corrected(scores: Scores, telling: Scores, cells: Cells) -> Scores:
    """Less those amounts of `telling` that leave no covariance with the attributes.

    An attribute that the embedding hardly tells would need a vast amount, all of it noise. The
    ridge is the variance that chance gives a correlation, and keeps that amount small.
    """
    contrasts = cells.contrasts / np.linalg.norm(cells.contrasts, axis=0)
    sizes = np.linalg.norm(cells.inside_classes(telling.unseen), axis=0).clip(1e-12)
    correlations = contrasts.T @ telling.unseen / sizes
    left = contrasts.T @ (scores.unseen - scores.unseen.mean(1, keepdims=True))
    amounts = Ridge(1 / len(contrasts), fit_intercept=False).fit(correlations, left).coef_
    return scores - telling.mixed(amounts.T / sizes[:, None])


def _calibrated(scores: Scores, cells: Cells) -> Scores:
    """As logits, were all cells equally common. Mixing the scores brings no covariance back."""
    spread = scores.unseen.std() or 1
    fitted = LogisticRegression(max_iter=300).fit(
        scores.unseen / spread, cells.truth, sample_weight=cells.weights()
    )
    # Of two classes, it gives only the second's log odds.
    rows = np.array([[-0.5], [0.5]]) if len(fitted.coef_) == 1 else np.eye(len(fitted.coef_))
    return scores.mixed((rows @ fitted.coef_).T / spread, rows @ fitted.intercept_)


def _first_good(heads: list[Scores], cells: Cells) -> int:
    """By the loss with all cells weighed equally, which is steadier than the worst cell."""
    weights, own = cells.weights(), cells.classes == 1
    losses = np.array([-weights @ log_softmax(scores.unseen, 1)[own] for scores in heads])
    return int(np.argmax(losses * (1 - _CLEARLY_BETTER) <= losses.min()))


def _log_shares(old: LinearHead, logits: np.ndarray) -> np.ndarray:
    """How common the old head takes each class to be, where one is rare or a threshold was chosen
    for that. Otherwise the classes count alike, which is best for the worst cell."""
    shares = softmax(logits, 1).mean(0).clip(1 / len(logits))
    matters = old.decision.threshold is not None or shares.max() > _RARE * shares.min()
    return np.log(shares) - np.log(shares).mean() if matters else np.zeros(len(shares))


def _constant(features: np.ndarray) -> np.ndarray:
    """Weights that give about 1 for every image, and so stand in for a bias."""
    ridge = Ridge(float(features.var(0).sum()) or 1, fit_intercept=False)
    return ridge.fit(features.astype(float), np.ones(len(features))).coef_
