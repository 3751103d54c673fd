"""Which sections a report has, and in what order."""

from heatproof.analyses.check import page as data
from heatproof.analyses.comparison import page as comparison
from heatproof.analyses.explain import page as overlays
from heatproof.analyses.focus import page as rating
from heatproof.analyses.performance import page as accuracy
from heatproof.analyses.shortcuts import page as shortcuts
from heatproof.analyses.stability import cases_page as cases
from heatproof.analyses.stability import page as stability
from heatproof.analyses.stability import review_page as review
from heatproof.analyses.stability import study_page as study
from heatproof.report.blocks import Section
from heatproof.report.sections import about, gaps
from heatproof.report.source import Source

_SECTIONS = {
    "audit": (
        overlays.section,
        data.section,
        accuracy.section,
        rating.section,
        stability.section,
        cases.section,
        study.section,
        shortcuts.section,
        gaps.for_reviewers,
    ),
    "compare": (comparison.predictions, comparison.heatmaps, study.section, gaps.for_reviewers),
    "review": (review.queue, review.threshold),
}


def outline(source: Source) -> list[Section]:
    """A section with nothing to show is left out."""
    builders = (*_SECTIONS[source.summary["kind"]], gaps.left_out, about.section)
    return [section for build in builders if (section := build(source))]
