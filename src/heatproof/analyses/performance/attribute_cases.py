"""The scores of `evaluate`, as the test of attributes takes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.analyses.performance.scores import Scores
from heatproof.analyses.performance.values import Values
from heatproof.evidence.attributes.attribute import Attribute, Cases, Labelled, learnt_from
from heatproof.evidence.attributes.ordered import GradedCases, NumberCases
from heatproof.evidence.attributes.results import NotTried


@dataclass(frozen=True)
class Declared:
    """`listed` are all the labelled images with their id, split and unit, and `truth` is as the
    scores'."""

    listed: pd.DataFrame
    truth: np.ndarray
    attributes: Callable[[Cases], Sequence[Attribute | NotTried]]

    def cases(self, split: Scores | Values) -> Cases:
        """Those of the split's quoted figure, which leaves leaked images out."""
        unseen = split.rows["leak"].isna()
        scores, task = split.take(unseen) if unseen.any() else split, split.task
        if isinstance(scores, Values):
            rows = scores.rows.assign(truth=scores.truth)
            listed = self.listed.assign(truth=self.truth[:, 0])
            return NumberCases.of(rows, listed, scores.predicted)
        if task.kind == "grades":
            rows = scores.rows.assign(truth=scores.truth.argmax(1))
            listed = self.listed.assign(truth=self.truth.argmax(1))
            expected = scores.probability @ np.arange(len(task.classes))
            return GradedCases.of(rows, listed, task.classes, expected, scores.called.argmax(1))
        return Cases(
            Labelled.of(scores.rows, scores.truth),
            scores.log_odds,
            scores.called,
            task.classes,
            task.exclusive,
            task.positive,
            *learnt_from(self.listed, self.truth),
        )
