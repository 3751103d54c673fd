"""An attribute that an earlier run inferred, with the scores of any images."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.blind import Inferred, kept_as
from heatproof.analyses.shortcuts.attributes.embedded import EMBEDDING, WORDS, own_vectors
from heatproof.analyses.shortcuts.attributes.looks import looks_of
from heatproof.analyses.shortcuts.attributes.scorers import Scorer
from heatproof.errors import UsageError
from heatproof.evidence.attributes.attribute import Origin
from heatproof.evidence.attributes.results import AttributeShortcut
from heatproof.evidence.bench import Bench
from heatproof.evidence.image_text import image_vectors
from heatproof.models.load.image_text import open_image_text
from heatproof.store.folder import RunFolder


def restored(
    run: str | Path,
    row: AttributeShortcut,
    bench: Bench,
    ids: pd.Index,
    words_model: str | None = None,
) -> Inferred:
    """Images that the run scored keep their scores, so they need no model. If the model is not at
    hand, the others get none, unless they are most. Nothing is downloaded."""
    folder = RunFolder(Path(run).expanduser())
    with folder.reading():
        scorer = Scorer.restored(folder.arrays(kept_as(row.attribute)))
    hashes = bench.everything.set_index("id")["pixel_hash"].reindex(ids)
    scores = hashes.map(dict(zip(scorer.pixel_hashes, scorer.known, strict=True))).astype(float)
    new = ids[~hashes.isin(scorer.pixel_hashes)]
    try:
        if len(new):
            read, vectors = _vectors(scorer, bench, new, words_model)
            scores[read] = scorer.scores(vectors)
    except UsageError:
        if 2 * len(new) > len(ids):
            raise
    origin = cast(Origin, row.origin)
    found = Inferred.of(scorer, origin, scores.dropna(), row.attribute, row.description)
    return replace(found, asked=row.asked, caveats=tuple(row.caveats))


def _vectors(
    scorer: Scorer, bench: Bench, ids: pd.Index, words_model: str | None
) -> tuple[pd.Index, np.ndarray]:
    if scorer.view == WORDS:
        name, device = words_model or scorer.model, bench.network.device
        model = open_image_text(name, device, bench.terminal, may_download=False)
        if model.fingerprint != scorer.fingerprint:
            raise UsageError(f"it needs the weights of {scorer.model}. Give them as --words-model.")
        return image_vectors(bench, model, bench.indexed(ids))
    if scorer.view == EMBEDDING:
        if bench.fingerprint != scorer.fingerprint:
            raise UsageError("only that run's model can score new images. Give --examples again.")
        return own_vectors(bench, ids.to_series())
    read, looks = looks_of(bench, ids.to_series())
    if scorer.view not in looks or looks[scorer.view].shape[1] != len(scorer.weights):
        raise UsageError("it was inferred from another kind of image. Give images of that kind.")
    return read, looks[scorer.view]
