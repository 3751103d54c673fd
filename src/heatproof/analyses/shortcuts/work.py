"""Running the transfer test, and beside it the search for what the model takes for each class."""

from collections.abc import Collection, Sequence

import pandas as pd

from heatproof.analyses.shortcuts import KINDS, ShortcutOptions
from heatproof.analyses.shortcuts.cohort import (
    FEWEST_UNITS,
    Cohort,
    choose_contrasts,
    large_classes,
    unrelated,
)
from heatproof.analyses.shortcuts.content import work as content
from heatproof.analyses.shortcuts.content.own import own_candidate
from heatproof.analyses.shortcuts.content.sides import available
from heatproof.analyses.shortcuts.findings import enter_shortcuts, entry_of, pictures_of
from heatproof.analyses.shortcuts.own_patches import read_patches
from heatproof.analyses.shortcuts.screening import EFFORTS
from heatproof.analyses.shortcuts.search import Search
from heatproof.analyses.shortcuts.several_models import label_of, model_names
from heatproof.analyses.shortcuts.stored import StoredCue, kept_findings, pack, read_cues, retest
from heatproof.analyses.shortcuts.suspicion import try_patches
from heatproof.analyses.shortcuts.swaps import smallest_visible
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.data.masks.sources import Masks
from heatproof.errors import UsageError, some
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import for_model
from heatproof.report.words import Entry

_OF_A_PATCH = ("target", "source", "effect", "low", "high", "images", "picture")
_TOO_FEW = (
    f"the test for shortcuts needs two classes with {FEWEST_UNITS} distinct images or patients "
    "each. Give more labelled data, or another --split."
)


def _searching(options: ShortcutOptions, bench: Bench) -> bool:
    """`bias` with patches or cues answers that one question; a whole audit also searches."""
    return bench.scope.only != ("bias",) or (options.patches is None and options.cues is None)


def _stored(options: ShortcutOptions, bench: Bench) -> list[StoredCue]:
    cues = [] if options.cues is None else read_cues(options.cues)
    if options.cues is not None and not cues and not _searching(options, bench):
        raise UsageError(f"the run in {options.cues} found no shortcut, so there is none to test.")
    for cue in cues:
        cue.check(bench)
    return cues


def obstacle(options: ShortcutOptions, bench: Bench) -> str | None:
    """Wrong use is refused here, before the other analyses take their time."""
    bench = bench.even
    cues = _stored(options, bench)
    if options.patches is not None:
        own_candidate(options, bench)
    return None if cues or options.patches is not None else content.obstacle(options, bench)


def plan(
    options: ShortcutOptions, bench: Bench, others: list[Bench], named: Collection[str]
) -> Plan:
    options, bench = for_model(options, bench.network, named), bench.even
    effort, searching = EFFORTS[bench.scope.preset], _searching(options, bench)
    rest = content.plan(options, bench, others, searching)
    given = len(kept_findings(options.cues)) if options.cues is not None else 0
    given += options.patches is not None
    texts = ["marks, margins, tone, texture and framing"] * searching
    texts += ["the shortcuts of --cues"] * (options.cues is not None) + [rest.text]
    forwards = searching * effort.forwards / 2 + given * 2 * (effort.confirming + effort.reversed)
    return Plan("; ".join(filter(None, texts)), forwards + rest.forwards)


def run(
    options: ShortcutOptions,
    bench: Bench,
    others: list[Bench],
    masks: Masks | None,
    verdict: Entry | None,
    check: Entry | None,
    named: Collection[str],
) -> Findings:
    options, bench = for_model(options, bench.network, named), bench.even
    searching = _searching(options, bench)
    findings = content.run(options, bench, others, verdict, searching)
    effort, target = EFFORTS[bench.scope.preset], bench.model.class_index(options.target)
    cohort = open_cohort(bench)
    tested = retest(cohort, _stored(options, bench), effort)
    if options.patches is not None:
        assert target is not None
        patches = read_patches(bench, options.patches, effort.confirming)
        tested.append(try_patches(cohort, patches, target, effort))
    tested = [one for one in tested if not one.results.empty]
    if searching:
        search = search_for_shortcuts(cohort, target, masks, tested, findings)
        if search is None and not tested:
            return findings
        tested += search.tested if search else []
    _share(cohort, others, tested, findings)
    enter_shortcuts(cohort, tested, options.expected, check, findings)
    return findings


def open_cohort(bench: Bench) -> Cohort:
    """Images without a label can still be given a user's patch."""
    bench = bench.even
    images = pd.concat([available(bench), bench.images[bench.images["truth"] < 0]])
    return Cohort(bench, EFFORTS[bench.scope.preset].images, unrelated(images, bench.scope.seed))


def search_for_shortcuts(
    cohort: Cohort,
    target: int | None,
    masks: Masks | None,
    known: Sequence[Tested],
    findings: Findings,
) -> Search | None:
    """Enters what was searched. The `known` cues that hold are not found again."""
    effort, classes = EFFORTS[cohort.bench.scope.preset], cohort.bench.model.classes
    contrasts = choose_contrasts(cohort, target, effort.classes, effort.pairs)
    if not contrasts:
        findings.omit("shortcuts", _TOO_FEW)
        return None
    search = Search(cohort, effort, masks, [one.cue for one in known if one.holds]).run(contrasts)
    targets = list(dict.fromkeys(contrast.target for contrast in contrasts))
    labelled = set(cohort.rows["truth"]) - {-1}
    if target is None and (small := sorted(labelled - set(large_classes(cohort.rows)))):
        names = some(classes[truth] for truth in small)
        reason = f"{names}: fewer than {FEWEST_UNITS} distinct images or patients, so not tested."
        findings.omit("shortcut_search", reason)
    unsettled = []
    for number, one in enumerate(search.unsettled, start=1):
        entry = entry_of(cohort, one) | {"picture": f"unsettled-{number}"}
        unsettled.append({key: entry[key] for key in _OF_A_PATCH})
        findings.pictures[unsettled[-1]["picture"]] = pictures_of(cohort, one)
    sides = [contrast.confirming for contrast in contrasts]
    swaps = min(effort.confirming, *(min(2 * len(s.targets), len(s.sources)) for s in sides))
    findings.summary["shortcut_search"] = {
        "kinds": list(KINDS),
        "classes": [classes[truth] for truth in targets],
        "classes_left_out": 0 if target is not None else len(labelled) - len(targets),
        "screened": search.screened,
        "left_out": search.unscreened + search.untested,
        "smallest_effect": smallest_visible(swaps, search.tester.tests),
        "forwards": search.tester.forwards,
        "unsettled": unsettled,
    }
    return search


def _share(cohort: Cohort, others: list[Bench], tested: list[Tested], findings: Findings) -> None:
    """Which other models fall for each cue that holds."""
    held = [one for one in tested if one.holds] if others else []
    for one in held:
        one.stored, one.notes["shared_with"] = one.stored or pack(one), []
    for name, other in zip(model_names([cohort.bench, *others])[1:], others, strict=True):
        theirs = open_cohort(other)
        for one in held:
            assert one.stored is not None
            entry = entry_of(cohort, one) | {"cue": one.stored[0]}
            for key, index in (("target", one.target), ("source", one.source)):
                entry[key] = None if index is None else label_of(cohort.bench, index)
            try:
                stored = StoredCue(entry, one.stored[1])
                stored.check(other)
                (again,) = retest(theirs, [stored], EFFORTS[other.scope.preset])
            except UsageError as error:
                findings.omit("shortcut_search", f"{name} was not tested: {error}")
            else:
                one.notes["shared_with"] += [name] * again.holds
