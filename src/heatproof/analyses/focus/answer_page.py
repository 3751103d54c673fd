"""The first screen's answer on the methods, and how it was reached."""

from heatproof.report.answer import Answer, Status, unmeasured
from heatproof.report.page import Procedure
from heatproof.report.words import Entry, counted, listed, sentences


def answer(summary: Entry) -> Answer:
    topic, verdict = "Which heatmap method can be trusted?", summary.get("verdict")
    if not verdict:
        return unmeasured(summary, topic, "focus")

    def having(status: str) -> list[str]:
        return [entry["method"] for entry in verdict["methods"] if entry["status"] == status]

    leaders, chance, blind = verdict["leaders"], having("chance"), having("ignores_weights")
    failures = [
        f"{opening}: {listed(names)}."
        for opening, names in (("No better than chance", chance), ("Blind to the weights", blind))
        if names
    ]
    status: Status
    if leaders:
        status = "good"
        advice = sentences(
            f"Use {leaders[0] if len(leaders) == 1 else 'any of those that lead'}.",
            "Focus shows that its maps tell the classes apart, not that they mark the right spot.",
        )
    elif verdict["weak_model"]:
        status, advice = "unmeasured", "Check the model's set-up, or rate a better model."
    elif having("unrated"):
        status, advice = "unmeasured", "Rate the methods on more labelled images."
    else:
        status, advice = "serious", "Do not rely on these heatmaps. Rate other methods (--method)."
    return Answer(topic, status, sentences(verdict["text"], *failures), advice, "rating")


def _rating(summary: Entry) -> str:
    focus = summary["focus"]
    return (
        f"Attribution methods ({listed((e['method'] for e in focus), 20)}) were rated by Focus "
        f"(Arias-Duart et al., 2022) on up to {max(e['mosaics'] for e in focus):,} mosaics of "
        f"{counted(summary['verdict']['images'], 'image')}, with intervals that allow for "
        "mosaics sharing images or patients, and again with re-initialised weights."
    )


PROCEDURES: dict[str, Procedure] = {
    "focus": _rating,
    "faithfulness": "Deletion and insertion curves used a blurred image, with a random map as "
    "control.",
    "localisation": "Maps were scored against masks, with the other images' average mask as "
    "control.",
}
