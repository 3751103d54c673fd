"""Which groups of an attribute go with a class. The model has no part in this."""

from dataclasses import dataclass

import numpy as np

from heatproof.evidence.attributes import measures
from heatproof.evidence.attributes.attribute import NAMED, Attribute, Cases
from heatproof.evidence.attributes.results import Prevalence
from heatproof.stats import Estimate

# The least link or pull that counts, since enough images make anything significant.
LEAST = 0.6


def holds(figure: Estimate) -> bool:
    return figure.mean >= LEAST and figure.low > 0.5


@dataclass(frozen=True)
class Link:
    """For each group of the attribute: whether it is among the `chosen`, which go with the
    target, and its `rates` of the target."""

    target: int
    chosen: np.ndarray
    rates: np.ndarray
    strength: Estimate
    prevalence: Prevalence
    in_training: bool
    images: int


def links_of(attribute: Attribute, cases: Cases, tests: int) -> list[list[Link]]:
    """For each target that it can be tested for: the ways to divide the groups in two, strongest
    first. `tests` counts the attributes times the targets."""
    sources = [(cases.learnt, cases.learnt_in_training), (cases.held_out, False)]
    coded = [(attribute.codes(rows.ids), rows, in_training) for rows, in_training in sources]
    learnt, held_out = (codes[codes >= 0] for codes, _, _ in coded)
    if np.isin(held_out, learnt).sum() < len(held_out) / 2 and not attribute.stated:
        # Training says nothing of groups that it lacks, such as the sites of an external test.
        coded = coded[1:]
    found = []
    targets, given = cases.targets, None
    if attribute.stated:
        targets, given = cases.targets_named(attribute.stated[0]), attribute.stated[1]
    elif attribute.origin in NAMED and cases.exclusive and not cases.scale:
        targets, given = [0, 1] if len(cases.classes) == 2 else targets, ("high",)
    for target in targets:
        for codes, rows, in_training in coded:
            sides = [(codes >= 0) & (rows.truth[:, target] == side) for side in (1, 0)]
            if all(map(np.any, sides)) and np.ptp(codes[sides[0] | sides[1]]):
                groups = [(codes[side], rows.unit[side]) for side in sides]
                found.append(_links(attribute, target, groups, tests, in_training, given))
                break
    return found


def _links(
    attribute: Attribute,
    target: int,
    sides: list[tuple[np.ndarray, np.ndarray]],
    tests: int,
    in_training: bool,
    given: tuple[str, ...] | None,
) -> list[Link]:
    """`sides` are the groups and units of the target's images, and of the others. The `given`
    groups are chosen whichever way they lean."""
    kinds = attribute.groups.cat
    ours, theirs = (np.bincount(codes, minlength=len(kinds.categories)) for codes, _ in sides)
    overall, seen = ours.sum() / (ours + theirs).sum(), ours + theirs > 0
    rates = np.where(seen, ours / np.maximum(ours + theirs, 1), overall)
    counts = measures.effective_count(sides[0][1]), measures.effective_count(sides[1][1])
    places, images = np.arange(len(seen)), int((ours + theirs).sum())
    if given is not None:
        divisions = [(kinds.categories.isin(given), 1.0)]
    elif kinds.ordered:
        divisions = [(places >= cut, 1.0) for cut in places[seen][1:]]
    else:
        divisions = [(places == one, 1.0) for one in places[seen][: 1 if seen.sum() == 2 else None]]
        # Many small sites may each say little. The labels pick this division from all there are.
        if 1 < (rates > overall).sum() < seen.sum() - 1:
            divisions.append((rates > overall, 2.0 ** min(seen.sum() - 1, 500)))
    found = []
    for division, choices in divisions:
        leans = ours[division].sum() / ours.sum() >= theirs[division].sum() / theirs.sum()
        chosen = division if leans or given is not None else ~division
        shares = float(ours[chosen].sum() / ours.sum()), float(theirs[chosen].sum() / theirs.sum())
        strength = measures.link(shares, counts, tests * len(divisions) * choices)
        found.append(
            Link(target, chosen, rates, strength, Prevalence(*shares), in_training, images)
        )
    return sorted(found, key=lambda link: -link.strength.mean)
