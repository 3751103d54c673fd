"""What is said of an attribute: its figures, its sentence, and what to do about it."""

import shlex
from collections.abc import Sequence

from heatproof.analyses.shortcuts.results import DESCRIPTIONS
from heatproof.analyses.shortcuts.wording import CAN_REPAIR, list_name, rise
from heatproof.evidence.attributes.attribute import DECLARED, NAMED
from heatproof.evidence.attributes.files import FILE_FACTS
from heatproof.evidence.attributes.results import CAVEATS, AttributeSearch, AttributeShortcut
from heatproof.evidence.attributes.wording import (
    aurocs,
    condition,
    cost,
    flatters,
    is_inferred,
    labelled,
    likeliness,
    named,
    of_examples,
    quoted,
    score_name,
    standing,
    where,
    worst_cell,
)
from heatproof.report.page import Action, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.words import capital, clipped, counted, known, listed, percent, sentences

_SHORT_NAMES = {
    "edge": "the image's edge",
    "fine-marks": "fine marks",
    "look": "colour and grain",
    "shape": "the image's shape",
    "mode": "the colour mode",
    "depth": "the slice count",
}
_CLEARED = {
    "expected": "As you expected, the label and the model's scores go with {}.",
    "explained": "The model follows {} only through something else.",
    "not followed": "The label goes with {}, but the model's answers do not.",
    "no link": "No link with the label was found for {}.",
}
# The worst cell is named if it falls so far behind the rest of its class.
_NOTABLE_GAP = 0.1
MOST_NAMED, MOST_LISTED = 4, 40


def is_suspect(row: AttributeShortcut) -> bool:
    return standing(row) not in _CLEARED


def short_name(row: AttributeShortcut) -> str:
    """At most three words, of which a user's name is one."""
    if row.origin == "examples":
        return f"examples {quoted(row.attribute)}"
    if row.origin in ("column", "words"):
        return named(row)
    name = row.attribute.removeprefix("file ")
    return _SHORT_NAMES.get(name) or named(row).removeprefix("the DICOM field ")


def score_gap(row: AttributeShortcut) -> Quantity:
    measure = f"rise in the {score_name(row)} {where(row)}, at the same label"
    sample, style = counted(row.images, "held-out image"), "significant" if row.scale else "number"
    return Quantity.of(measure, vars(row), sample, style, key="effect")


def rests_on_auroc(row: AttributeShortcut) -> bool:
    """Whether its figure is an AUROC. That of a weak sign would be quoted as if it were settled."""
    how = standing(row)
    return how == "untestable" or (
        how in ("confirmed", "suspected") and flatters(row) and not row.scale
    )


def _sentence(row: AttributeShortcut) -> tuple[str, Quantity | None]:
    name, (_, within, alone) = short_name(row), aurocs(row)
    if standing(row) == "untestable":
        text = f"{capital(name)} alone predicts {row.target} (AUROC {alone}), so good results"
        return f"{text} prove little.", alone
    if row.scale:
        claim = f"Its answer {'follows' if row.confirmed else 'may follow'} {name}"
    else:
        how = f"predicts {row.target} partly" if row.confirmed else f"may predict {row.target}"
        claim = f"It {how} from {name}"
    if rests_on_auroc(row):
        return f"{claim}: without that, AUROC falls to {within}.", within
    if row.through and row.confirmed_by == "swap" and not row.scale:
        return f"{claim}, which adds {rise(row.through)} to the probability.", rise(row.through)
    if known(row.effect) and row.effect > 0:
        return f"{claim}: equally labelled images score {score_gap(row)} apart.", score_gap(row)
    return f"{claim}; too few cases test that.", None


def _advice(row: AttributeShortcut, search: AttributeSearch | None) -> tuple[str, str]:
    """In a few words, and in full."""
    how, name = standing(row), named(row)
    if how == "untestable":
        return "Test on cases that break the pattern.", sentences(
            f"{capital(shares(row))}. A model that saw nothing else would score well. Do not quote "
            f"this model's figures until it is tested where {name} does not tell the label.",
            row.expected and "You expected that.",
        )
    if how == "unclear":
        return "Test on more cases to settle it.", (
            f"{capital(shares(row))}. The sign that the model follows it is weak, or too few "
            "cases break that pattern."
        )
    if how == "confirmed":
        expected = f"--expected {shlex.quote(clipped(row.attribute, 200))}"
        todo = "Balance training data, " + (
            "and train again." if row.scale else "or retrain with `heatproof repair`."
        )
        return todo, sentences(
            "Report each group's figures too, with --columns.",
            not row.scale and CAN_REPAIR,
            f"If the model should use it, say {expected}.",
        )
    settle = "A column for it in the label file would settle that."
    if row.origin in NAMED:
        return "Check that the name fits the images.", sentences(
            f"The images {where(row)} tend to be labelled {row.target}, and the model follows",
            "that. It may be the subject itself.",
            settle,
        )
    return "Add a column for the hospital or device.", sentences(
        f"{capital(name)} was inferred from the pixels. It may be a hospital or a device, or the "
        f"disease itself. {settle}",
        not row.guess and name_of(None, search),
    )


