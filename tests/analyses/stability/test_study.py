import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from heatproof.analyses.stability.regions import REGIONS
from heatproof.analyses.stability.study import choose, paired_table, study_table


def rows(margins, rule="rep", rate=0.001, method="gradcam", **columns):
    table = {
        "id": [f"{number}.png" for number in range(len(margins))],
        "unit": range(len(margins)),
        "configuration": f"{method} {rate} {rule}",
        "method": method,
        "dropout": rate,
        "rule": rule,
        "label": "a",
        "predicted": "a",
        "flag": 0,
        "conforms": 1.0,
        "baseline_margin": 0.5,
        "margin": margins,
        "margin_change": (np.abs(margins) - 0.5) * 200,
    }
    return pd.DataFrame(table | dict.fromkeys(REGIONS, np.nan) | columns)


def test_the_table_counts_rule_errors_and_leaves_them_out_of_the_means():
    images = rows(
        [0.6, 0.9, 0.4, -0.1, -0.2, 0.3],
        predicted=list("aaaabb"),
        flag=[0, 0, 0, 0, 0, 1],
        conforms=[1, 1, 1, 0, 1, np.nan],
        total_overlap=[10, 20, 30, 1000, 7, 7],
    )
    table = study_table(images).set_index("column")
    cell = table.loc["correct, flag 0"]
    assert cell[["conforming", "rule_errors", "margin_moved", "total_overlap"]].tolist() == [
        3,
        1,
        2,
        20,
    ]
    assert cell[["grew_least_id", "grew_most_id", "shrank"]].tolist() == ["0.png", "1.png", 1]
    assert cell["grew_mean_change"] == pytest.approx(50)
    assert table.loc["misclassified, flag 0", "margin_moved"] == 1
    assert table.loc["misclassified, flag 1", "conforming"] == 0


def test_a_narrow_win_reads_as_no_difference():
    first, second = rows([0.7] * 204 + [0.5] * 197), rows([0.6] * 401, "otp")
    row = paired_table(first, second).set_index("measure").loc["margin"]
    assert (row["first_better"], row["second_better"], row["winner"]) == (204, 197, "first")
    assert row["p"] == pytest.approx(binomtest(204, 401).pvalue)
    study, _ = choose(pd.concat([first, second]))
    assert study.chosen is None
    assert study.text.startswith("No difference")


def test_ties_count_in_the_total_and_a_smaller_margin_is_better_when_wrong():
    table = paired_table(rows([0.7, 0.6, 0.6]), rows([0.6, 0.6, 0.6]))
    assert table["winner"].isna().all()
    table = paired_table(rows([-0.1] * 3, predicted="b"), rows([-0.4] * 3, predicted="b"))
    assert table["winner"].iloc[1] == "first"


def test_the_choices_find_a_planted_best_setting_in_the_thesis_s_order():
    bonus = {"otp": 0.1, 0.005: 0.05, "scorecam": 0.02}
    images = pd.concat(
        rows(
            [0.5 + sum(bonus.get(part, 0) for part in (rule, rate, method))] * 30,
            rule,
            rate,
            method,
        )
        for method in ("gradcam", "scorecam")
        for rate in (0.001, 0.005)
        for rule in ("rep", "otp", "rep-a", "otp-a")
    )
    study, _ = choose(images)
    assert study.chosen == "scorecam 0.005 otp"
    assert "Rule: otp beats rep; no difference between rep-a and otp-a;" in study.text
    assert "0.005 beats 0.001 for gradcam" in study.text
    assert [c.question for c in study.choices] == ["rule"] * 3 + ["rate"] * 2 + ["method"]


def test_rule_errors_outrank_margins():
    erring = rows([0.9] * 40, conforms=[0.0] * 15 + [1.0] * 25)
    assert choose(pd.concat([erring, rows([0.6] * 40, "otp")]))[0].chosen == "gradcam 0.001 otp"


def test_clear_rows_that_cancel_out_are_no_difference():
    first = rows([0.7] * 21 + [0.5] * 19, variability_agree=1, uncertainty_agree=2)
    second = rows([0.6] * 40, "otp", variability_agree=2, uncertainty_agree=1)
    assert choose(pd.concat([first, second]))[0].chosen is None


def test_many_images_of_one_patient_are_one_vote():
    better, worse = rows([0.9] * 40, unit=[0] * 38 + [1, 2]), rows([0.6] * 40, rule="otp")
    row = paired_table(better, worse).set_index("measure").loc["margin"]
    assert (row["first_better"], row["p"]) == (40, pytest.approx(binomtest(3, 3).pvalue))
