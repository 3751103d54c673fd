"""`bias` for a model that predicts a number. Only the declared attributes can be tested."""

from heatproof.analyses.shortcuts import ShortcutOptions
from heatproof.analyses.shortcuts.attributes.asked import Asked
from heatproof.analyses.shortcuts.attributes.stored import kept_attributes, require_any
from heatproof.analyses.shortcuts.attributes.testing import enter_attributes, search_attributes
from heatproof.analyses.shortcuts.findings import shortcuts_table
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench


def obstacle(options: ShortcutOptions, bench: Bench) -> str | None:
    for name in ("words", "examples", "patches"):
        if getattr(options, name):
            raise UsageError(
                f"{bench.model.task.without_classes(f'--{name}')} Leave it out, and add a column "
                "for what you suspect to the label file."
            )
    if options.cues is not None:
        if not kept_attributes(options.cues):
            raise UsageError(f"the run in {options.cues} has no attribute to test.")
        require_any(options.cues, bench, None)
    if (bench.images["truth"] < 0).all():
        return "the images have no labels. Give a label file."
    return None


def run(options: ShortcutOptions, bench: Bench) -> Findings:
    findings = Findings()
    tested = search_attributes(bench, Asked([], [], None), None, None, options, True, findings)
    # With nothing tested, an empty list would read as a clean result.
    if findings.summary["attribute_search"].tested:
        findings.summary["shortcuts"] = []
        enter_attributes(bench, tested, findings)
        findings.tables["shortcuts"] = shortcuts_table(findings.summary["shortcuts"])
    reason = bench.model.task.without_classes("the search of the pictures")
    findings.omit("shortcut_search", str(reason))
    return findings
