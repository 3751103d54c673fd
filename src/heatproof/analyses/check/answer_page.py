"""Is the data sound? What could not be checked is never "good"."""

from heatproof.analyses.check import doubted_page
from heatproof.analyses.check.actions_page import COPIES, LEAKS, faults, remarks
from heatproof.analyses.check.results import Check, CheckResults, Labels
from heatproof.files import typed
from heatproof.report.blocks import Status
from heatproof.report.page import Answer, unmeasured
from heatproof.report.questions import DATA
from heatproof.report.words import Entry, capital, counted, sentences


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
    results = typed(CheckResults, summary)
    check, labels = results.check, results.labels
    found = faults(summary)
    if not check and found:  # The predictions know of leaks too.
        (phrase, action), text = found[0], "Run `heatproof check` for the other checks."
        return Answer(DATA, action.status, phrase, text, [action])
    if not check:
        return unmeasured(summary, DATA, "check")
    gaps = unchecked(check)
    images = counted(check.images, "image")
    on_labels = not (labels and labels.level) and doubted_page.in_brief(summary)
    if not found:
        text = sentences(f"The checks found nothing to act on in {images}.", on_labels, *gaps)
        line = _unverified(check, labels) or ("No fault found; partly checked" if gaps else "")
        status: Status = "info" if line or remarks(check) else "good"
        return Answer(DATA, status, line or f"Nothing serious in {images}", text)
    first, *others = found
    # Copies are seldom grave enough for a card, so the line is where they show.
    others.sort(key=lambda fault: fault.action.cases != COPIES)
    line = capital(", ".join(fault.phrase for fault in (first, *others[:1])))
    are_no_leaks = check.leaked_images == 0 and all(one.action.cases != LEAKS for one in found)
    text = sentences(
        f"The checks read {images}.",
        are_no_leaks and "No held-out image has a copy in training.",
        on_labels,
        *gaps,
    )
    return Answer(DATA, first.action.status, line, text, [fault.action for fault in found])


def _unverified(check: Check, labels: Labels | None) -> str:
    """A line that names the gravest of what could not be checked."""
    if check.leaked.exact is None:
        return "Train-test matches could not be checked"
    is_weak = labels and not doubted_page.can_vouch(labels)
    if check.leaked.group is None:
        return (
            "Patients and labels not verified"
            if is_weak
            else "No train-test copies; patients not checked"
        )
    return "No train-test matches; labels not verified" if is_weak else ""
