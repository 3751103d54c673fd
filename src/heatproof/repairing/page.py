"""Whether the repair worked, and the evidence for it."""

from functools import partial

from heatproof.analyses.shortcuts.page import kind_named
from heatproof.analyses.shortcuts.results import Shortcut
from heatproof.evidence.attributes.results import KIND
from heatproof.files import typed
from heatproof.repairing.results import Accuracy, AccuracyChange, CuredCue, NamedCue, Repair
from heatproof.report.blocks import (
    Block,
    Code,
    Finding,
    Gallery,
    Heading,
    Section,
    Status,
    Text,
    Tile,
    table,
)
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    clipped,
    counted,
    estimate,
    listed,
    number,
    percent,
    sentences,
)

_VERDICTS: dict[bool | None, tuple[Status, str]] = {
    True: ("good", "Repaired"),
    False: ("serious", "Not repaired"),
    None: ("warning", "Unverified"),
}
_FAILURES = {
    "effect": "An effect of 0.1 or more is not ruled out, or the effect has turned round.",
    "evidence": "The model still reacts to the cue when it comes in another way than in training.",
    "accuracy": "With the cue on the wrong class, the model is not well above chance.",
}
_EVIDENCE = {
    "put on": "The cue's own pixels, put on {source} images",
    "taken off": "The real cue, covered up in {target} images",
    "real, other class": "Real {source} images with the cue, against those without",
    "real, own class": "Real {target} images with the cue, against those without",
}
_SIDES = ("before", "after")


def _read(summary: Entry) -> Repair:
    return typed(Repair, summary["repair"])


def _percent(one: Accuracy) -> str:
    return estimate(vars(one), "accuracy", style="percent")


def _name(cue: NamedCue | Shortcut) -> str:
    if cue.kind == KIND:
        return f"attribute “{clipped(cue.description, 60)}” for {cue.target}"
    return f"{cue.kind} for {cue.target}"


def _outcome(cue: CuredCue) -> str:
    return sentences(
        f"The effect of the {_name(cue)} goes from {cue.before.in_words} to {cue.after.in_words}.",
        *(_FAILURES[failure] for failure in cue.failed),
        cue.repaired is None
        and "But a model can learn to see through the test that it was trained on, and no other "
        "evidence settles it.",
    )


def _advice(cue: CuredCue) -> str:
    if cue.repaired is False:
        return f"Try more --epochs, or mend the data. {kind_named(cue.kind).advice}"
    if cue.repaired:
        return ""
    have, other = cue.counterexamples, cue.source or "other"
    return (
        f"Held-out images that break the link would settle it: {other} images with the cue, and "
        f"{cue.target} images without. There are about {have.source_with} and "
        f"{have.target_without}; it takes {have.needed} of each at the least, and often 50."
    )


def _fresh(repair: Repair) -> str | None:
    if repair.fresh is None:
        return "Too few held-out patients are unrelated to the training images for a new search."
    return f"A new search confirms {listed(map(_name, repair.fresh))}." if repair.fresh else None


def _verdict(summary: Entry) -> Answer:
    repair = _read(summary)
    status, word = _VERDICTS[repair.repaired]
    cues = sorted(repair.cues, key=lambda cue: (cue.repaired is True, cue.repaired is None))
    text = sentences(
        f"{word}.",
        *map(_outcome, cues[:2]),
        _fresh(repair),
        repair.left_alone and f"Left alone: {listed(map(_name, repair.left_alone))}.",
    )
    advice = _advice(cues[0]) or sentences(
        any(one.kind == KIND for one in repair.left_alone)
        and "An attribute cannot be trained out, so the model may still follow it.",
        "Audit the new weights before you use them.",
        repair.fresh and "Then repair those, or say --expected if their kind is the task.",
    )
    return Answer("Is the shortcut gone?", status, text, advice, "repair")


