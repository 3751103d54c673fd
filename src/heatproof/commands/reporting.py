"""A run's report, put together from the pages of its analyses."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from heatproof.analyses import ANALYSES
from heatproof.analyses.comparison import page as comparison_page
from heatproof.analyses.stability import review_page, study_page
from heatproof.commands.reviewer_table import for_reviewers
from heatproof.files import write_file
from heatproof.flags import flags_of
from heatproof.report import about, gaps
from heatproof.report.answer import Answer, was_asked_for
from heatproof.report.blocks import Section
from heatproof.report.figures import figures_of
from heatproof.report.heading import title
from heatproof.report.markdown import summary_markdown
from heatproof.report.page import Page
from heatproof.report.privacy import shareable_manifest, shareable_summary
from heatproof.report.rendering import answers_html, report_html
from heatproof.report.source import Source
from heatproof.report.words import Entry
from heatproof.runs.folder import RunFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def page_of(summary: Entry) -> Page:
    reviewers = Page(sections=[for_reviewers])
    pages = {
        "audit": [*(import_module(analysis.page).PAGE for analysis in ANALYSES), reviewers],
        "compare": [comparison_page.PAGE, study_page.PAGE, reviewers],
        "review": [review_page.PAGE],
    }[summary["kind"]]
    titles = {"maps": "Likeness of the maps"} | {a.name: a.title for a in ANALYSES}
    left_out = Page([gaps.skipped_answer], [partial(gaps.left_out, titles=titles)])
    return sum(pages, Page([about.model_answer, gaps.outdated_answer])) + left_out


def source_of(folder: RunFolder, no_images: bool = False) -> Source:
    summary, manifest = folder.summary(), folder.manifest
    if no_images:
        page, flags = page_of(summary), (f for a in ANALYSES for f in flags_of(a.options))
        summary = shareable_summary(summary, page.shareable, page.disguised)
        manifest = shareable_manifest(manifest, {flag.name for flag in flags if flag.shareable})
    return Source(summary, manifest, no_images, folder)


def _sections(source: Source) -> list[Section]:
    page = page_of(source.summary)
    return [*page.outline(source), about.section(source, page.paragraph(source.summary))]


def first_screen(folder: RunFolder) -> list[Answer]:
    with folder.reading():
        summary = folder.summary()
        return page_of(summary).first_screen(summary)


def unasked(summary: Entry) -> set[str]:
    """The analyses that no command into this audit's folder was about."""
    names = [analysis.name for analysis in ANALYSES if summary["kind"] == "audit"]
    return {name for name in names if not was_asked_for(summary, name)}


def figures(folder: RunFolder) -> dict[str, Callable[[], "Figure"]]:
    return figures_of(_sections(source_of(folder)))


def write_report(
    folder: RunFolder, path: str | Path | None = None, *, no_images: bool = False
) -> Path:
    """Write the report, by default as report.html in the folder, and the folder's summary.md."""
    with folder.reading():
        source = source_of(folder, no_images)
        answers = page_of(source.summary).first_screen(source.summary)
        html = report_html(source, answers, _sections(source))
        markdown = summary_markdown(title(source.summary), answers)
    path = folder.locate("report.html") if path is None else Path(path)
    write_file(path, html)
    write_file(folder.locate("summary.md"), markdown)
    return path


def notebook_html(folder: RunFolder) -> str:
    with folder.reading():
        report, heading = folder.locate("report.html"), title(folder.summary())
        return answers_html(heading, first_screen(folder), report if report.is_file() else None)
