"""A run's report, put together from the pages of its analyses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from heatproof.analyses import ANALYSES
from heatproof.analyses.comparison import page as comparison_page
from heatproof.analyses.comparison import shortcuts_page
from heatproof.analyses.comparison import warnings_page as comparison_warnings
from heatproof.analyses.performance import pairing_page
from heatproof.analyses.performance.set_up import set_up
from heatproof.analyses.review import page as review_page
from heatproof.analyses.stability import study_page
from heatproof.api.reviewer_table import for_reviewers
from heatproof.data.options import DataOptions
from heatproof.errors import UsageError
from heatproof.evidence.options import Scope
from heatproof.flags import flags_of
from heatproof.models.options import Hardware, ModelOptions
from heatproof.repairing import page as repair_page
from heatproof.report import about, gaps, outputs
from heatproof.report.aliases import Aliases
from heatproof.report.blocks import Browser, Section
from heatproof.report.figures import figures_of
from heatproof.report.heading import title
from heatproof.report.markdown import summary_markdown
from heatproof.report.page import Answer, Page, was_asked_for
from heatproof.report.privacy import shareable_manifest, shareable_summary
from heatproof.report.rendering import answers_html, cases_html, report_html
from heatproof.report.source import Source
from heatproof.report.words import Entry
from heatproof.store.folder import (
    FIRST_SCREEN,
    MANIFEST,
    REPORT,
    RunFolder,
    full_report,
    is_for_sharing,
    output_folder,
)
from heatproof.store.ownership import (
    case_pages,
    note_report,
    pages_folder,
    refuse,
    why_page_stays,
    write_page,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def page_of(summary: Entry) -> Page:
    reviewers = Page(sections=[for_reviewers])
    own = [analysis for analysis in ANALYSES if analysis.joint or "outputs" not in summary]
    pages = {
        "audit": [*(import_module(analysis.page).PAGE for analysis in own), reviewers],
        "compare": [
            pairing_page.PAGE,
            comparison_page.PAGE,
            shortcuts_page.PAGE,
            study_page.PAGE,
            comparison_warnings.PAGE,
            reviewers,
        ],
        "review": [review_page.PAGE],
        "repair": [repair_page.PAGE],
    }[summary["kind"]]
    titles = {key: analysis.title for analysis in ANALYSES for key in analysis.keys}
    titles |= {"localisation": "Whether the maps lie on the finding"}
    titles |= {"maps": "Likeness of the maps", "outputs": "Heatmaps of further outputs"}
    left_out = Page([gaps.skipped_answer], [partial(gaps.left_out, titles=titles)])
    return sum(pages, Page([about.model_answer, gaps.outdated_answer])) + left_out


def source_of(folder: RunFolder, no_images: bool = False, keep_class_names: bool = False) -> Source:
    return _source(folder, Aliases.of(folder, keep_class_names) if no_images else None)


def _source(folder: RunFolder, aliases: Aliases | None) -> Source:
    summary, manifest = folder.summary(), folder.manifest
    if aliases:
        page = page_of(summary)
        summary = shareable_summary(summary, page.shareable, page.disguised, aliases)
        flags = flags_of(Scope, DataOptions, ModelOptions, Hardware, *(a.options for a in ANALYSES))
        shown = {flag.name for flag in flags if flag.shareable}
        if aliases.hides_classes:
            shown -= {"output", *(flag.name for flag in flags if flag.names_classes)}
        manifest = shareable_manifest(manifest, shown, aliases)
    return Source(summary, manifest, folder, aliases)


def _outputs(source: Source) -> Iterator[tuple[str, Source, Page]]:
    """Each single output's run, and the pages of the analyses that it was about."""
    shown = source.summary.get("outputs") or {}
    for name, real in zip(shown, source.folder.summary()["outputs"] if shown else (), strict=True):
        own = _source(RunFolder(output_folder(source.folder, real)), source.aliases)
        asked = (a for a in ANALYSES if a.help and was_asked_for(own.summary, a.name))
        yield name, own, sum((import_module(analysis.page).PAGE for analysis in asked), Page())


