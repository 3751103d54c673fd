"""The test of an attribute, against formulas written out and truths that were planted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import planted_scores
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from heatproof.evidence.attributes import testing
from heatproof.evidence.attributes.attribute import Attribute, Cases, Labelled
from heatproof.evidence.attributes.measures import Comparison, link
from heatproof.evidence.attributes.testing import expected_name, put_to_test


def ids(count):
    return pd.Index([f"{at}.png" for at in range(count)])


def two_classes(ill, score, unit=None, learnt=None):
    unit = np.arange(len(ill)) if unit is None else unit
    rows, odds = Labelled(ids(len(ill)), unit, np.c_[~ill, ill]), np.c_[-score, score]
    return Cases(rows, odds, odds > 0, ("well", "ill"), True, 1, learnt or rows, bool(learnt))


def column(name, values, origin="column", **more):
    return Attribute(name, origin, pd.Series(values, ids(len(values))), **more)


def rows_of(cases, *attributes, expected=()):
    return {one.row.attribute: one.row for one in put_to_test(attributes, cases, expected)[0]}


def noisy(random, truth, share):
    return truth ^ (random.random(len(truth)) < share)


def planted(seed=0, count=400, reliance=1.5):
    """A site that goes with the illness in 85% of either class."""
    random = np.random.default_rng(seed)
    ill = random.random(count) < 0.4
    site = noisy(random, ill, 0.15)
    score = ill + reliance * (site - 0.5) + random.normal(size=count) - 0.5
    return random, ill, site, score


def within(score, marked, strata, figure=roc_auc_score):
    masks = [strata == one for one in np.unique(strata)]
    weights = [min(marked[own].sum(), (~marked[own]).sum()) for own in masks]
    return np.average([figure(marked[own], score[own]) for own in masks], weights=weights)


def test_every_figure_is_its_formula():
    _, ill, site, score = planted()
    score = score.round(1)
    row = rows_of(two_classes(ill, score), column("site", np.where(site, "A", "B")))["site"]
    assert (row.value, row.target, row.source, row.confirmed) == ("A", "ill", "well", True)
    assert row.link == pytest.approx(roc_auc_score(ill, site)) == row.auroc_alone
    assert row.pull == pytest.approx(within(score, site, ill))
    assert row.auroc == pytest.approx(roc_auc_score(ill, score))
    assert row.auroc_within == pytest.approx(within(score, ill, site))
    gap = within(expit(score), site, ill, lambda has, own: own[has].mean() - own[~has].mean())
    assert row.effect == pytest.approx(gap) == row.with_cue - row.control
    right = pd.Series((score != 0) & ((score > 0) == ill)).groupby([ill, ~site])
    assert [cell.images for cell in row.cells] == right.size().tolist()
    assert [cell.accuracy for cell in row.cells] == pytest.approx(right.mean().tolist())
    assert row.worst_group == pytest.approx(right.mean().min())


def test_the_links_interval_is_newcombes():
    # His example (a) in Statistics in Medicine 17 (1998): 56/70 less 48/80 is 0.0524 to 0.3339.
    found = link((56 / 70, 48 / 80), (70, 80), tests=1)
    assert [2 * found.low - 1, 2 * found.high - 1] == pytest.approx([0.0524, 0.3339], abs=1e-4)


@pytest.mark.parametrize(("spread", "copies"), [(1, 1), (4, 1), (1, 8)])
def test_the_pulls_interval_seldom_misses(spread, copies):
    """Also where the few cases vary more than the many, or each is a patient's many slices."""
    random, unit = np.random.default_rng(1), np.arange(60).repeat(copies)
    sides, missed = Comparison.of(unit < 12, unit % 2, unit), 0
    for _ in range(100):
        pull = sides.auroc(random.normal(size=60)[unit] * np.where(unit < 12, spread, 1))
        missed += not pull.low <= 0.5 <= pull.high
    assert missed <= 9


def test_sound_models_on_biased_data_are_seldom_accused():
    verdicts = []
    for seed in range(30):
        random, ill, site, score = planted(seed, reliance=0)
        others = [column(f"other {at}", noisy(random, ill, 0.25)) for at in range(2)]
        rows = rows_of(two_classes(ill, score), column("site", site), *others)
        verdicts.append((any(row.confirmed for row in rows.values()), rows["site"].verdict))
    assert sum(accused for accused, _ in verdicts) <= 1
    assert sum(verdict == "not_followed" for _, verdict in verdicts) >= 20


