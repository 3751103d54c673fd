"""The cure of a margin, on images with a planted border."""

import numpy as np
import pytest
import torch
from planted_scans import draw

from heatproof.analyses.shortcuts.cues.cue import Scan, Side
from heatproof.analyses.shortcuts.cues.margin import Margin, MarginCure, band, mirrored


def scans(seeds, cues=()):
    images = (torch.tensor(np.asarray(draw(seed, False, cues)) / 255).float() for seed in seeds)
    return [Scan.of(str(seed), image[None]) for seed, image in zip(seeds, images, strict=True)]


@pytest.mark.parametrize("size", [(20, 20), (10, 20, 30)])
def test_a_mirrored_band_is_numpys_reflection(size):
    image, cuts = torch.rand(size), [side // 10 for side in size]
    inside = image[tuple(slice(cut, -cut) for cut in cuts)]
    expected = np.pad(inside.numpy(), [(cut, cut) for cut in cuts], "reflect")
    assert np.array_equal(image.flatten()[mirrored(band(size))], expected)


def test_a_kept_cue_on_a_third_of_its_class_is_taken_from_that_third():
    cue = Margin.restored({}, Side(scans(range(12), ["margin"]), scans(range(12, 24))))
    bordered = scans(range(30, 36), ["margin"])
    cure = MarginCure(cue, Side([*bordered, *scans(range(40, 52))], scans(range(60, 72))))
    assert cure.groups.carriers == bordered
    (plain,) = scans([30])
    wiped = (cure.wipe("30", scan.load(), None) for scan in (bordered[0], plain))
    assert torch.equal(*wiped)
