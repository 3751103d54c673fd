"""A name for a group of patches: what they have, and the random patches of their test lack."""

from contextlib import suppress

import numpy as np

from heatproof.analyses.shortcuts.attributes.naming import Vocabulary
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.pictures import patch_and_control
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.errors import ImageError
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.image_text import picture_vectors

_PATCHES = 12


def name_for_patches(phrases: Phrases, cohort: Cohort, one: Tested) -> str | None:
    pairs = []
    for place in one.results.drop_duplicates("donor").index[:_PATCHES]:
        with suppress(ImageError):  # A file has gone since it was tested.
            pairs.append(patch_and_control(cohort, one, one.swaps[place]()))
    if not pairs:
        return None
    vectors = picture_vectors(phrases.bench, phrases.model, [own for pair in pairs for own in pair])
    places = np.arange(len(vectors))
    groups = Comparison.of(places % 2 == 0, np.zeros_like(places), places)
    return Vocabulary.of(phrases).name_for(vectors, groups)