def test_random_columns_have_no_link():
    random, ill, _, score = planted(count=150)
    columns = [column(str(size), random.integers(size, size=150)) for size in range(2, 22)]
    tested, search = put_to_test([*columns, column("x", score * 0 + 1)], two_classes(ill, score))
    assert not tested
    assert [one.verdict for one in search.tested] == ["unlinked"] * 20
    assert [(one.attribute, one.reason) for one in search.not_tested] == [("x", "constant")]


def test_copies_of_a_few_patients_prove_no_more_than_the_patients():
    _, ill, site, score = planted(count=40, reliance=0.8)
    unit = np.arange(40).repeat(30)
    attribute = column("site", site[unit])
    assert rows_of(two_classes(ill[unit], score[unit]), attribute)["site"].confirmed
    assert not rows_of(two_classes(ill[unit], score[unit], unit), attribute)["site"].confirmed


def test_one_cause_is_one_finding():
    random, ill, site, score = planted(count=1500)
    marker = noisy(random, ill, 0.25)
    rows = rows_of(
        two_classes(ill, score + marker),
        column("size", site, "file"),
        column("sex", noisy(random, site, 0.15)),
        column("site", site),
        column("scanner", noisy(random, site, 0.02)),
        column("marker", marker),
    )
    assert {name for name, row in rows.items() if row.confirmed} == {"site", "marker"}
    assert rows["site"].together_with == ["scanner", "size"]
    assert (rows["sex"].verdict, rows["sex"].explained_by) == ("explained", "site")


def test_an_attribute_that_never_comes_without_the_class_is_untestable():
    _, ill, _, score = planted()
    row = rows_of(two_classes(ill, score), column("site", ill))["site"]
    assert (row.verdict, row.suspected, row.confirmed) == ("untestable", True, False)
    assert np.isnan(row.pull)


def test_many_small_sites_are_pooled():
    random, ill, site, score = planted(count=1000)
    sites = 10 * site + random.integers(10, size=1000)
    row = rows_of(two_classes(ill, score), column("site", sites))["site"]
    assert row.confirmed and row.groups == [str(number) for number in range(10, 20)]


def test_a_score_from_pixels_is_only_suspected_and_an_expected_one_not_even_that():
    random, ill, site, score = planted()
    cases, edge = two_classes(ill, score), column("edge", site + random.random(400), "frame")
    row = rows_of(cases, edge)["edge"]
    assert (row.suspected, row.confirmed) == (True, False)
    row = rows_of(cases, column("Age", site), expected=[expected_name("age")])["Age"]
    assert (row.verdict, row.expected, row.confirmed) == ("followed", True, False)


def test_the_link_is_trainings_where_the_held_out_images_are_even():
    random, ill, site, _ = planted(count=800)
    site[:400] = random.random(400) < 0.5
    learnt = Labelled(ids(800)[400:], np.arange(400), np.c_[~ill, ill][400:])
    score = (ill + site + random.normal(size=800))[:400]
    row = rows_of(two_classes(ill[:400], score, learnt=learnt), column("site", site))["site"]
    assert row.confirmed and row.link == pytest.approx(roc_auc_score(ill[400:], site[400:]))
    assert not rows_of(two_classes(ill[:400], score), column("site", site))


def test_of_three_classes_the_one_that_it_goes_with_is_named():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=600)
    site, own = noisy(random, truth == 2, 0.15), truth[:, None] == np.arange(3)
    odds = own + random.normal(size=(600, 3)) + np.outer(site, [-0.5, -0.5, 1])
    rows, called = Labelled(ids(600), np.arange(600), own), odds == odds.max(1, keepdims=True)
    cases = Cases(rows, odds, called, ("a", "b", "c"), True, None, rows, False)
    (one,), _ = put_to_test([column("site", site)], cases)
    assert (one.row.target, one.row.source, one.row.confirmed) == ("c", None, True)
    assert one.row.pull == pytest.approx(within(odds[:, 2], site, truth))


def test_a_stated_class_without_its_groups_gets_those_that_go_with_it():
    site, cases = planted_scores.attribute("site", planted_scores.LINKED), planted_scores.cases
    for name, groups in {"ill": ["a"], "healthy": ["b"]}.items():
        stated = replace(site, stated=(name, None))
        assert testing.tested_as_stated(stated, cases(planted_scores.SOUND)).row.groups == groups
