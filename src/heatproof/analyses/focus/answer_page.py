"""The first screen's answer on the methods, and how it was reached."""

from heatproof.analyses.focus.results import TESTS, FocusResults, Localisation, Verdict
from heatproof.files import typed
from heatproof.report.blocks import Status
from heatproof.report.page import Answer, Procedure, unmeasured, why_not
from heatproof.report.references import cited_methods
from heatproof.report.words import Entry, counted, listed, sentences
from heatproof.task import Task


def answer(summary: Entry) -> Answer:
    topic, found = "Which heatmap method can be trusted?", typed(FocusResults, summary)
    if found.localisation and Task.of_summary(summary).quantity:
        return _by_masks_alone(topic, summary, found.localisation)
    if not (verdict := found.verdict):
        return unmeasured(summary, topic, "focus")
    if verdict.trusted is None:
        advice = "This run judged by Focus alone. Run it again for a verdict from every test."
        return Answer(topic, "info", verdict.text, advice, "rating")
    if verdict.weak_model:
        advice = "Check the model's set-up, or rate a better model."
        return Answer(topic, "unmeasured", verdict.text, advice, "rating")
    elsewhere = verdict.looks_elsewhere or verdict.looks_elsewhere_for
    undecided = any(judged.status == "unrated" for judged in verdict.methods)
    if undecided and not (verdict.trusted or elsewhere or verdict.failing_classes()):
        advice = "Rate the methods on more labelled images, or with another --removal."
        return Answer(topic, "unmeasured", verdict.text, advice, "rating")
    masked, of_the_model = found.localisation, TESTS[:3]
    text = sentences(
        f"Use {verdict.advised}." if verdict.trusted else verdict.text,
        _shown("What the model uses", verdict, *of_the_model),
        _shown("The finding", verdict, "localisation")
        if masked
        else "Whether a map shows the finding was not tested: that needs --masks.",
        *_reservations(verdict),
    )
    status: Status = "serious"
    if verdict.trusted:
        status = "good" if masked else "info"
        advice = sentences(
            len(verdict.leaders) > 1 and "Of those that do equally well, it is the quickest.",
            not masked and "Do not present its maps as marking the finding.",
        )
    elif elsewhere:
        advice = "See whether it has learnt a shortcut, and do not show its maps as the finding."
    elif any(judged.passed(*of_the_model) for judged in verdict.methods):
        advice = (
            "Do not present a map as marking the finding. Try an earlier --layer, or more masks."
        )
    elif verdict.failing_classes(*of_the_model):
        advice = (
            "Do not rely on the heatmaps of that class. If it is an absence, with no place in the "
            "image, give it as --negative-class."
        )
    else:
        advice = "Do not rely on these heatmaps. Rate other methods (--method)."
    figure = "localisation" if masked else "focus"
    if not elsewhere and verdict.failing_classes(*of_the_model):
        figure = ""  # Its mean over the classes would look like a pass.
    return Answer(topic, status, text, advice, "rating", figure=figure)


def _by_masks_alone(topic: str, summary: Entry, entries: list[Localisation]) -> Answer:
    ahead = [one.method for one in entries if not one.control and (one.auprc.low or 0) > 0]
    text = sentences(
        f"The finding is shown by {listed(ahead) or 'no method'}, clearly better than by the "
        "average mask.",
        "Whether a map shows what the model uses was not tested:",
        why_not(summary, "focus"),
    )
    advice = "" if ahead else "Do not present a map as marking the finding."
    return Answer(
        topic, "info" if ahead else "warning", text, advice, "rating", figure="localisation"
    )


def _shown(what: str, verdict: Verdict, *tests: str) -> str:
    methods = [judged.method for judged in verdict.methods if judged.passed(*tests)]
    failing = verdict.failing_classes(*tests)
    where = f" for {listed(failing)}" if failing and not methods else ""
    return f"{what} is shown by {listed(methods) or 'no method'}{where}."


def _reservations(verdict: Verdict) -> list[str]:
    """What the advice does not rest on."""
    lags = [lag for one in verdict.methods if one.method == verdict.advised for lag in one.lagging]
    texts = []
    if not verdict.focus_counts:
        texts.append("Focus does not count, since this model takes its mosaics only at half size.")
    for excused, why in ((False, "on too few images to be sure"), (True, "which had no fair test")):
        if classes := dict.fromkeys(lag.class_ for lag in lags if lag.excused == excused):
            texts.append(f"It does less well for {listed(classes)}, {why}.")
    return texts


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
