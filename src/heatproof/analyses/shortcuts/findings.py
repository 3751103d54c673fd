"""Tested cues as `shortcuts`: the summary's entries, the tables, the pictures and stored cues."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from math import nan

import pandas as pd

from heatproof.analyses.shortcuts.cases import enter_cases
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.pictures import pictures_of
from heatproof.analyses.shortcuts.results import CandidateResult, Effect, Shortcut
from heatproof.analyses.shortcuts.stored import pack
from heatproof.analyses.shortcuts.swaps import COLUMNS
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.results import AttributeShortcut, Prevalence
from heatproof.report.words import Entry
from heatproof.store.folder import npz

_FIGURES = (
    "finding kind target source effect low high confirmed accuracy_cost images origin "
    "attribute value link pull pull_low pull_high auroc auroc_within worst_group"
)


def enter_shortcuts(
    cohort: Cohort,
    tested: Sequence[Tested],
    expected: Collection[str],
    check: Entry | None,
    findings: Findings,
) -> None:
    """Strongest first."""
    entries, swaps = [], []
    for number, one in enumerate(sorted(tested, key=lambda one: -one.effect.mean), start=1):
        entry = kept_shortcut(cohort, one, f"shortcut-{number}", expected, check, findings)
        entries.append(replace(entry, finding=number))
        if one.candidate.cue.outlined and (entry.holds or entry.is_unsettled):
            enter_cases(findings, number, _with_mark(cohort, one))
        swaps += one.results.assign(finding=number).to_dict("records")
    findings.summary["shortcuts"] = entries
    findings.tables["shortcut_swaps"] = pd.DataFrame(swaps, columns=["finding", *COLUMNS])


def _with_mark(cohort: Cohort, one: Tested) -> list[str]:
    """Of the images that were searched. Those of other classes come first: it misleads there."""
    cue, target = one.candidate.cue, one.candidate.target
    scans = [*cohort.sources(target, one.candidate.source), *cohort.members(target)]
    return [scan.name for scan in compress(scans, cue.carried(scans))]


def kept_shortcut(
    cohort: Cohort,
    one: Tested,
    picture: str,
    expected: Collection[str],
    check: Entry | None,
    findings: Findings,
) -> Shortcut:
    """One that holds, or may, gets pictures of that name. One that holds keeps its cue."""
    entry = shortcut_of(cohort, one, expected)
    if one.holds or entry.is_unsettled or entry.origin != "search":
        findings.pictures[picture] = pictures_of(cohort, one)
        entry = replace(entry, picture=picture)
    if one.holds or one.candidate.stored:
        cue, arrays = pack(one.candidate)
        findings.files[f"cues/{cue}.npz"] = partial(npz, arrays)
        entry = replace(entry, cue=cue)
    telling = _telling_features(entry, check, len(cohort.bench.model.classes))
    feature = next((name for name in one.candidate.cue.check_features if name in telling), None)
    return replace(entry, check_feature=feature)


def shortcuts_table(entries: Sequence[Shortcut | AttributeShortcut]) -> pd.DataFrame:
    return pd.DataFrame(map(vars, entries), columns=_FIGURES.split()).assign(
        prevalence_target=[entry.prevalence.target for entry in entries],
        prevalence_source=[entry.prevalence.source for entry in entries],
    )


def result_of(cohort: Cohort, one: Tested) -> CandidateResult:
    classes, source = cohort.bench.model.classes, one.candidate.source
    return CandidateResult(
        **vars(Effect.of(one.effect)),
        target=classes[one.candidate.target],
        source=None if source is None else classes[source],
        images=len(one.results),
    )


def shortcut_of(cohort: Cohort, one: Tested, expected: Collection[str]) -> Shortcut:
    candidate, cue, shared = one.candidate, one.candidate.cue, None
    if one.holds and one.elsewhere is not None:
        shared = [name for name, again in one.elsewhere.items() if again.holds]
    rows, first = one.restated_by, next(iter(one.restated_by), None)
    return Shortcut(
        **vars(result_of(cohort, one)),
        kind=cue.kind,
        description=candidate.description or cue.in_words(candidate.groups),
        confirmed=one.holds and cue.kind not in expected,
        expected=cue.kind in expected,
        prevalence=Prevalence(*candidate.groups.prevalence),
        accuracy_cost=one.accuracy_cost,
        with_cue=one.results["with_cue"].mean(),
        control=one.results["control"].mean(),
        origin=candidate.origin,
        placement=candidate.placement,
        shared_with=shared,
        attribute=first.attribute if first else None,
        restated_by=[name for row in rows for name in (row.attribute, *row.together_with)],
        auroc=first.auroc if first else nan,
        auroc_within=first.auroc_within if first and first.verdict == "followed" else nan,
        guess=one.guess or next((row.guess for row in rows if row.guess), None),
    )


def _telling_features(entry: Shortcut, check: Entry | None, classes: int) -> list[str]:
    """Those by which the data check tells the same class."""
    return [
        record["feature"]
        for record in (check["metadata"] if check else ())
        if record["level"] and (classes == 2 or record["class"] in (entry.target, entry.source))
    ]