def _accuracy(summary: Entry) -> Answer:
    repair = _read(summary)
    cue, plain = repair.cues[0], repair.accuracy
    wrong = [percent(side.wrong_class.accuracy) for side in (cue.before, cue.after)]
    text = (
        f"On {counted(plain.images, 'held-out image')} as they are, it goes from "
        f"{percent(plain.before.accuracy)} to {percent(plain.after.accuracy)}. With "
        f"the cue on the wrong class, it goes from {wrong[0]} to {wrong[1]}."
    )
    fell = plain.after.accuracy < plain.before.accuracy
    advice = "The first may well fall: the shortcut had inflated it." if fell else ""
    return Answer("What became of the accuracy?", "info", text, advice, "repair")


def _section(source: Source) -> Section:
    repair = _read(source.summary)
    blocks: list[Block] = [
        Text(
            "A copy of the model was trained on images in which the cue no longer tells the class. "
            "It counts as repaired only if three things hold on images that took no part: the "
            "cue's effect is surely under 0.1, and a new search finds no other; evidence that "
            "training could not have learnt to see through agrees; and the model is well above "
            "chance with the cue on the wrong class."
        )
    ]
    for cue in repair.cues:
        blocks += _cue(source, cue, repair.accuracy)
    for other in repair.left_alone:
        blocks.append(
            Finding("unmeasured", f"The {_name(other)}: {other.reason}", label="Left alone")
        )
    blocks += [Heading("A new search"), Text(_fresh(repair) or "It confirms no other shortcut.")]
    if not source.no_images:
        blocks += [Heading("To audit the new weights"), Code(repair.audit_command)]
    return Section("repair", "Repair", blocks)


def _cue(source: Source, cue: CuredCue, plain: AccuracyChange) -> list[Block]:
    status, word = _VERDICTS[cue.repaired]
    names = {"source": cue.source or "other", "target": cue.target}
    effects = [["The transfer test", cue.before.in_words, cue.after.in_words]]
    effects += [
        [_EVIDENCE[one.name].format(**names), one.before.in_words, one.after.in_words]
        for one in cue.evidence
    ]
    wrong = cue.before.wrong_class, cue.after.wrong_class
    accuracies = [
        ["As the images are", _percent(plain.before), _percent(plain.after)],
        ["With the cue on the wrong class", *map(_percent, wrong)],
    ]
    blocks: list[Block] = [
        Heading(f"{cue.finding}. {capital(_name(cue))}"),
        Text(f"The cue is {cue.description}. {cue.cure}"),
        Finding(status, _outcome(cue), _advice(cue), word),
        table([f"Effect on {clipped(cue.target, 40)}", "Before", "After"], effects),
        table(["Accuracy", "Before", "After"], accuracies),
    ]
    if source.no_images:
        return blocks
    caption = (
        f"Typical {names['source']} images that were given the cue. Each map and number is for "
        f"{clipped(cue.target, 60)}, and each map is scaled by itself."
    )
    galleries = [
        Gallery(
            f"{cue.picture}-{side}",
            f"Where it looks, {side}",
            caption,
            partial(_maps, source, cue, side),
            "wide",
        )
        for side in _SIDES
    ]
    return [*blocks, *galleries]


def _maps(source: Source, cue: CuredCue, side: str) -> list[Tile]:
    arrays = source.pictures(f"repair/{cue.picture}")
    cases = zip(
        arrays[f"probabilities_{side}"], arrays["images"], arrays[f"maps_{side}"], strict=True
    )
    return [Tile(number(chance), image, heat, with_bare=True) for chance, image, heat in cases]


def _procedure(summary: Entry) -> str:
    training = _read(summary).training
    return sentences(
        f"A copy was fine-tuned for {counted(training.epochs, 'epoch')} on "
        f"{counted(training.images, 'training image')}.",
        *dict.fromkeys(cue.cure for cue in _read(summary).cues),
    )


PAGE = Page(
    answers=[_verdict, _accuracy],
    sections=[_section],
    procedures={"repair": _procedure},
    shareable={
        "repair.cues": "kind target source description cure failed picture evidence.name",
        "repair.left_alone": "kind target description reason",
        "repair.fresh": "kind target",
    },
)
