"""`bias`: which patches make the model name a class that is not there?"""

import pandas as pd

from heatproof.analyses.focus.verdict import speaks_against
from heatproof.analyses.shortcuts.findings import enter_findings
from heatproof.analyses.shortcuts.own import own_candidate
from heatproof.analyses.shortcuts.search import FORWARDS_PER_SUSPECT, find_candidates
from heatproof.analyses.shortcuts.sides import Sides, divide, effort, source_classes
from heatproof.analyses.shortcuts.suspects import FEWEST_PER_CLASS
from heatproof.analyses.shortcuts.testing import Tested, model_names, put_to_test
from heatproof.analyses.shortcuts.trials import FORWARDS_PER_TRIAL
from heatproof.errors import UsageError
from heatproof.jobs.context import Analysis, Context, Findings, Plan

_ONE_CLASS = (
    "the search for shortcuts needs labelled images of two classes, or of one and a --target. "
    "Give class folders or a label file, or test --patches of your own."
)
_TOO_FEW = (
    f"the search for shortcuts needs a class with {FEWEST_PER_CLASS} distinct images or patients, "
    "some to search and the rest to test on. Give more labelled data, or another --split."
)


def _searching(context: Context) -> bool:
    """`bias` with patches answers that one question; a whole audit also searches."""
    return context.settings.patches is None or context.settings.only != ("bias",)


def _search_obstacle(context: Context) -> str | None:
    classes = set(context.images["truth"]) - {-1}
    if len(classes | {context.class_index(context.settings.target)} - {None}) < 2:
        return _ONE_CLASS
    return None if source_classes(context) else _TOO_FEW


def _obstacle(context: Context) -> str | None:
    if context.settings.patches is None:
        return _search_obstacle(context)
    own_candidate(context)  # Wrong use is refused before the other analyses take their time.
    return None


def _run(context: Context) -> Findings:
    findings, settings, sides = Findings(), context.settings, None
    candidates = [] if settings.patches is None else [own_candidate(context)]
    if _searching(context):
        obstacle = _search_obstacle(context)
        # Copies show only now, and may leave too little of what looked like enough.
        sides = None if obstacle else divide(context)
        if sides is None and not candidates and "bias" in settings.only:
            raise UsageError(_TOO_FEW)
        if sides is None:
            findings.omit("bias_search" if candidates else "bias", obstacle or _TOO_FEW)
    if sides is None and not candidates:
        return findings
    pairs = sides.pairs if sides else []
    candidates += [found for pair in pairs if sides for found in find_candidates(sides, *pair)]
    tested = put_to_test(context, candidates, findings)
    enter_findings(context, tested, findings)
    roles = findings.tables["bias_images"] = _roles(sides, tested)
    method, classes = settings.methods[0].name, context.classes
    findings.summary["bias_search"] = {
        "method": method,
        "pairs": [{"target": classes[a], "source": classes[b]} for a, b in pairs],
        "candidates": len(candidates),
        "search_images": len(sides.search) if sides else 0,
        "test_images": roles["id"][roles["role"] != "search"].nunique(),
        "models": model_names(context),
        "warning": speaks_against(context.summary.get("verdict"), method) if pairs else None,
    }
    return findings


def _roles(sides: Sides | None, tested: list[Tested]) -> pd.DataFrame:
    """A user's patches come from no search, so they may go into images that it used."""
    rows = {(name, "search") for name in (sides.search["id"] if sides else ())}
    for one in tested:
        role = "own test" if one.candidate.features is None else "test"
        rows.update((name, role) for name in one.hosts)
    return pd.DataFrame(sorted(rows), columns=["id", "role"])


def _plan(context: Context) -> Plan:
    amount, cost = effort(context), context.settings.methods[0].forwards
    test = FORWARDS_PER_TRIAL * amount.hosts * (1 + len(context.others))
    texts, forwards = [], 0.0
    if _searching(context) and not _search_obstacle(context):
        pairs = min(amount.pairs, len(source_classes(context)) * (len(context.classes) - 1))
        suspects = (amount.by_probability + amount.by_focus) * (cost + FORWARDS_PER_SUSPECT)
        forwards += pairs * (4 * cost * amount.mosaics + suspects + amount.candidates * test)
        texts.append(f"shortcuts between the most confused classes, up to {pairs} pair(s)")
    if context.settings.patches is not None:
        forwards += 2 * test
        texts.append("your own patches")
    return Plan(", and ".join(texts), forwards)


BIAS = Analysis(
    name="bias",
    keys=("bias", "bias_search"),
    settings=("methods", "target", "patches"),
    plan=_plan,
    run=_run,
    obstacle=_obstacle,
)
