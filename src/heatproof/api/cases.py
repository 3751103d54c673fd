"""The one case browser of a page, from what each analysis knows of the images."""

import shlex
from functools import cache
from itertools import dropwhile

from heatproof.analyses.comparison import cases_page as comparison
from heatproof.analyses.performance import cases_page as performance
from heatproof.analyses.review import cases_page as review
from heatproof.analyses.stability import cases_page as stability
from heatproof.evidence.case_list import CaseList
from heatproof.evidence.case_maps import CaseMaps
from heatproof.flags import dashed, flags_of, several
from heatproof.models.options import ModelOptions, WeightOptions
from heatproof.report.blocks import Browser, Section
from heatproof.report.page import Page
from heatproof.report.questions import CASES
from heatproof.report.source import Source

_PREDICTED = ("review", "changes", "moved", "predictions", "probabilities", "values")
_OF_THE_MODEL = {dashed(flag.name) for flag in flags_of(WeightOptions, ModelOptions)}


def cases_section(source: Source, page: Page) -> Section | None:
    """The cases are gathered only once a page is written."""
    lists = cache(lambda: [one for give in page.lists for one in several(give(source))])
    if not (any(map(source.has, _PREDICTED)) or any(len(one.ids) for one in lists())):
        return None

    @cache
    def cases() -> CaseList:
        rows = review.facts(source) or comparison.facts(source) or performance.facts(source)
        facts = [rows, CaseMaps(source).facts(), stability.facts(source)] if rows else []
        return CaseList(source, [*filter(None, facts)], lists(), _without_maps(source))

    browser = Browser(
        contents=lambda budget: cases().contents(budget),
        pages=lambda: cases().pages(),
        figures=lambda: stability.figures(source) | review.figures(source),
        lists=lambda: cases().names(),
    )
    return Section(CASES, [browser])


def _without_maps(source: Source) -> dict[str, str]:
    """Why a case has no heatmap, by whether it has a prediction, and the command that draws one."""
    summary = source.summary
    if source.no_images:
        return {}
    if summary["kind"] == "compare":
        why = "A comparison draws no heatmaps."
    elif summary["kind"] == "audit" and not summary.get("model"):
        why = "This run had no model, so it drew no heatmaps."
    elif "outputs" in summary:
        why = "Each finding's heatmaps are in its own report, in the run's outputs folder."
    elif source.has("scan_maps"):
        why = (
            "Heatmaps take time, so they were drawn for the surest errors, the least sure "
            "predictions and a random sample. This image is none of those."
        )
    else:
        why = "This run drew no heatmaps for its cases."
    unpredicted = "It has no prediction here, and so no heatmap." if source.has("scans") else why
    flags = dropwhile(lambda word: not word.startswith("--"), source.command_with(_OF_THE_MODEL))
    command = shlex.join(["heatproof", "explain", "IMAGE", *flags])
    return {"predicted": why, "unpredicted": unpredicted, "command": command}
