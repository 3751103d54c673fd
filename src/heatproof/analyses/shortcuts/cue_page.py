"""A mark, or a property of the whole image, that the model may read: its action and pictures."""

from functools import partial

import numpy as np
import scipy

from heatproof.analyses.shortcuts.attributes.sentences import described, guessed, name_of
from heatproof.analyses.shortcuts.results import CandidateResult, Shortcut, ShortcutSearch
from heatproof.analyses.shortcuts.wording import (
    CAN_REPAIR,
    Standing,
    Suspect,
    kind_named,
    list_name,
    noun,
    rise,
    sharing_in_words,
)
from heatproof.evidence.attributes.results import Through, attribute_search
from heatproof.evidence.attributes.wording import LEAST_COST
from heatproof.limits import LEAST_SHORTCUT
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Gallery, Link, Text, Tile, table
from heatproof.report.page import Action, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.source import Source
from heatproof.report.words import (
    capital,
    clipped,
    counted,
    known,
    listed,
    number,
    percent,
    sentences,
)
from heatproof.stats import Estimate

_HOW = (
    "Images of one class are given one property of another class's images. As a control, they get "
    "the same property from their own class. The figure is the difference in the model's "
    f"probability. It is confirmed if its whole interval lies above {LEAST_SHORTCUT}; the "
    "intervals allow for the number of tests."
)
_FEATURES = {
    "border": "the border's brightness",
    "mode": "the colour mode",
    "format": "the file format",
}
_MOST_CHARTED = 8
# Of 255 grey levels. Shrinking a picture smears smaller differences around an edit.
_EDITED = 12


def name(cue: Shortcut) -> str:
    if cue.origin == "patches":
        return "your patch"
    return (
        f"a {noun(cue.kind)}" if kind_named(cue.kind).outlined else f"the image's {noun(cue.kind)}"
    )


def is_suspect(cue: Shortcut) -> bool:
    return cue.confirmed or (cue.is_unsettled and not cue.expected)


def suspect(cue: Shortcut, can_repair: bool) -> Suspect:
    kind, figure = kind_named(cue.kind), rise(cue)
    if cue.confirmed:
        sentence = f"{name(cue)} alone raises the model's probability of {cue.target} by {figure}."
        todo = "Remove the mark" if kind.outlined else "Crop classes alike"
        todo += ", or retrain with `heatproof repair`." if can_repair else ", and train again."
        todo = todo if kind.serious else "Judge whether that is a true sign."
        advice = sentences(
            kind.advice,
            can_repair and CAN_REPAIR,
            kind.doubt and f"{kind.doubt}: if so here, say --expected {cue.kind}.",
        )
    else:
        sentence = f"{name(cue)} may raise the model's probability of {cue.target} by {figure}."
        todo = "Test on more images to settle it."
        advice = (
            f"The effect may be under {LEAST_SHORTCUT}, too small to call a shortcut. More images, "
            "or --preset full, would settle that."
        )
    standing: Standing = "confirmed" if cue.confirmed else "suspected"
    what = f"The {standing} shortcut is {cue.description}."
    action = Action(
        Harm.SHORTCUT,
        "serious" if cue.confirmed and kind.serious else "warning",
        capital(sentence),
        todo,
        figure,
        _picture_name(cue),
        list_name(cue.finding) if kind.outlined else "",
        sentences(what, cue.guess and guessed(cue.guess), advice),
        size=cue.effect,
    )
    return Suspect(name(cue), standing, action, partial(proof, cue=cue), partial(detail, cue=cue))


def _picture_name(cue: Shortcut) -> str:
    return f"shortcut-{cue.finding}-case"


def proof(source: Source, cue: Shortcut) -> list[Block]:
    if cue.picture and not source.no_images:
        return [with_and_without(source, cue, _picture_name(cue), cue.kind)]
    return [chart([cue], _picture_name(cue), f"What {name(cue)} does to the answer")]


def chart(cues: list[Shortcut], figure_name: str, title: str) -> Chart:
    rows = {f"{c.finding}. {noun(c.kind)}, for {c.target}": rise(c) for c in cues[:_MOST_CHARTED]}
    line = Quantity("least for a shortcut", Estimate(LEAST_SHORTCUT), "")
    draw = partial(charts.forest, rows, "Rise in the probability of that class", reference=line)
    counts = listed(cue.images for cue in cues[:_MOST_CHARTED])
    caption = f"Images of other classes were given that one thing. Measured on {counts} images."
    return Chart(figure_name, title, caption, draw)


def with_and_without(
    source: Source, finding: CandidateResult | Through, figure_name: str, kind: str = ""
) -> Gallery:
    """The control stands for "without", since the figure is measured against that. With no
    `kind`, it is a patch."""
    arrays, thing = source.pictures(f"bias/{finding.picture}"), noun(kind) or "patch"
    (_, given, control), (_, after, before) = arrays["case"], map(number, arrays["probabilities"])
    outlined, target = not kind or kind_named(kind).outlined, clipped(finding.target, 40)
    sides = (f"Without the {thing}", f"With the {thing}")
    if not outlined:
        sides = (f"Its own class's {thing}", f"The {thing} of class {target}")

    def tiles() -> list[Tile]:
        frames = _around_edit(given, control) if outlined else None
        return [
            Tile(f"{sides[0]}: {before}", control),
            Tile(f"{sides[1]}: {after}", given, frames=frames),
        ]

    caption = (
        f"One image of another class, and the model's probability of {target}. Both copies "
        "were edited alike. It is the image nearest the mean effect, not the most striking one."
    )
    brief = "One image, unmarked and marked" if outlined else "One image, edited two ways"
    return Gallery(figure_name, f"What the {thing} does to one image", caption, tiles, brief=brief)


