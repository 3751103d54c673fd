"""A phrase as an attribute: an image's nearness to it, less that to a neutral phrase."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from heatproof.analyses.shortcuts.attributes.blind import Inferred
from heatproof.analyses.shortcuts.attributes.embedded import WORDS, Embedded, sample_to_embed
from heatproof.analyses.shortcuts.attributes.scorers import Scorer, splits_classes
from heatproof.analyses.shortcuts.attributes.vocabulary import Kind, kind_of
from heatproof.evidence.attributes.testing import FEWEST
from heatproof.evidence.bench import Bench
from heatproof.evidence.image_text import image_vectors, text_vectors, unit
from heatproof.models.load.image_text import ImageTextModel
from heatproof.stats import auroc

# A phrase names the subject if it points so much the same way as a class's name or one of these,
# and more than as any phrase of the vocabulary.
_DISEASES = ("a disease", "a tumour", "a mass", "a lesion", "a cyst", "cancer", "an infection")
_SAME_WAY = 0.5
# A score that tells a held-out class at this AUROC is that class, unless it splits the classes.
_ALL_BUT_LABEL = 0.95
_MOST_CLASSES = 20
_SHORTEST_WORD = 4


@dataclass(frozen=True, eq=False)
class Phrases(Embedded):
    """The sample in the space of a model of images and text. Its vectors have unit length."""

    bench: Bench
    model: ImageTextModel

    @staticmethod
    def of(bench: Bench, model: ImageTextModel) -> "Phrases":
        rows = sample_to_embed(bench).set_index("id")
        ids, vectors = image_vectors(bench, model, bench.indexed(rows.index))
        zeros = np.zeros(vectors.shape[1])
        scorer = Scorer(WORDS, zeros, zeros + 1, zeros, 0, model.name, model.fingerprint)
        return Phrases(rows.loc[ids], vectors, scorer, bench, model)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        return text_vectors(self.bench, self.model, texts)

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.vectors, self.texts)

    def asked(self, phrase: str) -> Inferred:
        """The user's own. A class that it names, as "dogs on grass" does, is taken out of it."""
        named, rest = classes_named(phrase, self.bench.model.classes)
        beside = self._with(" and ".join(named)) if named and rest else self.kind.neutral
        own, neutral = self.texts([self._with(phrase), beside])
        direction = own - neutral
        attribute = self.attribute(phrase, direction)
        scores = self.vectors @ direction
        splits = splits_classes(scores, self.rows["truth"].to_numpy())
        caveats = []
        if not self.model.can_read(phrase):
            caveats.append("unread")
        elif (
            (named and not rest)
            or self._names_subject(direction)
            or (not splits and self._tells_label(scores))
        ):
            caveats.append("label")
        elif np.sort(scores)[-FEWEST:][0] < (-1 if splits else 1) * scores.std():
            # Clear groups speak for it, unless even the higher lies nearer the neutral phrase.
            caveats.append("absent")
        if self.model.is_too_long(self._with(phrase)):
            caveats.append("cut")
        return replace(attribute, asked=True, caveats=tuple(caveats))

    def _with(self, phrase: str) -> str:
        return f"{self.kind.neutral} with {phrase}"

    def _names_subject(self, direction: np.ndarray) -> bool:
        subjects, things = (float((own @ unit(direction)).max(initial=0)) for own in self.landmarks)
        return subjects >= max(things, _SAME_WAY)

    @cached_property
    def landmarks(self) -> list[np.ndarray]:
        """The directions of what is the subject, and of what is not."""
        commonest = self.rows["truth"].value_counts().index[:_MOST_CLASSES]
        names = [_spoken(self.bench.model.classes[truth]) for truth in commonest]
        names += _DISEASES if self.kind.name != "photo" else ()
        texts = [self.kind.neutral, *map(self._with, names), *self.kind.phrases.values()]
        vectors = self.texts(texts)
        return np.split(unit(vectors[1:] - vectors[0]), [len(names)])

    def _tells_label(self, scores: np.ndarray) -> bool:
        held_out = ~self.rows["taught"].to_numpy()
        truth = self.rows["truth"].to_numpy()[held_out]
        areas = (auroc(scores[held_out], truth == one).mean for one in np.unique(truth))
        return any(area >= _ALL_BUT_LABEL for area in areas)


def _spoken(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def classes_named(phrase: str, classes: Sequence[str]) -> tuple[list[str], bool]:
    """Those that the phrase names; and whether it says anything more."""
    rest, named = _spoken(phrase), []
    for name in filter(None, map(_spoken, classes)):
        rest, count = re.subn(rf"\b{re.escape(name)}(e?s)?\b", "", rest)
        named += [name] if count else []
    return named, any(len(word) >= _SHORTEST_WORD for word in rest.split())
