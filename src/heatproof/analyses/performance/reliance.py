"""How much a prediction rests on the image, and how much on the model's second input."""

from dataclasses import replace

import numpy as np

from heatproof.analyses.performance.results import Reliance, Shuffled
from heatproof.evidence.bench import Bench
from heatproof.evidence.predicting import PredictStage
from heatproof.seeds import derive_seed
from heatproof.stats import mean_interval

_MOST_CASES = 500
SHUFFLES = 3


def cases(bench: Bench) -> int:
    return 0 if bench.network.extra is None else min(len(bench.images), _MOST_CASES)


def reliance(bench: Bench) -> Reliance | None:
    """One case's image with another's values is both shuffles: of the values for the first case,
    and of the image for the second."""
    if not cases(bench) or len(bench.predictions) < 2:
        return None
    rows = bench.sample_at_random(bench.predictions, _MOST_CASES)
    rows = rows.iloc[np.argsort([derive_seed(bench.scope.seed, name) for name in rows["id"]])]
    images, count = bench.indexed(rows["id"]), len(rows)
    steps = range(1, min(SHUFFLES, count - 1) + 1)
    pairs = np.array([(own, (own + step) % count) for step in steps for own in range(count)])
    mixed = [replace(images[own], extra=images[other].extra) for own, other in pairs]
    records = dict(bench.run(PredictStage(bench.loader), mixed, "Shuffling the inputs"))
    if not records:
        return None
    has_classes = bench.model.task.has_classes
    output, before = ("probabilities", "confidence") if has_classes else ("value", "value")
    pairs, after = pairs[list(records)], np.stack([r[output] for r in records.values()])
    truth, predicted = rows["truth"].to_numpy(), rows["predicted"].to_numpy()
    judged = (truth >= 0) & has_classes

    def without(kept: np.ndarray) -> Shuffled:
        """`kept` is the case whose other input stays."""
        moved = after[np.arange(len(after)), predicted[kept]] - rows[before].to_numpy()[kept]
        change = mean_interval(np.abs(moved), rows["unit"].to_numpy()[kept])
        change = change.within(0, 1 if has_classes else np.inf)
        right = (after.argmax(1) == truth[kept])[judged[kept]]
        return Shuffled(change.mean, change.low, change.high, right.mean() if len(right) else None)

    right = (truth == predicted)[judged]
    accuracy = right.mean() if len(right) else None
    return Reliance(count, accuracy, inputs=without(pairs[:, 0]), image=without(pairs[:, 1]))
