"""Tested patches as `bias`: the same swaps as any cue's, told as content and so as no verdict."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.boxes import box_columns
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.content.clusters import first_alike
from heatproof.analyses.shortcuts.content.search import Cluster
from heatproof.analyses.shortcuts.findings import result_of
from heatproof.analyses.shortcuts.patch_names import name_for_patches
from heatproof.analyses.shortcuts.pictures import patch_pictures, typical_swap
from heatproof.analyses.shortcuts.results import Content, ContentEffect, Merged, OnOtherModel
from heatproof.analyses.shortcuts.swaps import (
    ERROR_RATE,
    least_p_value,
    on_mean_colour,
    p_value_of,
    run_swaps,
)
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.mosaics.stage import mosaic_picture
from heatproof.pictures import shrink

# A smaller rise can be certain and still change no decision.
_LEAST_EFFECT = 0.01
_PICTURED, _MOSAIC_SIDE = 8, 320
_FIGURES = ["finding", "target", "source", "effect", "low", "high", "p", "confirmed", "images"]
_PROBABILITIES = ["before", "after", "control", "alone", "control_alone"]


def content_effect(one: Tested) -> ContentEffect:
    effect, p = one.effect, p_value_of(one.results, one.tests)
    confirmed = effect.low > 0 and effect.mean >= _LEAST_EFFECT and p <= ERROR_RATE
    return ContentEffect(**effect.fields("effect"), p=p, confirmed=confirmed)


def enter_content(
    cohort: Cohort, tested: Sequence[Tested], naming: Phrases | None, findings: Findings
) -> None:
    """One finding for each candidate that is not a weaker duplicate of another."""
    ranked = sorted(tested, key=lambda one: (not content_effect(one).confirmed, -one.effect.mean))
    candidates = [one.candidate for one in ranked]
    features = [one.features if isinstance(one, Cluster) else None for one in candidates]
    firsts = first_alike(features, [one.target for one in candidates])
    entries, boxes, trials = [], [], []
    columns = box_columns(len(cohort.bench.loader.preprocessing.size))
    for number, first in enumerate(dict.fromkeys(firsts), start=1):
        one, *merged = (other for other, at in zip(ranked, firsts, strict=True) if at == first)
        results, picture = _with_probabilities(cohort, one), None
        if number <= _PICTURED and results["alone"].notna().any():
            with suppress(ImageError):  # a file has gone since it was tested
                findings.pictures[f"finding-{number}"] = _pictures(cohort, one, results)
                picture = f"finding-{number}"
        entry = replace(_entry(cohort, one, results, merged), finding=number, picture=picture)
        if naming and entry.is_worth_naming:
            entry = replace(entry, guess=name_for_patches(naming, cohort, one))
        entries.append(entry)
        for patch in dict.fromkeys(one.candidate.patches.values()):
            numbers = (*patch.box.start, *patch.box.size) if patch.box else ()
            box = dict(zip(columns, numbers, strict=False))
            boxes.append({"finding": number, "id": patch.name, **box})
        trials += results.sort_index().assign(finding=number).to_dict("records")
    findings.summary["bias"] = entries
    table = pd.DataFrame(map(vars, entries), columns=[*_FIGURES, "patches", *_PROBABILITIES, "own"])
    if any(entry.shared_with is not None for entry in entries):
        table["shared_with"] = [", ".join(entry.shared_with or ()) for entry in entries]
    patches = pd.DataFrame(boxes, columns=["finding", "id", *columns])
    findings.tables |= {
        "bias": table,
        "bias_patches": patches.astype(dict.fromkeys(columns, "Int64")),
        "bias_trials": pd.DataFrame(trials, columns=["finding", "id", "patch", *_PROBABILITIES]),
    }
    if few := sum(least_p_value(one.results, one.tests) > ERROR_RATE for one in tested):
        reason = f"{few} of {len(tested)} candidates had too few test images or patients for"
        findings.omit("bias_search", f"{reason} any effect to be confirmed. Give more data.")


def _with_probabilities(cohort: Cohort, one: Tested) -> pd.DataFrame:
    """Its results, the typical swap first. Each patch is shown alone in the first that has it."""
    typical, candidate = typical_swap(one.results), one.candidate
    results = one.results.loc[[typical, *one.results.index.drop(typical)]]
    results = results.assign(
        patch=[candidate.patches[name].name for name in results["donor"]],
        before=cohort.chances(list(results["id"]), candidate.target),
        after=results["with_cue"],
    )
    places = results.drop_duplicates("patch").index
    planned = [partial(lambda at: on_mean_colour(cohort, one.swaps[at]()), at) for at in places]
    (alone,) = run_swaps(cohort, [planned], "The patches alone")
    alone.index = places[alone.index]
    return results.assign(alone=alone["with_cue"], control_alone=alone["control"])


def _entry(cohort: Cohort, one: Tested, results: pd.DataFrame, merged: list[Tested]) -> Content:
    effect, shared = content_effect(one), None
    others = [
        OnOtherModel(model=name, **vars(content_effect(again)))
        for name, again in (one.elsewhere or {}).items()
    ]
    if one.elsewhere is not None:
        shared = [other.model for other in others if other.confirmed and effect.confirmed]
    return Content(
        **vars(result_of(cohort, one)) | vars(effect) | results[_PROBABILITIES].mean().to_dict(),
        patches=len(set(one.candidate.patches.values())),
        own=one.candidate.origin == "patches",
        shared_with=shared,
        other_models=others,
        merged=[
            Merged(source=result_of(cohort, other).source, **vars(content_effect(other)))
            for other in merged
        ],
    )


def _pictures(cohort: Cohort, one: Tested, results: pd.DataFrame) -> dict[str, np.ndarray]:
    arrays = patch_pictures(cohort, one, results.dropna(subset="alone"))
    if isinstance(one.candidate, Cluster) and one.candidate.mosaic:
        job, arrays["mosaic_map"] = one.candidate.mosaic
        arrays["mosaic"] = shrink(mosaic_picture(cohort.bench.loader, job), _MOSAIC_SIDE)
    return arrays
