"""What differs between two sets: the predicted classes, a column, a phrase, a file fact."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from heatproof.data.items import COLUMN
from heatproof.evidence.attributes import measures
from heatproof.evidence.attributes.attribute import Attribute, Cases, Labelled
from heatproof.evidence.attributes.files import file_attributes
from heatproof.evidence.attributes.grouping import groups_of
from heatproof.evidence.attributes.links import holds, links_of
from heatproof.evidence.shift.results import Contrast
from heatproof.evidence.shift.sides import PHRASE

# A class's share must change by this factor, and by this much of all the images.
_LEAST_RATIO, _LEAST_CHANGE = 1.25, 0.02
_MOST_SHOWN = 5


def class_contrasts(
    predicted: pd.Series, is_new: np.ndarray, counts: tuple[float, float], tests: float
) -> list[Contrast]:
    """The classes that are predicted clearly more or less often, the largest rise first.
    `counts` are the new images' and the reference's worth in unrelated ones."""
    shares = pd.crosstab(predicted.to_numpy(), is_new, normalize="columns")
    tests *= len(shares) if len(shares) > 2 else 1
    found = []
    for name, (before, now) in zip(shares.index, shares.to_numpy().tolist(), strict=True):
        link, (less, more) = measures.link((now, before), counts, tests), sorted([before, now])
        is_material = more >= max(_LEAST_RATIO * less, less + _LEAST_CHANGE)
        if is_material and not link.low <= 0.5 <= link.high:
            found.append(Contrast("predicted", before, now, target=str(name)))
    found.sort(key=lambda one: one.reference - one.new)
    return found[: 1 if len(shares) == 2 else _MOST_SHOWN]


def own_attributes(rows: pd.DataFrame) -> list[Attribute]:
    """The columns, phrases and files' facts that the rows of both sides hold."""
    found, by_id = [], rows.set_index("id")
    for name in by_id.columns:
        if name.startswith(COLUMN):
            groups = groups_of(by_id[name].astype(object).fillna(""), by_id["unit"])
            found.append(Attribute(name.removeprefix(COLUMN), "column", groups))
        elif name.startswith(PHRASE):
            scores = by_id[name].dropna()
            groups = (scores > scores.median()).map({True: "high", False: "low"})
            found.append(Attribute(name.split(":", 2)[2], "words", groups))
    return [*found, *(file_attributes(rows) if "format" in rows else [])]


def attribute_contrasts(
    attributes: Sequence[Attribute], rows: pd.DataFrame, is_new: np.ndarray
) -> list[Contrast]:
    """Those that go with the side as a shortcut goes with a label, the strongest first."""
    truth = np.stack([~is_new, is_new], 1)
    sides = Labelled.of(rows, truth)
    cases = Cases(sides, truth, truth, ("reference", "new"), True, 1, sides, False)
    found = [
        (links[0], attribute)
        for attribute in attributes
        for links in links_of(attribute, cases, len(attributes))
        if holds(links[0].strength)
    ]
    found.sort(key=lambda one: -one[0].strength.mean)
    return [
        Contrast(
            attribute.origin,
            link.prevalence.source if link.target else link.prevalence.target,
            link.prevalence.target if link.target else link.prevalence.source,
            attribute.name,
            attribute.groups.cat.categories[link.chosen].tolist(),
        )
        for link, attribute in found[:_MOST_SHOWN]
    ]
