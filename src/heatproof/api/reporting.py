"""A run's report, put together from the pages of its analyses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from heatproof.analyses import ANALYSES
from heatproof.analyses.comparison import page as comparison_page
from heatproof.analyses.performance.set_up_page import set_up
from heatproof.analyses.review import page as review_page
from heatproof.analyses.stability import study_page
from heatproof.api import left_out
from heatproof.api.cases import cases_section
from heatproof.api.checklists import checklists
from heatproof.api.demo_folder import related_reports
from heatproof.api.reviewer_table import for_reviewers
from heatproof.data.options import DataOptions
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Analysis
from heatproof.evidence.options import Scope
from heatproof.flags import flags_of, several
from heatproof.models.options import Hardware, ModelOptions
from heatproof.repairing import offer
from heatproof.repairing import page as repair_page
from heatproof.report import about, charts, outputs
from heatproof.report.blocks import Block, Browser, Chart, Gallery, Matrix, Section, Text, walk
from heatproof.report.markdown import summary_markdown
from heatproof.report.page import Answer, Page, unmeasured, was_asked_for
from heatproof.report.privacy import Anonymiser
from heatproof.report.questions import HEATMAPS, OF_AN_AUDIT, PAPER, SHORTCUTS, STABILITY, Question
from heatproof.report.rendering import cases_html, report_html, verdict_html
from heatproof.report.source import Source
from heatproof.report.tiles import gallery_figure
from heatproof.report.verdict import Verdict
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

# What a page for sharing shows of the tables, besides their classes, splits and methods.
_TABLES = Page(
    shareable={
        "tables.case_stability": "configuration source variation",
        "tables.cases": "picture reason",
        "tables.changes": "change",
        "tables.consensus_classes": "source",
        "tables.consensus_confusion": "source",
        "tables.curves": "curve",
        "tables.risk_coverage": "score",
        "tables.study": "configuration column",
        "tables.study_pairs": "first second column measure winner",
        "tables.uncertainty": "configuration",
    }
)
# What it shows of the settings, besides those whose flags are `shareable`.
_SETTINGS = (
    "model_weights seed limit split layer size mode mean std channels spacing window interpolation "
    "crop_share slice_axis workers max_error confidence score"
)
_ASKED_OF_EACH_OUTPUT = {HEATMAPS: "focus", STABILITY: "uncertainty", SHORTCUTS: "bias"}


def page_of(summary: Entry) -> Page:
    reviewers = Page(sections=[for_reviewers])
    # Of several outputs, `evaluate` tests the attributes for all at once.
    own = [
        a for a in ANALYSES if a.joint or "outputs" not in summary or any(map(summary.get, a.keys))
    ]
    pages = {
        "audit": [pages_of(own), offer.PAGE, reviewers],
        "compare": [
            study_page.PAGE,
            comparison_page.PAGE,
            reviewers,
        ],
        "review": [review_page.PAGE],
        "repair": [repair_page.PAGE],
    }[summary["kind"]]
    return sum(pages, about.PAGE) + left_out.PAGE + _TABLES


def source_of(folder: RunFolder, no_images: bool = False, keep_class_names: bool = False) -> Source:
    if not no_images:
        return _source(folder, None)
    flags = flags_of(Scope, DataOptions, ModelOptions, Hardware, *(a.options for a in ANALYSES))
    # What follows a switch in a command is no value of it.
    shown = {flag.name for flag in flags if flag.shareable and flag.kind is not bool}
    if not keep_class_names:
        shown -= {"output", *(flag.name for flag in flags if flag.names_classes)}
    # One output's run has the pages of every analysis.
    page = page_of({"kind": folder.summary()["kind"]})
    settings = {*shown, *_SETTINGS.split()}
    return _source(
        folder, Anonymiser(folder, page.shareable, page.disguised, settings, keep_class_names)
    )


def _source(folder: RunFolder, anonymiser: Anonymiser | None) -> Source:
    summary, manifest = folder.summary(), folder.manifest
    if anonymiser:
        summary, manifest = anonymiser.summary(summary), anonymiser.manifest(manifest)
    return Source(summary, manifest, folder, anonymiser)


def _heading(summary: Entry) -> tuple[str, str]:
    return (page_of(summary).heading or about.heading)(summary)


def pages_of(analyses: Iterable[Analysis]) -> Page:
    return sum((import_module(analysis.page).PAGE for analysis in analyses), Page())


def _pages_of_output(summary: Entry) -> Page:
    """Those of the analyses that a single output's run was about."""
    return pages_of(a for a in ANALYSES if a.help and was_asked_for(summary, a.name))


def _outputs(source: Source) -> Iterator[tuple[str, Source]]:
    shown = source.summary.get("outputs") or {}
    for name, real in zip(shown, source.folder.summary()["outputs"] if shown else (), strict=True):
        yield name, _source(RunFolder(output_folder(source.folder, real)), source.anonymiser)


def answers_of_output(name: str, summary: Entry) -> list[Answer]:
    # Any one output may show that the model is not run as it was trained.
    found = filter(None, [set_up(summary), *_pages_of_output(summary).first_screen(summary)])
    return [outputs.answer_of(name, answer) for answer in found]


