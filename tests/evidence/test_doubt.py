import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from heatproof.evidence.doubt import DOUBT, by_need, errors_found, risk_coverage


def test_risk_against_coverage_shares_the_errors_among_ties():
    images = pd.DataFrame({"label": "a", "predicted": list("baaa")} | dict.fromkeys(DOUBT, 1.0))
    images["log_odds"] = [0, 3, 2, 1]
    risk = risk_coverage(images).groupby("score")["risk"].apply(list)
    assert risk["confidence"] == [0, 0, 0, 0.25]
    assert risk["spread"] == [0.25] * 4


def test_the_scores_are_ranked_by_their_auroc_for_the_errors():
    random = np.random.default_rng(0)
    wrong = random.random(60) < 0.3
    images = pd.DataFrame({name: random.random(60) for name in [*DOUBT, "log_odds"]})
    images = images.assign(label=0, predicted=wrong, unit=range(60), entropy=images.entropy + wrong)
    found = errors_found(images)
    areas = {one.score: one.auroc for one in found}
    assert (found[0].score, found[0].auroc) == ("entropy", 1)
    assert areas["confidence"] == pytest.approx(roc_auc_score(wrong, -images["log_odds"]))
    assert areas["spread"] == pytest.approx(roc_auc_score(wrong, images["spread"]))


def test_each_class_has_its_surest_error_first_and_copies_count_once():
    images = pd.DataFrame(
        {
            "id": ["a1", "a1 again", "a2", "b1", "b2", "sure", "unsure"],
            "label": list("aaabbaa"),
            "log_odds": [9, 8, 7, 3, 2, 5, 0.1],
            "copy_set": [0, 0, 1, 2, 3, 4, 5],
        }
    )
    wrong = ~images["id"].str.endswith("sure")
    order = ["a1", "b1", "a2", "b2", "a1 again", "unsure", "sure"]
    assert by_need(images, wrong)["id"].tolist() == order
