"""What the first screen says of attributes, and what to do about each."""

import shlex
from collections.abc import Iterator, Sequence

from heatproof.analyses.shortcuts.attributes.blind import DESCRIPTIONS
from heatproof.evidence.attributes.attribute import DECLARED, NAMED
from heatproof.evidence.attributes.files import FILE_FACTS
from heatproof.evidence.attributes.links import LEAST
from heatproof.evidence.attributes.results import CAVEATS, AttributeSearch, AttributeShortcut
from heatproof.evidence.attributes.wording import (
    Standing,
    condition,
    fall,
    flatters,
    is_inferred,
    labelled,
    named,
    of_examples,
    quoted,
    standing,
    where,
    within_groups,
    worst_cell,
)
from heatproof.report.blocks import Status
from heatproof.report.words import (
    capital,
    clipped,
    counted,
    known,
    listed,
    percent,
    sentences,
    significant,
)

STATUS: dict[Standing, Status] = {
    "untestable": "serious",
    "confirmed": "serious",
    "suspected": "warning",
    "unclear": "warning",
}
OPENINGS: dict[Standing, str] = {
    "untestable": "This data cannot tell.",
    "confirmed": "Yes.",
    "suspected": "Perhaps.",
    "unclear": "It is not settled.",
}
_IN_BRIEF: dict[Standing, str] = {
    "untestable": "The label is also given away by {}.",
    "confirmed": "The model also follows {}.",
    "suspected": "Suspected, and for you to judge: {}.",
    "unclear": "It is not settled whether the model follows {}.",
    "expected": "As you expected, the label and the model's scores go with {}.",
    "not followed": "Good news: the label goes with {}, but the model does not follow that.",
    "no link": "The label no longer goes with {}.",
}
_ALIKE = "Even among images with the same label"
# The worst cell is named if it falls so far behind the rest of its class.
_NOTABLE_GAP, _NOTABLE_RATIO = 0.1, 1.25
_MOST_NAMED, MOST_LISTED = 4, 40


def in_full(row: AttributeShortcut) -> str:
    return sentences(_verdict(row), *(CAVEATS[key] for key in row.caveats))


def _verdict(row: AttributeShortcut) -> str:
    name, how = named(row), standing(row)
    seen = f", seen as {row.through.description}" if row.through and not is_inferred(row) else ""
    which = f"for those {where(row)}" if is_inferred(row) else where(row)
    label = f"the label {row.target}"
    leans = f"{_ALIKE}, it leans to {label} {which}."
    if row.scale and known(row.effect) and row.effect > 0:
        output = "answer" if row.scale == "number" else "expected grade"
        leans = f"{_ALIKE}, its {output} is {significant(row.effect)} higher {which}."
    linked = f"{capital(name)} goes with {label} in this data"
    if row.verdict == "untestable":
        return sentences(
            f"{capital(name)} gives the label away: {shares(row)}.",
            "That could be the disease itself."
            if is_inferred(row)
            else "A model that saw nothing else would score well, and too few held-out cases "
            "break the pattern to tell it from one that sees the disease.",
            row.expected and "You expected that.",
        )
    if how == "suspected":
        return sentences(
            f"The images {where(row)} tend to be labelled {row.target}."
            if row.origin in NAMED
            else f"Images labelled {row.target} tend to differ from the rest in {name}.",
            f"{_ALIKE}, the model leans to {label} {'for them' if row.origin in NAMED else which}.",
            _doubt(row),
            flatters(row)
            and f"If it is {'a shortcut' if row.origin in NAMED else 'not the disease'}, the AUROC "
            f"for {row.target} is {fall(row)}.",
        )
    if how in ("confirmed", "expected"):
        follows = f"The model follows {name}{seen}{', as you expected' if row.expected else ''}."
        return sentences(
            follows,
            row.guess and (_doubt(row) if row.origin in NAMED else guessed(row.guess)),
            known(row.pull) and row.pull_low > 0.5 and leans,
            _cost(row),
            worst_in_words(row),
        )
    if how == "explained":
        cause = quoted(row.explained_by or "")
        return f"{linked}, but the model follows it only as far as it goes with {cause}."
    if how == "unclear":
        return f"{linked}, and the model may follow it: the sign is weak, or the cases few."
    if how == "no link":
        linked_to = "a label" if row.asked else label
        return sentences(
            f"{capital(name)} was not shown to go with {linked_to} in this data.",
            known(row.pull) and row.pull_low > 0.5 and row.pull >= LEAST and leans,
        )
    return f"{linked}, but the model does not follow it."


