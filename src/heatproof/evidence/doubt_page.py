"""Which score finds the errors, for the reports of an audit and of a review."""

from functools import partial
from typing import TYPE_CHECKING

from heatproof.evidence.doubt import SCORES, ScoreAuroc
from heatproof.report import charts
from heatproof.report.blocks import Beside, Block, Chart, Text
from heatproof.report.source import Source
from heatproof.report.words import capital, counted, estimate, number, sentences

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WHICH_SCORE = "Which score finds the errors?"


def best_score(found: list[ScoreAuroc]) -> str:
    """Which score finds the errors best, from a ranked `errors_found`."""
    best = found[0]
    plain = next(entry for entry in found if entry.score == "confidence")
    figure = f"AUROC {estimate(vars(best), 'auroc')}"
    if best.auroc <= 0.5 or (best.low is not None and best.low <= 0.5):
        return f"No score clearly finds the errors: the best has {figure}, where chance is 0.5."
    if plain.auroc >= best.auroc:
        return f"Plain confidence finds the errors best, with {figure}; no other score beats it."
    close = plain.high is None or plain.high >= best.auroc
    return (
        f"{capital(SCORES[best.score])} finds the errors best, with {figure}; plain confidence "
        f"{'is not clearly behind, at' if close else 'reaches'} {number(plain.auroc)}."
    )


def score_ranking(source: Source, found: list[ScoreAuroc]) -> list[Block]:
    """How well each score tells wrong predictions from right ones, if that was measured."""
    if not found:
        return []

    sample = counted(found[0].images, "sampled image") if found[0].images else "the sampled images"
    basis = (
        f"The scores were compared on {sample} with a label, which were each predicted several "
        "times. So these figures can differ from those of all images."
    )

    def risks() -> "Figure":
        points = source.table("risk_coverage").groupby("score", sort=False)
        curves = {SCORES[str(s)]: (p["coverage"].to_numpy(), p["risk"]) for s, p in points}
        return charts.lines(curves, f"Share accepted, of {sample}", "Error rate among them")

    ranked = [(SCORES[entry.score], vars(entry)) for entry in found]
    floor = min(0.4, *(entry.low or entry.auroc for entry in found))
    areas = Chart(
        "errors",
        "Telling wrong predictions from right ones",
        f"On {sample}. 1 is perfect, and the dashed line is chance.",
        partial(charts.intervals, ranked, "auroc", "AUROC", 0.5, (floor, 1)),
    )
    caption = f"A lower curve is better. All end at the error rate of {sample}."
    curves = Chart("risk-coverage", "Accepting the least doubtful images first", caption, risks)
    return [Text(sentences(basis, best_score(found))), Beside([areas, curves])]
