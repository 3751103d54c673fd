"""Whether the repair worked, and the evidence for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from heatproof.analyses.shortcuts.attributes.cells_page import numbered_groups
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.evidence.attributes.wording import flatters, named, within_groups
from heatproof.files import typed
from heatproof.repairing import attribute_page, attribute_sentences, cue_page, cure_page
from heatproof.repairing.results import CuredAttribute, CuredCue, LeftAlone, Repair
from heatproof.report.blocks import Block, Finding, Fold, Heading, Section, Status, Text, table
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    counted,
    estimate,
    known,
    listed,
    number,
    percent,
    sentences,
)

_VERDICTS: dict[bool | None, tuple[Status, str]] = {
    False: ("serious", "Not repaired"),
    None: ("warning", "Unverified"),
    True: ("good", "Repaired"),
}
_HOW_ATTRIBUTE = (
    "An attribute counts as repaired only if, on real images that took no part, the interval of "
    f"its pull lies {attribute_sentences.PULL_LIMITS}, and the AUROC within its groups has not "
    "clearly fallen."
)
_HOW_CUE = (
    "A cue counts as repaired only if three things hold on images that took no part: its effect is "
    "surely under 0.1, and a new search finds no other; evidence that training could not have "
    "learnt to see through agrees; and the model is well above chance with the cue on the wrong "
    "class."
)
_MOST_OPEN, _MOST_NAMED = 3, 4
# A fall of the AUROC within groups that is worth a word, though it may be chance.
_NOTABLE_LOSS = 0.02


@dataclass(frozen=True)
class _Told:
    """A cue or an attribute, as the page tells it."""

    finding: int
    name: str
    repaired: bool | None
    label: str
    outcome: str
    advice: str
    to_collect: str
    figure: str
    evidence: Callable[[Source], Iterable[Block]]


def _read(summary: Entry) -> Repair:
    return typed(Repair, summary["repair"])


def _name(one: CuredCue | LeftAlone | Shortcut) -> str:
    row = one.row if isinstance(one, LeftAlone) else None
    return f"{named(row) if row else 'the ' + one.kind} for {one.target}"


def _of_attribute(one: CuredAttribute, with_target: bool) -> _Told:
    return _Told(
        one.finding,
        sentences(named(one.before), with_target and f"for {one.target}"),
        one.repaired,
        "Untreated" if one.doubt == "untrained" else _VERDICTS[one.repaired][1],
        attribute_sentences.outcome(one),
        attribute_sentences.advice(one),
        attribute_sentences.to_collect(one),
        attribute_page.chart_name(one),
        lambda _: attribute_page.evidence(one),
    )


def _of_cue(cue: CuredCue) -> _Told:
    return _Told(
        cue.finding,
        _name(cue),
        cue.repaired,
        _VERDICTS[cue.repaired][1],
        cue_page.outcome(cue),
        cue_page.advice(cue),
        cue_page.to_collect(cue),
        "",
        partial(cue_page.evidence, cue=cue),
    )


def _worst_first(repair: Repair) -> list[_Told]:
    with_targets = len({one.target for one in repair.attributes}) > 1
    told = [
        *(_of_attribute(a, with_targets) for a in repair.attributes),
        *map(_of_cue, repair.cues),
    ]
    return sorted(told, key=lambda one: list(_VERDICTS).index(one.repaired))


def _fresh(repair: Repair) -> str:
    if repair.fresh is None and repair.cues:
        return "Too few held-out patients are unrelated to the training images for a new search."
    return f"A new search confirms {listed(map(_name, repair.fresh))}." if repair.fresh else ""


def _tally(told: list[_Told]) -> str:
    """The worst comes last, since its details follow."""
    names: dict[str, list[str]] = {}
    for one in told:
        names.setdefault(one.label.lower(), []).append(one.name)
    parts = [
        f"{listed(own, _MOST_NAMED)} {'are' if own[1:] else 'is'} {label}"
        for label, own in reversed(names.items())
    ]
    return capital("; ".join(parts)) + "."


def _verdict(summary: Entry) -> Answer:
    repair = _read(summary)
    status, word = _VERDICTS[repair.repaired]
    told = _worst_first(repair)
    if repair.cure is None:
        status, word = "warning" if told else "info", "Nothing was changed"
    elif repair.repaired is False and any(one.repaired for one in told):
        word = "Only partly repaired"
    one_of_several_failed = len(told) > 1 and any(one.failed for one in repair.attributes)
    is_explained = told and told[0].repaired is repair.repaired
    text = sentences(
        f"{word}.",
        len(told) > 1 and _tally(told),
        not is_explained and _fresh(repair),
        told and told[0].outcome,
        is_explained and _fresh(repair),
        one_of_several_failed
        and "--finding repairs one alone, and --expected leaves one that the model should use.",
    )
    advice = sentences(
        told and told[0].advice,
        repair.fresh
        and not is_explained
        and "Audit the new weights, and repair what that confirms, or say --expected if it is the "
        "task.",
    )
    figure = told[0].figure if told else ""
    return Answer("Is the shortcut gone?", status, text, advice, "repair", True, figure)


def _accuracy(summary: Entry) -> Answer | None:
    repair = _read(summary)
    if repair.cure is None:
        return None
    plain = repair.accuracy
    before, after = plain.before.accuracy, plain.after.accuracy
    fell = after < before and percent(after) != percent(before)
    text = (
        f"On {counted(plain.images, 'held-out image')} as they are, accuracy goes from "
        f"{percent(before)} to {percent(after)}."
    )
    if tested := [one for one in repair.attributes if one.after]:
        worst = min(tested, key=lambda one: "auroc" not in one.failed)
        text = sentences(text, _beside_auroc(worst, plain.images, fell))
    elif repair.cues:
        text = sentences(text, _beside_wrong_class(repair.cues[0], fell))
    return Answer("What became of the accuracy?", "info", text, "", "accuracy")


def _beside_auroc(one: CuredAttribute, images: int, accuracy_fell: bool) -> str:
    old, new = one.before, one.after
    assert new
    fell = accuracy_fell or round(new.auroc, 3) < round(old.auroc, 3)
    sample = f", on {old.images:,} of them," if old.images != images else ""
    if "auroc" in one.failed:
        why = "The shortcut does not explain all of that fall."
    elif not flatters(old):
        why = "The shortcut had flattered it little, so that fall may be a real loss."
    else:
        why = sentences(
            f"A fall is to be expected: {named(old)} goes with the label in these images too, so "
            "following it had flattered the model.",
            known(new.auroc_within)
            and old.auroc_within - new.auroc_within >= _NOTABLE_LOSS
            and "Part of it may still be a real loss.",
        )
    return sentences(
        f"The AUROC for {old.target}{sample} goes from {number(old.auroc, 3)} to "
        f"{number(new.auroc, 3)}.",
        fell and why,
        known(old.auroc_within)
        and f"The fair test is between {within_groups(old)}: there the AUROC goes from "
        f"{number(old.auroc_within, 3)} to {number(new.auroc_within, 3)}.",
    )


def _beside_wrong_class(cue: CuredCue, fell: bool) -> str:
    before, after = cue.before.wrong_class, cue.after.wrong_class
    gained = after.accuracy > before.high
    return sentences(
        fell and gained and "A fall is to be expected: the shortcut had inflated it.",
        fell and not gained and "That fall may be a real loss.",
        f"With the {cue.kind} on the wrong class, it goes from {percent(before.accuracy)} to "
        f"{percent(after.accuracy)}.",
    )


def _to_collect(summary: Entry) -> Answer | None:
    wanted = [one for one in _worst_first(_read(summary)) if one.to_collect]
    if not wanted:
        return None
    rest = [one.name for one in wanted[1:]]
    text = sentences(
        wanted[0].to_collect,
        rest and f"The report has those for {listed(rest, _MOST_NAMED)}.",
    )
    return Answer("Which cases should you collect?", "info", text, "", "repair")


def _because(names: list[str], reason: str) -> str:
    return f"{capital(listed(names, _MOST_NAMED))}, {'each ' if names[1:] else ''}because {reason}"


def _left_alone(summary: Entry) -> Answer | None:
    if not (left := _read(summary).left_alone):
        return None
    names: dict[str, list[str]] = {}
    for one in left:
        names.setdefault(one.reason, []).append(_name(one))
    text = sentences(*(_because(own, reason) for reason, own in names.items()))
    return Answer("What was left alone?", "info", text, "", "left-alone")


def _proof(source: Source) -> Section:
    repair = _read(source.summary)
    told = _worst_first(repair)
    blocks: list[Block] = []
    for place, one in enumerate(told):
        title = f"{one.finding}. {capital(one.name)}"
        own: list[Block] = [Finding(_VERDICTS[one.repaired][0], one.outcome, one.advice, one.label)]
        own += [Finding("info", one.to_collect, label="To collect")] if one.to_collect else []
        own += one.evidence(source)
        is_open = place == 0 or len(told) <= _MOST_OPEN
        blocks += (
            [Heading(title), *own] if is_open else [Fold(f"{title}: {one.label.lower()}", own)]
        )
    if repair.cues:
        blocks += [Heading("A new search"), Text(_fresh(repair) or "It confirms no other cue.")]
    how = sentences(repair.attributes and _HOW_ATTRIBUTE, repair.cues and _HOW_CUE)
    blocks.append(Text(how or "Every shortcut was left alone.", quiet=bool(how)))
    return Section("repair", "Before and after", blocks)


def _accuracy_section(source: Source) -> Section | None:
    if not (answer := _accuracy(source.summary)):
        return None
    plain = _read(source.summary).accuracy
    right = [estimate(vars(s), "accuracy", style="percent") for s in (plain.before, plain.after)]
    figures = table(["Held-out images", "Before", "After"], [[f"All {plain.images:,}", *right]])
    return Section("accuracy", "Accuracy", [Text(answer.text), figures])


def _left_alone_section(source: Source) -> Section | None:
    left = _read(source.summary).left_alone
    blocks: list[Block] = [
        Text(f"{one.finding}. {_because([_name(one)], one.reason)}") for one in left
    ]
    return Section("left-alone", "Left alone", blocks) if blocks else None


_ROWS = ("repair.attributes.before", "repair.attributes.after", "repair.left_alone.row")
PAGE = Page(
    answers=[
        _verdict,
        _accuracy,
        _to_collect,
        _left_alone,
        lambda summary: cure_page.answer(_read(summary)),
    ],
    sections=[
        _proof,
        _accuracy_section,
        _left_alone_section,
        lambda source: cure_page.section(_read(source.summary), source.no_images),
    ],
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
