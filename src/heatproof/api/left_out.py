"""The report's account of the analyses and the images that were left out, and why."""

from heatproof.analyses import ANALYSES
from heatproof.report.blocks import Block, Finding, Heading, Section, Text, table
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, listed, sentences

_MOST_LINES = 40
_TITLES = {key: analysis.title for analysis in ANALYSES for key in analysis.keys} | {
    "localisation": "Whether the maps lie on the finding",
    "maps": "Likeness of the maps",
    "outputs": "Heatmaps of further outputs",
}
# By cause: what is counted, and what is the matter with one of them and with several.
_CAUSES = {
    "no_prediction": ("labelled image", "has no prediction", "have no prediction"),
    "no_image": ("prediction", "names no image of the data", "name no image of the data"),
    "no_split": ("image", "has a blank split", "have a blank split"),
    "no_label": ("image", "has no label", "have no label"),
    "ignored": ("image", "is in an ignored split", "are in an ignored split"),
    "unpaired": ("image", "is in one run only", "are in one run only"),
    "unusable": ("item", "could not be used", "could not be used"),
    "no_patient": ("image", "has no patient", "have no patient"),
    "some_labels": ("image", "lacks the label of some finding", "lack the label of some finding"),
}
# The causes that keep an image out of some figures only.
_PARTLY = {"no_patient": "the figures by patient", "some_labels": "that finding's figures"}


def _section(source: Source) -> Section | None:
    summary, run = source.summary, source.overview
    if run.kind != "audit" and not run.not_run and not _rows_left_out(summary):
        return None
    blocks: list[Block] = [
        Finding("unmeasured", f"{_TITLES.get(one.analysis, capital(one.analysis))}: {one.reason}")
        for one in run.not_run[:_MOST_LINES]
    ]
    result = summary.get("classification")
    if result and result["accuracy"] is None and not result.get("mae"):
        blocks.append(Finding("unmeasured", "Accuracy: the images have no labels."))
    blocks = blocks or [Text("Every analysis ran.")]
    if text := _rows_left_out(summary):
        blocks.append(Text(text))
    if skipped := run.skipped:
        blocks.append(Heading(f"{counted(sum(one.rows or 1 for one in skipped), 'item')} skipped"))
        rows = ([one.path, one.reason] for one in skipped)
        withheld = Text("Their names and the reasons are in the run's summary.json.")
        blocks.append(withheld if source.no_images else table(["Item", "Reason"], rows, words=2))
    return Section("not-run", "Left out", blocks)


def _rows_left_out(summary: Entry) -> str:
    figures = summary.get("evaluate") or summary.get("classification") or {}
    # An entry that stands for several rows is counted under their cause.
    unusable = sum("rows" not in entry for entry in summary.get("skipped") or ())
    counts = {**figures.get("left_out", {}), "unusable": unusable}
    clauses = {
        cause: f"{counted(count, noun)} {one if count == 1 else several}"
        for cause, (noun, one, several) in _CAUSES.items()
        if (count := counts.get(cause))
    }
    wholly = [cause for cause in clauses if cause not in _PARTLY]
    them = "it" if sum(counts[cause] for cause in wholly) == 1 else "them"
    which = "here" if wholly == ["unusable"] else "of performance"
    return sentences(
        wholly and f"{listed(map(clauses.get, wholly))}. No figure {which} includes {them}.",
        *(f"Not in {where}: {clauses[c]}." for c, where in _PARTLY.items() if c in clauses),
    )


def _answer(summary: Entry) -> Answer | None:
    if not (text := _rows_left_out(summary)):
        return None
    advice = "See the reasons, and whether one class or site bears most of the loss."
    return Answer("Was anything skipped?", "warning", text, advice, "not-run")


PAGE = Page([_answer], [_section])
