"""Which methods get which tests, from the mosaics to the verdict."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from heatproof.analyses.focus import (
    FocusOptions,
    by_class,
    costly,
    examples,
    faithfulness,
    localisation,
)
from heatproof.analyses.focus.controls import is_slow
from heatproof.analyses.focus.faults import gravest
from heatproof.analyses.focus.rating import rate
from heatproof.analyses.focus.results import (
    FocusResults,
)
from heatproof.analyses.focus.scoring import MosaicCounts
from heatproof.analyses.focus.verdict import judge, outclassed, ruled_out
from heatproof.data.masks.sources import Masks
from heatproof.errors import MethodError
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import for_model
from heatproof.evidence.mosaics.dealing import Mosaic, build_mosaics, target_classes
from heatproof.evidence.mosaics.stage import mosaic_job
from heatproof.methods.gradient_cams import in_families
from heatproof.methods.protocol import Method
from heatproof.methods.registry import METHOD_NAMES, default_method

_PER_CLASS = 100
_QUICK_MOSAICS = 120
_EXAMPLES = 5
_NO_MOSAICS = (
    "mosaics need labels, with two distinct images of a target class and two of other classes. "
    "Give class folders or a label file."
)
_SKIPPED = "not tested, since it is slow and had failed another test. Name it with --method."

# With the methods that could serve the model.
Judged = tuple[FocusResults, Sequence[Method], Findings]


def _pool(images: pd.DataFrame) -> pd.DataFrame:
    """Labelled images, one of each set of copies."""
    return images[images["truth"] >= 0].drop_duplicates("copy_set").reset_index(drop=True)


def _negatives(bench: Bench) -> list[str]:
    wanted = bench.model.task.absences
    return [label for label, index in bench.model.truths.items() if index in wanted]


def obstacle(options: FocusOptions, bench: Bench) -> str | None:
    if reason := bench.model.task.without_class_maps("Focus"):
        advice = "With --masks, the methods are rated on those."
        return f"{reason} {advice}" if options.masks is None else None
    possible = target_classes(_pool(bench.even.images)["label"].tolist(), _negatives(bench))
    return None if possible or options.masks is not None else _NO_MOSAICS


def _size(options: FocusOptions, bench: Bench, pool: pd.DataFrame) -> tuple[int, int]:
    """Mosaics for each class, and in all."""
    classes = len(target_classes(pool["label"].tolist(), _negatives(bench)))
    if options.mosaics_per_class or bench.scope.preset == "full" or not classes:
        per_class = options.mosaics_per_class or _PER_CLASS
        return per_class, per_class * classes
    per_class = min(_PER_CLASS, max(1, _QUICK_MOSAICS // classes))
    return per_class, min(_QUICK_MOSAICS, per_class * classes)


def run(
    options: FocusOptions, bench: Bench, masks: Masks | None, named: Collection[str]
) -> Findings:
    options, bench = for_model(options, bench.network, named), bench.even
    findings, pool = Findings(), _pool(bench.predictions)
    if reason := bench.model.task.without_class_maps("Focus"):
        findings.omit("focus", reason)
        findings.omit("faithfulness", str(bench.model.task.without_class_maps("Faithfulness")))
        on_masks = localisation.run(bench, options.method, masks, findings)
        findings.summary |= vars(FocusResults(None, None, None, on_masks or None))
        if on_masks:
            examples.run(bench, options.method, masks, None, findings)
        return findings
    per_class, total = _size(options, bench, pool)
    labels, seed = pool["label"].tolist(), bench.scope.seed
    mosaics = build_mosaics(labels, per_class, seed, _negatives(bench), total) if total else []
    judged = partial(_judged, options, bench, pool, mosaics, masks, _spares(bench, named))
    put_off = _put_off(options, bench, named, total)
    found, methods, findings = (
        put_off and _without(put_off, options, bench, pool, mosaics, judged)
    ) or judged(options.method)
    if total and "method" not in named and not bench.scope.only:
        rated = [method.name for method in options.method]
        unrated = ", ".join(name for name in METHOD_NAMES if name not in rated)
        findings.omit("focus", f"{unrated}: not rated, to save time. Name them with --method.")
    if found.verdict or found.localisation:
        fault = gravest(found)
        examples.run(bench, methods, masks, fault.subject[1] if fault else None, findings)
    findings.summary |= vars(found)
    return findings


def _spares(bench: Bench, named: Collection[str]) -> bool:
    return bench.scope.preset == "quick" and "method" not in named


def _put_off(
    options: FocusOptions, bench: Bench, named: Collection[str], total: int
) -> list[Method]:
    """The costly methods, which wait for the verdict on the others. Masks ask a second question,
    on which Focus says nothing; and the method that `explain` draws must have its verdict."""
    asked = options.masks is not None or options.mosaics_per_class or options.slow_mosaics
    if asked or not _spares(bench, named) or total < costly.TRIED.stop:
        return []
    usual = default_method(bench.network).name
    methods = [one for one in options.method if costly.is_costly(one) and one.name != usual]
    return methods if len(methods) < len(options.method) else []


def _without(
    put_off: Sequence[Method],
    options: FocusOptions,
    bench: Bench,
    pool: pd.DataFrame,
    mosaics: list[Mosaic],
    judged: Callable[[Sequence[Method]], Judged],
) -> Judged | None:
    """The other methods' verdict, if those `put_off` could not change its advice."""
    try:
        found, methods, findings = judged([m for m in options.method if m not in put_off])
    except MethodError:
        return None
    if not (found.verdict and found.verdict.advised and found.verdict.focus_counts):
        return None
    jobs = [replace(mosaic_job(bench, pool, mosaics[at]), pictured=True) for at in costly.TRIED]
    for method in put_off:
        scores = findings.tables["focus"]
        if not (reason := costly.why_not_rated(bench, method, jobs, scores, found.verdict.advised)):
            return None
        findings.omit("focus", reason)
    return found, methods, findings


