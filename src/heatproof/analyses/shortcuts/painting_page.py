"""Whether the model still tells a class with the finding painted over."""

from collections.abc import Iterator
from functools import partial

from heatproof.analyses.shortcuts.results import WithoutFinding
from heatproof.files import typed
from heatproof.report.blocks import Block, Finding, Gallery, Section, Status, Text, Tile
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.tiles import sheet
from heatproof.report.words import Entry, counted, estimate, listed, percent, sentences

_ANCHOR = "without-finding"
# The gravest first: its status, its label, and the first words of the answer.
_VERDICTS: dict[str, tuple[Status, str, str]] = {
    "not needed": ("serious", "Not needed", "No."),
    "unclear": ("warning", "Unclear", "It is not settled."),
    "needed": ("info", "Needed", "Yes."),
}
_HOW = (
    "Images go in pairs, one of the class and one not. Both get the same paint, over the finding "
    "of each, so the paint cannot tell the class. A model that reads only the finding then falls "
    "to an AUROC of 0.5. The pairs are a sample of their own, so their AUROC without paint may "
    "differ from that under Performance."
)


def _results(summary: Entry) -> list[WithoutFinding]:
    found = (typed(WithoutFinding, one) for one in summary.get("without_finding") or ())
    return sorted(found, key=lambda one: list(_VERDICTS).index(one.verdict))


def _in_words(one: WithoutFinding) -> str:
    plain, painted = (estimate(vars(area), style="fine") for area in (one.auroc, one.auroc_painted))
    return sentences(
        f"With the finding painted over, the AUROC for {one.target} is {painted}, where 0.5 is "
        "chance.",
        f"The same {counted(one.images, 'image')} get {plain} without the paint.",
        one.unmasked
        and f"No masks were given for {listed(one.unmasked)}, whose own finding may still show.",
    )


def _advice(one: WithoutFinding) -> str:
    if one.unmasked:
        return "Give their masks too, or --negative-class for a class that has no finding."
    return (
        "Look at what is left in the painted images. Unless that is a true sign, such as the "
        "tissue around a lesion, the model may read something besides the disease."
        if one.verdict != "needed"
        else ""
    )


def _answer(summary: Entry) -> Answer | None:
    if not (results := _results(summary)):
        return None
    first, *more = results
    status, _, opening = _VERDICTS[first.verdict]
    others = [f"{one.verdict} for {one.target}" for one in more]
    text = sentences(opening, _in_words(first), others and f"The finding is {listed(others)}.")
    topic = "Does the model need the finding?"
    return Answer(topic, status, text, _advice(first), _ANCHOR, figure=first.picture or "")


def _blocks(source: Source, one: WithoutFinding) -> Iterator[Block]:
    status, label, _ = _VERDICTS[one.verdict]
    text = sentences(
        _in_words(one),
        f"The paint covers {percent(one.painted_share)} of an image, on average.",
        one.too_large and f"Left out: {counted(one.too_large, 'image')} with a larger finding.",
    )
    yield Finding(status, text, _advice(one), label)
    if one.picture and not source.no_images:
        tiles = partial(_tiles, source, one)
        yield Gallery(one.picture, "What the model was shown", "", tiles, "pairs")


def _tiles(source: Source, one: WithoutFinding) -> list[Tile]:
    arrays = source.pictures(f"bias/{one.picture}")
    captions = {"targets": f"Truly {one.target}", "others": f"Not {one.target}"}
    return [Tile(caption, sheet(arrays[key][:3])) for key, caption in captions.items()]


def _section(source: Source) -> Section | None:
    blocks = [block for one in _results(source.summary) for block in _blocks(source, one)]
    how = Text(_HOW, quiet=True)
    return Section(_ANCHOR, "Without the finding", [*blocks, how]) if blocks else None


PAGE = Page(
    answers=[_answer],
    sections=[_section],
    procedures={
        "without_finding": "AUROC was measured again with the finding painted over, by boxes of "
        "one size that were laid alike on pairs of images of the class and of others."
    },
    shareable={"without_finding": "target verdict unmasked picture"},
)
