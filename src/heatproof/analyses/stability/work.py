"""Which samplings a run makes, and what it keeps of them."""

from collections.abc import Collection, Sequence
from functools import partial

import pandas as pd

from heatproof.analyses.stability import SOURCES, StabilityOptions
from heatproof.analyses.stability.cases import likely_forwards, store_cases, store_maps
from heatproof.analyses.stability.exports import export_consensus, export_samples
from heatproof.analyses.stability.first_cases import chosen_count, first_cases
from heatproof.analyses.stability.measuring import Measured, Sampling, measure
from heatproof.analyses.stability.moves import store_moves
from heatproof.analyses.stability.sampling import UnvariedError
from heatproof.analyses.stability.settling import until_settled
from heatproof.analyses.stability.stages import SameClassStage
from heatproof.analyses.stability.summary import summarise
from heatproof.data.masks.sources import Masks
from heatproof.errors import MethodError, UsageError
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import for_model
from heatproof.methods.protocol import Method
from heatproof.methods.registry import METHOD_NAMES, get_method
from heatproof.models.run.dropout import Dropout
from heatproof.report.words import Entry

_QUICK_IMAGES = 100
_QUICK_SHIFTS = 2
_FIRST_ROUND = 25
# Whoever gives one of these wants the samples themselves, and not only the answers.
_THOROUGH = {"vary", "dropout", "passes", "rule", "discard_dissent", "npz", "export"}
_AUTO_RATES = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
_AUTO_IMAGES = 40
_AUTO_SAME_CLASS = 0.95


def _samplings(
    options: StabilityOptions,
    benches: list[Bench],
    methods: Sequence[Method],
    rates: Collection[float | None],
    named: Collection[str],
) -> list[Sampling]:
    scope, several = benches[0].scope, len(benches) > 1
    usual = {"dropout": True, "input": not scope.only, "weights": several}
    sources = options.vary or [source for source, runs in usual.items() if runs]
    if "weights" in sources and not several:
        raise UsageError("--vary weights needs several trainings; give --weights once for each.")
    shifts = min(options.passes, _QUICK_SHIFTS) if scope.preset == "quick" else options.passes
    passes = {"dropout": options.passes, "input": shifts, "weights": 0}
    may_stop = scope.preset == "quick" and not (scope.only or scope.limit or _THOROUGH & {*named})
    return [
        Sampling(
            method,
            source,
            benches if source == "weights" else benches[:1],
            passes[source],
            scope.cap(_QUICK_IMAGES, _cost(method, source, method is methods[0])),
            rate,
            _FIRST_ROUND if may_stop and source == "dropout" else None,
        )
        for source in sources
        for method in methods
        for rate in (rates if source == "dropout" else [None])
    ]


def _cost(method: Method, source: str, is_first: bool) -> float:
    """A further method gets fewer images, but for shifts, which cost little and mostly decide."""
    if is_first:
        return method.forwards
    return max(1, method.forwards / 2) if source == "input" else 2 * method.forwards


def plan(
    options: StabilityOptions, bench: Bench, trainings: list[Bench], named: Collection[str]
) -> Plan:
    options = for_model(options, bench.network, named)
    samplings = _samplings(
        options, [bench, *trainings], options.method, [None] * len(options.dropout), named
    )
    forwards = likely_forwards(bench)
    for one in samplings:
        count = min(one.first_round or one.most, one.most)
        if one.method is options.method[0]:
            count += round(chosen_count(one.method) * (1 - count / max(1, len(bench.images))))
        forwards += one.samples * one.method.forwards * count
    most = {one.method.name: one.most for one in sorted(samplings, key=lambda one: one.most)}
    listed = ", ".join(f"{method.name} on {most[method.name]:,}" for method in options.method)
    sources = ", ".join(dict.fromkeys(one.source for one in samplings))
    return Plan(f"{listed} images, varying {sources}", forwards)


