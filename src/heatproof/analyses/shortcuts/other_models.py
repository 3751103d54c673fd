"""The same candidates in the same images, shown to the other models of an audit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.stored import misfit, pack, unpack
from heatproof.analyses.shortcuts.testing import Candidate, Tested, put_to_test
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench


def model_names(benches: list[Bench]) -> list[str]:
    """Numbered where two are the same, as checkpoints of one architecture are."""
    names = [bench.model.details.name for bench in benches]
    return [f"{n} ({at + 1})" if names.count(n) > 1 else n for at, n in enumerate(names)]


def try_on_others(
    bench: Bench, others: Sequence[Cohort], tested: Sequence[Tested], findings: Findings
) -> None:
    """Fills in each one's `elsewhere`."""
    names = model_names([bench, *(other.bench for other in others)])[1:]
    tests, left_out = Counter(one.candidate.origin for one in tested), []
    for one in tested if others else ():
        origin, arrays, one.elsewhere = one.candidate.origin, pack(one.candidate)[1], {}
        for name, other in zip(names, others, strict=True):
            try:
                carried = _carried(one.candidate, arrays, bench, other)
            except UsageError as error:
                key = "bias_search" if origin == "content" else "shortcut_search"
                left_out.append((key, f"{name} was not tested: {error}"))
                continue
            again = put_to_test(other, carried, len(one.swaps), tests[origin])
            if not again.results.empty:
                one.elsewhere[name] = again
    for key, reason in dict.fromkeys(left_out):
        findings.omit(key, reason)


def _carried(
    candidate: Candidate, arrays: Mapping[str, np.ndarray], first: Bench, other: Cohort
) -> Candidate:
    # Models may number and spell their classes differently, but all match the data's labels.
    labels = {truth: label for label, truth in first.model.truths.items()}
    label = labels.get(candidate.target, first.model.classes[candidate.target])
    target, spec = other.bench.model.class_index(label), other.bench.loader.preprocessing.spec
    assert target is not None
    if reason := misfit(arrays, spec):
        raise UsageError(reason)
    cue, kept = unpack(arrays, spec)
    receivers = [other.scan(scan.name) for scan in candidate.groups.receivers]
    groups = replace(
        candidate.groups, carriers=kept.targets, controls=kept.sources, receivers=receivers
    )
    return replace(candidate, cue=cue, target=target, source=None, groups=groups)