def action(rows: Sequence[AttributeShortcut], search: AttributeSearch | None) -> Action:
    """One for an attribute, whose `rows` are those of several findings, the gravest first."""
    row, how = rows[0], standing(rows[0])
    (sentence, figure), (todo, advice) = _sentence(row), _advice(row, search)
    together = listed((described(name, search) for name in row.together_with), MOST_NAMED)
    others = listed((one.target for one in rows[1:]), MOST_NAMED)
    is_guess = row.origin == "words" and not row.asked
    detail = sentences(
        how == "confirmed" and _worst_in_words(row),
        row.through and not is_inferred(row) and f"It sees it as {row.through.description}.",
        together and f"It goes with {together}, so they count as one.",
        others and f"It bears on {others} too.",
        is_guess and "That name is the guess of a model of images and text.",
        row.guess and row.origin not in NAMED and guessed(row.guess),
        *(CAVEATS[key] for key in row.caveats),
        advice,
    )
    sizes = {"untestable": 1, "confirmed": 2 * cost(row), "suspected": likeliness(row) - 0.5}
    return Action(
        Harm.SHORTCUT,
        "serious" if how in ("confirmed", "untestable") else "warning",
        sentence,
        todo,
        figure,
        f"shortcut-{row.finding}",
        list_name(row.finding),
        detail,
        size=min(max(sizes.get(how, 0), 0), 1),
    )


def cleared(rows: Sequence[AttributeShortcut]) -> str:
    """A sentence for each standing that is nothing to act on."""
    names = {
        how: listed(dict.fromkeys(named(r) for r in rows if standing(r) == how), MOST_NAMED)
        for how in _CLEARED
    }
    return sentences(*(_CLEARED[how].format(own) for how, own in names.items() if own))


def guessed(guess: str) -> str:
    return f"A model of images and text guesses that it is {guess}."


def name_of(guess: str | None, search: AttributeSearch | None) -> str:
    """Of a finding that was not put in words."""
    if guess:
        return guessed(guess)
    if search and search.vocabulary:
        return "No built-in phrase clearly fits it."
    return "--words auto would try to name it."


def shares(row: AttributeShortcut) -> str:
    found, kind = row.prevalence, "training images" if row.link_in_training else "images"
    return (
        f"{condition(row)} in {percent(found.target)} of the {kind} labelled {row.target}, and in "
        f"{percent(found.source)} of the rest"
    )


def _worst_in_words(row: AttributeShortcut) -> str:
    """Beside the rest of its class, since a rare finding may be missed in every group."""
    worst = worst_cell(row)
    rest = [
        c for c in row.cells if worst and c.class_ == worst.class_ and c is not worst and c.images
    ]
    if not worst or not rest or row.scale == "number":
        return ""
    others = sum(cell.images for cell in rest)
    elsewhere = sum(cell.images * cell.accuracy for cell in rest) / others
    text = (
        f"It is right on {percent(worst.accuracy)} of the {labelled(row, worst)}, against "
        f"{percent(elsewhere)} of the {others:,} others with that label."
    )
    return text if elsewhere - worst.accuracy >= _NOTABLE_GAP else ""


def described(name: str, search: AttributeSearch | None) -> str:
    """An attribute of which only the name is kept."""
    origins = {one.attribute: one.origin for one in search.tested} if search else {}
    if origins.get(name) == "examples":
        return of_examples(name)
    ours = {} if origins.get(name) in ("column", "words") else FILE_FACTS | DESCRIPTIONS
    return ours.get(name) or quoted(name)


def what_was_tested(search: AttributeSearch, in_detail: bool = False) -> str:
    """As a list that can follow `Tested:`. It is empty if nothing was."""
    most = MOST_LISTED if in_detail else 2 * MOST_NAMED
    columns = [quoted(one.attribute) for one in search.tested if one.origin == "column"]
    facts = [one.attribute for one in search.tested if one.origin == "file"]
    inferred = [
        DESCRIPTIONS.get(o.attribute, o.attribute)
        for o in search.tested
        if o.origin not in (*DECLARED, *NAMED)
    ]
    asked = [described(one.attribute, search) for one in search.tested if one.asked]
    looks = f"{counted(len(inferred), 'look')} inferred from the pixels"
    parts = [
        columns and f"the {'column' if len(columns) == 1 else 'columns'} {listed(columns, most)}",
        facts and f"the files' {listed(facts, most)}",
        inferred and (f"from the pixels, {listed(inferred)}" if in_detail else looks),
        asked and listed(asked, most),
        search.vocabulary and counted(search.vocabulary, "built-in phrase"),
    ]
    return "; ".join(str(part) for part in parts if part)
