"""What the repair cost, and how much of that was only the shortcut's flattery."""

from functools import partial

from heatproof.analyses.shortcuts.wording import noun
from heatproof.evidence.attributes.wording import flatters, named, within_groups
from heatproof.files import typed
from heatproof.repairing.attribute_page import compared
from heatproof.repairing.cue_page import on_wrong_class
from heatproof.repairing.outcome import SIDES, changed
from heatproof.repairing.results import CuredAttribute, CuredCue, Repair
from heatproof.report import charts
from heatproof.report.blocks import Chart, Section
from heatproof.report.page import Answer
from heatproof.report.quantity import Quantity
from heatproof.report.questions import Question
from heatproof.report.source import Source
from heatproof.report.words import Entry, capital, counted, known, sentences

COST = Question("accuracy", "Cost", "What did the repair cost?")

# A fall of the AUROC within groups that is worth a word, though it may be chance.
_NOTABLE_LOSS = 0.02


def _accuracy(repair: Repair) -> Quantity:
    plain = repair.accuracy
    sample = counted(plain.images, "held-out image")
    return changed(
        *(
            Quantity.of("accuracy", vars(side), sample, "percent", key="accuracy")
            for side in (plain.before, plain.after)
        )
    )


def answer(summary: Entry) -> Answer | None:
    repair = typed(Repair, summary["repair"])
    if repair.cure is None:
        return None
    after, plain = _accuracy(repair), repair.accuracy
    fell = plain.after.accuracy < plain.before.accuracy and str(after) != str(after.baseline)
    text = f"On {after.sample} as they are, accuracy goes from {after.baseline} to {after}."
    if tested := [one for one in repair.attributes if one.after]:
        worst = min(tested, key=lambda one: "auroc" not in one.failed)
        text = sentences(text, _beside_auroc(worst, plain.images, fell))
    elif repair.cues:
        text = sentences(text, _beside_wrong_class(repair.cues[0], fell))
    return Answer(COST, "info", f"Accuracy {after.baseline} before, {after} now", text)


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
    overall, within = compared(one, "auroc"), compared(one, "auroc_within")
    return sentences(
        f"The AUROC for {old.target}{sample} goes from {overall.baseline} to {overall}.",
        fell and why,
        known(old.auroc_within)
        and f"The fair test is between {within_groups(old)}: there the AUROC goes from "
        f"{within.baseline} to {within}.",
    )


def _beside_wrong_class(cue: CuredCue, fell: bool) -> str:
    after = on_wrong_class(cue)
    gained = after.estimate.mean > cue.before.wrong_class.high
    return sentences(
        fell and gained and "A fall is to be expected: the shortcut had flattered the model.",
        fell and not gained and "That fall may be a real loss.",
        f"With the {noun(cue.kind)} on the wrong class, it goes from {after.baseline} to {after}.",
    )


def section(source: Source) -> Section | None:
    repair = typed(Repair, source.summary["repair"])
    if repair.cure is None:
        return None
    plain = _accuracy(repair)
    rows = {"Images as they are": plain}
    for cue in repair.cues:
        number = repair.cues[1:] and f"{cue.finding}."
        rows[sentences(number, capital(noun(cue.kind)), "on wrong class")] = on_wrong_class(cue)
    caption = sentences(
        f"The first row is of {plain.sample}." if repair.cues else f"Of {plain.sample}.",
        repair.cues and "Below it, the shortcut points to the wrong answer.",
    )
    draw = partial(charts.pairs, rows, SIDES, "Accuracy")
    return Section(COST, [Chart("accuracy", "How often it is right", caption, draw)])
