"""How a model does with the cue on the wrong class: on others with it, and on its own without."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Scan
from heatproof.stats import Estimate, auroc, share_interval

# How far above chance the accuracy must lie, or a single output's AUROC.
_WELL_ABOVE = 0.1
_COLUMNS = ["chance", "right"]


@dataclass(frozen=True)
class WrongClass:
    """Each table has the target's `chance` in an image, and whether the answer is `right`."""

    cohort: Cohort
    others: pd.DataFrame
    own: pd.DataFrame

    @classmethod
    def of_swaps(cls, cohort: Cohort, given: pd.DataFrame, taken: pd.DataFrame) -> "WrongClass":
        others, own = given[["with_cue", "right_with_cue"]], taken[["control", "right_control"]]
        return cls(cohort, others.set_axis(_COLUMNS, axis=1), own.set_axis(_COLUMNS, axis=1))

    @property
    def accuracy(self) -> Estimate:
        """Both sides count alike."""
        hits = (table["right"].dropna().astype(bool) for table in (self.others, self.own))
        sides = [share_interval(own) for own in hits if len(own)]
        if not sides:
            return Estimate(np.nan)
        mean = float(np.mean([side.mean for side in sides]))
        # Newcombe's way to join two score intervals.
        below, above = (
            float(np.linalg.norm([getattr(side, end) - side.mean for side in sides])) / len(sides)
            for end in ("low", "high")
        )
        return Estimate(mean, mean - below, mean + above)

    @property
    def is_good(self) -> bool:
        return any(measure.low > bar for measure, bar in self._measures())

    @property
    def is_poor(self) -> bool:
        return all(measure.high < bar for measure, bar in self._measures())

    def _measures(self) -> list[tuple[Estimate, float]]:
        chance = 1 / max(2, self.cohort.rows["truth"].nunique())
        measures = [(self.accuracy, chance + _WELL_ABOVE)]
        # A rare finding's model may rank well and still never reach its threshold.
        if self.cohort.bench.model.details.output is not None:
            scores = np.r_[self.own["chance"], self.others["chance"]]
            ranking = auroc(scores, np.arange(len(scores)) < len(self.own))
            measures.append((ranking, 0.5 + _WELL_ABOVE))
        return measures


def answers_of(cohort: Cohort, scans: Sequence[Scan], target: int) -> pd.DataFrame:
    """For the images as they are. The row of one that the model fails on is empty."""
    names = [scan.name for scan in scans]
    rows = cohort.bench.predict(cohort.rows[cohort.rows["id"].isin(names)]).set_index("id")
    right = (rows["predicted"] == rows["truth"]).reindex(names).to_numpy()
    return pd.DataFrame({"chance": cohort.chances(names, target), "right": right})
