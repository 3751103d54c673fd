"""Candidates through their trials, on the model that was searched and on any others."""

import math
from dataclasses import dataclass, field, replace

import pandas as pd

from heatproof.analyses.shortcuts.content.effects import Effect, paired_effect
from heatproof.analyses.shortcuts.content.trials import (
    Candidate,
    Trial,
    can_carry,
    plan_trials,
    run_trials,
)
from heatproof.analyses.shortcuts.several_models import label_of, model_names
from heatproof.errors import HeatproofError, UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench


@dataclass(frozen=True)
class Tested:
    """`results` has a row for each trial that could be run, under its position in `trials`."""

    candidate: Candidate
    trials: list[Trial]
    results: pd.DataFrame
    effect: Effect
    # By the name of each other model.
    elsewhere: dict[str, Effect] = field(default_factory=dict)

    @property
    def hosts(self) -> list[str]:
        return [self.trials[place].host.name for place in self.results.index]


def put_to_test(
    bench: Bench, others: list[Bench], candidates: list[Candidate], findings: Findings
) -> list[Tested]:
    if not candidates:
        return []
    trials = [plan_trials(candidate, bench.scope.seed) for candidate in candidates]
    tables = run_trials(bench, trials, "Testing patches")
    if any(results.empty for results in tables):
        raise HeatproofError("a patch could not be tested: the model fails on every image with it.")
    tested = [
        Tested(candidate, own, results, _effect(candidate, results, len(candidates)))
        for candidate, own, results in zip(candidates, trials, tables, strict=True)
    ]
    if unjudged := sum(math.isnan(one.effect.low) for one in tested):
        reason = f"{unjudged} of {len(tested)} candidates had too few test images or patients for"
        findings.omit("bias_search", f"{reason} any effect to be confirmed. Give more data.")
    for name, other in zip(model_names([bench, *others])[1:], others, strict=True):
        for reason in _test_elsewhere(bench, other, name, tested):
            findings.omit("bias_search", reason)
    return tested


def _effect(candidate: Candidate, results: pd.DataFrame, count: int) -> Effect:
    units = [candidate.hosts[place].unit for place in results.index]
    return paired_effect(results["after"], results["control"], units, count)


def _test_elsewhere(first: Bench, other: Bench, name: str, tested: list[Tested]) -> list[str]:
    """The same patches in the same images, shown to another model. Returns what was left out."""
    theirs, ours = other.model.details.preprocessing, first.model.details.preprocessing
    if not can_carry(ours, theirs):
        across = "a --transform" if theirs.transform or ours.transform else "such preprocessings"
        return [f"{name} was not tested: patches cannot be carried across {across}."]
    known, trials, lacking = [], [], {}
    for one in tested:
        wanted = label_of(first, one.candidate.target)
        try:
            target = other.model.class_index(wanted)
        except UsageError:
            lacking[wanted] = f"{name} was not tested for {wanted}, a class that it lacks."
            continue
        assert target is not None
        known.append(one)
        trials.append([replace(trial, target=target, alone=False) for trial in one.trials])
    for one, results in zip(known, run_trials(other, trials, f"Testing {name}"), strict=True):
        if not results.empty:
            one.elsewhere[name] = _effect(one.candidate, results, len(tested))
    return list(lacking.values())
