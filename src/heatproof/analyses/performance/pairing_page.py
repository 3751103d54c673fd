"""Paired differences in performance. Every word on a change is read off its interval."""

from heatproof.agreement import OF_GRADES, OF_NUMBERS
from heatproof.analyses.performance.results import PairedResults, Pairing
from heatproof.evidence.figures import (
    BY_NAME,
    BY_PATIENT,
    IN_UNITS,
    classes_apart,
    figure_of,
    plainly,
    title,
    without_leaks,
)
from heatproof.files import typed
from heatproof.metrics import METRICS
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


def _change(change: Entry, metric: str) -> str:
    return estimate(change, "difference", style="significant" if metric in IN_UNITS else "change")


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
    better = -direction(change) if BY_NAME[lead].lower_is_better else direction(change)
    status, verdict = outcomes[better]
    classes = [] if about.kind == "number" else about.classes
    ranked = classes if about.has_probabilities else []
    lower = [name for name in ranked if direction(figures[name]["auroc"]) < 0]
    mirrored = about.exclusive and len(about.classes) == 2
    lower = lower if len(about.classes) > 1 and not mirrored else []
    positive = about.positive_class
    found = {name: figures[name]["sensitivity"] for name in classes}
    fewer = [name for name, own in found.items() if direction(own) < 0 and name != positive]
    ppvs = {name: figures[name]["ppv"] for name in classes}
    dropped = [n for n, own in ppvs.items() if known(own["first"]) and not known(own["second"])]
    if status != "serious" and (dropped or (positive and direction(found[positive]) < 0)):
        status, verdict = "warning", "It misses cases that A finds."
    shares = [f"{name} ({_from_to(found[name])})" for name in fewer]
    text = sentences(
        verdict,
        f"On {where.replace('unseen all', 'unseen')}, {title(lead)} goes from "
        f"{plainly(change['first'], lead)} to {plainly(change['second'], lead)}, a change of "
        f"{_change(change, lead)}.",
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


def _table(first: str, rows: list[tuple[str, str, Entry]], note: str = "") -> Block:
    """Each row is a name, a metric and its change."""
    cells = (
        [
            name,
            _WORDS[direction(change)] if known(change["difference"]) else "not defined for both",
            plainly(change["first"], metric),
            plainly(change["second"], metric),
            _change(change, metric),
        ]
        for name, metric, change in rows
    )
    return table([first, "Result", "A", "B", "B less A"], cells, note, words=2)


def _metrics(about: Pairing) -> list[str]:
    if about.kind == "number":
        return [metric.name for metric in OF_NUMBERS if not metric.name.endswith("_of_mean")]
    own = [metric.name for metric in METRICS if metric.at_decision or about.has_probabilities]
    return [metric.name for metric in OF_GRADES if about.kind == "grades"] + own


def _section(source: Source) -> Section | None:
    if not source.summary.get("evaluate"):
        return None
    results = typed(PairedResults, source.summary)
    about = results.evaluate
    positive, of_number, metrics = about.positive_class, about.kind == "number", _metrics(about)
    lower, nil = ("error", "a bias") if of_number else ("Brier score", "an intercept")
    blocks: list[Block] = [
        Text(
            "Both models are scored on the same images, and related images count as one. A lower "
            f"{lower} is better; so are a slope nearer 1 and {nil} nearer 0."
        )
    ]
    by_class = [name for name in ("auroc", "sensitivity", "specificity", "ppv") if name in metrics]
    for place, (where, figures) in enumerate(_parts(results)):
        own = figures[positive] if positive else figures
        note = f"For {positive}." if positive else "Means over the classes that have images."
        rows = [(BY_NAME[name].title, name, figure_of(own, name)) for name in metrics]
        shown = [_table(capital(where), rows, "" if of_number else note)]
        for metric in () if positive else by_class:
            rows = [(name, metric, figures[name][metric]) for name in about.classes]
            shown.append(Fold(f"{BY_NAME[metric].title} by class", [_table("Class", rows)]))
        blocks += [Fold(capital(where), shown)] if place else shown
    return Section("performance", "Performance", blocks)


PAGE = Page(
    [_answer],
    [_section],
    shareable={"evaluate": "classes kind lead splits"},
    disguised={"performance": classes_apart},
)
