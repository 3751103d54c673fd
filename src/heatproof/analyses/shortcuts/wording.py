"""A finding in sentences, and what to do about each kind."""

from heatproof.limits import LEAST_SHORTCUT
from heatproof.report.blocks import Status
from heatproof.report.words import Entry, direction, estimate, known, number, percent, sentences

ADVICE = {
    "mark": "Remove the mark from the images, or put it on every class alike, and train again.",
    "margin": "Crop or pad every class alike, and train again.",
    "tone": "Window or normalise every class alike, and train again.",
    "texture": "Resample and compress every class alike, and train again.",
    "framing": "Crop every class to its subject alike, and train again.",
}
_MAY_BE_THE_TASK = {
    "margin": "In a photo the subject itself can reach the edge",
    "tone": "Tone can be a true sign of a class",
    "texture": "Texture can be a true sign of a class",
    "framing": "Size and place can be true signs of a class",
}


def holds(finding: Entry) -> bool:
    return direction(finding, LEAST_SHORTCUT) > 0


def is_gone(finding: Entry) -> bool:
    return direction(finding, LEAST_SHORTCUT) < 0


def status(finding: Entry) -> Status:
    if not finding["confirmed"]:
        return "info"
    return "serious" if finding["kind"] in ("mark", "margin") else "warning"


def label(finding: Entry) -> str:
    if finding["confirmed"]:
        return "Confirmed"
    return "Expected" if finding["expected"] and holds(finding) else "Not confirmed"


def effect_sentence(finding: Entry) -> str:
    into = f"{finding['source']} images" if finding["source"] else "images of other classes"
    return (
        f"Given to {into}, it changes the probability of {finding['target']} by "
        f"{estimate(finding, 'effect', style='signed')}."
    )


def cue_sentences(finding: Entry) -> str:
    """What it is, how much it moves the prediction, and what accuracy it costs."""
    cost = finding["accuracy_cost"]
    return sentences(
        f"The model takes {finding['description']}{',' * (',' in finding['description'])} as a "
        f"sign of {finding['target']}."
        if holds(finding)
        else f"The cue that was tested is {finding['description']}.",
        effect_sentence(finding),
        holds(finding)
        and known(cost)
        and f"With the cue on the wrong class, accuracy falls by {number(100 * cost, 0)} points.",
    )


def prevalence_sentence(finding: Entry) -> str | None:
    shares = finding["prevalence"]
    if not known(shares["target"]):
        return None
    return (
        f"It is in about {percent(shares['target'])} of the {finding['target']} images and "
        f"{percent(shares['source'])} of the {finding['source'] or 'other'} ones."
    )


def advice(finding: Entry) -> str:
    kind = finding["kind"]
    doubt = _MAY_BE_THE_TASK.get(kind)
    return sentences(
        ADVICE[kind],
        doubt and f"{doubt}: if so here, say --expected {kind}.",
    )
