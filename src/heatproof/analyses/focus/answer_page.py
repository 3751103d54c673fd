"""The answer on the heatmaps: which method to use, or why none; and how it was reached."""

from dataclasses import replace

from heatproof.analyses.focus.faults import (
    OF_THE_MODEL,
    TEST_WORDS,
    Fault,
    blames_the_model,
    faults,
    gravest,
    usable,
)
from heatproof.analyses.focus.results import FocusResults, Verdict
from heatproof.files import typed
from heatproof.limits import MANY_CHANGES
from heatproof.report.page import Action, Answer, Harm, Procedure, unmeasured, why_not
from heatproof.report.questions import HEATMAPS
from heatproof.report.references import cited_methods, method_name
from heatproof.report.screen import MAPS
from heatproof.report.words import Entry, capital, counted, listed, percent, sentences

# Methods whose Focus is further apart are never said to do equally well, however few the mosaics.
_ALIKE = 0.05


def answer(summary: Entry) -> Answer:
    found = typed(FocusResults, summary)
    if not (verdict := found.verdict):
        return (
            _by_masks_alone(summary, found)
            if found.localisation
            else unmeasured(summary, HEATMAPS, "focus")
        )
    if verdict.trusted is None:
        text = f"{verdict.text} Run the audit again for a verdict from every test."
        return Answer(HEATMAPS, "info", "Rated by one test only", text)
    if verdict.weak_model:
        text = (
            "The model is too weak to rate a method on: it is near chance, with "
            f"{percent(verdict.tile_accuracy)} of the mosaics' images right. Check its set-up."
        )
        return Answer(HEATMAPS, "unmeasured", "Model too weak to tell", text)
    if verdict.advised:
        return _use(summary, found, verdict, verdict.advised)
    elsewhere = verdict.looks_elsewhere or verdict.looks_elsewhere_for
    undecided = any(judged.status == "unrated" for judged in verdict.methods)
    fault = gravest(found)
    if not fault or (undecided and not (elsewhere or verdict.failing_classes())):
        text = (
            "No method can be trusted yet, since a test could not tell. Rate them on more "
            "labelled images, or with another --removal."
        )
        return Answer(HEATMAPS, "unmeasured", "Too little evidence to tell", text)
    return _use_none(summary, found, verdict, fault)


def _names(methods: list[str]) -> str:
    return listed(map(method_name, methods))


def _action(found: FocusResults, fault: Fault, todo: str, detail: str = "") -> Action:
    """It is serious where every test was open to the methods, and none is left to use."""
    stranded, sentence = not usable(found), capital(str(fault))
    # Then the first screen's own heatmaps are the proof.
    off_masks = stranded and fault.test == "localisation"
    return Action(
        Harm.HEATMAPS,
        "serious" if stranded and found.verdict else "warning",
        f"No method is trusted: {fault}." if stranded and not off_masks else f"{sentence}.",
        todo,
        fault.quantity,
        picture=MAPS if off_masks else TEST_WORDS[fault.test][0],
        detail=detail,
    )


def _instead(found: FocusResults, method: str) -> list[Action]:
    """Where Grad-CAM fails, and `method` does not."""
    if not (fault := gravest(found)):
        return []
    detail = f"`heatproof explain` draws Grad-CAM unless you add --method {method}."
    return [_action(found, fault, f"Show {method_name(method)} in its place.", detail)]


def _not_on_masks(summary: Entry) -> str:
    return (
        f"Whether a map marks the finding itself was not tested: {why_not(summary, 'localisation')}"
    )


def _use(summary: Entry, found: FocusResults, verdict: Verdict, advised: str) -> Answer:
    name, focus = method_name(advised), {one.method: one.mean for one in found.ranked}
    rivals = [one for one in verdict.leaders if one != advised and verdict.focus_counts]
    equals = [one for one in rivals if abs(focus[one] - focus[advised]) <= _ALIKE]
    others = [one for one in usable(found)[1:] if one not in equals]
    shows = "what the model uses" + (", and lie on the findings" if found.localisation else "")
    text = sentences(
        f"Use {name}: its maps show {shows}.",
        equals and f"{_names(equals)} {'does' if len(equals) == 1 else 'do'} equally well.",
        others and f"{_names(others)} can be trusted too.",
        *_reservations(verdict),
        not found.localisation and _not_on_masks(summary),
    )
    if actions := _instead(found, advised):
        return Answer(HEATMAPS, "warning", f"Use {name}, not Grad-CAM", text, actions)
    line, moving = f"Use {name}", _share_moving(summary, advised)
    # Plain advice to use it would stand beside a warning against it.
    if moving > MANY_CHANGES:
        line += " cautiously: see Stability"
        text += f" Many of {name}'s maps change under a small disturbance: see Stability."
    return Answer(HEATMAPS, "good" if found.localisation and moving <= 0.5 else "info", line, text)


def _share_moving(summary: Entry, method: str) -> float:
    """Of the method's maps, under the variation that changes most."""
    tested = (one for one in summary.get("stability") or () if one["method"] == method)
    shares = (
        (one["images"] - one["holding"] - one["unmeasured"]) / max(1, one["images"])
        for one in tested
    )
    return max(shares, default=0)


