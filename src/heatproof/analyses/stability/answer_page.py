"""Do the heatmaps hold still?"""

from heatproof.analyses.stability.judging import (
    FEW,
    Judgement,
    brief_cause,
    cause,
    control,
    holds,
    judge,
    moved,
)
from heatproof.analyses.stability.results import StabilityResults
from heatproof.report.page import Action, Answer, Harm, unmeasured
from heatproof.report.quantity import Quantity
from heatproof.report.questions import STABILITY
from heatproof.report.references import method_name
from heatproof.report.words import Entry, capital, counted, listed, sentences

# The name of the gallery and of the list of cases.
MOVES = "moves"
# From this correlation, half of a map's variance is shared with another image's.
_ALIKE = 0.71
_UNTESTED = {
    "dropout": "noise inside the model (--vary dropout)",
    "input": "small shifts (--vary input)",
    "weights": "another training (give --weights once for each)",
}


def answer(summary: Entry) -> Answer:
    if not (found := StabilityResults.of(summary)):
        return unmeasured(summary, STABILITY, "uncertainty")
    method, against = method_name(found.shown.method), found.shown.warning
    if not (judged := judge(summary, found)):
        text = (
            f"No {method} heatmap could be compared: they are blank, or the prediction changed "
            "every time. Try a lower --dropout, another --layer or another --method."
        )
        return Answer(STABILITY, "unmeasured", "", text)
    entry, action = judged.entry, _action(judged)
    tested = {one.source for one in found.stability if one.method == entry.method}
    untested = [name for source, name in _UNTESTED.items() if source not in tested]
    is_one_map = judged.fault == "one map"
    text = sentences(
        f"{method} heatmaps were drawn again after changes that should make no difference.",
        judged.fault == "move" and "Too many came out differently.",
        judged.fault == "move" and _steadier(found, judged),
        not action and _moves(judged),
        not action and entry.images < FEW and "That is too few images to judge by.",
        not action and "A heatmap that holds still can be wrong all the same.",
        not is_one_map
        and (entry.control or 0) >= _ALIKE
        and f"Much of each heatmap is the same for every image: those of different images "
        f"correlate at {control(entry)}.",
        against and action and f"The method also failed its rating: {against}",
        untested and f"Not tested: {listed(untested)}.",
    )
    if against and not action:
        sentence = f"{method} failed its rating, so a steady heatmap proves nothing."
        todo = "Do not rely on these heatmaps."
        action = Action(Harm.OTHER, "warning", sentence, todo, detail=against)
    if not action:
        return Answer(STABILITY, "info", _line(judged), text)
    line = _line(judged) if judged.fault else "Steady, but failed another heatmap test"
    return Answer(STABILITY, action.status, line, text, [action])


def _line(judged: Judgement) -> str:
    if judged.fault == "one map":
        return "One heatmap for every image"
    if judged.fault == "blank":
        return "Many heatmaps are blank"
    if judged.predicted:
        return f"{brief_cause(judged.entry)} changes heatmaps of {judged.predicted}"
    if not judged.fault and judged.entry.images < FEW:
        return f"Only {counted(judged.entry.images, 'image')} tested"
    return f"{brief_cause(judged.entry)} changes {judged.moved} heatmaps"


def _steadier(found: StabilityResults, judged: Judgement) -> str:
    """Another method that held under the same variation, and passed its rating."""
    failed = {entry.method for entry in found.uncertainty if entry.warning}
    for entry in found.stability:
        is_rival = entry.name == judged.entry.name and entry.method not in failed
        if is_rival and entry.images >= FEW and holds(entry):
            return f"{method_name(entry.method)} was steadier: {moved(entry)} heatmaps changed."
    return ""


def _moves(judged: Judgement) -> str:
    method = method_name(judged.entry.method)
    which = f"heatmaps of {judged.predicted}" if judged.predicted else f"{method} heatmaps"
    return f"{capital(cause(judged.entry))} changes {judged.moved} {which}."


def _action(judged: Judgement) -> Action | None:
    entry, method = judged.entry, method_name(judged.entry.method)
    if judged.fault == "one map":
        return Action(
            Harm.HEATMAPS,
            "serious",
            f"{method} draws nearly one heatmap for every image (correlation {control(entry)}).",
            "Do not use it to explain a case.",
            control(entry),
            MOVES,
            detail="So it means nothing that these heatmaps hold still.",
        )
    if judged.fault == "blank":
        blank = Quantity.count(
            entry.unmeasured, entry.images, "heatmaps not compared", judged.moved.sample
        )
        return Action(
            Harm.OTHER,
            "warning",
            f"{blank} {method} heatmaps are blank or cannot be compared.",
            "Try another --method or --layer.",
            blank,
            detail="Only heatmaps of one class are compared, so a lower --dropout may help.",
        )
    if not judged.fault:
        return None
    return Action(
        Harm.OTHER,
        "warning",
        _moves(judged),
        "Never rely on one heatmap's fine detail.",
        judged.moved,
        MOVES,
        MOVES,
        size=judged.moved.estimate.mean,
    )
