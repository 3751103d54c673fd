"""Paired differences in performance. Every word on a change is read off its interval."""

from heatproof.analyses.performance.answer_page import title
from heatproof.analyses.performance.evaluation_page import classes_apart
from heatproof.analyses.performance.results import (
    BY_PATIENT,
    PairedResults,
    figure_of,
    without_leaks,
)
from heatproof.files import typed
from heatproof.metrics import BY_NAME, METRICS
from heatproof.report.blocks import Block, Fold, Section, Status, Text, table
from heatproof.report.page import Answer, Page
from heatproof.report.source import Source
from heatproof.report.words import (
    Entry,
    capital,
    direction,
    estimate,
    known,
    listed,
    number,
    percent,
    sentences,
)

_WORDS = {1: "higher in B", 0: "no clear change", -1: "lower in B"}


def _parts(results: PairedResults) -> list[tuple[str, Entry]]:
    parts = []
    for name, split in results.performance.items():
        images = sentences(name, "images")
        parts += [(f"unseen {images}", unseen)] if (unseen := without_leaks(split)) else []
        parts.append((images, split))
        parts += [(f"{name} patients", split[BY_PATIENT])] if BY_PATIENT in split else []
    return parts


def _from_to(change: Entry) -> str:
    return f"{percent(change['first'], 1)} to {percent(change['second'], 1)}"


def _answer(summary: Entry) -> Answer | None:
    if not summary.get("evaluate"):
        return None
    results = typed(PairedResults, summary)
    about = results.evaluate
    lead, (where, figures) = about.lead, _parts(results)[0]
    change = figure_of(figures, lead)
    outcomes: dict[int, tuple[Status, str]] = {
        1: ("good", "Yes."),
        0: ("info", "There is no clear difference."),
        -1: ("serious", "No, it does worse."),
    }
    status, verdict = outcomes[direction(change)]
    lower = [name for name in about.classes if direction(figures[name]["auroc"]) < 0]
    mirrored = about.exclusive and len(about.classes) == 2
    lower = lower if len(about.classes) > 1 and not mirrored else []
    positive = about.positive_class
    found = {name: figures[name]["sensitivity"] for name in about.classes}
    fewer = [name for name, own in found.items() if direction(own) < 0 and name != positive]
    ppvs = {name: figures[name]["ppv"] for name in about.classes}
    dropped = [n for n, own in ppvs.items() if known(own["first"]) and not known(own["second"])]
    if status != "serious" and (dropped or (positive and direction(found[positive]) < 0)):
        status, verdict = "warning", "It misses cases that A finds."
    shares = [f"{name} ({_from_to(found[name])})" for name in fewer]
    text = sentences(
        verdict,
        f"On {where.replace('unseen all', 'unseen')}, {title(lead)} goes from "
        f"{number(change['first'], 3)} to {number(change['second'], 3)}, a change of "
        f"{estimate(change, 'difference', style='change')}.",
        positive
        and f"Sensitivity for {positive} goes from {_from_to(found[positive])}, and specificity "
        f"from {_from_to(figures[positive]['specificity'])}.",
        not positive and shares and f"B clearly finds less of {listed(shares, 4)}.",
        dropped and f"B never predicts {listed(dropped, 4)}.",
        lower and f"AUROC is lower in B for {listed(lower, 5)}.",
    )
    advice = "Among many classes, a few differ by chance alone." if len(about.classes) > 5 else ""
    return Answer(
        "Does B do better than A?", status, text, advice, "performance", figure="newly-wrong"
    )


def _table(first: str, rows: list[tuple[str, Entry]], note: str = "") -> Block:
    cells = (
        [
            name,
            _WORDS[direction(change)] if known(change["difference"]) else "not defined for both",
            number(change["first"], 3),
            number(change["second"], 3),
            estimate(change, "difference", style="change"),
        ]
        for name, change in rows
    )
    return table([first, "Result", "A", "B", "B less A"], cells, note, words=2)


def _section(source: Source) -> Section | None:
    if not source.summary.get("evaluate"):
        return None
    results = typed(PairedResults, source.summary)
    about = results.evaluate
    blocks: list[Block] = [
        Text(
            "Both models are scored on the same images, and related images count as one. A lower "
            "Brier score is better; so are a slope nearer 1 and an intercept nearer 0."
        )
    ]
    positive = about.positive_class
    for place, (where, figures) in enumerate(_parts(results)):
        own = figures[positive] if positive else figures
        note = f"For {positive}." if positive else "Means over the classes that have images."
        shown = [_table(capital(where), [(m.title, figure_of(own, m.name)) for m in METRICS], note)]
        for metric in () if positive else ("auroc", "sensitivity", "specificity", "ppv"):
            rows = [(name, figures[name][metric]) for name in about.classes]
            shown.append(Fold(f"{BY_NAME[metric].title} by class", [_table("Class", rows)]))
        blocks += [Fold(capital(where), shown)] if place else shown
    return Section("performance", "Performance", blocks)


PAGE = Page(
    [_answer],
    [_section],
    shareable={"evaluate": "classes lead splits"},
    disguised={"performance": classes_apart},
)
