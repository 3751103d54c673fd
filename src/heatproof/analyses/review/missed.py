"""The cases of a class that are accepted with a wrong answer, and a bound on their share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.analyses.review.binomial import effective_size, fewest_images, is_surely_within


@dataclass(frozen=True)
class ClassBound:
    """At most `share` of the class is missed, if another class is accepted only where its log odds
    are above `log_odds`. With None, the model misses so few that nothing need be held back. The
    class's cases are `worth` so many unrelated ones, and the bound takes `needed`."""

    class_: str
    share: float
    log_odds: float | None
    worth: int
    needed: int

    def holds_back(self, images: pd.DataFrame) -> np.ndarray:
        if self.log_odds is None:
            return np.zeros(len(images), bool)
        rules_out = images["log_odds"] > self.log_odds
        return ((images["predicted"] != self.class_) & ~rules_out).to_numpy(bool)


def bound_class(images: pd.DataFrame, name: str, share: float, confidence: float) -> ClassBound:
    """Lets through as many of the surest misses as the binomial test allows."""
    cases = images[(images["label"] == name) & images["leak"].isna()]
    worth = effective_size(pd.factorize(cases["unit"])[0], np.ones(len(cases)), share)
    misses = np.sort(cases["log_odds"][cases["predicted"] != name].to_numpy(float))[::-1]
    shares = np.arange(1, len(misses) + 1) / max(len(cases), 1)
    allowed = int(is_surely_within(shares, worth, share, confidence).sum())
    limit = float(misses[allowed]) if allowed < len(misses) else None
    return ClassBound(name, share, limit, int(worth), fewest_images(share, confidence))
