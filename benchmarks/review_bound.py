"""Over many quick audits: how often review's bound breaks, and precision's interval is right.

python benchmarks/review_bound.py [TRIALS]

Each trial has 10,000 new cases, 5% of them ill. The scores are simulated, so the truth is known;
the sample, the threshold and the interval are heatproof's own.
"""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from heatproof.analyses.review.calibration import calibrate_on
from heatproof.data.items import Item
from heatproof.evidence.corpus import select
from heatproof.evidence.options import Scope
from heatproof.metrics import BY_NAME, Cases
from heatproof.stats import interval

CASES, PREVALENCE, MAX_ERROR, CONFIDENCE = 10_000, 0.05, 0.05, 0.95


@dataclass(frozen=True)
class World:
    """A healthy case's logit is normal around `well`, and an ill one's around `ill`. An ill
    patient has `slices` images, which share their logit."""

    well: float
    ill: float
    slices: int = 1

    def shares(self, log_odds):
        """Of all cases, those that are so sure and right, and so sure and wrong: (ill, well)."""
        prior, lean = np.array([PREVALENCE, 1 - PREVALENCE]), np.array([self.ill, -self.well])
        return prior * ndtr(lean - log_odds), prior * ndtr(-lean - log_odds)


WORLDS = {
    "good model": World(-2.0, 1.0),
    "just over the bound": World(-1.65, 1.1),
    "misses most of the ill": World(-3.0, -1.5),
    "10 images to an ill patient": World(-1.65, 1.1, 10),
}


def quick_audit(world, seed):
    """The table `predictions` of a quick audit, and its logits."""
    random = np.random.default_rng(seed)
    sick = world.slices * random.binomial(CASES // world.slices, PREVALENCE)
    ill, unit = np.arange(CASES) < sick, np.arange(CASES)
    unit[ill] //= world.slices
    logits = np.where(ill, world.ill, world.well) + random.normal(size=CASES)[unit]
    labels = np.where(ill, "ill", "well")
    items = [Item(str(n), None, label=label, split="test") for n, label in enumerate(labels)]
    chosen = np.array(
        select(SimpleNamespace(items=items), Scope(seed=seed), True, None).chosen, int
    )
    rows = {"label": labels, "predicted": np.where(logits > 0, "ill", "well"), "logit": logits}
    rows |= {"log_odds": abs(logits), "unit": unit, "pixel_hash": np.arange(CASES)}
    return pd.DataFrame(rows).iloc[chosen].assign(split="test", seen=None, leak=None)


def trial(world, seed):
    rows = quick_audit(world, seed)
    threshold = calibrate_on(rows, "confidence", MAX_ERROR, CONFIDENCE).threshold
    right, wrong = world.shares(-threshold.doubt if threshold else np.inf)
    accepted = right.sum() + wrong.sum()

    unit, logits = pd.factorize(rows["unit"])[0], rows["logit"].to_numpy()
    cases = Cases((rows["label"] == "ill").to_numpy(), logits, logits > 0, unit)
    found = interval(BY_NAME["ppv"].of(cases), unit, BY_NAME["ppv"].scale)
    (hits, _), (_, false_alarms) = world.shares(0)
    return {
        "bound broken": wrong.sum() > MAX_ERROR * accepted,
        "cases accepted": accepted,
        "precision covered": found.low <= hits / (hits + false_alarms) <= found.high,
    }


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    table = {
        name: pd.DataFrame(trial(world, seed) for seed in range(trials)).mean()
        for name, world in WORLDS.items()
    }
    print(pd.DataFrame(table).T.map("{:.1%}".format).to_string())