def _doubt(row: AttributeShortcut) -> str:
    if row.origin in NAMED:
        return "" if row.asked else "That name is the guess of a model of images and text."
    return sentences(
        "That was inferred from the pixels: it may be a hospital or a device, or the disease "
        "itself.",
        row.guess and guessed(row.guess),
    )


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


def _cost(row: AttributeShortcut) -> str:
    text = f"Between {within_groups(row)}, its AUROC for {row.target} is {fall(row)}."
    return text if flatters(row) else ""


def worst_in_words(row: AttributeShortcut) -> str:
    """Beside the rest of its class, since a rare finding may be missed in every group."""
    if not (worst := worst_cell(row)):
        return ""
    rest = [c for c in row.cells if c.class_ == worst.class_ and c is not worst and c.images]
    others = sum(cell.images for cell in rest)
    if not others:
        return ""
    if row.scale == "number":
        error = sum(cell.images * cell.error for cell in rest) / others
        text = (
            f"It errs by {significant(worst.error)} on the {labelled(row, worst)}, against "
            f"{significant(error)} on the other {others:,}."
        )
        return text if worst.error > _NOTABLE_RATIO * error else ""
    elsewhere = sum(cell.images * cell.accuracy for cell in rest) / others
    if elsewhere - worst.accuracy < _NOTABLE_GAP:
        return ""
    return (
        f"It is right on {percent(worst.accuracy)} of the {labelled(row, worst)}, against "
        f"{percent(elsewhere)} of the other {others:,}."
    )


def in_brief(rows: Sequence[AttributeShortcut], with_targets: bool) -> Iterator[str]:
    """A sentence for each standing. `with_targets` is for a model of several findings."""
    for how, sentence in _IN_BRIEF.items():
        targets: dict[str, list[str]] = {}
        for row in rows:
            if standing(row) == how:
                guess = row.guess and row.origin not in NAMED and f", guessed to be {row.guess}"
                targets.setdefault(named(row) + (guess or ""), []).append(row.target)
        names = [
            f"{name} (for {listed(own, _MOST_NAMED)})" if with_targets else name
            for name, own in targets.items()
        ]
        if names:
            yield sentence.format(listed(names, _MOST_NAMED))


def advice(row: AttributeShortcut, search: AttributeSearch | None) -> str:
    how, name = standing(row), named(row)
    expected = f"--expected {shlex.quote(clipped(row.attribute, 200))}"
    if how == "untestable":
        return (
            f"Do not quote this model's figures until it is tested on images where {name} does "
            "not tell the label."
        )
    if how == "confirmed" and row.scale:
        return (
            f"Report the figures for each group too (--columns). Train on data in which {name} "
            f"does not tell the label. If the model should use it, say {expected}."
        )
    if how == "confirmed":
        return sentences(
            known(row.auroc_within) and "Report the AUROC within groups too.",
            f"`heatproof repair` can try to train it out. Or train on data in which {name} does "
            "not tell the class.",
            f"If the model should use it, say {expected}.",
        )
    if how == "suspected" and row.origin in NAMED:
        return (
            "See in the best and worst matches whether the name fits. To settle it, add a column "
            f"for it to the label file. {_to_repair(row)}"
        ).strip()
    if how == "suspected":
        return sentences(
            "Judge by the images with most and least of that look. To settle it, add a column "
            "for the hospital or device to the label file.",
            _to_repair(row),
            not row.guess and name_of(None, search),
        )
    if row.asked and how != "unclear":
        return "See in the best and worst matches whether that is what you meant."
    return "Test on more cases that break the pattern." if how == "unclear" else ""


def _to_repair(row: AttributeShortcut) -> str:
    text = f"If it is a shortcut, `heatproof repair` with --finding {row.finding} can treat it."
    return "" if row.scale else text


def described(name: str, search: AttributeSearch | None) -> str:
    """An attribute of which only the name is kept."""
    origins = {one.attribute: one.origin for one in search.tested} if search else {}
    if origins.get(name) == "examples":
        return of_examples(name)
    ours = {} if origins.get(name) in ("column", "words") else FILE_FACTS | DESCRIPTIONS
    return ours.get(name) or quoted(name)


def what_was_tested(search: AttributeSearch, in_detail: bool = False) -> str:
    """As a list that can follow `Tested:`. It is empty if nothing was."""
    most = MOST_LISTED if in_detail else 2 * _MOST_NAMED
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
