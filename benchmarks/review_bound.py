"""Over many audits: how often review's bounds break, and precision's interval is right.

python benchmarks/review_bound.py [TRIALS]

Each trial has 10,000 cases, 5% of them ill. The scores are simulated, so the truth is known;
the sample, the thresholds and the interval are heatproof's own.
"""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from heatproof.analyses.review.calibration import calibrate_on
from heatproof.analyses.review.prevalence import worst_mix
from heatproof.data.items import Item
from heatproof.evidence.corpus import select
from heatproof.evidence.options import Scope
from heatproof.evidence.shift.sides import Side
from heatproof.metrics import BY_NAME, Cases
from heatproof.stats import interval

CASES, PREVALENCE, MAX_ERROR, CONFIDENCE = 10_000, 0.05, 0.05, 0.95
MAX_MISSED, NEW_CASES = 0.02, 1_000


@dataclass(frozen=True)
class World:
    """A healthy case's logit is normal around `well`, and an ill one's around `ill`. An ill
    patient has `slices` images, which share their logit."""

    well: float
    ill: float
    slices: int = 1

    def shares(self, log_odds, prevalence=PREVALENCE):
        """Of all cases, those that are so sure and right, and so sure and wrong: (ill, well)."""
        prior, lean = np.array([prevalence, 1 - prevalence]), np.array([self.ill, -self.well])
        return prior * ndtr(lean - log_odds), prior * ndtr(-lean - log_odds)


WORLDS = {
    "good model": World(-2.0, 1.0),
    "just over the bound": World(-1.65, 1.1),
    "misses most of the ill": World(-3.0, -1.5),
    "10 images to an ill patient": World(-1.65, 1.1, 10),
}


def audit(world, seed, cases=CASES, prevalence=PREVALENCE):
    """The table `predictions` of a full audit, and its logits."""
    random = np.random.default_rng(seed)
    sick = world.slices * random.binomial(cases // world.slices, prevalence)
    ill, unit = np.arange(cases) < sick, np.arange(cases)
    unit[ill] //= world.slices
    logits = np.where(ill, world.ill, world.well) + random.normal(size=cases)[unit]
    rows = {"label": np.where(ill, "ill", "well"), "predicted": np.where(logits > 0, "ill", "well")}
    rows |= {"logit": logits, "log_odds": abs(logits), "unit": unit, "pixel_hash": np.arange(cases)}
    return pd.DataFrame(rows).assign(split="test", seen=None, leak=None)


def quick_audit(world, seed):
    rows = audit(world, seed)
    items = [Item(str(n), None, label=label, split="test") for n, label in enumerate(rows["label"])]
    chosen = select(SimpleNamespace(items=items), Scope(seed=seed), True, None).chosen
    return rows.iloc[np.array(chosen, int)]


def least_log_odds(found):
    return -found.threshold.doubt if found.threshold else np.inf


def all_errors(world, seed):
    rows = quick_audit(world, seed)
    right, wrong = world.shares(
        least_log_odds(calibrate_on(rows, "confidence", MAX_ERROR, CONFIDENCE))
    )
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


def missed_cases(world, seed):
    rows = audit(world, seed)
    found = calibrate_on(rows, "confidence", MAX_ERROR, CONFIDENCE, {"ill": MAX_MISSED})
    for_ill = least_log_odds(found)
    (hits, _), (_, false_alarms) = world.shares(for_ill)
    (_, cleared), (missed, _) = world.shares(max(for_ill, found.bounds[0].log_odds or 0))
    accepted = hits + false_alarms + cleared + missed
    too_many = missed > MAX_MISSED * PREVALENCE or missed + false_alarms > MAX_ERROR * accepted
    return {"either bound broken": too_many, "cases accepted": accepted}


def other_prevalence(setting, seed):
    """By the reweighing alone. A review also promises nothing where the change is clear."""
    world, prevalence = setting
    rows = audit(world, seed, 2 * NEW_CASES)
    new = audit(world, [seed, 1], NEW_CASES, prevalence).assign(label=None)
    plain = weighted = calibrate_on(rows, "confidence", MAX_ERROR, CONFIDENCE)
    if plain.threshold:
        weighted = plain.with_threshold([worst_mix(Side(rows), Side(new), plain.harm, CONFIDENCE)])
    figures = {}
    for name, found in (("unweighted", plain), ("weighted", weighted)):
        right, wrong = (part.sum() for part in world.shares(least_log_odds(found), prevalence))
        figures[f"{name}: broken"] = wrong > MAX_ERROR * (right + wrong)
        figures[f"{name}: accepted"] = right + wrong
    return figures


def show(trial, settings, trials):
    table = {
        name: pd.DataFrame(trial(setting, seed) for seed in range(trials)).mean()
        for name, setting in settings.items()
    }
    print(pd.DataFrame(table).T.map("{:.1%}".format).to_string(), end="\n\n")


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    show(all_errors, WORLDS, trials)
    slices = {"good model, 2 images to an ill patient": World(-2.0, 1.0, 2)}
    show(missed_cases, {name: w for name, w in WORLDS.items() if w.slices == 1} | slices, trials)
    models = {"good model": WORLDS["good model"], "hardly sees the ill": World(-3.0, -2.0)}
    rises = {
        f"{name}, {share:.0%} ill": (world, share)
        for name, world in models.items()
        for share in (0.05, 0.08, 0.15, 0.5)
    }
    show(other_prevalence, rises, trials)
