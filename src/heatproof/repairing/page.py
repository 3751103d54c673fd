"""Whether the repair worked, and the evidence for it."""

from heatproof.analyses.shortcuts.attributes.cells_page import numbered_groups
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.analyses.shortcuts.wording import noun
from heatproof.evidence.attributes.wording import named
from heatproof.files import typed
from heatproof.repairing import attribute_page, attribute_sentences, cost_page, cue_page, cure_page
from heatproof.repairing.outcome import Outcome, verdict_word
from heatproof.repairing.results import LeftAlone, Repair
from heatproof.report.blocks import Block, Fold, Heading, Section, Status, Text
from heatproof.report.page import Action, Answer, Harm, Page
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, listed, sentences

GONE = Question("repair", "Shortcut", "Is the shortcut gone?")

_STATUS: dict[bool | None, Status] = {False: "serious", None: "warning", True: "good"}
_HOW_ATTRIBUTE = (
    "An attribute counts as repaired only if, on real images that took no part, the interval of "
    f"its pull lies {attribute_sentences.PULL_LIMITS}, and the AUROC within its groups has not "
    "clearly fallen."
)
_HOW_CUE = (
    "A mark, a tone or the like counts as repaired only if three things hold on images that took "
    "no part. Its effect is surely under 0.1, and a new search finds no other. A second test, "
    "unlike the training, agrees. And with it on the wrong class, the model is well above chance."
)
_MOST_NAMED = 4


def _read(summary: Entry) -> Repair:
    return typed(Repair, summary["repair"])


def _name(one: LeftAlone | Shortcut) -> str:
    row = one.row if isinstance(one, LeftAlone) else None
    return f"{named(row) if row else 'the ' + noun(one.kind)} for {one.target}"


def _worst_first(repair: Repair) -> list[Outcome]:
    with_targets = len({one.target for one in repair.attributes}) > 1
    outcomes = [
        *(attribute_page.outcome(one, with_targets) for one in repair.attributes),
        *map(cue_page.outcome, repair.cues),
    ]
    return sorted(outcomes, key=lambda one: list(_STATUS).index(one.repaired))


def _tally(outcomes: list[Outcome]) -> str:
    names: dict[str, list[str]] = {}
    for one in outcomes:
        names.setdefault(one.label.lower(), []).append(one.name)
    parts = [
        f"{listed(own, _MOST_NAMED)} {'are' if own[1:] else 'is'} {label}"
        for label, own in reversed(names.items())
    ]
    return capital("; ".join(parts)) + "."


def _new_search(repair: Repair) -> list[Action]:
    """What it found, but for the cues that have their own action."""
    if repair.fresh is None and repair.cues:
        sentence = "Too few held-out patients are left to search for a new shortcut."
        return [Action(Harm.SHORTCUT, "warning", sentence, "Hold out more patients.")]
    failed = {(cue.kind, cue.target) for cue in repair.cues if cue.failed}
    return [
        Action(
            Harm.SHORTCUT,
            "serious",
            f"The new model takes the {noun(one.kind)} as a sign of {one.target}.",
            "Audit the new weights, and repair again.",
            Quantity.of(
                f"effect on {one.target}",
                vars(one),
                counted(one.images, "held-out image"),
                "signed",
                key="effect",
            ),
            detail="A new search confirms it. Say --expected if it is the task.",
        )
        for one in repair.fresh or ()
        if (one.kind, one.target) not in failed
    ]


def _left_alone(repair: Repair) -> str:
    names: dict[str, list[str]] = {}
    for one in repair.left_alone:
        names.setdefault(one.reason, []).append(_name(one))
    return sentences(
        *(
            f"Left alone: {listed(own, _MOST_NAMED)}, {'each ' if own[1:] else ''}because {reason}"
            for reason, own in names.items()
        )
    )


def _verdict(summary: Entry) -> Answer:
    repair = _read(summary)
    outcomes = _worst_first(repair)
    status, word = _STATUS[repair.repaired], verdict_word(repair.repaired)
    if repair.cure is None:
        status, word = "warning" if outcomes else "info", "Nothing was changed"
    elif repair.repaired is False and any(one.repaired for one in outcomes):
        word = "Only partly repaired"
    text = sentences(
        f"{word}.",
        len(outcomes) > 1 and _tally(outcomes),
        outcomes and outcomes[0].text,
        repair.fresh == [] and "A new search finds no other shortcut of such a kind.",
        len(outcomes) > 1
        and any(one.failed for one in repair.attributes)
        and "--finding repairs one alone, and --expected leaves one that the model should use.",
        _left_alone(repair),
    )
    names = dict.fromkeys(one.name for one in outcomes)
    line = f"{word}, with {len(repair.left_alone):,} left alone" if repair.left_alone else word
    headline = f"Repaired: it no longer relies on {listed(names, 2)}" if repair.repaired else word
    actions = [*filter(None, (one.action for one in outcomes)), *_new_search(repair)]
    return Answer(GONE, status, line if repair.repaired else word, text, actions, headline)


def _proof(source: Source) -> Section:
    repair = _read(source.summary)
    outcomes = _worst_first(repair)
    blocks: list[Block] = []
    if repair.cues and not source.no_images:
        worst = min(repair.cues, key=lambda cue: list(_STATUS).index(cue.repaired))
        blocks.append(cue_page.before_and_after(source, worst))
    for place, one in enumerate(outcomes):
        title = f"{one.finding}. {capital(one.name)}: {one.label.lower()}"
        if place:
            blocks.append(
                Fold(title, [*([Text(one.text)] if one.text else []), *one.evidence(source)])
            )
        else:
            blocks += [*([Heading(title)] if outcomes[1:] else []), *one.evidence(source)]
    if how := sentences(repair.attributes and _HOW_ATTRIBUTE, repair.cues and _HOW_CUE):
        blocks.append(Fold("What counts as repaired", [Text(how)]))
    return Section(GONE, blocks)


def _to_collect(repair: Repair) -> list[str]:
    return [one.to_collect for one in _worst_first(repair) if one.to_collect]


def _next(summary: Entry) -> Answer | None:
    repair = _read(summary)
    return cure_page.answer(repair, _to_collect(repair))


def _next_section(source: Source) -> Section | None:
    repair = _read(source.summary)
    return cure_page.section(repair, _to_collect(repair), source.no_images)


_ROWS = ("repair.attributes.before", "repair.attributes.after", "repair.left_alone.row")
PAGE = Page(
    answers=[_verdict, cost_page.answer, _next],
    sections=[_proof, cost_page.section, _next_section],
    procedures={"repair": lambda summary: cure_page.procedure(_read(summary))},
    shareable={
        "repair": "cure",
        "repair.cues": "kind target source description cure failed picture evidence.name",
        "repair.attributes": "target failed doubt collect.to collect.class",
        "repair.tried": "name words",
        "repair.left_alone": "kind target reason",
        "repair.fresh": "kind target",
        **dict.fromkeys(_ROWS, "attribute origin description guess target"),
    },
    disguised={f"{row}.cells": numbered_groups for row in _ROWS},
)
