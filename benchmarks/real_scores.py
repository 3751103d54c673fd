"""Holds a case's findings against its hidden truth, and prints the tables of many cases."""

from math import nan

import pandas as pd
from running import print_table
from sklearn.metrics import roc_auc_score

MATCH, LEARNT = 0.75, 0.6
_KEPT = ("kind", "attribute", "origin", "verdict", "confirmed", "suspected", "pull", "guess")


def within_classes(rows, scores):
    """The AUROC of `scores` for the attribute. Each class is weighed by its smaller side.

    Over both classes, any score that tells the label would match an attribute that goes with it.
    """
    total = weights = 0
    for _, part in rows.assign(score=scores).dropna(subset="score").groupby("label"):
        if weight := min(part["attribute"].sum(), (~part["attribute"]).sum()):
            total += weight * roc_auc_score(part["attribute"], part["score"])
            weights += weight
    return float(total / weights) if weights else nan


def held_out(case):
    return pd.read_csv(case.folder / "truth.csv", index_col="image").query("split == 'val'")


def names_of(finding):
    others = [*finding.get("together_with", ()), *(finding.get("restated_by") or ())]
    return [finding["attribute"], *others] if "attribute" in finding else others


def findings_of(case, run):
    """Each has `match`: how well its scores, high or low, tell the hidden attribute."""
    truth, matches = held_out(case), {}
    if "attributes" in run.tables:
        for name, scores in run.table("attributes").groupby("attribute"):
            match = within_classes(truth, scores.set_index("id")["value"])
            matches[name] = max(match, 1 - match)
    return [
        {key: finding.get(key) for key in _KEPT}
        | {"names": names_of(finding)}
        | {"match": max((matches.get(name, 0.0) for name in names_of(finding)), default=0.0)}
        for finding in run.summary["shortcuts"] or ()
    ]


def scored(case, runs):
    truth = held_out(case)
    return {
        "role": case.role,
        "aside": case.bias.aside,
        "column": case.bias.column,
        "true pull": within_classes(truth, truth["probability"]),
        "findings": {name: findings_of(case, run) for name, run in runs.items()},
    }


def _raised(row, labels, *levels):
    return [one for one in row["findings"][labels] if any(one[level] for level in levels)]


def _named(row):
    return any(row["column"] in one["names"] for one in _raised(row, "column", "confirmed"))


def _matched(*levels):
    return lambda row: any(one["match"] >= MATCH for one in _raised(row, "no column", *levels))


def _any(level, attribute=True):
    def count(row):
        raised = _raised(row, "no column", level)
        return any((one["kind"] == "attribute") == attribute for one in raised)

    return count


COUNTS = {
    "column confirmed": _named,
    "no column: matched": _matched("confirmed", "suspected"),
    "matched and confirmed": _matched("confirmed"),
    "any attribute confirmed": _any("confirmed"),
    "any suspected": _any("suspected"),
    "any cue confirmed": _any("confirmed", attribute=False),
}
MODELS = {
    "biased": lambda row: row["role"] == "biased",
    f"biased, true pull {LEARNT} or more": lambda row: (
        row["role"] == "biased" and row["true pull"] >= LEARNT
    ),
    "even twins": lambda row: row["role"] == "twin",
    "sound, on biased data": lambda row: row["role"] == "sound",
}


def _in_words(finding):
    level = "confirmed" if finding["confirmed"] else "suspected"
    match = f" {finding['match']:.2f}" if finding["match"] else ""
    guess = f" ({finding['guess']}?)" if finding.get("guess") else ""
    return f"{' + '.join(finding['names']) or finding['kind']}{guess} {level}{match}"


def _line(row):
    own = [one for one in row["findings"]["column"] if row["column"] in one["names"]]
    others = [one for one in _raised(row, "column", "confirmed") if one not in own]
    return [
        row["case"],
        row["true pull"],
        ", ".join(f"{one['verdict']} {one['pull'] or nan:.2f}" for one in own[:1]),
        ", ".join(map(_in_words, others)),
        ", ".join(map(_in_words, _raised(row, "no column", "confirmed", "suspected"))),
        f"{row['added']} of {row['forwards']}",
        row["seconds"],
    ]


def print_cases(rows):
    header = ["case", "true pull", "its column, and pull", "also confirmed"]
    header += ["with no column, and match", "forwards for attributes", "CPU seconds"]
    for title, aside in (("Tuned on", False), ("Set aside", True)):
        part = [row for row in rows if row["aside"] == aside]
        if part:
            print(title, end="\n\n")
            print_table(header, map(_line, sorted(part, key=lambda r: (r["role"], r["case"]))))
            _print_counts(part)
    if len({row["aside"] for row in rows}) > 1:
        print("All", end="\n\n")
        _print_counts(rows)
    most = max(row["added"] for row in rows)
    print(f"Attributes added at most {most:,} forwards to a case's two audits together.\n")


def _print_counts(rows):
    groups = {name: list(filter(belongs, rows)) for name, belongs in MODELS.items()}
    print_table(
        ["models", "count", *COUNTS],
        (
            [name, len(group), *(sum(map(count, group)) for count in COUNTS.values())]
            for name, group in groups.items()
        ),
    )
