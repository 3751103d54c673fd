"""The thesis's study: each configuration's table, paired comparisons and the order of choices.

Everything works on the per-image table, which has a row for each image and configuration.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from heatproof.analyses.stability.regions import REGIONS
from heatproof.analyses.stability.results import Study, StudyChoice
from heatproof.stats import holm, sign_test, votes

COLUMNS = ("correct, flag 0", "correct, flag 1", "misclassified, flag 0", "misclassified, flag 1")
_SHRINKING = "misclassified, flag 0"
_LEVEL = 0.05
_TALLIES = ("rule_errors", "margin", "area")
_QUESTIONS = {"rule": "rule", "rate": "dropout", "method": "method"}
_READ = "id unit configuration label predicted flag conforms margin baseline_margin margin_change"


def _applicable(images: pd.DataFrame) -> pd.DataFrame:
    # Choosing rows costs time for each column, and it is done many times below.
    rows = images.filter([*_READ.split(), *REGIONS])[images["conforms"].notna()]
    place = 2 * (rows["label"] != rows["predicted"]).astype(int) + rows["flag"]
    return rows.assign(column=np.array(COLUMNS)[place], conforms=rows["conforms"].astype(bool))


def study_table(images: pd.DataFrame) -> pd.DataFrame:
    """Four rows for each configuration. Rule errors are counted, and left out of the means."""
    table = []
    for configuration, rows in _applicable(images).groupby("configuration", sort=False):
        for column in COLUMNS:
            cell = rows[rows["column"] == column]
            kept = cell[cell["conforms"]]
            growth = kept["margin"].abs() - kept["baseline_margin"].abs()
            moves = {"grew": kept[growth > 0], "shrank": kept[growth < 0]}
            entry = {
                "configuration": configuration,
                "column": column,
                "conforming": len(kept),
                "rule_errors": len(cell) - len(kept),
                "margin_moved": len(moves["shrank" if column == _SHRINKING else "grew"]),
                **kept[list(REGIONS)].mean(),
            }
            for move, moved in moves.items():
                changes = moved.set_index("id")["margin_change"].dropna().sort_values(key=abs)
                entry |= {move: len(moved), f"{move}_mean_change": changes.mean()}
                for end, place in (("least", 0), ("most", -1)):
                    entry[f"{move}_{end}_id"] = changes.index[place] if len(changes) else None
                    entry[f"{move}_{end}_change"] = changes.iloc[place] if len(changes) else np.nan
            table.append(entry)
    return pd.DataFrame(table)


def paired_table(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Two configurations, row by row: on how many images each is the better one."""
    both = _applicable(first).merge(_applicable(second), on="id", suffixes=("", "_2"))
    rows = [_row("all", "rule_errors", both["conforms"].astype(int) - both["conforms_2"], both)]
    shared = both[both["conforms"] & both["conforms_2"] & (both["column"] == both["column_2"])]
    for column in COLUMNS:
        cell = shared[shared["column"] == column]
        lead = cell["margin"].abs() - cell["margin_2"].abs()
        rows.append(_row(column, "margin", -lead if column == _SHRINKING else lead, cell))
        rows += [_row(column, area, cell[f"{area}_2"] - cell[area], cell) for area in REGIONS]
    table = pd.DataFrame([rows[0], *(row for row in rows[1:] if row["images"])])
    return table.assign(p_holm=holm(table["p"]))


def _row(column: str, measure: str, lead: pd.Series, images: pd.DataFrame) -> dict[str, Any]:
    # Margins that differ by rounding alone are tied.
    lead = lead.dropna().astype(float).round(12)
    wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
    needed = min(wins, losses) if measure == "rule_errors" else len(lead) / 2
    return {
        "column": column,
        "measure": measure,
        "images": len(lead),
        "first_better": wins,
        "second_better": losses,
        "winner": "first" if wins > needed else "second" if losses > needed else None,
        "p": sign_test(*votes(lead, images["unit"])),
    }


