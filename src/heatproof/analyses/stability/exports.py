"""Files for other tools: the consensus and its regions (`--export`), and the samples (`--npz`)."""

from collections.abc import Sequence
from functools import lru_cache, partial

import torch
from torch import Tensor

from heatproof.analyses.stability import StabilityOptions
from heatproof.analyses.stability.measuring import Measured, StoredSamples, label_of
from heatproof.analyses.stability.regions import KINDS
from heatproof.analyses.stability.rules import Consensus
from heatproof.analyses.stability.stages import heatmaps, joined, sample_set
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.evidence.exports import export
from heatproof.runner.runner import Stored
from heatproof.store.folder import file_name, file_path, npz


def export_consensus(
    options: StabilityOptions,
    bench: Bench,
    method: str,
    samples: StoredSamples,
    findings: Findings,
) -> None:
    """By the first rule, as the case browser shows it."""
    truths = bench.everything.set_index("id")["truth"]

    @lru_cache(1)  # An image's three files are written one after another.
    def consensus(name: str) -> Consensus | None:
        drawn = sample_set(samples[name], bench.loader.preprocessing.size)
        return drawn.consensus(label_of(truths[name]), options.rule[0], options.discard_dissent)

    def draw(name: str, kind: str) -> Tensor | None:
        if (result := consensus(name)) is None:
            return None
        if kind not in KINDS:
            return result.heatmap
        labels = torch.zeros(result.heatmap.shape, dtype=torch.uint8)
        # Their sum, 3, is the overlap.
        for label, group in ((1, "agree"), (2, "dissent")):
            if f"{kind}_{group}" in result.regions:
                labels += result.regions[f"{kind}_{group}"].byte() * label
        return labels

    kinds = {
        f"{method}-{kind}": {name: partial(draw, name, kind) for name in samples}
        for kind in ("consensus", *KINDS)
    }
    export(bench, kinds, findings)


def export_samples(measured: Measured, findings: Findings) -> None:
    sampling = measured.sampling
    home = file_name(f"{sampling.method.name}-{sampling.name}")
    for name, stored in measured.samples.items():
        path = f"samples/{home}/{file_path(name)}.npz"
        findings.files[path] = partial(_numbers, stored, sampling.bench.loader.preprocessing.size)


def _numbers(stored: Sequence[Stored], size: tuple[int, ...]) -> bytes:
    record = joined([one.read() for one in stored])
    outputs = {name: kept for name, kept in record.items() if name in ("probabilities", "values")}
    return npz({"heatmaps": heatmaps(record, size).numpy(), **outputs})
