"""Each operation against its formula."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted_scans import draw
from scipy import ndimage

from heatproof.analyses.shortcuts.cues.cue import Scan, Side
from heatproof.analyses.shortcuts.cues.framing import Reframe, _posed, _poses
from heatproof.analyses.shortcuts.cues.mark_search import find_marks
from heatproof.analyses.shortcuts.cues.sameness import edges_of, match
from heatproof.analyses.shortcuts.cues.texture import Grain, Refilter
from heatproof.analyses.shortcuts.cues.tone import Regrade
from heatproof.analyses.shortcuts.search import properties
from heatproof.data.phantoms import draw_phantom
from heatproof.spatial import warp


def noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def scans(images):
    return [Scan.of(str(at), image) for at, image in enumerate(images)]


def test_regrading_follows_the_curve_between_its_knots():
    knots, image = np.linspace(0, 1, 41)[None], noise(1, 9, 9) * 0.9 + 0.1
    torch.testing.assert_close(Regrade(knots, knots**0.6)(image), image**0.6, atol=2e-3, rtol=0)


def test_reframing_matches_scipy():
    image = torch.from_numpy(ndimage.gaussian_filter(noise(1, 40, 30).numpy(), (0, 2, 2)))
    pose = np.array([np.log(0.8), np.log(1.25), 0.1, -0.2])
    moved = Reframe(np.zeros(4), pose, np.zeros(1))(image)[0].numpy()
    scale, sides = np.array([0.8, 1.25]), np.array([40, 30])
    offset = (sides - 1) / 2 - ((sides - 1) / 2 + pose[2:] * sides / 2) / scale
    expected = ndimage.affine_transform(image[0].numpy(), 1 / scale, offset, mode="nearest")
    assert moved[10:34, 4:22] == pytest.approx(expected[10:34, 4:22], abs=5e-3)
    assert not moved[:5].any()


def test_grain_hands_on_the_donors_noise():
    plain = [torch.from_numpy(np.array(draw(seed, False)))[None] / 510 + 0.3 for seed in range(24)]
    random = torch.Generator().manual_seed(0)
    noisy = scans(x + 0.03 * torch.randn(x.shape, generator=random) for x in plain[:12])
    clean = scans(plain[12:])
    given, control = Grain(noisy, clean).edits(clean, noisy, clean, 0)
    assert float((given(plain[0]) - plain[0]).std()) == pytest.approx(0.03, rel=0.3)
    torch.testing.assert_close(control(plain[0]), plain[0], atol=1e-5, rtol=0)


def test_a_gain_of_one_half_on_all_but_the_mean_halves_fine_detail():
    gain, stripes = np.full((8, 8), 0.5), 0.5 + 0.2 * (torch.arange(32) % 2 - 0.5).expand(1, 32, 32)
    gain[0, 0] = 1
    halved = Refilter(gain, 0 * gain, 0)(stripes)[0, 8:24, 8:24]
    assert (float(halved.mean()), float(halved.std())) == pytest.approx((0.5, 0.05), abs=0.005)


@given(st.integers(0, 23), st.integers(0, 19), st.floats(0.5, 1), st.integers(0, 99))
def test_a_piece_is_found_wherever_it_moved_and_whatever_its_contrast(down, across, gain, seed):
    image, window = noise(1, 24, 20, seed=seed), torch.zeros(24, 20)
    window[6:16, 5:15] = 1
    moved = edges_of(image * gain, (24, 20)).roll((down, across), (1, 2))
    found = match((edges_of(image, (24, 20)) * window)[None], [torch.fft.rfft2(moved[None])])
    assert found.shifts[0, 0].tolist() == [down, across] and found.sameness > 0.9


@pytest.mark.parametrize("kind", properties())
@pytest.mark.parametrize("shape", [(1, 5, 7), (3, 20, 64), (2, 12, 16, 10)])
def test_any_shape_keeps_its_shape_and_stays_finite(kind, shape):
    targets = scans(noise(*shape, seed=seed) for seed in range(5))
    sources = scans(torch.full(shape, 0.25) for _ in range(5))
    cue, image = kind(targets, sources), noise(*shape, seed=9)
    for edit in (*cue.edits(sources, targets, sources, 0), cue.levelling(targets[0])):
        assert edit(image).shape == shape and 0 <= edit(image).min() <= edit(image).max() <= 1


@pytest.mark.parametrize(("label", "marked"), [("ring", False), ("cyst", False), ("ring", True)])
def test_a_lesion_is_no_mark_and_a_letter_beside_it_is(label, marked):
    def phantoms(name, marked):
        drawn = [draw_phantom(name, at + len(name) * 99, marked=marked) for at in range(60)]
        return drawn, scans(torch.from_numpy(one.image)[None] / 255 for one in drawn)

    (drawn, targets), (_, sources) = phantoms(label, marked), phantoms("healthy", False)
    maps = {str(at): torch.from_numpy(drawn[at].lesion)[None].float() + 0.1 for at in range(12)}
    marks = find_marks(Side(targets[:24], sources[:24]), Side(targets[24:], sources[24:]), maps)
    assert len(marks) == marked
    for mark in marks:
        assert all(mark.region(targets[at])[drawn[at].marker].all() for at in range(60))


@pytest.mark.parametrize("cells", [(7, 9), (5, 6, 4)])
def test_poses_taken_one_axis_at_a_time_are_those_of_a_whole_warp(cells):
    template, (scales, shifts) = noise(1, *cells), _poses(len(cells))[:200].chunk(2, 1)
    expected = warp(template.expand(200, 1, *cells), scales.exp(), shifts, 0.3)
    torch.testing.assert_close(_posed(template, torch.tensor(0.3))[:200], expected)
