"""The first screen's answers on stability and on the cases to review."""

from heatproof.analyses.stability.wording import SCORES, dropout_rate
from heatproof.report.answer import Answer, Status, unmeasured
from heatproof.report.words import Entry, capital, counted, estimate, known, number, sentences

# Above this share of the images, unstable maps or flipping classes call for a closer look.
_MANY = 0.1


def stability(summary: Entry) -> Answer:
    topic = "How stable are the heatmaps?"
    if not summary.get("uncertainty"):
        return unmeasured(summary, topic, "uncertainty")
    entry = summary["uncertainty"][0]
    stable, unstable, unknown = (
        sum(entry["maps"][kind].values()) for kind in ("stable", "unstable", "unmeasured")
    )
    images, under = entry["images"], f"Under {dropout_rate(entry['dropout'])}"
    if not stable + unstable:
        text = f"{under}, no {entry['method']} map could be compared with another: they are "
        text += "empty, or every pass changed the class."
        advice = "Try a lower --dropout, another --layer or another --method."
        return Answer(topic, "unmeasured", text, advice, "stability")
    text = sentences(
        f"{under}, the {entry['method']} map holds still on {stable:,} of "
        f"{counted(images, 'image')} (mean correlation {number(entry['map_correlation'])}).",
        unknown and f"On {unknown:,} it could not be measured.",
        entry["warning"] and f"But {entry['warning']}",
    )
    shaky = unstable + unknown > _MANY * images
    advice = "A stable map can still be wrong: an edge detector is perfectly stable."
    if entry["warning"]:
        advice = "Run this again with a --method that the rating supports."
    elif shaky:
        advice = "Do not read detail into a single map; see where it moves, case by case."
    status: Status = "warning" if shaky or entry["warning"] else "info"
    return Answer(topic, status, text, advice, "stability")


def best_score(found: list[Entry]) -> str:
    """Which score finds the errors best, from a ranked `errors_found`."""
    best = found[0]
    plain = next(entry for entry in found if entry["score"] == "confidence")
    figure = f"AUROC {estimate(best, 'auroc')}"
    if best["auroc"] <= 0.5 or (known(best["low"]) and best["low"] <= 0.5):
        return f"No score clearly finds the errors: the best has {figure}, where chance is 0.5."
    if plain["auroc"] >= best["auroc"]:
        return f"Plain confidence finds the errors best, with {figure}; no dropout score beats it."
    close = not known(plain["high"]) or plain["high"] >= best["auroc"]
    return (
        f"{capital(SCORES[best['score']])} finds the errors best, with {figure}; plain confidence "
        f"{'is not clearly behind, at' if close else 'reaches'} {number(plain['auroc'])}."
    )


def cases(summary: Entry) -> Answer:
    topic = "Which cases should be reviewed?"
    if not summary.get("uncertainty"):
        return unmeasured(summary, topic, "uncertainty")
    entry = summary["uncertainty"][0]
    flipped, moved = entry["flipped"], entry["maps"]["unstable"]["kept"]
    found = entry["errors_found"]
    text = f"The predicted class changes under dropout on {flipped:,} of "
    text += counted(entry["images"], "image")
    text += f", and on {moved:,} more only the map moves." if moved else "."
    text = sentences(
        text, best_score(found) if found else "Which score finds the errors was not measured."
    )
    advice = sentences(
        "Look at these, then at the least confident."
        if flipped
        else "Start with the least confident.",
        "`heatproof review` sets a threshold for new images.",
    )
    many = flipped > _MANY * entry["images"]
    return Answer(topic, "warning" if many else "info", text, advice, "cases")