@dataclass
class _Comparisons:
    images: pd.DataFrame
    choices: list[StudyChoice] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)

    def best(self, question: str, names: Sequence[str]) -> str:
        return reduce(lambda first, second: self._better(question, first, second), names)

    def _better(self, question: str, first: str, second: str) -> str:
        sides = {"first": first, "second": second}
        table = paired_table(
            *(self.images[self.images["configuration"] == n] for n in sides.values())
        )
        kinds = table["measure"].where(~table["measure"].isin(REGIONS), "area")

        def tallies(winners: pd.Series) -> dict[str, list[int]]:
            return {s: [int((winners[kinds == k] == s).sum()) for k in _TALLIES] for s in sides}

        won = tallies(table["winner"])
        first_ahead = table["first_better"] > table["second_better"]
        ahead = first_ahead.map({True: "first", False: "second"})
        clear = tallies(ahead.where(table["p_holm"] < _LEVEL))
        side, other = ("second", "first") if won["second"] > won["first"] else ("first", "second")
        decided = won[side] != won[other] and clear[side] > clear[other]
        fewer_errors = table.iloc[0][f"{side}_better"] - table.iloc[0][f"{other}_better"]
        tally = (
            f"{fewer_errors} fewer rule errors, margin rows {won[side][1]} to {won[other][1]}, "
            f"area rows {won[side][2]} to {won[other][2]}; rows clear after correction "
            f"{sum(clear[side])} to {sum(clear[other])}"
        )
        verb = f"Prefer {sides[side]} to" if decided else f"No difference between {sides[side]} and"
        text = f"{verb} {sides[other]} ({tally})."
        self.choices.append(StudyChoice(question, first, second, sides[side], decided, text))
        self.tables.append(table.assign(**sides)[[*sides, *table.columns]])
        return sides[side]


def choose(images: pd.DataFrame) -> tuple[Study, pd.DataFrame]:
    """The rule, then each method's rate, then the method: the choices and their paired tables."""
    settings = images.drop_duplicates("configuration").set_index("configuration")
    pairs = _Comparisons(images)
    trials = [rows for _, rows in settings.groupby(["method", "dropout"], sort=False, dropna=False)]
    widest = max(trials, key=len)
    families = _families(widest["rule"])
    rule = settings["rule"][pairs.best("rule", [pairs.best("rule", b) for b in families])]
    finalists = []
    for _, rows in settings.groupby("method", sort=False):
        with_rule = rows[rows["rule"] == rule]
        finalists.append(pairs.best("rate", list((with_rule if len(with_rule) else rows).index)))
    chosen = pairs.best("method", finalists)
    decided = any(choice.decided for choice in pairs.choices)
    text = "No difference: no comparison is clear after correction, so keep the defaults."
    if decided:
        steps = (_step(question, pairs.choices, settings) for question in _QUESTIONS)
        text = f"{''.join(steps)}The thesis's criteria lead to {chosen}."
    if len(finalists) > 1:
        text += " Margins do not measure a heatmap's quality: choose the method by its Focus."
    study = Study(chosen if decided else None, text, pairs.choices)
    return study, pd.concat(pairs.tables, ignore_index=True)


def _step(question: str, choices: list[StudyChoice], settings: pd.DataFrame) -> str:
    """One question's answers in a sentence, each side named by what sets it apart."""
    answers = []
    for choice in (entry for entry in choices if entry.question == question):
        sides = sorted((choice.first, choice.second), key=lambda name: name != choice.chosen)
        words = [
            str(settings[_QUESTIONS[question]].astype(object).fillna("own")[name]) for name in sides
        ]
        form = "{} beats {}" if choice.decided else "no difference between {} and {}"
        many_methods = question == "rate" and settings["method"].nunique() > 1
        where = f" for {settings['method'][sides[0]]}" if many_methods else ""
        answers.append(form.format(*(words if words[0] != words[1] else sides)) + where)
    return f"{question.capitalize()}: {'; '.join(answers)}. " if answers else ""


def _families(rules: pd.Series) -> Iterator[list[str]]:
    for family in (("rep", "otp"), ("rep-a", "otp-a")):
        if names := [name for rule in family for name in rules.index[rules == rule]]:
            yield names
