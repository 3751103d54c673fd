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

_SWAPS = 16


def name_for_patches(phrases: Phrases, cohort: Cohort, one: Tested) -> str | None:
    """A group may have few patches, but each swap has a control of its own."""
    patches, controls = {}, []
    for place in one.results.index[:_SWAPS]:
        with suppress(ImageError):  # A file has gone since it was tested.
            swap = one.swaps[place]()
            patches[swap.donor], control = patch_and_control(cohort, one, swap)
            controls.append(control)
    if not patches:
        return None
    vectors = picture_vectors(phrases.bench, phrases.model, [*patches.values(), *controls])
    places = np.arange(len(vectors))
    groups = Comparison.of(places < len(patches), np.zeros_like(places), places)
    return Vocabulary.of(phrases).name_for(vectors, groups)
