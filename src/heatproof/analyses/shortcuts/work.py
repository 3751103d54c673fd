"""Which patches make the model name a class that is not there?"""

import pandas as pd

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.findings import enter_findings
from heatproof.analyses.shortcuts.own import own_candidate
from heatproof.analyses.shortcuts.search import FORWARDS_PER_SUSPECT, find_candidates
from heatproof.analyses.shortcuts.sides import Sides, divide, effort, source_classes
from heatproof.analyses.shortcuts.suspects import FEWEST_PER_CLASS
from heatproof.analyses.shortcuts.testing import Tested, model_names, put_to_test
from heatproof.analyses.shortcuts.trials import FORWARDS_PER_TRIAL
from heatproof.errors import UsageError
from heatproof.pipeline.analysis import Findings, Plan
from heatproof.pipeline.bench import Bench
from heatproof.pipeline.maps import speaks_against
from heatproof.report.words import Entry

_ONE_CLASS = (
    "the search for shortcuts needs labelled images of two classes, or of one and a --target. "
    "Give class folders or a label file, or test --patches of your own."
)
_TOO_FEW = (
    f"the search for shortcuts needs a class with {FEWEST_PER_CLASS} distinct images or patients, "
    "some to search and the rest to test on. Give more labelled data, or another --split."
)


def _searching(options: ShortcutOptions, bench: Bench) -> bool:
    """`bias` with patches answers that one question; a whole audit also searches."""
    return options.patches is None or bench.scope.only != ("bias",)


def _search_obstacle(options: ShortcutOptions, bench: Bench) -> str | None:
    classes = set(bench.images["truth"]) - {-1}
    if len(classes | {bench.model.class_index(options.target)} - {None}) < 2:
        return _ONE_CLASS
    return None if source_classes(options, bench) else _TOO_FEW


def obstacle(options: ShortcutOptions, bench: Bench) -> str | None:
    if options.patches is None:
        return _search_obstacle(options, bench)
    own_candidate(options, bench)  # Wrong use is refused before the other analyses take their time.
    return None


def run(
    options: ShortcutOptions, bench: Bench, others: list[Bench], verdict: Entry | None
) -> Findings:
    findings, sides = Findings(), None
    candidates = [] if options.patches is None else [own_candidate(options, bench)]
    if _searching(options, bench):
        reason = _search_obstacle(options, bench)
        sides = None if reason else divide(options, bench)
        if sides is None and not candidates and "bias" in bench.scope.only:
            raise UsageError(_TOO_FEW)
        if sides is None:
            findings.omit("bias_search" if candidates else "bias", reason or _TOO_FEW)
    if sides is None and not candidates:
        return findings
    pairs = sides.pairs if sides else []
    candidates += [c for pair in pairs if sides for c in find_candidates(options, sides, *pair)]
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


def plan(options: ShortcutOptions, bench: Bench, others: list[Bench]) -> Plan:
    amount, cost = effort(options, bench), options.method[0].forwards
    test = FORWARDS_PER_TRIAL * amount.hosts * (1 + len(others))
    texts, forwards = [], 0.0
    if _searching(options, bench) and not _search_obstacle(options, bench):
        pairs = min(
            amount.pairs, len(source_classes(options, bench)) * (len(bench.model.classes) - 1)
        )
        suspects = (amount.by_probability + amount.by_focus) * (cost + FORWARDS_PER_SUSPECT)
        forwards += pairs * (4 * cost * amount.mosaics + suspects + amount.candidates * test)
        texts.append(f"shortcuts between the most confused classes, up to {pairs} pair(s)")
    if options.patches is not None:
        forwards += 2 * test
        texts.append("your own patches")
    return Plan(", and ".join(texts), forwards)
