"""How the model does on each class in each group of an attribute."""

from collections import Counter
from itertools import product

import numpy as np

from heatproof.evidence.attributes.attribute import Attribute, Cases
from heatproof.evidence.attributes.links import Link
from heatproof.evidence.attributes.results import QUANTILES, Cell


def cells_of(attribute: Attribute, link: Link, cases: Cases) -> list[Cell]:
    """Each class by each group that the held-out images have, empty ones too."""
    target, groups = link.target, attribute.groups.cat.categories
    truth, codes = cases.true_classes(target), attribute.codes(cases.held_out.ids)
    linked = cases.learnt if link.in_training else cases.held_out
    pairs = zip(cases.true_classes(target, linked), attribute.codes(linked.ids), strict=True)
    counts, outputs = Counter(pairs), cases.outputs(target)
    merit, merits = cases.merits(target)

    def cell(place: int, group: int) -> Cell:
        own = np.flatnonzero((truth == place) & (codes == group))
        return Cell(
            class_=cases.class_names(target)[place],
            group=groups[group],
            with_value=bool(link.chosen[group]),
            images=len(own),
            link_images=counts[place, group],
            quantiles=np.quantile(outputs[own], QUANTILES).tolist() if len(own) else [],
            **{merit: float(merits[own].mean()) if len(own) else np.nan},
        )

    places = product(np.unique(truth[truth >= 0]), np.unique(codes[codes >= 0]))
    return [cell(*place) for place in places]
