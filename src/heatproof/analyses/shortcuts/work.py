"""Proposers hand their candidates to one test: the kinds of cue (`search`), the search for content,
a user's `patches`, and the `stored` cues of an earlier run."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from heatproof.analyses.shortcuts import AUTO, ShortcutOptions, numbers
from heatproof.analyses.shortcuts.attributes import through
from heatproof.analyses.shortcuts.attributes.asked import Asked, asked_plan
from heatproof.analyses.shortcuts.attributes.causes import name_cues, one_row_each
from heatproof.analyses.shortcuts.attributes.phrases import Phrases
from heatproof.analyses.shortcuts.attributes.stored import kept_attributes, require_any
from heatproof.analyses.shortcuts.attributes.testing import enter_attributes, search_attributes
from heatproof.analyses.shortcuts.cohort import (
    FEWEST_UNITS,
    Cohort,
    available,
    choose_contrasts,
    large_classes,
    unrelated,
)
from heatproof.analyses.shortcuts.content import search as content
from heatproof.analyses.shortcuts.content_findings import enter_content
from heatproof.analyses.shortcuts.cues.kinds import KINDS
from heatproof.analyses.shortcuts.findings import enter_shortcuts, result_of, shortcuts_table
from heatproof.analyses.shortcuts.other_models import model_names, try_on_others
from heatproof.analyses.shortcuts.painting import enter_without_finding
from heatproof.analyses.shortcuts.patches import checked_patches, propose_patches
from heatproof.analyses.shortcuts.pictures import pictures_of
from heatproof.analyses.shortcuts.results import ClassPair, ContentSearch, ShortcutSearch
from heatproof.analyses.shortcuts.search import Search, kinds_plan
from heatproof.analyses.shortcuts.stored import StoredCue, kept_findings, read_cues
from heatproof.analyses.shortcuts.swaps import smallest_visible
from heatproof.analyses.shortcuts.testing import EFFORTS, Tested, put_all_to_test
from heatproof.data.masks.sources import Masks
from heatproof.errors import HeatproofError, UsageError, some
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.attributes.results import AttributeShortcut
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import for_model, speaks_against
from heatproof.report.words import Entry

_TOO_FEW = (
    f"the test for shortcuts needs two classes with {FEWEST_UNITS} distinct images or patients "
    "each. Give more labelled data, or another --split."
)


def _searching(options: ShortcutOptions, bench: Bench) -> bool:
    """`bias` with patches or cues answers that one question; a whole audit also searches."""
    one_question = options.patches is not None or options.cues is not None
    return bench.scope.only != ("bias",) or not one_question or options.suspects


def _earlier_attributes(options: ShortcutOptions) -> list[AttributeShortcut]:
    return [] if options.cues is None else kept_attributes(options.cues)


def _stored(options: ShortcutOptions, bench: Bench) -> list[StoredCue]:
    cues = [] if options.cues is None else read_cues(options.cues)
    kept = cues or _earlier_attributes(options)
    if options.cues is not None and not kept and not _searching(options, bench):
        raise UsageError(f"the run in {options.cues} found no shortcut, so there is none to test.")
    for cue in cues:
        cue.check(bench)
    return cues


def obstacle(options: ShortcutOptions, bench: Bench) -> str | None:
    """Wrong use is refused here, before the other analyses take their time."""
    if not bench.model.task.has_classes:
        return numbers.obstacle(options, bench)
    Asked.of(options, bench)
    cues, earlier = _stored(options, bench.even), _earlier_attributes(options)
    if options.cues is not None and earlier and not cues:
        require_any(options.cues, bench, options.words_model)
    if options.patches is not None:
        checked_patches(options, bench.even)
    given = cues or earlier or options.patches is not None
    return None if given else content.too_few(options, bench.even)


def plan(
    options: ShortcutOptions, bench: Bench, others: list[Bench], named: Collection[str]
) -> Plan:
    if not bench.model.task.has_classes:
        return Plan("the label file's columns and the files' facts", 0)
    parts = [asked_plan(options, bench)] if options.suspects else []
    options, bench = for_model(options, bench.network, named), bench.even
    effort, searching = EFFORTS[bench.scope.preset], _searching(options, bench)
    given = 2 * (effort.confirming + effort.reversed)
    if searching:
        parts.append(kinds_plan(bench, options.target is not None))
    if traced := effort.attributes if searching else len(_earlier_attributes(options)):
        # A search often has none that the model follows.
        likely = min(traced, effort.attributes) / (4 if searching else 1)
        parts.append(Plan("attributes", likely * through.forwards(effort)))
    if searching and options.masks is not None:
        parts.append(Plan("the finding painted over", effort.painted))
    if options.cues is not None:
        parts.append(Plan("the shortcuts of --cues", given * len(kept_findings(options.cues))))
    if searching and not content.obstacle(options, bench):
        parts.append(content.plan(options, bench, 1 + len(others)))
    if options.patches is not None:
        parts.append(Plan("your own patches", given))
    forwards, seconds = sum(p.forwards for p in parts), sum(p.seconds for p in parts)
    return Plan("; ".join(part.text for part in parts), forwards, seconds)


def run(
    options: ShortcutOptions,
    bench: Bench,
    others: list[Bench],
    masks: Masks | None,
    verdict: Entry | None,
    check: Entry | None,
    named: Collection[str],
) -> Findings:
    if not bench.model.task.has_classes:
        return numbers.run(options, bench)
    options, sample, bench = for_model(options, bench.network, named), bench, bench.even
    findings, cohort, effort = Findings(), open_cohort(bench), EFFORTS[bench.scope.preset]
    searching = _searching(options, bench)

    proposal = content.propose(options, cohort, findings) if searching else None
    stored = [cue.candidate(cohort) for cue in _stored(options, bench)]
    given = [] if options.patches is None else [propose_patches(options, cohort)]
    clusters, cues, own = (
        [one for one in put_all_to_test(cohort, candidates, effort) if not one.results.empty]
        for candidates in (proposal.clusters if proposal else [], stored, given)
    )
    if given and not own:
        raise HeatproofError("a patch could not be tested: the model fails on every image with it.")
    cues += own
    target = bench.model.class_index(options.target)
    search = _search_kinds(cohort, target, masks, cues, findings) if searching else None
    cues += search.tested if search else []

    asked, attributes = Asked.of(options, sample), []
    phrases = Phrases.of(sample, asked.model) if asked.model and options.suspects else None
    naming = phrases if AUTO in options.words else None
    if naming:
        name_cues(naming, cohort, cues)
    if searching or _earlier_attributes(options):
        attributes = search_attributes(sample, asked, phrases, masks, options, searching, findings)

    worth_sharing = [one for one in (*clusters, *cues) if one.holds or one.candidate.patches]
    try_on_others(bench, list(map(open_cohort, others)), worth_sharing, findings)
    attributes, cues = one_row_each(
        cohort, attributes, cues, masks, options.expected, check, findings
    )
    if search or cues or not searching:
        enter_shortcuts(cohort, cues, options.expected, check, findings)
    enter_attributes(sample, attributes, findings)
    if "shortcuts" in findings.summary:
        findings.tables["shortcuts"] = shortcuts_table(findings.summary["shortcuts"])
    if masks and searching:
        enter_without_finding(cohort, masks, target, effort.painted, findings)
    if proposal or own:
        enter_content(cohort, own + clusters, naming, findings)
        searched = proposal or content.Proposal([], [], [])
        _enter_content_search(
            options, [bench, *others], searched, own + clusters, verdict, findings
        )
    return findings


def open_cohort(bench: Bench) -> Cohort:
    """Images without a label can still be given a user's patch."""
    bench = bench.even
    images = pd.concat([available(bench), bench.images[bench.images["truth"] < 0]])
    return Cohort(bench, EFFORTS[bench.scope.preset].images, unrelated(images, bench.scope.seed))