def _judged(
    options: FocusOptions,
    bench: Bench,
    pool: pd.DataFrame,
    mosaics: list[Mosaic],
    masks: Masks | None,
    sparing: bool,
    methods: Sequence[Method],
) -> Judged:
    findings, options = Findings(), replace(options, method=tuple(methods))
    ratings, verdict = None, None
    if mosaics:
        ratings, verdict = rate(options, bench, pool, mosaics, findings)
        methods = [one for one in methods if any(one.name == own.method for own in ratings)]
    else:
        findings.omit("focus", _NO_MOSAICS)
    on_masks = localisation.run(bench, methods, masks, findings)
    found = FocusResults(ratings, verdict, None, on_masks or None)
    found = _concluded(found, bench, methods, len(mosaics), options.removal, sparing, findings)
    return found, methods, findings


def _concluded(
    found: FocusResults,
    bench: Bench,
    methods: Sequence[Method],
    mosaics: int,
    removal: str,
    sparing: bool,
    findings: Findings,
) -> FocusResults:
    """With faithfulness, which if `sparing` gets many images only where they bear on the advice."""
    brief = set()
    if found.verdict and sparing:
        # Only the curves tell which classes are excused, so none fails a method yet.
        out = ruled_out(judge(found, {"focus": bench.model.classes}))
        for name in (skipped := [m.name for m in methods if m.name in out and is_slow(m)]):
            findings.omit("faithfulness", f"{name}: {_SKIPPED}")
        methods = [method for method in methods if method.name not in skipped]
        brief = {method.name for method in methods}
    while True:
        curves, absent, cut = faithfulness.run(bench, methods, mosaics, removal, brief, findings)
        found = replace(found, faithfulness=curves or None)
        if not found.verdict:
            return found
        unlearnt = by_class.unlearnt(bench.predictions, bench.model.classes)
        verdict = judge(found, {"focus": absent | unlearnt, "faithfulness": absent}, cut)
        if not (in_question := cut - ruled_out(verdict) - outclassed(verdict)):
            return replace(found, verdict=verdict)
        brief -= in_question


def plan(options: FocusOptions, bench: Bench, named: Collection[str]) -> Plan:
    options, bench = for_model(options, bench.network, named), bench.even
    if bench.model.task.quantity:
        names = ", ".join(method.name for method in options.method)
        return Plan(f"{names} against the masks", localisation.forwards(bench, options.method))
    methods, (_, total) = options.method, _size(options, bench, _pool(bench.images))
    put_off = _put_off(options, bench, named, total)
    likely = [method for method in methods if method not in put_off]
    forwards = faithfulness.forwards(bench, likely, total)
    forwards += 4 * len(costly.TRIED) * sum(method.forwards for method in put_off)
    if options.masks is not None:
        forwards += localisation.forwards(bench, methods)
    further_depths = max(0, len(bench.network.weight_blocks()) - 1)
    for method in in_families(likely):
        counts = MosaicCounts.of(options, bench, method, total)
        random = MosaicCounts.randomised(method, counts.first) + further_depths * counts.layered
        forwards += method.forwards * (4 * (counts.first + random) + _EXAMPLES)
    names = ", ".join(method.name for method in methods)
    return Plan(f"{names} on up to {total:,} mosaics", forwards)
