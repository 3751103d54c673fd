"""The report's account of the analyses and the images that were left out, and why."""

from heatproof.analyses import ANALYSES
from heatproof.data.labels.locating import UNLISTED
from heatproof.report.blocks import Block, Finding, Fold, Section, Text, table
from heatproof.report.page import Action, Answer, Harm, Page
from heatproof.report.privacy import WITHHELD
from heatproof.report.questions import DATA, PAPER
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, listed, sentences

_TITLE = "What was left out"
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
    if run.kind != "audit" and not run.not_run and not _told(_counts(summary)):
        return None
    blocks: list[Block] = [
        Finding("unmeasured", f"{_TITLES.get(one.analysis, capital(one.analysis))}: {one.reason}")
        for one in run.not_run[:_MOST_LINES]
    ]
    result = summary.get("classification")
    if result and result["accuracy"] is None and not result.get("mae"):
        blocks.append(Finding("unmeasured", "Accuracy: the images have no labels."))
    blocks = blocks or [Text("Every analysis ran.")]
    if text := sentences(_told(_counts(summary)), _unlisted(summary)):
        blocks.append(Text(text))
    if run.skipped:
        rows = ([one.path, one.reason] for one in run.skipped)
        withheld = Text("Their names and the reasons are in the run's summary.json.")
        named = table(["Item", "Reason"], rows, words=2, file="summary.json")
        blocks.append(withheld if source.no_images else named)
    return Section(PAPER, [Fold(_TITLE, blocks)])


def _counts(summary: Entry) -> dict[str, int]:
    figures = summary.get("evaluate") or summary.get("classification") or {}
    # An entry that stands for several rows is counted under their cause.
    skipped = (entry for entry in summary.get("skipped") or () if "rows" not in entry)
    unusable = sum(entry["reason"] != UNLISTED for entry in skipped)
    return {**figures.get("left_out", {}), "unusable": unusable}


def _unlisted(summary: Entry) -> str:
    """A label file may well list a part of a folder, so these are no fault."""
    count = sum(entry["reason"] == UNLISTED for entry in summary.get("skipped") or ())
    return f"The label file does not list {counted(count, 'other image')}." if count else ""


def _told(counts: Entry) -> str:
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
    counts, unlisted = _counts(summary), _unlisted(summary)
    if not (text := _told(counts)):
        return Answer(DATA, "info", "", unlisted) if unlisted else None
    lost = sum(counts.get(cause, 0) for cause in _CAUSES if cause not in _PARTLY)
    count = lost or max(counts.get(cause, 0) for cause in _PARTLY)
    images, which = counted(count, "image"), "the" if lost else "some"
    share = min(1, lost / max(1, (summary.get("data") or {}).get("listed") or lost))
    action = Action(
        Harm.SET_UP if share > 0.5 else Harm.OTHER,
        "warning",
        f"{images} {'is' if count == 1 else 'are'} left out of {which} figures.",
        "See whether one class bears the loss.",
        detail=f'The reasons are at the end of the report, under "{_TITLE}".',
        size=share,
    )
    return Answer(DATA, "warning", f"{images} left out", sentences(text, unlisted), [action])


PAGE = Page(
    [_answer],
    [_section],
    disguised={"skipped.reason": lambda reason: reason if reason == UNLISTED else WITHHELD},
)
