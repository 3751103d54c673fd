"""Lets the pages that have no `Question` yet still draw."""

from typing import Any

from heatproof.report import questions as q

_BY_ANCHOR = {
    anchor: question
    for anchors, question in {
        "data labels": q.DATA,
        "performance accuracy reliance": q.PERFORMANCE,
        "rating heatmaps": q.HEATMAPS,
        "stability study": q.STABILITY,
        "shortcuts attributes content painting painted without-finding to-repair": q.SHORTCUTS,
        "cases queue": q.CASES,
        "reviewer not-run words about": q.PAPER,
    }.items()
    for anchor in anchors.split()
}


def _question(anchor: str, text: str) -> q.Question:
    return _BY_ANCHOR.get(anchor) or q.Question(anchor, anchor.capitalize(), text)


class Bridged(type):
    def __call__(cls, *given: Any, **named: Any) -> Any:
        if not given or not isinstance(given[0], str):
            return super().__call__(*given, **named)
        if cls.__name__ == "Section":
            return super().__call__(_question(*given[:2]), *given[2:], **named)
        from heatproof.report.page import Action, Harm

        topic, status, text, advice, anchor, *rest = given
        figure = named.get("figure") or (rest[1] if len(rest) > 1 else "")
        short = " ".join(text.split()[:14]), " ".join(advice.split()[:8])
        is_problem = status in ("serious", "warning")
        actions = [Action(Harm.OTHER, status, *short, None, figure, detail=advice)] * is_problem
        line = " ".join(text.split()[:6])
        return super().__call__(_question(anchor, topic), status, line, text, actions)
