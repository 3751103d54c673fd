"""How far maps move under each variation, and the pages of this analysis as one."""

from typing import TYPE_CHECKING

from heatproof.analyses.stability import (
    answer_page,
    consensus_page,
    judging,
    moves_page,
    second_look_page,
    study_page,
)
from heatproof.analyses.stability.results import STABLE_CORRELATION, Stability, StabilityResults
from heatproof.files import typed
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Finding, Fold, Section, Text, table
from heatproof.report.page import Page
from heatproof.report.questions import STABILITY
from heatproof.report.references import cited_methods, method_name
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, listed, sentences, significant
from heatproof.task import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def section(source: Source) -> Section | None:
    if not (found := StabilityResults.of(source.summary)):
        return None
    blocks = [_variations(found)]
    if judged := judging.judge(source.summary, found):
        chart, gallery = _correlations(source, judged.entry), moves_page.gallery(source, judged)
        folded = [Fold(chart.title, [chart])] if gallery else []
        blocks = [gallery or chart, *moves_page.link(source, judged), *blocks, *folded]
    others = (entry for entry in found.uncertainty if entry.method != found.shown.method)
    for text in dict.fromkeys(entry.warning for entry in others if entry.warning):
        blocks.append(Finding("warning", f"Another method here failed its rating: {text}"))
    if empty := found.shown.empty:
        blocks.append(Text(f"{counted(empty, 'image')} got a blank heatmap at least once."))
    reason = Task.of_summary(source.summary).without_classes("The consensus")
    blocks.append(Text(reason, quiet=True) if reason else consensus_page.fold(source, found))
    if study := study_page.blocks(source):
        blocks.append(Fold(study_page.STUDY.text, study))
    return Section(STABILITY, blocks)


def _correlations(source: Source, entry: Stability) -> Chart:
    method = method_name(entry.method)

    def draw() -> "Figure":
        values = moves_page.sampled(source, entry)["map_correlation"].to_numpy(float)
        return charts.histogram(values, "Map correlation", STABLE_CORRELATION)

    caption = (
        f"{method} with {judging.cause(entry)}, on {judging.likeness(entry).sample} of every "
        "class. Left of the dashed line, a heatmap counts as changed."
    )
    return Chart("stability", "How far each image's heatmap changes", caption, draw)


def _variations(found: StabilityResults) -> Block:
    entries = sorted(found.stability, key=lambda entry: entry.method != found.shown.method)
    rows = (
        [
            method_name(entry.method),
            capital(entry.label),
            judging.moved(entry),
            judging.likeness(entry),
            judging.control(entry),
            *([] if entry.value_spread is None else [significant(entry.value_spread)]),
        ]
        for entry in entries
    )
    columns = ["Method", "Change", "Heatmaps that change", "Map correlation", "Between images"]
    has_values = found.shown.value_spread is not None
    note = sentences(
        f"A heatmap counts as changed if its repeats correlate below {STABLE_CORRELATION}. Between "
        "images is the same figure for the heatmaps of different images: a method that always "
        "lights the centre scores high on both. Dropout at a low rate moves hardly any heatmap, "
        "and another training is the hardest test.",
        any(entry.unmeasured for entry in entries)
        and "A heatmap that is blank, or whose class changed every time, could not be compared.",
        has_values and "The SD is over an image's repeats, in the label's units, and no error bar.",
    )
    return table([*columns, *(["Prediction's SD"] if has_values else [])], rows, note, words=2)


def _procedure(summary: Entry) -> str:
    entries = typed(StabilityResults, summary).stability
    methods = cited_methods(entry.method for entry in entries)
    variations = listed(dict.fromkeys(entry.variation for entry in entries), 20)
    blended = " Those maps were also blended into a consensus (Quattrocchio, 2023-24)."
    return (
        f"The stability of heatmaps by {methods} was measured on up to "
        f"{counted(max(e.images for e in entries), 'image')}, as the mean correlation between "
        f"an image's maps {variations}.{blended if Task.of_summary(summary).has_classes else ''}"
    )


PAGE = Page(
    answers=[answer_page.answer, study_page.remark, second_look_page.answers],
    sections=[section, second_look_page.section],
    lists=[moves_page.moving_cases, second_look_page.lists],
    procedures={"uncertainty": _procedure, **study_page.PAGE.procedures},
    shareable={
        "uncertainty": "method source dropout rule configuration warning errors_found.score",
        "stability": "method source dropout",
        "tables.stability": "configuration source",
        "tables.case_stability": "configuration source variation",
        **study_page.PAGE.shareable,
    },
)
