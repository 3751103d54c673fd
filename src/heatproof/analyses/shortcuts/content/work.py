"""Which patches make the model name a class that is not there?"""

import pandas as pd

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.content.findings import enter_findings
from heatproof.analyses.shortcuts.content.own import own_candidate
from heatproof.analyses.shortcuts.content.search import FORWARDS_PER_SUSPECT, find_candidates
from heatproof.analyses.shortcuts.content.sides import Sides, divide, effort, source_classes
from heatproof.analyses.shortcuts.content.suspects import FEWEST_PER_CLASS
from heatproof.analyses.shortcuts.content.testing import Tested, put_to_test
from heatproof.analyses.shortcuts.content.trials import FORWARDS_PER_TRIAL
from heatproof.analyses.shortcuts.several_models import model_names
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings, Plan
from heatproof.evidence.bench import Bench
from heatproof.evidence.maps import speaks_against
from heatproof.report.words import Entry

_ONE_CLASS = (
    "the search for shortcuts needs labelled images of two classes, or of one and a --target. "
    "Give class folders or a label file, or test --patches of your own."
)
_TOO_FEW = (
    f"the search for shortcuts needs a class with {FEWEST_PER_CLASS} distinct images or patients, "
    "some to search and the rest to test on. Give more labelled data, or another --split."
)


def obstacle(options: ShortcutOptions, bench: Bench) -> str | None:
    classes = set(bench.images["truth"]) - {-1}
    if len(classes | {bench.model.class_index(options.target)} - {None}) < 2:
        return _ONE_CLASS
    return None if source_classes(options, bench) else _TOO_FEW


def run(
    options: ShortcutOptions,
    bench: Bench,
    others: list[Bench],
    verdict: Entry | None,
    searching: bool,
) -> Findings:
    findings, sides = Findings(), None
    candidates = [] if options.patches is None else [own_candidate(options, bench)]
    if searching:
        reason = obstacle(options, bench)
        sides = None if reason else divide(options, bench)
        alone = not candidates and options.cues is None
        if sides is None and alone and "bias" in bench.scope.only:
            raise UsageError(_TOO_FEW)
        if sides is None:
            findings.omit("bias" if alone else "bias_search", reason or _TOO_FEW)
    if sides is None and not candidates:
        return findings
    pairs = []
    if sides:
        for pair in sides.pairs:
            found = find_candidates(options, sides, *pair)
            pairs.append(pair)
            candidates += found
            if found and bench.scope.preset == "quick":
                break
    tested = put_to_test(bench, others, candidates, findings)
    enter_findings(bench, tested, bool(others), findings)
    roles = findings.tables["bias_images"] = _roles(sides, tested)
    method, classes = options.method[0].name, bench.model.classes
    findings.summary["bias_search"] = {
        "method": method,
        "pairs": [{"target": classes[a], "source": classes[b]} for a, b in pairs],
        "candidates": len(candidates),
        "search_images": len(sides.search) if sides else 0,
        "test_images": roles["id"][roles["role"] != "search"].nunique(),
        "models": model_names([bench, *others]),
        "warning": speaks_against(verdict, method) if pairs else None,
    }
    return findings


def _roles(sides: Sides | None, tested: list[Tested]) -> pd.DataFrame:
    """A user's patches come from no search, so they may go into images that it used."""
    rows = {(name, "search") for name in (sides.search["id"] if sides else ())}
    for one in tested:
        role = "own test" if one.candidate.features is None else "test"
        rows.update((name, role) for name in one.hosts)
    return pd.DataFrame(sorted(rows), columns=["id", "role"])


def plan(options: ShortcutOptions, bench: Bench, others: list[Bench], searching: bool) -> Plan:
    amount, cost = effort(options, bench), options.method[0].forwards
    test = FORWARDS_PER_TRIAL * amount.hosts * (1 + len(others))
    texts, forwards = [], 0.0
    if searching and not obstacle(options, bench):
        pairs = min(
            amount.pairs, len(source_classes(options, bench)) * (len(bench.model.classes) - 1)
        )
        suspects = (amount.by_probability + amount.by_focus) * (cost + FORWARDS_PER_SUSPECT)
        forwards += pairs * (4 * cost * amount.mosaics + suspects + amount.candidates * test)
        texts.append(f"what it takes for the most confused classes, up to {pairs} pair(s)")
    if options.patches is not None:
        forwards += 2 * test
        texts.append("your own patches")
    return Plan(", and ".join(texts), forwards)
