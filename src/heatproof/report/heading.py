"""The headings of a comparison and of a review."""

from heatproof.report.words import Entry, counted, listed, sentences


def of_review(summary: Entry) -> tuple[str, str]:
    run, calibration = summary["review"]["run"], summary["review"]["calibration"]
    return "Cases to review", f"The run {run}, calibrated on {calibration}." if run else ""


def of_comparison(summary: Entry) -> tuple[str, str]:
    runs = summary["runs"]
    if not (summary.get("models") or summary.get("evaluate")):
        names = listed(run["name"] for run in runs if run["name"]) or counted(len(runs), "run")
        return "Comparison of settings", f"One model, from {names}."
    first, second = (
        sentences(
            run["model"] or "the model",
            f"from the run “{run['name']}”" if run["name"] else f"from the run given {place}",
        )
        for run, place in zip(runs, ("first", "second"), strict=False)
    )
    return "Comparison of two models", f"A is {first}, and B is {second}."
