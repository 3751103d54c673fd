import numpy as np
import pytest
import tifffile
import torch
import toy
from PIL import Image, ImageOps
from sample_files import write_dicom, write_nifti
from time_savers import no_guesses  # noqa: F401
from torchvision.datasets import ImageFolder

import heatproof as hp
from heatproof.errors import UsageError

STACK = np.random.default_rng(0).integers(0, 256, (6, 32, 32), dtype=np.uint8)
STACKS = {
    "a.tif": lambda path: tifffile.imwrite(path, STACK, photometric="minisblack"),
    "a.dcm": lambda path: write_dicom(path, STACK),
    "a.nii.gz": lambda path: write_nifti(path, STACK.T),
}


def transformed(transform):
    return hp.Classifier(toy.build(), classes=toy.CLASSES, size=32, transform=transform)


@pytest.mark.parametrize("name", STACKS)
def test_a_transform_is_never_given_a_stack_for_one_of_its_slices(tmp_path, name):
    (tmp_path / "data/red").mkdir(parents=True)
    STACKS[name](tmp_path / "data/red" / name)
    model = transformed(lambda path: torch.ones(3, 32, 32))
    with pytest.raises(UsageError, match=rf"--transform .*{name}#\d is one slice.*its own file"):
        hp.audit(tmp_path / "data", model, out=tmp_path / "run", only="explain", **toy.QUIET)


def test_a_dataset_has_no_files_for_a_transform(tmp_path):
    data = ImageFolder(toy.write(tmp_path / "data", 2))
    with pytest.raises(UsageError, match="a Dataset has none"):
        hp.audit(data, transformed(len), out=tmp_path / "run", only="explain", **toy.QUIET)


def test_masks_under_a_transform_score_as_those_of_images_saved_that_way(tmp_path):
    def read(path):
        picture = np.array(ImageOps.mirror(Image.open(path)))
        return (torch.from_numpy(picture).permute(2, 0, 1) / 255 - 0.3) / 0.3

    def scores(name, model):
        options = {"masks": tmp_path / "masks", "only": "focus", "mosaics_per_class": 2}
        run = hp.audit(tmp_path / "data", model, out=tmp_path / name, **options, **toy.QUIET)
        return run.table("localisation").sort_values("id").select_dtypes("number")

    toy.write(tmp_path / "data", 4, masks=tmp_path / "masks")
    measured = scores("measured", transformed(read))
    for path in tmp_path.glob("*/*/*.png"):
        ImageOps.mirror(Image.open(path)).save(path)
    assert len(measured) >= 12
    np.testing.assert_allclose(measured, scores("plain", toy.classifier()), atol=1e-5)
