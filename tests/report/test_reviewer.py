from heatproof.api.reviewer_table import reviewer_table

CRITERIA = ["localisation", "dependence on the weights", "stability", "agreement between models"]


def test_each_criterion_has_the_figure_from_the_run(runs, summary):
    table = reviewer_table(summary).set_index(["criterion", "method"])
    assert list(table.index) == [(c, m) for c in CRITERIA for m in ("gradcam", "layercam")]
    overlap = runs["audit"].table("localisation").groupby("method")["auprc"].mean()
    alike = runs["audit"].table("uncertainty").query("rule == 'rep'").groupby("method")
    random = summary["focus"][1]["randomised"]["rank_correlation"]
    expected = [overlap["layercam"], random, alike["map_correlation"].mean()["layercam"]]
    for criterion, value in zip(CRITERIA, expected, strict=False):
        row = table.loc[criterion, "layercam"]
        assert row["tested"]
        assert abs(row["value"] - value) < 1e-9
        assert f"{value:.2f}" in row["result"]


def test_untested_rows_are_marked_and_have_no_value(runs, summary):
    summary["stability"] = summary["stability"][:1]
    summary["focus"][0]["randomised"]["rank_correlation"] = None
    table = reviewer_table(summary)
    untested = table[~table["tested"]]
    assert list(zip(untested["criterion"], untested["method"], strict=True)) == [
        ("dependence on the weights", "gradcam"),
        ("stability", "layercam"),
        ("agreement between models", "gradcam"),
        ("agreement between models", "layercam"),
    ]
    assert untested["value"].isna().all()
    assert untested["result"].str.startswith("Not tested: ").all()
    assert not reviewer_table(runs["check"].summary())["tested"].any()


def test_a_comparison_fills_the_row_on_agreement(runs):
    summary = runs["models"].summary()
    (row,) = reviewer_table(summary).query("tested").to_dict("records")
    assert row["criterion"] == "agreement between models"
    assert row["value"] == summary["models"]["maps"]["correlation"]