def _reservations(verdict: Verdict) -> list[str]:
    """What the advice does not rest on."""
    lags = [lag for one in verdict.methods if one.method == verdict.advised for lag in one.lagging]
    name, texts = method_name(str(verdict.advised)), []
    if not verdict.focus_counts:
        texts.append("Focus does not count, since this model takes its mosaics only at half size.")
    for excused, why in ((False, "on too few images to be sure"), (True, "which had no fair test")):
        if classes := dict.fromkeys(lag.class_ for lag in lags if lag.excused == excused):
            texts.append(f"{name} does less well for {listed(classes)}, {why}.")
    return texts


def _use_none(summary: Entry, found: FocusResults, verdict: Verdict, fault: Fault) -> Answer:
    following = [judged.method for judged in verdict.methods if judged.passed(*OF_THE_MODEL)]
    classes = verdict.looks_elsewhere_for or verdict.failing_classes()
    where = f" for {listed(classes)}" if classes and not verdict.looks_elsewhere else ""
    line, todo = "No method can be trusted", "Do not publish these heatmaps."
    if verdict.looks_elsewhere or verdict.looks_elsewhere_for:
        text = (
            f"No method can be trusted to show the finding{where}. The maps follow the model, but "
            "lie off the masks: the model looks elsewhere."
        )
        line, todo = (
            "The model looks outside the finding",
            "Find what distracts the model, and retrain.",
        )
        detail = "It may have learnt a shortcut. Do not show its maps as marking the finding."
    elif following:
        text = f"{_names(following)} can show what the model uses, but not the finding{where}."
        todo = "Never present them as marking the finding."
        detail = "Try an earlier --layer, or more masks."
    elif classes := verdict.failing_classes(*OF_THE_MODEL):
        text = f"No method shows what the model uses for {listed(classes)}."
        todo = "Do not publish heatmaps of that class."
        detail = "If it is an absence, with no place in the image, give it as --negative-class."
    else:
        text, detail = "No method shows what the model uses.", "Rate other methods with --method."
    text = sentences(text, not found.localisation and _not_on_masks(summary))
    action = _action(found, fault, todo, detail)
    if blames_the_model(found, fault):
        method, class_ = fault.subject
        looks = sentences("The model looks outside the finding", class_ and f"for {class_}")
        sentence = f"{looks} ({method_name(method)} overlap {fault.quantity})."
        action = replace(action, sentence=sentence)
    return Answer(HEATMAPS, "serious", line, text, [action])


def _by_masks_alone(summary: Entry, found: FocusResults) -> Answer:
    untested = (
        f"Whether a map shows what the model uses was not tested: {why_not(summary, 'focus')}"
    )
    if ahead := usable(found):
        text = f"The maps of {_names(ahead)} lie on the findings. {untested}"
        actions, line = _instead(found, ahead[0]), f"{method_name(ahead[0])} lies on the findings"
        return Answer(HEATMAPS, "warning" if actions else "info", line, text, actions)
    if not (fault := next(iter(faults(found).values()), None)):
        text = f"Too few images have a mask to tell whether a map lies on it. {untested}"
        return Answer(HEATMAPS, "unmeasured", "Too few masks to tell", text)
    text = f"No method marks the findings better than their average mask does. {untested}"
    action = _action(found, fault, "Never present a heatmap as marking the finding.")
    return Answer(HEATMAPS, "warning", "No method marks the finding", text, [action])


def _rating(summary: Entry) -> str:
    found = typed(FocusResults, summary)
    focus, verdict = found.focus, found.verdict
    assert focus and verdict
    counts = sorted({entry.mosaics for entry in focus})
    mosaics = " to ".join(f"{count:,}" for count in dict.fromkeys((counts[0], counts[-1])))
    return sentences(
        f"Heatmaps by {cited_methods(entry.method for entry in focus)} were rated by Focus "
        "(Arias-Duart et al., 2022), the share of relevance that falls on the target class in a "
        f"mosaic of four images, on {mosaics} mosaics of {counted(verdict.images, 'image')}.",
        "The intervals took into account that mosaics share images or patients.",
        verdict.shrunk and "The model takes one input size, so the mosaics were shrunk to it.",
        any(entry.stopped_early for entry in focus)
        and "Rating stopped once a method was clearly above or below chance, and its interval "
        "was widened for that.",
        "To test that the maps depend on what the model learnt, they were drawn again with "
        "re-initialised weights (Adebayo et al., 2018).",
    )


def _faithfulness(summary: Entry) -> str:
    road = any(entry.removal == "road" for entry in typed(FocusResults, summary).faithfulness or ())
    removal = "imputed from their neighbours (Rong et al., 2022)" if road else "blurred"
    return (
        "Faithfulness was measured by deletion and insertion curves (Petsiuk et al., 2018) "
        f"against a random map, with removed pixels {removal}."
    )


PROCEDURES: dict[str, Procedure] = {
    "focus": _rating,
    "faithfulness": _faithfulness,
    "localisation": "Localisation was scored against the masks of the findings, with the average "
    "mask of the other images as the control.",
}
