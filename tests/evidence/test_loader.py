"""An image is prepared once, and what is kept of it is exact, bounded and never stale."""

import pickle
from collections import Counter

import numpy as np
import pytest
import torch
import toy
from PIL import Image
from time_savers import no_charts, no_guesses  # noqa: F401

import heatproof as hp
from heatproof.data.frames import KeptFrames
from heatproof.data.images import pixel_hash, read_image
from heatproof.data.items import Item
from heatproof.data.preprocessing import Preprocessing
from heatproof.data.sources import FileReader
from heatproof.errors import ImageError
from heatproof.evidence.indexing import Indexed, Loader

READ = FileReader(None, None, False)
LEVELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def saved(path, pixels=LEVELS):
    Image.fromarray(pixels).save(path)
    return Indexed.of(Item(path.name, str(path)), pixel_hash(read_image(path)))


@pytest.fixture
def reads(monkeypatch):
    counts, read = Counter(), FileReader.__call__
    monkeypatch.setattr(
        FileReader, "__call__", lambda self, item: counts.update([item.id]) or read(self, item)
    )
    return counts


@pytest.mark.parametrize("pixels", [LEVELS, LEVELS[..., 0], LEVELS[..., 0] * np.uint16(200)])
def test_a_kept_image_is_the_prepared_one_for_each_preprocessing(tmp_path, pixels, reads):
    image, grey = saved(tmp_path / "a.png", pixels), {"channels": 1, "mean": (0,), "std": (1,)}
    choices = [{}, {"mode": "pad"}, {"mode": "crop", "blue_first": True}, {"z_score": True}, grey]
    for options in choices:
        loader = Loader(READ, Preprocessing((16, 16), **options))
        expected = loader.preprocessing.prepare(read_image(tmp_path / "a.png"))
        # A worker's loader is a new copy for each part.
        for one in (loader, loader, pickle.loads(pickle.dumps(loader))):
            x = one.input(image)
            assert torch.equal(x, expected)
            x.zero_()
    assert reads == {"a.png": len(choices)}


def test_a_kept_image_that_changes_or_goes_is_noticed(tmp_path):
    image, loader = saved(tmp_path / "a.png"), Loader(READ, Preprocessing((16, 16)))
    loader.input(image)
    saved(tmp_path / "a.png", LEVELS // 2)
    with pytest.raises(ImageError, match="changed during the run"):
        loader.input(image)
    (tmp_path / "a.png").unlink()
    with pytest.raises(ImageError, match="cannot read the file"):
        loader.input(image)


def test_the_frames_used_last_stay_within_the_room():
    frames, frame = KeptFrames(2 * LEVELS.nbytes), torch.from_numpy(LEVELS).movedim(2, 0) / 255
    for name in "abac":
        frames.get(name)
        frames.keep(name, frame)
    frames.keep("too large", frame / 7)
    assert [name for name in ("a", "b", "c", "too large") if name in frames] == ["a", "c"]


def test_further_stages_read_no_file_again(tmp_path, reads):
    data, options = toy.write(tmp_path / "images", 3), {"passes": 2, "dropout": 0.05, **toy.QUIET}
    hp.audit(data, toy.classifier(), out=tmp_path / "run", only="uncertainty", **options)
    # To index it, and to predict it.
    assert min(reads.values()) == 2 == np.median(list(reads.values()))
