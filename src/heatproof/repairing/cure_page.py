"""What to do next: where the weights are, what to collect, and which cure was chosen."""

from collections.abc import Iterator

from heatproof.repairing.results import NETWORK, Repair
from heatproof.report.blocks import Block, Code, Fold, Heading, Section, Text, table
from heatproof.report.page import Answer
from heatproof.report.privacy import WITHHELD
from heatproof.report.questions import Question
from heatproof.report.words import capital, counted, known, number, percent, sentences

NEXT = Question("next", "Next step", "What should you do next?")

_USE = {
    True: ("Audit the new weights before use", "Audit them before you use them."),
    None: (
        "Collect cases, and audit again",
        "Audit them before you use them, and do not call them repaired.",
    ),
    False: ("Do not use these weights", "Do not use them as a repaired model."),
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


def answer(repair: Repair, to_collect: list[str]) -> Answer | None:
    if repair.cure is None:
        line = "Collect cases, and repair again"
        return Answer(NEXT, "info", line, to_collect[0]) if to_collect else None
    path = repair.weights if repair.weights not in ("", WITHHELD) else None
    line, use = _USE[repair.repaired]
    text = sentences(
        f"The new weights are in {path or 'the file weights.safetensors of this run'}.",
        use,
        *to_collect[:1],
    )
    return Answer(NEXT, "info", line, text)


def section(repair: Repair, to_collect: list[str], for_sharing: bool) -> Section | None:
    blocks: list[Block] = []
    if repair.cure and not for_sharing:
        blocks += [Heading("To audit the new weights"), Code(repair.audit_command)]
    if further := to_collect[1:]:
        blocks.append(Fold("More cases to collect", [*map(Text, further)]))
    if repair.cure:
        blocks.append(Fold("What was done to the model", list(_done(repair))))
    return Section(NEXT, blocks) if blocks else None


def _done(repair: Repair) -> Iterator[Block]:
    yield Text(
        sentences(
            procedure(repair),
            repair.cure != NETWORK and "Only the last layer is new.",
            "The weights fit your own module.",
            repair.attributes and "To predict, the model needs no attribute.",
        )
    )
    if repair.memorised:
        yield Text(
            "The model has learnt its training images so well that they hide its shortcut. So they "
            "could not judge a new last layer."
        )
    if len(repair.tried) > 1 or any(known(one.worst_group) for one in repair.tried):
        yield _choice(repair)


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
