"""Which cure was chosen and on what, and where its weights are."""

from heatproof.repairing.results import NETWORK, Repair
from heatproof.report.blocks import Block, Code, Heading, Section, Text, table
from heatproof.report.page import Answer
from heatproof.report.privacy import WITHHELD
from heatproof.report.words import capital, counted, known, number, percent, sentences

_ANCHOR = "cure"
_USE = {
    True: "Audit them before you use them.",
    None: "Audit them before you use them, and do not call them repaired.",
    False: "Do not use them as a repaired model.",
}
_PASSED = {True: "passed", False: "failed", None: "not judged"}


def _cure(repair: Repair) -> str:
    """An older run lists no cures."""
    training = repair.training
    words = next(
        (o.words for o in repair.tried if o.name == repair.cure), "the whole network, tuned"
    )
    return sentences(
        f"The cure is {words}.",
        "It took",
        training.epochs and f"{counted(training.epochs, 'epoch')} on",
        f"{counted(training.images, 'training image')}.",
    )


def procedure(repair: Repair) -> str:
    if repair.cure is None:
        return ""
    of_cues = dict.fromkeys(cue.cure for cue in repair.cues if repair.cure == NETWORK)
    return sentences(_cure(repair), *of_cues)


def answer(repair: Repair) -> Answer | None:
    if repair.cure is None:
        return None
    path = repair.weights if repair.weights not in ("", WITHHELD) else None
    text = sentences(
        f"In {path or 'the file weights.safetensors of this run'}, for your own module.",
        "The whole network was tuned." if repair.cure == NETWORK else "Only the last layer is new.",
        repair.attributes and "To predict, the model needs no attribute.",
        _USE[repair.repaired],
    )
    return Answer("Where are the new weights?", "info", text, "", _ANCHOR)


def section(repair: Repair, for_sharing: bool) -> Section | None:
    if repair.cure is None:
        return None
    blocks: list[Block] = [Text(procedure(repair))]
    if repair.memorised:
        text = (
            "The model has learnt its training images so well that they hide its shortcut. So they "
            "could not judge a new last layer."
        )
        blocks.append(Text(text))
    if len(repair.tried) > 1 or any(known(one.worst_group) for one in repair.tried):
        blocks.append(_choice(repair))
    if not for_sharing:
        blocks += [Heading("To audit the new weights"), Code(repair.audit_command)]
    return Section(_ANCHOR, "The cure", blocks)


def _choice(repair: Repair) -> Block:
    old = repair.untreated
    rows = [["The model as it was", "", percent(old.worst_group), number(old.pull)]] if old else []
    for one in repair.tried:
        result = _PASSED[one.passed] + (", chosen" if one.name == repair.cure else "")
        rows.append([capital(one.words), result, percent(one.worst_group), number(one.pull)])
    note = sentences(
        "The cheapest cure is tried first. Each was judged on training images that it was not "
        "fitted to, so these are not the figures of the proof. No held-out image took part.",
        old and "The model as it was had been trained on those images, which flatters it.",
    )
    columns = ["Cure", "Result", "Right in the worst group", "Pull"]
    return table(columns, rows, note, words=2, title="How it was chosen, on training images")
