"""The test for new data: are these images clearly and materially unlike the reference's?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from heatproof.evidence.attributes import measures
from heatproof.evidence.attributes.attribute import Attribute
from heatproof.evidence.attributes.links import LEAST, holds
from heatproof.evidence.shift.contrasts import (
    attribute_contrasts,
    class_contrasts,
    own_attributes,
)
from heatproof.evidence.shift.results import FEWEST, Shift, Sign
from heatproof.evidence.shift.sides import Side
from heatproof.stats import folds_by_unit

_FOLDS = 5
# The signs share one level. The probe's is stricter, since its folds learn from each other and so
# its figures vary more than those of a fixed score.
_TESTS, _PROBE_TESTS = 4, 25
# A part of the new images stands out if so many more of them lie in the reference's top share.
_TOP, _LEAST_PART = 0.05, 0.05
_TYPICAL = 5


def find_shift(reference: Side, new: Side, attributes: Sequence[Attribute] | None = None) -> Shift:
    """`attributes` are by id, for two sides of one data set. By default, the rows' own."""
    fresh = ~new.is_in(reference)
    # Images that both sides have would hide a shift of the others.
    new = new.sample(fresh if new.rows["unit"][fresh].nunique() >= FEWEST else True)
    reference = reference.sample()
    has_embeddings = reference.embeddings is not None and new.embeddings is not None
    found = Shift("too_few", len(reference.rows), len(new.rows), has_embeddings)
    if min(side.rows["unit"].nunique() for side in (reference, new)) < _FOLDS:
        return found

    rows = pd.concat([reference.rows, new.rows], join="inner", ignore_index=True)
    is_new = rows.index.to_numpy() >= len(reference.rows)
    unit = _units(rows, is_new)
    counts = measures.effective_count(unit[is_new]), measures.effective_count(unit[~is_new])
    signs: dict[Sign, bool] = {}
    if reference.embeddings is not None and new.embeddings is not None:
        embeddings = np.concatenate([reference.embeddings, new.embeddings])
        found = _with_probe(found, embeddings, rows["id"], is_new, unit, counts)
    if found.probe and found.part:
        signs["probe"] = holds(found.probe)
        signs["part"] = not signs["probe"] and found.part.low > 0 and found.part.mean >= _LEAST_PART
    classes = []
    if "log_odds" in rows:
        both = measures.Comparison.of(is_new, np.zeros(len(rows), int), unit)
        sure = both.auroc(rows["log_odds"].to_numpy(float), _TESTS)
        classes = class_contrasts(rows["predicted"], is_new, counts, _TESTS)
        signs["confidence"] = holds(sure) or (sure.mean <= 1 - LEAST and sure.high < 0.5)
        signs["mix"] = bool(classes)
        found = replace(found, confidence=sure)

    rows = rows.assign(unit=unit)
    if attributes is None:
        # Two runs may use the same file names.
        rows = rows.assign(id=rows.index.astype(str))
        attributes = own_attributes(rows)
    shown = [sign for sign, is_shown in signs.items() if is_shown]
    if not {"probe", "part"} & set(shown):
        found = replace(found, typical_reference=[], typical_new=[])
    return replace(
        found,
        verdict="shifted" if shown else "alike" if min(counts) >= FEWEST and signs else "too_few",
        signs=shown,
        contrasts=[*attribute_contrasts(attributes, rows, is_new), *classes],
    )


def _units(rows: pd.DataFrame, is_new: np.ndarray) -> np.ndarray:
    """Numbers that also join a patient or an image that is on both sides."""
    ties = [2 * pd.factorize(rows["unit"])[0] + is_new]
    ties += [pd.factorize(rows[name])[0] for name in ("pixel_hash", "group") if name in rows]
    places = pd.Series(np.arange(len(rows)))
    firsts = [np.where(tie < 0, places, places.groupby(tie).transform("first")) for tie in ties]
    edges = np.tile(places, len(ties)), np.concatenate(firsts)
    graph = sparse.coo_array((np.ones(len(edges[0])), edges), shape=(len(rows), len(rows)))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _with_probe(
    found: Shift,
    embeddings: np.ndarray,
    ids: pd.Series,
    is_new: np.ndarray,
    unit: np.ndarray,
    counts: tuple[float, float],
) -> Shift:
    # They are slow to import.
    from sklearn.linear_model import RidgeClassifier
    from sklearn.preprocessing import StandardScaler

    x, fold = StandardScaler().fit_transform(embeddings), folds_by_unit(unit, is_new, _FOLDS)
    scores = np.zeros(len(x))
    for held in (fold == one for one in np.unique(fold)):
        if len(set(is_new[~held])) < 2:
            return found
        probe = RidgeClassifier(alpha=x.shape[1], class_weight="balanced")
        scores[held] = probe.fit(x[~held], is_new[~held]).decision_function(x[held])
    top = scores > np.quantile(scores[~is_new], 1 - _TOP)
    shares = float(top[is_new].mean()), float(top[~is_new].mean())
    ranked = pd.DataFrame({"id": ids, "unit": unit, "is_new": is_new}).iloc[np.argsort(scores)]
    ends = ranked[~ranked["is_new"]], ranked[ranked["is_new"]].iloc[::-1]
    typical = [end.drop_duplicates("unit")["id"].head(_TYPICAL).tolist() for end in ends]
    return replace(
        found,
        probe=measures.Comparison.of(is_new, fold, unit).auroc(scores, _PROBE_TESTS),
        part=measures.link(shares, counts, _PROBE_TESTS).rescaled(2, -1),
        typical_reference=typical[0],
        typical_new=typical[1],
    )
