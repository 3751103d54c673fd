"""How often the intervals of `evaluate` hold the truth, and how often it names a gap that is none.

python benchmarks/interval_coverage.py [TRIALS]

Patients have 1 to 7 images. They share their disease, and half of the noise in their scores.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import ndtr

from heatproof import agreement
from heatproof.analyses.performance import gathering
from heatproof.analyses.performance.subgroups import find_gaps, subgroups
from heatproof.analyses.performance.values import Values
from heatproof.metrics import BY_NAME, Cases
from heatproof.stats import interval, paired_change
from heatproof.task import Task

# How far two models set the ill apart, in deviations, and where they call an image ill.
FIRST, SECOND, CUT = 1.5, 1.8, 0.8
SETTINGS = [(200, 0.3), (60, 0.4), (1000, 0.02), (3000, 0.02)]


def simulate(random, patients, prevalence):
    """The patient of each image, whether it is ill, and two models' scores."""
    unit = np.arange(patients).repeat(random.integers(1, 8, patients))
    truth = (random.random(patients) < prevalence)[unit]

    def noise():
        return (random.normal(size=patients)[unit] + random.normal(size=len(unit))) / 2**0.5

    shared = noise()
    return unit, truth, FIRST * truth + shared, SECOND * truth + 0.8 * shared + 0.6 * noise()


def coverage(patients, prevalence, trials, seed=0):
    random, hits = np.random.default_rng(seed), []
    true = {"auroc": ndtr(np.array([FIRST, SECOND]) / 2**0.5)}
    true["sensitivity"] = ndtr(np.array([FIRST, SECOND]) - CUT)
    for _ in range(trials):
        unit, truth, *scores = simulate(random, patients, prevalence)
        row = {}
        for name, (before, after) in true.items():
            metric = BY_NAME[name]
            first, second = (metric.of(Cases(truth, s, s >= CUT, unit)) for s in scores)
            alone, paired = (
                interval(first, unit, metric.scale),
                paired_change(first, second, unit, metric.scale),
            )
            row[name] = alone.low <= before <= alone.high
            row[f"change of {name}"] = paired.low <= after - before <= paired.high
        hits.append(row)
    return pd.DataFrame(hits).mean()


def gaps_named(patients, prevalence, trials, harm=0.0, seed=0):
    """The share of trials that name a gap, where one site's ill score `harm` lower."""
    random, named = np.random.default_rng(seed), 0
    for _ in range(trials):
        unit, truth, scores, _ = simulate(random, patients, prevalence)
        site = random.choice(list("ABC"), patients, p=[0.6, 0.3, 0.1])[unit]
        columns = {"column:site": site, "column:view": random.choice(["AP", "PA"], len(unit))}
        rows = pd.DataFrame({"unit": unit, **columns})
        odds = (scores - CUT - harm * truth * (site == "B"))[:, None]
        found = gathering.of_findings(rows, ["ill"], None, truth[:, None].astype(float), odds)
        named += bool(find_gaps({"all": (found, subgroups(rows)[0])})[0])
    return named / trials


def sized(random, patients):
    """The patient of each image, its skewed number and a prediction; then both as five grades."""
    unit = np.arange(patients).repeat(random.integers(1, 8, patients))
    truth = random.gamma(4, 0.5, patients)[unit]
    noise = (random.normal(size=patients)[unit] + random.normal(size=len(unit))) / 2**0.5
    sides = truth, 0.4 + 0.8 * truth + 0.5 * noise
    grades = (side.round().clip(0, 4) for side in sides)
    return agreement.Pairs(*sides, unit), agreement.Pairs(*grades, unit, 5)


def coverage_of_sizes(patients, trials, seed=0):
    """The truth is the figure of 300,000 patients. A false gap is one in a number's errors."""
    random, hits = np.random.default_rng(seed), []

    def measured(count):
        numbers, grades = sized(random, count)
        each = [(m, numbers) for m in agreement.OF_NUMBERS if "of_mean" not in m.name]
        each += [(m, grades) for m in agreement.OF_GRADES]
        return numbers, {m.name: interval(m.of(own), own.unit, m.scale) for m, own in each}

    true = measured(300_000)[1]
    for _ in range(trials):
        pairs, found = measured(patients)
        site = random.choice(list("ABC"), patients, p=[0.6, 0.3, 0.1])[pairs.unit]
        rows = pd.DataFrame({"unit": pairs.unit, "column:site": site})
        values = Values(rows, Task.of_number("size"), pairs.truth, pairs.predicted)
        row = {name: one.low <= true[name].mean <= one.high for name, one in found.items()}
        hits.append(row | {"false gap": bool(find_gaps({"all": (values, subgroups(rows)[0])})[0])})
    return pd.DataFrame(hits).mean()


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    table = {
        f"{patients:,} patients, {prevalence:.0%} ill": {
            **coverage(patients, prevalence, trials),
            "false gap": gaps_named(patients, prevalence, trials // 4),
        }
        for patients, prevalence in SETTINGS
    }
    print(pd.DataFrame(table).T.map("{:.1%}".format).to_string())
    table = {f"{count} patients": coverage_of_sizes(count, trials // 2) for count in (60, 200)}
    print(pd.DataFrame(table).map("{:.1%}".format).to_string())