def _search_kinds(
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
    causes = [one.candidate.cue for one in known if one.holds]
    search = Search(cohort, effort, masks, causes).run(contrasts)
    targets = list(dict.fromkeys(contrast.target for contrast in contrasts))
    labelled = set(cohort.rows["truth"]) - {-1}
    if target is None and (small := sorted(labelled - set(large_classes(cohort.rows)))):
        names = some(classes[truth] for truth in small)
        reason = f"{names}: fewer than {FEWEST_UNITS} distinct images or patients, so not tested."
        findings.omit("shortcut_search", reason)
    unsettled = []
    for number, one in enumerate(search.unsettled, start=1):
        unsettled.append(replace(result_of(cohort, one), picture=f"unsettled-{number}"))
        findings.pictures[f"unsettled-{number}"] = pictures_of(cohort, one)
    sides = [contrast.confirming for contrast in contrasts]
    swaps = min(effort.confirming, *(min(2 * len(s.targets), len(s.sources)) for s in sides))
    findings.summary["shortcut_search"] = ShortcutSearch(
        kinds=list(KINDS),
        classes=[classes[truth] for truth in targets],
        classes_left_out=0 if target is not None else len(labelled) - len(targets),
        screened=search.screened,
        left_out=search.unscreened + search.untested,
        smallest_effect=smallest_visible(swaps, search.tests),
        forwards=search.forwards,
        unsettled=unsettled,
    )
    return search


def _enter_content_search(
    options: ShortcutOptions,
    benches: list[Bench],
    proposal: content.Proposal,
    tested: Sequence[Tested],
    verdict: Entry | None,
    findings: Findings,
) -> None:
    # A user's patches come from no search, so they may go into images that it used.
    hosts = {
        (name, "own test" if one.candidate.origin == "patches" else "test")
        for one in tested
        for name in one.results["id"]
    }
    rows = sorted(hosts | {(name, "search") for name in proposal.searched})
    findings.tables["bias_images"] = pd.DataFrame(rows, columns=["id", "role"])
    method, classes = options.method[0].name, benches[0].model.classes
    findings.summary["bias_search"] = ContentSearch(
        method=method,
        pairs=[ClassPair(classes[target], classes[source]) for target, source in proposal.pairs],
        candidates=len(tested),
        search_images=len(proposal.searched),
        test_images=len({name for name, _ in hosts}),
        models=model_names(benches),
        warning=speaks_against(verdict, method) if proposal.pairs else None,
    )