def _around_edit(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    edited = np.abs(first.astype(int) - second).max(-1) > _EDITED
    step, box = max(1, len(edited) // 100), np.zeros_like(edited)
    for span in scipy.ndimage.find_objects(scipy.ndimage.label(_grown(edited, 2 * step))[0]):
        box[span] = True
    return _grown(box, step) & ~box


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return scipy.ndimage.maximum_filter(mask, 2 * pixels + 1)


def in_patients(source: Source, finding: CandidateResult, outlined: bool) -> list[Block]:
    """What is not outlined shows only beside images that lack it."""
    if source.no_images or not finding.picture:
        return []
    carriers, others = (partial(_row, source, finding, side) for side in ("carriers", "others"))
    first, rest = f"{finding.picture}-patients", finding.source or "other classes"
    if outlined:
        return [Gallery(first, f"Outlined in images labelled {finding.target}", "", carriers)]
    return [
        Gallery(first, f"With it: {finding.target}", "", carriers),
        Gallery(f"{finding.picture}-others", f"Without it: {rest}", "", others),
    ]


def _row(source: Source, finding: CandidateResult, key: str) -> list[Tile]:
    arrays = source.pictures(f"bias/{finding.picture}")
    outlines = arrays.get("outlines", [None] * len(arrays[key]))
    return [Tile("", image, frames=line) for image, line in zip(arrays[key], outlines, strict=True)]


def detail(source: Source, cue: Shortcut) -> list[Block]:
    shares, search = cue.prevalence, attribute_search(source.summary)
    rest = f"those labelled {cue.source}" if cue.source else "the rest"
    restating = listed(described(attribute, search) for attribute in cue.restated_by)
    text = sentences(
        f"{capital(f'{rise(cue):full}')}.",
        known(shares.target)
        and f"It is in about {percent(shares.target)} of the images labelled {cue.target}, and "
        f"{percent(shares.source)} of {rest}.",
        cue.holds
        and known(cue.accuracy_cost)
        and "If it lay on the wrong class, accuracy would fall by "
        f"{number(100 * cue.accuracy_cost, 0)} points.",
        known(cue.auroc_within)
        and cue.auroc - cue.auroc_within >= LEAST_COST
        and f"Between images that are alike in it, the AUROC is {number(cue.auroc_within, 3)}, "
        f"not {number(cue.auroc, 3)}.",
        restating and f"It is why the model follows {restating}.",
        cue.origin == "cues" and "An earlier run found it.",
        cue.confirmed and not cue.guess and name_of(None, search),
        sharing_in_words(cue.shared_with),
    )
    blocks = [*in_patients(source, cue, kind_named(cue.kind).outlined), Text(text)]
    if (feature := cue.check_feature) and cue.holds:
        found = f"The data check tells the class by {_FEATURES.get(feature, 'image ' + feature)}"
        blocks.append(Link(f"{found}, which may well be the cause", "data"))
    return blocks


def cleared(cue: Shortcut) -> str:
    """Of one that the user gave or expected, and that is nothing to act on."""
    if cue.expected and cue.holds:
        return f"As you expected, it relies on {name(cue)} for {cue.target}."
    if cue.origin == "search":
        return ""
    result = "too little to matter" if cue.is_gone else "too uncertain to tell"
    return (
        f"You gave {cue.description}. It changes the probability of {cue.target} by "
        f"{rise(cue):interval}: {result}."
    )


def _result(cue: Shortcut) -> str:
    if cue.confirmed or is_suspect(cue):
        return "confirmed" if cue.confirmed else "suspected"
    return "expected" if cue.holds else "too small to matter" if cue.is_gone else "not shown"


def sought(search: ShortcutSearch) -> str:
    others = listed((noun(k) for k in search.kinds if not kind_named(k).outlined), last="or")
    return sentences(
        "The images were searched for marks, such as letters or rulers, and for differences in "
        f"{others}.",
        search.classes_left_out and f"Only {listed(search.classes)} got that search.",
        "A shortcut that moves a probability by less than about "
        f"{number(search.smallest_effect, 1)} could be missed.",
    )


def everything_tried(cues: list[Shortcut], search: ShortcutSearch | None) -> list[Block]:
    rows = (
        [f"{c.finding}. {capital(c.description)}", c.target, rise(c).sample, _result(c), rise(c)]
        for c in cues
    )
    columns = ["What", "For", "Given to", "Result", "Rise in probability"]
    blocks: list[Block] = [table(columns, rows, words=4)] if cues else []
    reach = search and sentences(
        sought(search),
        f"The search screened {counted(search.screened, 'candidate')}.",
        search.classes_left_out and "--target names another class.",
        search.left_out
        and f"It had no time for {counted(search.left_out, 'weaker one')}; --preset full goes "
        "further.",
        "It cannot see what the data lacks, or what works only with something else.",
    )
    return [*blocks, Text(sentences(reach, _HOW), quiet=True)]
