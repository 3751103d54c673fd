import io
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from report_runs import CLASSES

import heatproof as hp
from heatproof.api.reporting import figures
from heatproof.errors import UsageError
from heatproof.report.tiles import region_marks

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


def saved(figure, kind):
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=40)
    return file.getvalue()


@pytest.mark.parametrize("run", ["audit", "unlabelled", "models", "review"])
def test_every_figure_is_drawn_outside_pyplot(runs, run):
    drawn = figures(runs[run])
    names = [name for name in drawn if not re.match(r"case-[1-9]|mosaic-\w+-[2-9]", name)]
    assert names
    for name in names:
        figure = drawn[name]()
        assert isinstance(figure, Figure)
        assert figure.axes
        assert figure.canvas.manager is None


@pytest.mark.parametrize("name", ["confusion", "case-0-probabilities", "mosaic-worst-1"])
def test_figures_with_any_class_name_save_as_png_svg_and_pdf(runs, name):
    figure = hp.open_run(runs["audit"].path).figure(name)
    assert np.asarray(Image.open(io.BytesIO(saved(figure, "png"))).convert("L")).std() > 5
    assert b"<svg" in saved(figure, "svg")
    assert saved(figure, "pdf").startswith(b"%PDF")
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_confusion_matrix_holds_the_counts_of_the_predictions(runs):
    predictions = runs["audit"].table("predictions")
    counts = predictions.value_counts(["predicted", "label"])
    expected = {
        (CLASSES.index(predicted) + 0.5, CLASSES.index(label) + 0.5): str(count)
        for (predicted, label), count in counts.items()
    }
    (axes,) = hp.open_run(runs["audit"].path).figure("confusion").axes
    assert {text.get_position(): text.get_text() for text in axes.texts} == expected


def test_a_lead_is_the_leader_less_the_other_whichever_was_named_first(runs):
    means = runs["audit"].table("focus").groupby("method")["focus"].mean()
    (axes,) = hp.open_run(runs["audit"].path).figure("focus-differences").axes
    (low, high), lead = (line.get_xdata() for line in axes.lines[:2])
    assert lead == pytest.approx([means.max() - means.min()])
    assert low < means.max() - means.min() < high


def test_a_case_shows_eleven_maps_and_the_margins_of_its_row(runs):
    folder = runs["audit"]
    case = folder.table("cases").iloc[1]
    row = folder.table("uncertainty").set_index("id").loc[case["id"]].iloc[0]
    titles = [
        axes.get_title() for axes in hp.open_run(folder.path).figure(f"{case['picture']}-maps").axes
    ]
    assert [re.match(r"\w*( \d+)?", title)[0] for title in titles if title] == [
        *("Image", "Baseline", *(f"Pass {number}" for number in range(1, 11)))
    ]
    (axes,) = hp.open_run(folder.path).figure(f"{case['picture']}-probabilities").axes
    margins = [float(text.get_text().split()[-1]) for text in axes.texts]
    assert margins == pytest.approx([row["baseline_margin"], row["margin"]], abs=0.006)


def test_dissent_is_blue_agreement_green_and_their_overlap_yellow():
    agree, dissent = np.zeros((2, 224, 224), bool)
    agree[:, :100], dissent[:, 50:150] = True, True
    marks = region_marks({"agreement": agree, "dissent": dissent, "overlap": agree & dissent})
    assert marks[9, [20, 70, 120], :3].tolist() == [[0, 158, 115], [240, 228, 66], [0, 114, 178]]
    assert marks[9, 200, 3] == 0


def test_an_unknown_name_gets_the_nearest(runs):
    with pytest.raises(UsageError, match=r"no figure 'fokus'\. The nearest are: focus"):
        hp.open_run(runs["audit"].path).figure("fokus")
    with pytest.raises(UsageError, match="It has none"):
        hp.open_run(runs["settings"].path).figure("focus")
