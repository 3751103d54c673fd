"""What became of a cue: its sentences, its figures, and where the model looks."""

from collections.abc import Iterator
from functools import partial

from heatproof.analyses.shortcuts.results import Effect
from heatproof.analyses.shortcuts.wording import kind_named, noun
from heatproof.limits import LEAST_SHORTCUT
from heatproof.repairing.outcome import SIDES, Outcome, changed, verdict_word
from heatproof.repairing.results import CuredCue
from heatproof.report import charts
from heatproof.report.blocks import Block, Chart, Fold, Gallery, Text, Tile, table
from heatproof.report.page import Action, Harm
from heatproof.report.quantity import Quantity
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.words import capital, clipped, percent, sentences

_FAILURES = {
    "effect": f"An effect of {LEAST_SHORTCUT} or more is not ruled out, or it has turned round.",
    "evidence": "The model still reacts to the {kind} in a test that is unlike the training.",
    "accuracy": "With the {kind} on the wrong class, the model is not well above chance.",
}
# A short name for each test, and what it is.
_TESTS = {
    "swapped": ("Swapped", "The {kind}, swapped between images"),
    "put on": ("Put on", "Its own pixels, put on {source} images"),
    "taken off": ("Covered up", "The real {kind}, covered up in {target} images"),
    "real, other class": (
        "Real, other class",
        "Real {source} images with it, against those without",
    ),
    "real, own class": ("Real, own class", "Real {target} images with it, against those without"),
}


def _effect(cue: CuredCue, before: Effect, after: Effect) -> Quantity:
    measure = f"effect on {cue.target}"
    return changed(
        *(
            Quantity.of(measure, vars(one), "held-out images", "signed", key="effect")
            for one in (before, after)
        )
    )


def on_wrong_class(cue: CuredCue) -> Quantity:
    kind = noun(cue.kind)
    sample = f"held-out images with the {kind} on the wrong class"
    return changed(
        *(
            Quantity.of("accuracy", vars(side.wrong_class), sample, "percent", key="accuracy")
            for side in (cue.before, cue.after)
        )
    )


def outcome(cue: CuredCue) -> Outcome:
    kind = noun(cue.kind)
    effect = _effect(cue, cue.before, cue.after)
    text = (
        f"The {kind} changed the probability of {cue.target} by {effect.baseline:interval}, "
        f"and now by {effect:interval}."
    )
    return Outcome(
        cue.finding,
        f"the {kind} for {cue.target}",
        cue.repaired,
        verdict_word(cue.repaired),
        text,
        None if cue.repaired else _action(cue, effect),
        _to_collect(cue) if cue.repaired is None else "",
        partial(_evidence, cue=cue),
    )


def _action(cue: CuredCue, effect: Quantity) -> Action:
    kind = noun(cue.kind)
    picture = f"{cue.picture}-effects"
    if cue.repaired is None:
        return Action(
            Harm.SHORTCUT,
            "warning",
            f"The {kind} seems to be ignored now, but real images do not prove it.",
            "Collect cases that break the pattern.",
            effect,
            picture,
            detail="A model can learn to see through the very test that it was trained on.",
        )
    sentence = f"The {kind} still changes the probability of {cue.target} by {effect}."
    if cue.failed[0] == "evidence":
        worst = max(cue.evidence, key=lambda one: abs(one.after.effect))
        effect = _effect(cue, worst.before, worst.after)
        sentence = (
            f"In a second test, the {kind} still moves {cue.target}'s probability by {effect}."
        )
    elif cue.failed[0] == "accuracy":
        effect, picture = on_wrong_class(cue), "accuracy"
        sentence = f"With the {kind} on the wrong class, it gets only {effect} right."
    detail = sentences(
        *(_FAILURES[failure].format(kind=kind) for failure in cue.failed),
        kind_named(cue.kind).advice,
    )
    todo = "Try more --epochs, or mend the data."
    return Action(Harm.SHORTCUT, "serious", sentence, todo, effect, picture, detail=detail)


def _to_collect(cue: CuredCue) -> str:
    kind = noun(cue.kind)
    have, other = cue.counterexamples, cue.source or "other"
    if have.doubtful:
        return (
            f"Single held-out images do not show plainly whether they have this {kind}, so "
            "they cannot prove a repair. Add a column that says which have it, audit again, and "
            "repair that attribute."
        )
    return (
        f"To prove a repair of the {kind}, add to the held-out split {other} images with it "
        f"(it has about {have.source_with:,}), and {cue.target} images without (about "
        f"{have.target_without:,}). It takes {have.needed} of each at the least, and often 50."
    )


def _evidence(source: Source, cue: CuredCue) -> Iterator[Block]:
    kind = noun(cue.kind)
    names = {"kind": kind, "source": cue.source or "other", "target": cue.target}
    effects = {"swapped": _effect(cue, cue.before, cue.after)}
    effects |= {one.name: _effect(cue, one.before, one.after) for one in cue.evidence}
    yield Chart(
        f"{cue.picture}-effects",
        f"What the {kind} does, in each test",
        f"It is {cue.description}. On held-out images. At the dashed line it does nothing.",
        partial(
            charts.pairs,
            {_TESTS[test][0]: effect for test, effect in effects.items()},
            SIDES,
            f"Change in the probability of {cue.target}",
            reference=0,
        ),
    )
    rows = (
        [_TESTS[test][0], _TESTS[test][1].format(**names), effect.baseline, effect]
        for test, effect in effects.items()
    )
    yield Fold(
        "What each test is",
        [Text(cue.cure), table(["Test", "What", "Before", "After"], rows, words=2)],
    )
    if not source.no_images:
        galleries: list[Block] = [
            Gallery(
                f"{cue.picture}-{side}",
                f"Where it looks, {side}",
                _caption(source, cue),
                partial(_tiles, source, cue, [side], with_bare=True),
                "wide",
            )
            for side in SIDES
        ]
        yield Fold("More heatmaps", galleries)


def before_and_after(source: Source, cue: CuredCue) -> Gallery:
    """For the first screen, whose cards leave room for one case."""
    cases = 2 if source.summary["repair"]["repaired"] else 1
    return Gallery(
        "verdict-maps",
        "Where it looks, before and after",
        _caption(source, cue),
        lambda: _tiles(source, cue, list(SIDES))[: 2 * cases],
        brief=f"{_method(source)} for {cue.target}: before, after",
    )


def _method(source: Source) -> str:
    """An older repair does not say."""
    return method_name(source.summary["repair"].get("method") or "Heatmap")


def _caption(source: Source, cue: CuredCue) -> str:
    kind = noun(cue.kind)
    return (
        f"{_method(source)} for {clipped(cue.target, 60)}, on typical images of "
        f"{cue.source or 'other classes'} that were given the {kind}. Each map is scaled by "
        "itself, so read it with its probability."
    )


def _tiles(source: Source, cue: CuredCue, sides: list[str], with_bare: bool = False) -> list[Tile]:
    arrays = source.pictures(f"repair/{cue.picture}")
    return [
        Tile(
            f"{capital(side)}: {percent(arrays[f'probabilities_{side}'][at])} "
            f"{clipped(cue.target, 40)}",
            image,
            arrays[f"maps_{side}"][at],
            with_bare=with_bare,
        )
        for at, image in enumerate(arrays["images"])
        for side in sides
    ]
