"""Telling the models of one audit apart, and carrying a class from one to another."""

from heatproof.evidence.bench import Bench


def model_names(benches: list[Bench]) -> list[str]:
    """Numbered where two are the same, as checkpoints of one architecture are."""
    names = [bench.model.details.name for bench in benches]
    return [f"{n} ({at + 1})" if names.count(n) > 1 else n for at, n in enumerate(names)]


def label_of(bench: Bench, index: int) -> str:
    """Models may number and spell their classes differently, but all match the data's labels."""
    labels = {truth: label for label, truth in bench.model.truths.items()}
    return labels.get(index, bench.model.classes[index])
