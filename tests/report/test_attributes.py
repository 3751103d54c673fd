"""What a reader sees of attributes. The truth is planted in files of predictions."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from planted_scores import (
    BIASED,
    COLUMN,
    COUNT,
    IDS,
    ILL,
    LINKED,
    OURS,
    RANDOM,
    SOUND,
    THEIRS,
    attribute,
    cases,
    evaluate,
)
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from heatproof.analyses.shortcuts import painting_page
from heatproof.analyses.shortcuts.attributes.cells_page import score_chart
from heatproof.analyses.shortcuts.attributes.pictures import chief_cells, with_pictures
from heatproof.analyses.shortcuts.page import PAGE
from heatproof.analyses.shortcuts.results import WithoutFinding
from heatproof.api.reporting import first_screen
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import Attribute
from heatproof.evidence.attributes.results import attribute_rows
from heatproof.evidence.attributes.testing import put_to_test
from heatproof.files import plain
from heatproof.report.rendering import Embedder
from heatproof.stats import Estimate
from heatproof.store.folder import RunFolder


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    columns = {COLUMN: np.where(LINKED, OURS, THEIRS), "sex": RANDOM.choice(["f", "m"], COUNT)}
    return evaluate(tmp_path_factory.mktemp("biased"), columns, {"prob_ill": expit(BIASED)})


def answer(odds, *attributes):
    tested, search = put_to_test(attributes, cases(odds))
    summary = plain({"shortcuts": [one.row for one in tested], "attribute_search": search})
    return PAGE.first_screen(summary)[0]


def auroc_within():
    groups = LINKED, ~LINKED
    pairs = [ILL[side].sum() * (~ILL[side]).sum() for side in groups]
    return np.average([roc_auc_score(ILL[side], BIASED[side]) for side in groups], weights=pairs)


def test_the_first_screen_and_the_paper_give_both_figures(biased):
    shortcut, performance = first_screen(RunFolder(biased.path))[:2]
    fall = f"is {auroc_within():.3f}, not {roc_auc_score(ILL, BIASED):.3f} (400 images)."
    assert (shortcut.status, performance.status) == ("serious", "warning")
    assert shortcut.text.startswith(f"Yes. The model follows “{COLUMN}”.")
    assert fall in shortcut.text and fall in performance.text
    right = [(BIASED > 0)[ILL & ~LINKED].mean(), (BIASED < 0)[~ILL & LINKED].mean()]
    assert f"right on {min(right):.0%} of the 30 images" in shortcut.text
    paper = pd.read_csv(biased.path / "paper/performance.csv").set_index("Split")["AUROC"]
    assert paper[f"all, within groups of {COLUMN}"].startswith(f"{auroc_within():.3f} (")
    assert paper[f"all, {COLUMN} alone"].startswith("0.850 (")


def test_a_chart_shows_each_cells_middle_half_and_its_value_as_text(biased):
    chart = score_chart(*attribute_rows(biased.summary))
    boxes = [lines.get_segments()[0][:, 0] for lines in chart.draw().axes[0].collections[1::2]]
    cells = [truth & group for truth in (ILL, ~ILL) for group in (LINKED, ~LINKED)]
    np.testing.assert_allclose(
        boxes, [np.quantile(BIASED[c], [0.25, 0.75]) for c in cells], atol=0.02
    )
    assert re.search(r"<text[^>]*>zqone \$\\x\$ &lt;i&gt;</text>", Embedder().svg(chart))


def test_a_columns_name_and_values_stay_text(biased, no_charts):
    page = biased.write_report().read_text("utf-8")
    assert "<i>" not in page and "site <b>" not in page
    assert r"zq site \<b\>\&" in (biased.path / "summary.md").read_text("utf-8")
    assert (
        r"site \textless{}b\textgreater{}\&" in (biased.path / "paper/performance.tex").read_text()
    )


def test_a_page_for_sharing_has_the_figures_and_no_value(biased, tmp_path, no_charts):
    page = biased.write_report(tmp_path / "shared.html", no_images=True).read_text("utf-8")
    assert "zq" not in page and "withheld" not in page.partition('id="not-run"')[0]
    assert "where “NAME1” is group 1" in page and f"{auroc_within():.3f}" in page


@pytest.mark.parametrize(
    ("odds", "given", "status", "words"),
    [
        (SOUND, attribute("site", ILL), "serious", "“site” gives the label away"),
        (SOUND, attribute("site", LINKED), "info", "“site”, but the model does not follow"),
        (BIASED, attribute("edge", LINKED, "frame"), "warning", "or the disease itself"),
        (SOUND, attribute("site", np.arange(COUNT) < 200), "info", "“site”. No other was."),
    ],
    ids=["untestable", "not followed", "suspected", "no link"],
)
def test_only_what_was_cleared_reads_as_none_found(odds, given, status, words):
    found = answer(odds, given)
    assert found.status == status and words in found.text
    assert ("None was found" in found.text) == (status == "info")
    assert not found.text.startswith("Yes")


def test_the_most_harmful_leads_and_the_others_are_named():
    found = answer(BIASED, attribute("view", LINKED), attribute("site", ILL))
    assert found.text.index("“site” gives the label away") < found.text.index("follows “view”")
    assert found.advice.startswith("Do not quote")


@pytest.mark.parametrize(
    ("verdict", "status", "opening"),
    [
        ("not needed", "serious", "No."),
        ("unclear", "warning", "It is not"),
        ("needed", "info", "Yes."),
    ],
)
def test_painting_the_finding_over_has_an_answer_of_its_own(verdict, status, opening):
    areas = {"auroc": Estimate(0.9, 0.8, 0.95), "auroc_painted": Estimate(0.7, 0.6, 0.8)}
    one = WithoutFinding(
        target="ill", images=60, too_large=0, painted_share=0.3, verdict=verdict, **areas
    )
    (found,) = painting_page.PAGE.first_screen(plain({"without_finding": [one]}))
    assert found.status == status and found.text.startswith(opening)
    assert "for ill is 0.700 (0.600 to 0.800)" in found.text and "60 images get 0.900" in found.text


def test_many_classes_and_values_are_cut_to_the_cells_that_matter(tmp_path, no_charts):
    truth, site = np.arange(COUNT) % 8, RANDOM.integers(1, 12, COUNT)
    site[RANDOM.random(COUNT) < np.where(truth == 5, 0.7, 0.1)] = 0
    logits = 2 * np.eye(8)[truth] + RANDOM.normal(size=(COUNT, 8))
    logits[:, 5] += 3 * (site == 0)
    chances = {f"prob_c{at}": own for at, own in enumerate(softmax(logits, 1).T)}
    run = evaluate(tmp_path, {"site": [f"s{s}" for s in site]}, chances, [f"c{t}" for t in truth])
    (row,) = attribute_rows(run.summary)
    shown = chief_cells(row, 3, 2)
    assert [len(cells) for cells in shown] == [2, 2, 2]
    assert (shown[0][0].class_, shown[0][0].group) == ("c5", "s0")
    assert any(row.worst_cell in cells for cells in shown)
    assert "These are 18 of 96 cells" in run.write_report().read_text("utf-8")


def pictured(given, **tables):
    """The numbers of the images that are kept, each of which shows its own."""

    def scan(name):
        return None, np.full((2, 2, 3), [*divmod(IDS.index(name), 256), 0], np.uint8)

    bench = SimpleNamespace(indexed=list, loader=SimpleNamespace(input_and_scan=scan))
    findings, (tested, _) = Findings(tables=tables), put_to_test([given], cases(BIASED))
    (one,) = with_pictures(bench, cases(BIASED), tested, findings)
    arrays = findings.pictures[one.row.picture]
    return one.row, {key: images[:, 0, 0] @ [256, 1, 0] for key, images in arrays.items()}


def test_a_cells_pictures_are_its_middle_cases():
    row, kept = pictured(attribute("site", LINKED))
    for place, cell in enumerate(row.cells):
        inside = ((cell.class_ == "ill") == ILL) & ((cell.group == "a") == LINKED)
        numbers = kept[f"cell-{place}"]
        low, high = np.quantile(BIASED[inside], [0.42, 0.58])
        assert len(numbers) == 3 and inside[numbers].all()
        assert ((low < BIASED[numbers]) & (BIASED[numbers] < high)).all()


def test_an_inferred_attributes_pictures_are_the_ends_of_each_class():
    scores = LINKED + np.linspace(0, 0.5, COUNT)
    table = pd.DataFrame({"id": IDS, "attribute": "edge", "value": scores})
    row, kept = pictured(attribute("edge", LINKED, "frame"), attributes=table)
    assert len(kept) == 4
    for key, numbers in kept.items():
        end, place = key.split("-")
        ranked = [n for n in scores.argsort() if ILL[n] == (row.cells[int(place)].class_ == "ill")]
        assert list(numbers) == (ranked[:6] if end == "least" else ranked[:-7:-1])


def phrase(name, has, origin="words", **fields):
    return Attribute(name, origin, pd.Series(np.where(has, "high", "low"), IDS), **fields)


def answers(odds, *attributes):
    tested, search = put_to_test(attributes, cases(odds))
    summary = plain({"shortcuts": [one.row for one in tested], "attribute_search": search})
    return {found.topic: found for found in PAGE.first_screen(summary)}


def test_each_of_the_users_suspicions_is_answered_on_the_first_screen():
    found = answers(
        BIASED,
        attribute("site", LINKED),
        phrase("a ruler", np.arange(COUNT) < 200, asked=True),
        phrase("drains", ~LINKED, "examples", asked=True),
        phrase("snow", np.zeros(COUNT), asked=True),
    )
    assert found["Does the model follow “a ruler”?"].text.startswith("No link was found.")
    assert found["Does the model follow “snow”?"].text.startswith("Not tested")
    text = " ".join(one.text for one in found.values())
    assert "the label healthy for those that match the examples in “drains”" in text


def test_an_unnamed_look_says_which_flag_would_name_it():
    assert "--words auto" in answer(BIASED, attribute("edge", LINKED, "frame")).advice
    named = answer(BIASED, phrase("calipers", LINKED))
    assert "--words" not in named.advice and "guess of a model" in named.text


def test_a_phrases_best_matches_score_highest_though_the_class_lacks_it():
    scores = ~LINKED + np.linspace(0, 0.5, COUNT)
    table = pd.DataFrame({"id": IDS, "attribute": "grass", "value": scores})
    row, kept = pictured(phrase("grass", ~LINKED), attributes=table)
    assert row.target == "healthy"
    assert all((LINKED[numbers] == key.startswith("least")).all() for key, numbers in kept.items())
