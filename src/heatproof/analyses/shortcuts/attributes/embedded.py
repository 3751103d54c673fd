"""A sample of the images as vectors, in which any direction is an attribute."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.blind import Inferred
from heatproof.analyses.shortcuts.attributes.looks import looks_of
from heatproof.analyses.shortcuts.attributes.scorers import Scorer, natural_cut
from heatproof.data.splits import TRAIN
from heatproof.evidence.attributes.attribute import Origin
from heatproof.evidence.bench import Bench

# The views of a `Scorer` that need a model: one of images and text, or the audited one.
WORDS, EMBEDDING = "words", "embedding"
# A network pools a few thin lines away, so this view of the looks stands beside its embedding.
BESIDE = "fine-marks"
_TRAINING_IMAGES = {"quick": 128, "full": 1000}
_QUICK_HELD_OUT = 500


def sample_to_embed(bench: Bench) -> pd.DataFrame:
    """Labelled rows of `everything`, with `taught` for those of the training split."""
    held_out = bench.sample(bench.images.query("truth >= 0"), bench.scope.cap(_QUICK_HELD_OUT))
    rows = bench.everything.query("truth >= 0")
    training = rows[(rows["split"] == TRAIN) & ~rows["unit"].isin(held_out["unit"])]
    taught = bench.sample(training, _TRAINING_IMAGES[bench.scope.preset])
    return pd.concat([taught.assign(taught=True), held_out.assign(taught=False)], ignore_index=True)


def own_vectors(bench: Bench, ids: pd.Series) -> tuple[pd.Index, np.ndarray]:
    """Of the images that have them: the audited model's embedding, then the looks `BESIDE` it."""
    read, looks = looks_of(bench, ids)
    vectors = np.hstack([bench.embeddings(read.to_frame(name="id")), looks[BESIDE]])
    known = np.isfinite(vectors).all(1)
    return read[known], vectors[known]


@dataclass(frozen=True, eq=False)
class Embedded:
    """`rows` are those of `sample_to_embed`, by id. `vectors` are theirs, as `scorer` makes them
    standard."""

    rows: pd.DataFrame
    vectors: np.ndarray
    scorer: Scorer

    def attribute(
        self,
        name: str,
        direction: np.ndarray,
        description: str = "",
        origin: Origin = "words",
        left_out: Collection[str] = (),
    ) -> Inferred:
        """Its two groups are parted without the labels. Images that are `left_out` get no score."""
        scores = pd.Series(self.vectors @ direction, self.rows.index, dtype=float)
        scores[scores.index.isin(left_out)] = np.nan
        cut = natural_cut(scores.dropna().to_numpy())
        scorer = replace(
            self.scorer,
            weights=direction,
            offset=-cut,
            pixel_hashes=self.rows["pixel_hash"].to_numpy(str),
            known=scores.to_numpy() - cut,
        )
        return Inferred.of(scorer, origin, scores.dropna() - cut, name, description)