def _sections(source: Source, verdict: Verdict) -> list[Section]:
    """One for each question that has an answer or something to show."""
    page = page_of(source.summary)
    parts = [*page.outline(source), *several(cases_section(source, page))]
    has_maps = any(source.summary.get(key) for key in ("focus", "uncertainty", "explain"))
    procedures = [about.layers_read(source) if has_maps else "", *page.paragraph(source.summary)]
    for name, own in _outputs(source):
        pages = _pages_of_output(own.summary)
        parts += [outputs.section_of(name, one) for one in _joined(pages.outline(own))]
        procedures += [f"For {name}: {' '.join(pages.paragraph(own.summary))}"]
    opening = [Text(_heading(source.summary)[1]), *about.methods(source, procedures)]
    closing = [*checklists(source.summary), *about.how_it_was_made(source)]
    asked = [Section(reply.question) for reply in verdict.replies]
    sections = _joined([*asked, Section(PAPER, opening), *parts, Section(PAPER, closing)])
    order = [*_order(source), *(section.question for section in sections)]
    return sorted(sections, key=lambda one: (one.question == PAPER, order.index(one.question)))


def _joined(sections: list[Section]) -> list[Section]:
    blocks: dict[Question, list[Block]] = {}
    for section in sections:
        blocks.setdefault(section.question, []).extend(section.blocks)
    return [Section(question, own) for question, own in blocks.items()]


def _order(source: Source) -> Sequence[Question]:
    return OF_AN_AUDIT if source.overview.kind == "audit" else ()


def _answers(source: Source) -> list[Answer]:
    answers = page_of(source.summary).first_screen(source.summary)
    for name, own in _outputs(source):
        answers += answers_of_output(name, own.summary)
    if "outputs" in source.summary:
        answered = {answer.question for answer in answers}
        answers += [
            unmeasured(source.summary, question, analysis)
            for question, analysis in _ASKED_OF_EACH_OUTPUT.items()
            if question not in answered
        ]
    return answers


def first_screen(folder: RunFolder) -> list[Answer]:
    with folder.reading():
        return _answers(source_of(folder))


def _verdict(source: Source) -> Verdict:
    return Verdict.of(_answers(source), _order(source))


def verdict_of(folder: RunFolder) -> Verdict:
    with folder.reading():
        return _verdict(source_of(folder))


def _browser(sections: list[Section]) -> Browser | None:
    blocks = (block for section in sections for block in section.blocks)
    return next((block for block in blocks if isinstance(block, Browser)), None)


def unasked(summary: Entry) -> set[str]:
    """The analyses that no command into this audit's folder was about."""
    names = [analysis.name for analysis in ANALYSES if summary["kind"] == "audit"]
    return {name for name in names if not was_asked_for(summary, name)}


def figures(folder: RunFolder) -> dict[str, Callable[[], "Figure"]]:
    """In the order of the report. Each call gives a new figure that pyplot knows nothing of."""
    found: dict[str, Callable[[], Figure]] = {}
    source = source_of(folder)
    sections = _sections(source, _verdict(source))
    for block in walk(block for section in sections for block in section.blocks):
        if isinstance(block, Chart):
            found[block.name] = block.draw
        elif isinstance(block, Matrix):
            found[block.name] = partial(charts.matrix, block.counts)
        elif isinstance(block, Gallery):
            found[block.name] = partial(_gallery_figure, block)
        elif isinstance(block, Browser):
            found |= block.figures()
    return found


def _gallery_figure(gallery: Gallery) -> "Figure":
    return gallery_figure(gallery.tiles(), of_sheets=gallery.size == "pairs")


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
        titles, verdict = _heading(source.summary), _verdict(source)
        sections = _sections(source, verdict)
        note_report(folder, path)
        home = _write_pages(source, titles[0], sections, path) if pages else None
        related = related_reports(folder.path) if is_own and not no_images else {}
        lists = browser.lists() if (browser := _browser(sections)) else []
        html = report_html(source, titles, verdict, sections, lists, home, related)
        markdown = summary_markdown(titles[0], verdict)
    if keeps_full:
        path.replace(full_report(path))
    write_page(path, html)
    if with_markdown:
        write_page(first_screen, markdown)
    return path


def _write_pages(source: Source, title: str, sections: list[Section], report: Path) -> str:
    """Returns the name of their folder, which lies beside the report."""
    if (browser := _browser(sections)) is None:
        raise UsageError(
            f"{source.folder.path} has no cases to put on pages. Give the run of an audit, "
            "of a review or of a comparison of two models."
        )
    home, stale = pages_folder(report), set(case_pages(report))
    for number, contents in enumerate(browser.pages(), start=1):
        stale.discard(page := home / f"cases-{number}.html")
        write_page(page, cases_html(source, title, contents, report.name))
    for page in stale:
        page.unlink()
    return home.name


def notebook_html(folder: RunFolder) -> str:
    with folder.reading():
        report, (title, _) = folder.locate(REPORT), _heading(folder.summary())
        return verdict_html(title, verdict_of(folder), report if report.is_file() else None)
