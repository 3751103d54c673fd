"""Whether the model still tells a class with the finding painted over."""

from functools import partial

from heatproof.analyses.shortcuts.results import WithoutFinding
from heatproof.analyses.shortcuts.wording import Suspect
from heatproof.report.blocks import Block, Gallery, Text, Tile
from heatproof.report.page import Action, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source
from heatproof.report.words import capital, counted, direction, listed, percent, sentences

_HOW = (
    "Images go in pairs, one of the class and one not. Both get the same paint, over the finding "
    "of each, so the paint cannot tell the class. A model that reads only the finding then falls "
    "to an AUROC of 0.5. The pairs are a sample of their own, so their AUROC without paint may "
    "differ from that under Performance."
)
_RESULTS = {
    "not needed": "it still tells {}",
    "unclear": "it may still tell {}",
    "needed": "it loses most of its skill for {}",
}
_PICTURED = 3


def painted_auroc(one: WithoutFinding) -> Quantity:
    sample, measure = counted(one.images, "paired image"), f"AUROC for {one.target}"
    plain = Quantity("without the paint", one.auroc, sample, "fine")
    return Quantity(f"{measure}, painted over", one.auroc_painted, sample, "fine", plain)


def is_suspect(one: WithoutFinding) -> bool:
    """An unclear result is a suspicion only if the painted images are told beyond chance."""
    return one.verdict != "needed" and direction(vars(one.auroc_painted), 0.5) > 0


def in_words(one: WithoutFinding) -> str:
    result = _RESULTS[one.verdict].format(one.target)
    if one.verdict == "unclear" and not is_suspect(one):
        result = f"the result for {one.target} is inconclusive"
    return f"With the finding painted over, {result}: AUROC {painted_auroc(one)}."


def suspect(one: WithoutFinding) -> Suspect:
    is_sure = one.verdict == "not needed"
    todo, why = (
        "Find out what else it reads.",
        "Unless that is a true sign, such as the tissue around a lesion, the model reads something "
        "besides the disease. An AUROC of 0.5 is chance.",
    )
    if one.unmasked:
        todo = "Give masks for every class."
        why = (
            f"No masks were given for {listed(one.unmasked)}, whose own finding may still show. "
            "Say --negative-class for a class that has no finding."
        )
    action = Action(
        Harm.SHORTCUT,
        "serious" if is_sure else "warning",
        in_words(one),
        todo,
        painted_auroc(one),
        one.picture or "",
        detail=why,
        size=one.auroc_painted.mean - 0.5,
    )
    return Suspect(
        "the finding's surroundings",
        "confirmed" if is_sure else "suspected",
        action,
        partial(proof, one=one),
        lambda _: detail([one]),
    )


def proof(source: Source, one: WithoutFinding) -> list[Block]:
    if source.no_images or not one.picture:
        return []
    title, brief = f"{capital(one.target)}, painted over", f"Painted: {one.target}, and not"
    caption = "What the model was shown. Could you tell them apart?"
    return [Gallery(one.picture, title, caption, partial(_tiles, source, one), brief=brief)]


def _tiles(source: Source, one: WithoutFinding) -> list[Tile]:
    arrays = source.pictures(f"bias/{one.picture}")
    captions = f"Truly {one.target}", f"Not {one.target}"
    pairs = zip(arrays["targets"][:_PICTURED], arrays["others"], strict=False)
    return [Tile(*tile) for pair in pairs for tile in zip(captions, pair, strict=True)]


def detail(results: list[WithoutFinding]) -> list[Block]:
    texts = (
        sentences(
            f"{painted_auroc(one):full}.",
            f"The paint covers {percent(one.painted_share)} of an image, on average.",
            one.too_large and f"Left out: {counted(one.too_large, 'image')} with a larger finding.",
        )
        for one in results
    )
    return [*map(Text, texts), Text(_HOW, quiet=True)]
