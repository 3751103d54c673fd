"""A few example images as an attribute: an image's nearness to their mean, less that to the data's.

Examples of one class point along that class, and then link and pull follow by themselves. So the
means of their classes are taken out where they have several. Otherwise the images must bear them
out, by falling into two clear groups inside the classes.
"""

from dataclasses import replace

import numpy as np

from heatproof.analyses.shortcuts.attributes.blind import Inferred
from heatproof.analyses.shortcuts.attributes.embedded import (
    BESIDE,
    EMBEDDING,
    Embedded,
    own_vectors,
    sample_to_embed,
)
from heatproof.analyses.shortcuts.attributes.example_files import Examples
from heatproof.analyses.shortcuts.attributes.looks import looks
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.attributes.scorers import Scorer, natural_cut, splits_classes
from heatproof.errors import HeatproofError
from heatproof.evidence.bench import Bench
from heatproof.evidence.image_text import image_vectors, unit
from heatproof.evidence.predicting import PredictStage

_ROUNDS = 3
_DRAWS, _BY_CHANCE = 200, 0.2
# Examples in a larger share of the images than this are only usual, as those with no mark are.
_COMMONEST = 0.55


def examples_attribute(
    name: str, examples: Examples, bench: Bench, phrases: Phrases | None
) -> Inferred:
    """Without `phrases`, in the audited model's own embedding."""
    if phrases:
        space: Embedded = phrases
        parts = [image_vectors(bench, phrases.model, examples.images, examples.loader)[1]]
    else:
        space, parts = _own_space(bench), _own_parts(examples, bench)
    if len(parts[0]) < len(examples.images):
        raise HeatproofError(f"a model fails on an image in {examples.name}. Give other examples.")
    classes, copies = examples.in_data(bench)
    others = ~space.rows.index.isin(copies)
    if not others.any():
        raise HeatproofError(f"every image is related to one in {examples.name}. Give fewer.")
    direction, caveats = shared_direction(
        space.scorer.standard(np.hstack(parts)),
        classes,
        space.vectors[others],
        space.rows["truth"].to_numpy()[others],
        [part.shape[1] for part in parts],
    )
    attribute = space.attribute(name, direction, origin="examples", left_out=copies)
    return replace(attribute, asked=True, caveats=caveats)


def shared_direction(
    examples: np.ndarray,
    classes: np.ndarray,
    vectors: np.ndarray,
    truth: np.ndarray,
    widths: list[int],
) -> tuple[np.ndarray, tuple[str, ...]]:
    """With its caveats. A vector is made of parts of these `widths`, which count equally."""
    parts = np.repeat(np.arange(len(widths)), widths)

    def balanced(direction: np.ndarray) -> np.ndarray:
        spreads = [(vectors @ np.where(parts == at, direction, 0)).std() for at in set(parts)]
        return direction / np.where(np.array(spreads) > 0, spreads, np.inf)[parts]

    means = {one: vectors[truth == one].mean(0) for one in np.unique(truth)}
    known = [one for one in np.unique(classes) if one in means]
    if len(known) > 1:
        first = np.mean([examples[classes == one].mean(0) - means[one] for one in known], 0)
    else:
        first = examples.mean(0) - vectors.mean(0)
    first = balanced(first)
    residuals = vectors - np.stack([means[one] for one in truth])
    # Clear groups may show in one part only, which the others would blur.
    for seen in (parts == at for at in set(parts)):
        sharper = np.where(seen, first, 0)
        for _ in range(_ROUNDS):
            scores = vectors @ sharper
            sharper = balanced(np.where(seen, residuals.T @ (scores > natural_cut(scores)), 0))
        # The examples gave only its start, so they can be held against it.
        scores = vectors @ sharper
        cut = natural_cut(scores)
        stand_out = (examples @ sharper > cut).all() and np.mean(scores > cut) <= _COMMONEST
        if stand_out and splits_classes(scores, truth):
            return sharper, ()
    if len(known) < 2:
        return first, ("one_class",)
    ours = np.stack(
        [row - means[c] for row, c in zip(examples, classes, strict=True) if c in means]
    )
    return first, () if _are_alike(ours, residuals, parts) else ("unlike",)


def _are_alike(examples: np.ndarray, others: np.ndarray, parts: np.ndarray) -> bool:
    """Whether they point the same way, more than as many of the `others` do by chance. Any few
    images give a direction, and a model may follow that one too."""
    draws = np.random.default_rng(0).integers(len(others), size=(_DRAWS, len(examples)))
    total = np.zeros(_DRAWS + 1)
    for part in set(parts):
        ours, theirs = unit(examples[:, parts == part]), unit(others[:, parts == part])
        lengths = np.array([np.linalg.norm(o.sum(0)) for o in (ours, *(theirs[d] for d in draws))])
        total += (lengths - lengths.mean()) / (lengths.std() or 1)
    return bool(np.mean(total[1:] >= total[0]) <= _BY_CHANCE)


def _own_space(bench: Bench) -> Embedded:
    rows = sample_to_embed(bench)
    ids, vectors = own_vectors(bench, rows["id"])
    scorer = replace(Scorer.standardising(EMBEDDING, vectors), fingerprint=bench.fingerprint)
    return Embedded(rows.set_index("id").loc[ids], scorer.standard(vectors), scorer)


def _own_parts(examples: Examples, bench: Bench) -> list[np.ndarray]:
    """As `own_vectors` joins them."""
    records = dict(bench.run(PredictStage(examples.loader), examples.images, "Predicting"))
    marks = [looks(examples.loader.pixels(image))[BESIDE] for image in examples.images]
    return [np.array([records[place]["embedding"] for place in sorted(records)]), np.array(marks)]
