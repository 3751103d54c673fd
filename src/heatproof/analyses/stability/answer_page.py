"""The first screen's answers on stability and on the cases to review."""

from heatproof.analyses.stability.results import by_source, shown_entry, variation
from heatproof.analyses.stability.scores import MANY, STABLE_CORRELATION
from heatproof.evidence.doubt_page import best_score
from heatproof.report.blocks import Status
from heatproof.report.page import Answer, unmeasured
from heatproof.report.words import (
    Entry,
    counted,
    estimate,
    known,
    listed,
    number,
    sentences,
)

# From this correlation, half of a map's variance is shared with another image's.
_ALIKE = 0.71
_UNTESTED = {
    "dropout": "dropout (--vary dropout)",
    "input": "small shifts (--vary input)",
    "weights": "another training (give --weights once for each)",
}


def stability(summary: Entry) -> Answer:
    topic = "How stable are the heatmaps?"
    if not summary.get("uncertainty"):
        return unmeasured(summary, topic, "uncertainty")
    method, against = (shown_entry(summary)[key] for key in ("method", "warning"))
    entries = [entry for entry in by_source(summary) if entry["method"] == method]
    measured = sorted((e for e in entries if known(e["map_correlation"])), key=_held)
    if not measured:
        text = f"No {method} map could be compared with another: they are empty, or every pass "
        advice = "Try a lower --dropout, another --layer or another --method."
        return Answer(topic, "unmeasured", text + "changed the class.", advice, "stability")
    weakest, *others = measured
    if known(weakest["control"]) and weakest["control"] >= STABLE_CORRELATION:
        text = (
            f"{method} gives nearly one map for every image: the maps of different images "
            f"correlate at {number(weakest['control'])}. So it means nothing that they do not move."
        )
        advice = "Do not read them as explanations of single cases."
        return Answer(topic, "serious", text, advice, "stability")
    shaky = _held(weakest)[0] < 1 - MANY or weakest["map_correlation"] < STABLE_CORRELATION
    hidden = [] if shaky else [text for entry in measured for text in _moving(summary, entry)]
    untested = [name for key, name in _UNTESTED.items() if all(e["source"] != key for e in entries)]
    rest = (f"{number(entry['map_correlation'])} {variation(entry)}" for entry in others)
    text = sentences(
        shaky and "They move.",
        hidden and f"They move for {listed(hidden)}.",
        f"The {method} map stays alike {variation(weakest)} on {weakest['holding']:,} of "
        f"{counted(weakest['images'], 'image')}, with a mean correlation of "
        f"{estimate(weakest, 'map_correlation')}.",
        weakest["unmeasured"] and f"On {weakest['unmeasured']:,} it could not be measured.",
        others and f"The correlation is {listed(rest)}.",
        known(weakest["control"])
        and f"Maps of different images reach {number(weakest['control'])}"
        + (", so much of each map is the same for all." if weakest["control"] >= _ALIKE else "."),
        untested and f"Not tested: {listed(untested)}.",
        against and f"But {against}",
    )
    advice = "A map that does not move can still be wrong: an edge detector never moves."
    if against:
        advice = "Do not rely on these maps, whether they move or not."
    elif shaky or hidden:
        advice = "Do not read detail into a single map; see where it moves, case by case."
    status: Status = "warning" if shaky or hidden or against else "info"
    return Answer(topic, status, text, advice, "stability")


def _moving(summary: Entry, entry: Entry) -> list[str]:
    return [
        f"{summary['model']['classes'][one['place']]} ({one['images'] - one['holding']:,} of "
        f"{counted(one['images'], 'map')} {variation(entry)})"
        for one in entry.get("moving_classes", ())
    ]


def _held(entry: Entry) -> tuple[float, float]:
    return entry["holding"] / entry["images"], entry["map_correlation"]


def flips(entry: Entry) -> str:
    moved = entry["maps"]["unstable"]["kept"]
    return (
        f"Of {counted(entry['images'], 'image')} tested {variation(entry)}, the predicted class "
        f"changes on {entry['flipped']:,}"
        + (f", and on {moved:,} more only the map moves." if moved else ".")
    )


def cases(summary: Entry) -> Answer:
    topic = "Which cases should be reviewed?"
    if not summary.get("uncertainty"):
        return unmeasured(summary, topic, "uncertainty")
    entry, found = shown_entry(summary), summary["uncertainty"][0]["errors_found"]
    flipped, text = entry["flipped"], flips(entry)
    text = sentences(
        text, best_score(found) if found else "Which score finds the errors was not measured."
    )
    advice = sentences(
        "Work down the list of cases: errors come first, then changed and unsure predictions.",
        "`heatproof review` sets a threshold for new images.",
    )
    many = flipped > MANY * entry["images"]
    return Answer(topic, "warning" if many else "info", text, advice, "cases")
