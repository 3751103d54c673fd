"""Which built-in phrase, if any, says how two groups of images differ inside their classes."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.phrases import Phrases, classes_named
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.image_text import unit

# A phrase must tell the groups at this AUROC, and point so much along the step between them.
TELLS, _ALONG = 0.8, 0.15
# So many of the phrases that point most along it are compared.
_SHORTLIST = 4
# The thing is there at all if this share of its group is nearer its phrase than the neutral one.
_FEWEST_SHOWING = 0.25


@dataclass(frozen=True)
class Vocabulary:
    """A unit row of `things` for each of the `names`; and rows for the classes and diseases."""

    names: list[str]
    things: np.ndarray
    subjects: np.ndarray

    @staticmethod
    def of(phrases: Phrases) -> "Vocabulary":
        """A thing is a subject if it names a class, as the view does for a model of views."""
        subjects, things = phrases.landmarks
        classes = [name for name in phrases.bench.model.classes if len(name) > 1]  # Not "a".
        ends = (text.removeprefix(phrases.kind.neutral) for text in phrases.kind.phrases.values())
        is_class = np.array([bool(classes_named(end, classes)[0]) for end in ends])
        names = list(compress(phrases.kind.phrases, ~is_class))
        return Vocabulary(names, things[~is_class], np.vstack([subjects, things[is_class]]))

    def name_for(
        self, vectors: np.ndarray, groups: Comparison, least: float = _ALONG
    ) -> str | None:
        """What the marked images have, or lack.

        Any mark on an image raises the score of every phrase about marks, so it is not enough that
        a phrase tells the groups apart. It must fit better than every other, and than the subject.
        """
        if not groups.crossed:
            return None
        directions = np.vstack([self.things, self.subjects])
        along, scores = directions @ unit(_step(vectors, groups)), directions @ vectors.T
        shortlist = np.argsort(-np.abs(along))[:_SHORTLIST]
        # Each is turned so that the marked images score higher.
        areas = {
            at: groups.auroc(np.sign(along[at]) * scores[at], len(self.names)) for at in shortlist
        }
        best = max(areas, key=lambda at: abs(along[at]) * (areas[at].mean - 0.5))
        tells = areas[best].mean >= TELLS and areas[best].low > 0.5
        if best >= len(self.names) or not tells or abs(along[best]) < least:
            return None
        has_it = bool(along[best] > 0)
        if np.mean(scores[best, groups.kept][groups.marked == has_it] > 0) < _FEWEST_SHOWING:
            return None
        return self.names[best] if has_it else f"the absence of {self.names[best]}"


def _step(vectors: np.ndarray, groups: Comparison) -> np.ndarray:
    """From the other images to the marked ones of the same class, at any scale."""
    shares = groups.sizes[:, 1] / groups.sizes.sum(1)
    return (groups.marked - shares[groups.stratum]) @ vectors[groups.kept]


def inside_classes(phrases: Phrases, has: pd.Series) -> Comparison:
    """`has` says, by id, which images show a finding."""
    marked = has.astype(float).reindex(phrases.rows.index)
    classes = np.where(marked.notna(), phrases.rows["truth"], -1)
    units = pd.factorize(phrases.rows["unit"])[0]
    return Comparison.of((marked == 1).to_numpy(), classes, units)


def name_for(phrases: Phrases, has: pd.Series) -> str | None:
    return Vocabulary.of(phrases).name_for(phrases.vectors, inside_classes(phrases, has))
