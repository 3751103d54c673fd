"""The first screen's answer on the data. What could not be checked is never "good"."""

from heatproof.analyses.check import doubted_page
from heatproof.analyses.check.results import Check, CheckResults
from heatproof.files import typed
from heatproof.report.page import Answer, unmeasured
from heatproof.report.words import Entry, counted, percent, sentences

# Several findings share one answer, so each piece of advice must say which it is for.
_ADVICE = {
    **dict.fromkeys(
        ("exact_leak", "near_leak", "group_leak"),
        "Quote the accuracy on unseen images only, or split the data again.",
    ),
    "metadata": "A model can learn what gives a class away instead of the content: test it on "
    "images from a source where that does not hold.",
    "conflict": "Correct the conflicting labels, or leave those images out.",
}


def leaked_accuracy(summary: Entry) -> str:
    """Accuracy on leaked against unseen images, in the split where most have leaked."""
    slices = (summary.get("classification") or {}).get("slices") or []
    parts = {(e["split"], e["value"]): e for e in slices if e["by"] == "leakage"}
    leaks = [entry for (_, value), entry in parts.items() if value == "leaked"]
    if not leaks:
        return ""
    leaked = max(leaks, key=lambda entry: entry["images"])
    unseen = parts.get((leaked["split"], "unseen"))
    images = counted(leaked["images"], sentences("leaked", leaked["split"], "image"))
    text = f"The model gets {percent(leaked['accuracy'])} of the {images} right"
    if (leaked["split"], "unchecked") in parts:
        return f"{text}; the rest were not compared with the training images."
    if unseen is None:
        return f"{text}, and no unseen image is left to compare."
    return f"{text}, and {percent(unseen['accuracy'])} of the {unseen['images']:,} unseen."


def unchecked(check: Check) -> list[str]:
    """What the checks of the data could not cover."""
    gaps = []
    if check.leaked.exact is None:
        gaps.append("Leaks were not checked: that needs a training split and a held-out one.")
    elif check.leaked.group is None:
        gaps.append("Patients in several splits were not checked: that needs --group.")
    if check.splits and (unsplit := check.images - sum(check.splits.values())):
        gaps.append(f"Leaks were not checked for the {counted(unsplit, 'image')} in no split.")
    if not check.metadata:
        gaps.append("Metadata was not checked: that needs two classes of five images or more.")
    if check.listed > check.images:
        gaps.append(f"Of {check.listed:,} images listed, {check.images:,} were checked.")
    return gaps


def answer(summary: Entry) -> Answer:
    topic, leaked = "Is the data sound?", leaked_accuracy(summary)
    results = typed(CheckResults, summary)
    check, labels = results.check, results.labels
    if not check and leaked:
        advice = "Run `heatproof check` on the data, and quote the accuracy on unseen images."
        return Answer(topic, "warning", f"The data was not checked. {leaked}", advice, "accuracy")
    if not check:
        return unmeasured(summary, topic, "check")
    of_labels = doubted_page.problem(labels)
    findings = [*of_labels, *check.findings]
    serious = [finding for finding in findings if finding.level == "serious"]
    named = serious or findings[:2]
    # The strongest property stands for the others.
    telling = [finding for finding in named if finding.kind == "metadata"]
    named = [f for f in named if f.kind != "metadata" or f is telling[0]]
    leaks = [finding for finding in named if finding.kind.endswith("_leak")]
    # The first leak's text has the count of them all.
    said = [f for f in named if f not in leaks[1:]]
    texts = [finding.text for finding in said]
    after = [place + 1 for place, finding in enumerate(said) if finding in leaks]
    texts.insert(max(after, default=len(texts)), leaked)
    if rest := len(findings) - len(named):
        texts.append(f"There {'is' if rest == 1 else 'are'} {counted(rest, 'more finding')}.")
    advice = sentences(*dict.fromkeys(_ADVICE.get(f.kind, f.advice) for f in named))
    figure = "leaks" if leaks else "metadata" if telling else ""
    anchor = "data"
    if named and named == of_labels:
        anchor, figure = "labels", doubted_page.FIGURE
    on_labels = not of_labels and doubted_page.in_brief(summary)
    if serious:
        return Answer(topic, "serious", sentences(*texts, on_labels), advice, anchor, figure=figure)
    gaps, images = unchecked(check), counted(check.images, "image")
    if findings or leaked:
        text = sentences(f"Nothing serious was found in {images}.", *texts, on_labels, *gaps)
        return Answer(topic, "warning", text, advice, anchor, figure=figure)
    text = sentences(f"The checks that could run found no problem in {images}.", on_labels, *gaps)
    advice = "No check can prove that the labels are right: look at a sample of them."
    is_partial = gaps or (labels and not labels.can_tell)
    return Answer(topic, "info" if is_partial else "good", text, advice, "data")
