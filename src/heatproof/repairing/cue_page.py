"""What became of a cue: its sentences, its figures, and where the model looks."""

from collections.abc import Iterator
from functools import partial

from heatproof.analyses.shortcuts.page import kind_named
from heatproof.repairing.results import CuredCue
from heatproof.report.blocks import Block, Gallery, Text, Tile, table
from heatproof.report.source import Source
from heatproof.report.words import clipped, estimate, number, sentences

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


def outcome(cue: CuredCue) -> str:
    return sentences(
        f"The effect of the {cue.kind} on the probability of {cue.target} goes from "
        f"{cue.before.in_words} to {cue.after.in_words}.",
        *(_FAILURES[failure] for failure in cue.failed),
        cue.repaired is None
        and "But a model can learn to see through the test that it was trained on, and no other "
        "evidence settles it.",
    )


def advice(cue: CuredCue) -> str:
    failed = cue.repaired is False
    return f"Try more --epochs, or mend the data. {kind_named(cue.kind).advice}" if failed else ""


def to_collect(cue: CuredCue) -> str:
    if cue.repaired is not None:
        return ""
    have, other = cue.counterexamples, cue.source or "other"
    if have.doubtful:
        return (
            f"Single held-out images do not show plainly whether they have this {cue.kind}, so "
            "they cannot prove a repair. Add a column that says which have it, audit again, and "
            "repair that attribute."
        )
    return (
        f"To prove a repair of the {cue.kind}, add to the held-out split {other} images with it "
        f"(it has about {have.source_with:,}), and {cue.target} images without (about "
        f"{have.target_without:,}). It takes {have.needed} of each at the least, and often 50."
    )


def evidence(source: Source, cue: CuredCue) -> Iterator[Block]:
    names = {"source": cue.source or "other", "target": cue.target}
    effects = [["The cue, swapped between images", cue.before.in_words, cue.after.in_words]]
    effects += [
        [_EVIDENCE[one.name].format(**names), one.before.in_words, one.after.in_words]
        for one in cue.evidence
    ]
    wrong = [vars(side.wrong_class) for side in (cue.before, cue.after)]
    right = [estimate(side, "accuracy", style="percent") for side in wrong]
    yield Text(f"The cue is {cue.description}. {cue.cure}")
    yield table([f"Effect on {clipped(cue.target, 40)}", "Before", "After"], effects)
    yield table(["Accuracy", "Before", "After"], [["With the cue on the wrong class", *right]])
    if source.no_images:
        return
    caption = (
        f"Typical {names['source']} images that were given the cue. Each map and number is for "
        f"{clipped(cue.target, 60)}, and each map is scaled by itself."
    )
    for side in ("before", "after"):
        maps = partial(_maps, source, cue, side)
        yield Gallery(f"{cue.picture}-{side}", f"Where it looks, {side}", caption, maps, "wide")


def _maps(source: Source, cue: CuredCue, side: str) -> list[Tile]:
    arrays = source.pictures(f"repair/{cue.picture}")
    cases = zip(
        arrays[f"probabilities_{side}"], arrays["images"], arrays[f"maps_{side}"], strict=True
    )
    return [Tile(number(chance), image, heat, with_bare=True) for chance, image, heat in cases]