def _sections(source: Source) -> list[Section]:
    page = page_of(source.summary)
    sections = page.outline(source)
    closing = [section for section in sections if section.anchor == "not-run"]
    sections = [section for section in sections if section not in closing]
    procedures = list(page.paragraph(source.summary))
    for name, own, pages in _outputs(source):
        sections += [outputs.section_of(name, section) for section in pages.outline(own)]
        procedures += [f"For {name}: {' '.join(pages.paragraph(own.summary))}"]
    return [*sections, *closing, *about.sections(source, procedures)]


def _answers(source: Source) -> list[Answer]:
    """A model that is not run as it was trained comes first, whichever output shows it."""
    alarms, answers = [], page_of(source.summary).first_screen(source.summary)
    for name, own, pages in _outputs(source):
        answers += [outputs.answer_of(name, answer) for answer in pages.first_screen(own.summary)]
        if alarm := set_up(own.summary):
            alarms.append(replace(outputs.answer_of(name, alarm), anchor="about"))
    return alarms + sorted(answers, key=lambda answer: answer.urgency)


def first_screen(folder: RunFolder) -> list[Answer]:
    with folder.reading():
        return _answers(source_of(folder))


def unasked(summary: Entry) -> set[str]:
    """The analyses that no command into this audit's folder was about."""
    names = [analysis.name for analysis in ANALYSES if summary["kind"] == "audit"]
    return {name for name in names if not was_asked_for(summary, name)}


def figures(folder: RunFolder) -> dict[str, Callable[[], "Figure"]]:
    return figures_of(_sections(source_of(folder)))


def write_report(
    folder: RunFolder,
    path: str | Path | None = None,
    *,
    no_images: bool = False,
    keep_class_names: bool = False,
    pages: bool = False,
) -> Path:
    """Write the report: by default as report.html in the folder, with summary.md beside it."""
    if pages and no_images:
        raise UsageError("--pages writes every picture, and --no-images none; give one of them.")
    own, first_screen = folder.locate(REPORT), folder.locate(FIRST_SCREEN)
    path = own if path is None else Path(path)
    is_own = path.resolve() == own.resolve()
    if not is_own and path.name == REPORT and (path.parent / MANIFEST).is_file():
        raise UsageError(f"{path.parent} is the folder of another run. Give another --out.")
    with_markdown = is_own or not (no_images or own.exists() or first_screen.exists())
    keeps_full = no_images and path.is_file() and not is_for_sharing(path)
    replaced = [path, *(case_pages(path) if pages else ())]
    replaced += [first_screen] if with_markdown else []
    replaced += [full_report(path)] if keeps_full else []
    refuse({page: why_page_stays(page) for page in replaced})
    with folder.reading():
        source = source_of(folder, no_images, keep_class_names)
        answers, sections = _answers(source), _sections(source)
        note_report(folder, path)
        home = _write_pages(source, sections, path) if pages else None
        html = report_html(source, answers, sections, home)
        markdown = summary_markdown(title(source.summary), answers)
    if keeps_full:
        path.replace(full_report(path))
    write_page(path, html)
    if with_markdown:
        write_page(first_screen, markdown)
    return path


def _write_pages(source: Source, sections: list[Section], report: Path) -> str:
    """Returns the name of their folder, which lies beside the report."""
    blocks = (block for section in sections for block in section.blocks)
    browser = next((block for block in blocks if isinstance(block, Browser)), None)
    if browser is None:
        raise UsageError(
            f"{source.folder.path} has no cases to put on pages. Give the run of an audit, "
            "of `uncertainty` or of `review`; with several outputs, that of one."
        )
    home, stale = pages_folder(report), set(case_pages(report))
    for number, contents in enumerate(browser.pages(), start=1):
        stale.discard(page := home / f"cases-{number}.html")
        write_page(page, cases_html(source, contents, report.name))
    for page in stale:
        page.unlink()
    return home.name


def notebook_html(folder: RunFolder) -> str:
    with folder.reading():
        report, heading = folder.locate(REPORT), title(folder.summary())
        return answers_html(heading, first_screen(folder), report if report.is_file() else None)