def run(
    options: StabilityOptions,
    bench: Bench,
    trainings: list[Bench],
    masks: Masks | None,
    verdict: Entry | None,
    named: Collection[str],
) -> Findings:
    options = for_model(options, bench.network, named)
    findings, methods = Findings(), list(options.method)
    advised = verdict.get("advised") if verdict and not bench.scope.only else None
    if advised and "method" not in named and get_method(advised) not in methods:
        methods.append(get_method(advised))
    no_consensus = bench.model.task.without_classes("The consensus")
    if no_consensus and "auto" in options.dropout:
        reason = bench.model.task.without_classes("--dropout auto")
        raise UsageError(f"{reason} Give a rate, such as 0.001.")
    automatic = _automatic_rate(bench, options.passes) if "auto" in options.dropout else None
    words = {"auto": automatic, "own": None}
    rates = dict.fromkeys(words[r] if isinstance(r, str) else r for r in options.dropout)
    lead = next((method for method in methods if method.name == advised), methods[0])
    first = first_cases(bench, lead)
    done: list[Measured] = []
    reasons = []
    samplings = _samplings(options, [bench, *trainings], methods, rates, named)
    # Those that may end early come last, as that depends on the shifts.
    for sampling in sorted(samplings, key=lambda one: bool(one.first_round)):
        chosen = first[first["chosen"] & (sampling.method is lead)]
        earlier = {one.sampling.source: one for one in _of_method(done, sampling.method)}
        measuring = partial(measure, options=options, masks=masks, chosen=chosen)
        try:
            done.append(until_settled(sampling, measuring, earlier.get("input")))
        except (MethodError, UnvariedError) as error:
            if isinstance(error, UnvariedError) and bench.scope.only:
                raise
            reasons.append(f"{sampling.method.name}: {error}")
    if not done:
        raise MethodError(reasons[0])
    for reason in dict.fromkeys(reasons):
        findings.omit("uncertainty", reason)
    done.sort(key=lambda one: SOURCES.index(one.sampling.source))
    of_first_source = [one for one in done if one.sampling.source == done[0].sampling.source]
    shown = next((one for one in of_first_source if one.sampling.method.name == advised), done[0])
    summarise(done, shown, verdict, findings)
    if no_consensus:
        findings.omit("consensus", no_consensus)
    else:
        store_cases(options, shown, first, findings)
    if len(left_out := _not_predicted(bench)):
        findings.tables["not_predicted"] = left_out
    target = bench.model.class_index(options.target)
    own = _of_method(done, shown.sampling.method)
    store_moves(own, first, target, findings)
    store_maps(own, first, [*methods, *_rated(verdict, methods)], target, masks, findings)
    firsts = {one.sampling.method.name: one.samples for one in reversed(of_first_source)}
    for method, samples in firsts.items() if options.export and not no_consensus else ():
        export_consensus(options, bench, method, samples, findings)
    for one in done if options.npz else ():
        export_samples(one, findings)
    return findings


def _of_method(done: list[Measured], method: Method) -> list[Measured]:
    return [one for one in done if one.sampling.method is method]


def _not_predicted(bench: Bench) -> pd.DataFrame:
    """The images that a limit or the preset left out, for a review to list."""
    selection, others = bench.corpus.selection, bench.other_splits
    names = set(selection.in_split) - set(bench.chosen)
    if others:
        splits = set(others.images["split"])
        listed = {name for name, item in selection.items.items() if item.split in splits}
        names |= listed - set(others.chosen)
    rows = [(name, selection.items[name].split) for name in sorted(names)]
    return pd.DataFrame(rows, columns=["id", "split"], dtype="str")


def _rated(verdict: Entry | None, known: Sequence[Method]) -> list[Method]:
    """Those that can be had by name: a user's function that an earlier command rated cannot."""
    names = (entry["method"] for entry in verdict["methods"]) if verdict else ()
    have = {method.name for method in known}
    return [get_method(name) for name in names if name in METHOD_NAMES and name not in have]


def _automatic_rate(bench: Bench, passes: int) -> float:
    """The largest rate at which 95% of passes keep their baseline's class, else the smallest."""
    images = bench.indexed(bench.sample(bench.predictions, _AUTO_IMAGES)["id"])
    for rate in _AUTO_RATES[:0:-1]:
        stage = SameClassStage(bench.loader, Dropout(rate, bench.scope.seed), passes)
        kept = bench.run(stage, images, f"Trying dropout {rate:g}").table().get("kept", ())
        if len(kept) and sum(kept) / (len(kept) * passes) >= _AUTO_SAME_CLASS:
            return rate
    return _AUTO_RATES[0]
