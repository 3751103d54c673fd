"""What a reader sees of attributes. The truth is planted in files of predictions."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from answers import reply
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

from heatproof.analyses.shortcuts.attributes import testing
from heatproof.analyses.shortcuts.attributes.cells_page import score_chart
from heatproof.analyses.shortcuts.attributes.pictures import with_pictures
from heatproof.analyses.shortcuts.page import PAGE
from heatproof.analyses.shortcuts.results import WithoutFinding
from heatproof.evidence.analysis import Findings
from heatproof.evidence.attributes.attribute import Attribute
from heatproof.evidence.attributes.results import attribute_rows
from heatproof.evidence.attributes.testing import put_to_test
from heatproof.evidence.attributes.wording import chief_cells
from heatproof.files import plain
from heatproof.report.questions import SHORTCUTS
from heatproof.report.rendering import Embedder
from heatproof.stats import Estimate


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


def test_the_answer_and_the_paper_give_both_figures(biased):
    (action,) = reply(biased, SHORTCUTS).actions
    assert action.status == "serious"
    assert action.sentence == (
        f"It predicts ill partly from “{COLUMN}”: without that, AUROC falls to "
        f"{auroc_within():.3f}."
    )
    assert f"{action.quantity:full}".endswith(f"as reported: {roc_auc_score(ILL, BIASED):.3f}")
    right = [(BIASED > 0)[ILL & ~LINKED].mean(), (BIASED < 0)[~ILL & LINKED].mean()]
    assert f"right on {min(right):.0%} of the 30 images" in action.detail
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
    assert "zq" not in page and "withheld" not in page.partition('id="paper"')[0]
    assert "where “NAME1” is group 1" in page and f"{auroc_within():.3f}" in page


def said(found):
    return " ".join([found.text, *(f"{one.sentence} {one.detail}" for one in found.actions)])


@pytest.mark.parametrize(
    ("odds", "given", "status", "words"),
    [
        (SOUND, attribute("site", ILL), "serious", "“site” alone predicts ill (AUROC 1.000)"),
        (SOUND, attribute("site", LINKED), "info", "“site”, but the model's answers do not"),
        (BIASED, attribute("edge", LINKED, "frame"), "warning", "or the disease itself"),
        (SOUND, attribute("site", np.arange(COUNT) < 200), "info", "tested: the column “site”."),
    ],
    ids=["untestable", "not followed", "suspected", "no link"],
)
def test_only_what_was_cleared_reads_as_none(odds, given, status, words):
    found = answer(odds, given)
    assert found.status == status and words in said(found)
    assert found.line.startswith("None") == (status == "info") == (not found.actions)
    assert "The model relies" not in found.text


def test_the_most_harmful_leads():
    first, second = answer(BIASED, attribute("view", LINKED), attribute("site", ILL)).actions
    assert "“site”" in first.sentence and "Do not quote" in first.detail
    assert "“view”" in second.sentence


def test_attributes_that_are_one_thing_make_one_action():
    facts = attribute("site", LINKED), attribute("format", LINKED, "file")
    (action,) = answer(BIASED, *facts).actions
    assert "“site”" in action.sentence and "It goes with the file's format" in action.detail


@pytest.mark.parametrize("origin", ["column", "file", "frame", "words", "examples"])
@pytest.mark.parametrize("values", [LINKED, ILL])
@pytest.mark.parametrize("pull", [0.5, 3])
def test_every_action_is_short(origin, values, pull):
    name = {"file": "shape", "frame": "fine-marks"}.get(origin, "x")
    found = answer(SOUND + pull * (LINKED - 0.5), attribute(name, values, origin))
    assert len(found.line.split()) <= 6
    assert all(len(a.sentence.split()) <= 14 and len(a.todo.split()) <= 8 for a in found.actions)


@pytest.mark.parametrize(
    ("verdict", "low", "status", "words"),
    [
        ("not needed", 0.61, "serious", "it still tells ill: AUROC 0.700"),
        ("unclear", 0.55, "warning", "it may still tell ill: AUROC 0.700"),
        ("unclear", 0.45, "info", "the result for ill is inconclusive"),
        ("needed", 0.55, "info", ""),
    ],
)
def test_a_class_that_is_told_without_its_finding(verdict, low, status, words):
    areas = {"auroc": Estimate(0.9, 0.8, 0.95), "auroc_painted": Estimate(0.7, low, 0.8)}
    one = WithoutFinding(
        target="ill", images=60, too_large=0, painted_share=0.3, verdict=verdict, **areas
    )
    (found,) = PAGE.first_screen(plain({"shortcuts": [], "without_finding": [one]}))
    assert found.status == status and words in said(found)


def test_an_attributes_cases_are_the_errors_where_it_misleads(monkeypatch):
    monkeypatch.setattr(testing, "cases_of", lambda _: cases(BIASED))
    findings, (tested, _) = Findings(), put_to_test([attribute("site", LINKED)], cases(BIASED))
    testing.enter_attributes(None, tested, findings)
    misled = np.flatnonzero((LINKED != ILL) & ((BIASED > 0) != ILL))
    surest_first = sorted(misled, key=lambda at: -abs(BIASED[at]))
    assert list(findings.tables["shortcut_cases"]["id"]) == [IDS[at] for at in surest_first]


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


def test_each_of_the_users_suspicions_is_answered_on_the_first_screen():
    found = answer(
        BIASED,
        attribute("site", LINKED),
        phrase("a ruler", np.arange(COUNT) < 200, asked=True),
        phrase("drains", ~LINKED, "examples", asked=True),
        phrase("snow", np.zeros(COUNT), asked=True),
    )
    assert "No link with the label was found for “a ruler”." in found.text
    assert "Not tested: “snow” has one value" in found.text
    assert "the examples in “drains”" in said(found)


def test_an_unnamed_look_says_which_flag_would_name_it():
    assert "--words auto" in said(answer(BIASED, attribute("edge", LINKED, "frame")))
    named = said(answer(BIASED, phrase("calipers", LINKED)))
    assert "--words" not in named and "guess of a model" in named


def test_a_phrases_best_matches_score_highest_though_the_class_lacks_it():
    scores = ~LINKED + np.linspace(0, 0.5, COUNT)
    table = pd.DataFrame({"id": IDS, "attribute": "grass", "value": scores})
    row, kept = pictured(phrase("grass", ~LINKED), attributes=table)
    assert row.target == "healthy"
    assert all((LINKED[numbers] == key.startswith("least")).all() for key, numbers in kept.items())
