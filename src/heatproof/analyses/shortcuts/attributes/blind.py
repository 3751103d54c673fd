"""Proposes attributes that no column names, from the images' looks and labels alone.

Pixels tell the label wherever the disease shows, so each proposal needs a reason to be something
else: a probe is blind to the subject, or the images fall into two groups that the classes do not
explain.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.looks import Looks, looks_of
from heatproof.analyses.shortcuts.attributes.scorers import (
    Fit,
    Scorer,
    out_of_fold,
    probe,
    two_groups,
)
from heatproof.analyses.shortcuts.cohort import FEWEST_UNITS
from heatproof.analyses.shortcuts.results import DESCRIPTIONS
from heatproof.data.splits import TRAIN
from heatproof.evidence.attributes.attribute import Attribute, Cases, Origin, scorer_file
from heatproof.evidence.bench import Bench
from heatproof.stats import auroc

# The views that leave out most of what a disease changes.
_BLIND = ("edge", "fine-marks")
# The AUROC at which a probe's score tells the class too well, and at which being in a group does.
TOO_WELL: dict[Origin, float] = {"frame": 0.8, "found": 0.75}
# Groups are apart if few images have log odds of belonging that are this near to even.
_UNDECIDED, _MOST_UNDECIDED = 2, 0.15
_TRAINING_IMAGES = {"quick": 800, "full": 4000}
_MOST_TARGETS = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Inferred(Attribute):
    """Its groups are the images whose `scores` are above 0, and the others."""

    scorer: Scorer
    scores: pd.Series

    @staticmethod
    def of(
        scorer: Scorer, origin: Origin, scores: pd.Series, name: str = "", description: str = ""
    ) -> "Inferred":
        """Without a `name`, it is that of a view of the looks."""
        groups = (scores > 0).map({True: "high", False: "low"})
        name, description = (
            (name, description) if name else (scorer.view, DESCRIPTIONS[scorer.view])
        )
        return Inferred(name, origin, groups, description, scorer=scorer, scores=scores)


def kept_as(name: str) -> str:
    """Where a run keeps an attribute's scorer."""
    return f"cues/{name}" if name in DESCRIPTIONS else scorer_file(name)


def tells(scores: np.ndarray, is_target: np.ndarray, origin: Origin) -> float:
    """The figure to hold against `TOO_WELL`."""
    return auroc(scores > 0 if origin == "found" else scores, is_target).mean


def propose(bench: Bench, cases: Cases) -> list[Inferred] | None:
    """At most one for each view; None if the labelled images are too few to fit anything.

    No image's score comes from a fit that knew its label, or that of a related image.
    """
    rows = bench.everything[bench.everything["truth"] >= 0]
    held_out = rows[rows["id"].isin(cases.held_out.ids)]
    training = rows[(rows["split"] == TRAIN) & ~rows["unit"].isin(held_out["unit"])]
    taught = bench.sample(training, _TRAINING_IMAGES[bench.scope.preset])
    taught = taught if _targets(taught, cases) else held_out
    if held_out.empty or not _targets(taught, cases):
        return None
    ids, looks = looks_of(bench, pd.concat([taught, held_out])["id"].drop_duplicates())
    return proposals(looks, ids, taught[taught["id"].isin(ids)], cases)


def proposals(looks: Looks, ids: pd.Index, taught: pd.DataFrame, cases: Cases) -> list[Inferred]:
    """`looks` are of `ids`, of which those `taught` are fitted on."""
    found, targets = [], _targets(taught, cases)
    for view, values in looks.items():
        fits = [fit for one in targets for fit in _fits(view, values, ids, taught, one)]
        if fits:
            found.append(max(fits, key=lambda fit: (fit[0].origin == "found", fit[1]))[0])
    return found


def _targets(rows: pd.DataFrame, cases: Cases) -> list[int]:
    """The largest classes that have enough unrelated images, as the rest together must."""
    sizes = rows.groupby("truth")["unit"].nunique().sort_values(ascending=False, kind="stable")
    large = sizes.index[np.minimum(sizes, sizes.sum() - sizes) >= FEWEST_UNITS]
    return [int(one) for one in large if one in cases.targets][:_MOST_TARGETS]


def _fits(
    view: str, looks: np.ndarray, ids: pd.Index, taught: pd.DataFrame, target: int
) -> Iterator[tuple[Inferred, float]]:
    """Those that tell the target too well, each with how well."""
    places, truth = ids.get_indexer(taught["id"]), taught["truth"].to_numpy()
    ways: dict[Origin, Fit] = {"found": two_groups, "frame": probe}
    for origin, fit in ways.items():
        if origin == "frame" and view not in _BLIND:
            continue
        own = out_of_fold(fit, view, looks[places], truth, target, taught["unit"].to_numpy())
        if origin == "found" and np.mean(np.abs(own) < _UNDECIDED) > _MOST_UNDECIDED:
            continue
        if (strength := tells(own, truth == target, origin)) >= TOO_WELL[origin]:
            scorer = fit(view, looks[places], truth, target)
            scores = scorer.scores(looks)
            scores[places] = own
            yield Inferred.of(scorer, origin, pd.Series(scores, ids)), strength
