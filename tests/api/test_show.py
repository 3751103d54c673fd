import numpy as np
import pytest
from PIL import Image
from report_runs import CLASSES, SIDE, classifier
from sample_volumes import save_nifti
from volume_models import PLAIN, Finder

import heatproof as hp
from heatproof.errors import UsageError


@pytest.fixture
def scan(tmp_path):
    """The first class's disc at the top left, and a fainter one of the last at the bottom right."""
    pixels = np.full((SIDE, SIDE, 3), 100, np.uint8)
    pixels[4:12, 4:12, 0], pixels[20:28, 20:28, 2] = 220, 170
    Image.fromarray(pixels).save(path := tmp_path / "$a_1$.png")
    return path


def hottest(figure):
    """Where the last picture is lightest, as shares of its sides."""
    light = np.asarray(figure.axes[-1].images[0].get_array(), float)[..., 1]
    return np.argwhere(light > 0.9 * light.max()).mean(0) / light.shape


@pytest.mark.parametrize(("target", "place"), [(None, 0.25), (2, 0.75), (CLASSES[2], 0.75)])
def test_the_map_lies_on_the_class_that_is_asked_for(scan, target, place):
    assert hottest(hp.show(classifier(), scan, target=target)) == pytest.approx(place, abs=0.05)


def test_each_image_has_a_row_and_each_method_a_column(scan):
    figure = hp.show(classifier(), [scan, Image.open(scan)], ["gradcam", "lrp"])
    rows = {axes.get_subplotspec().rowspan.start for axes in figure.axes}
    assert (len(figure.axes), len(rows)) == (6, 2)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_volume_is_cut_through_its_lesion(tmp_path):
    scan = save_nifti(tmp_path / "scan.nii", order="PIR")
    figure = hp.show(hp.Classifier(Finder(), **PLAIN), scan, target=1)
    planes = np.asarray(figure.axes[0].images[0].get_array())[..., 0]
    assert all(part.max() > 200 for part in np.array_split(planes, 3, np.argmax(planes.shape)))


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [(51, {}, "1 to 50 images"), (1, {"method": []}, "one method"), (1, {"target": "x"}, "x")],
)
def test_what_cannot_be_drawn_is_refused(scan, count, options, message):
    with pytest.raises(UsageError, match=message):
        hp.show(classifier(), [scan] * count, **options)
