"""Keeps what the default model of images and text gives, so that many audits embed a file once."""

import os
from contextlib import contextmanager
from hashlib import sha1
from pathlib import Path
from unittest.mock import patch

import numpy as np
from running import save_array


def remembered(files, compute):
    """The array in each of `files`. `compute` is given the places of those that are missing."""
    if new := [place for place, file in enumerate(files) if not file.exists()]:
        for place, array in zip(new, compute(new), strict=True):
            save_array(files[place], array)
    return np.stack([np.load(file) for file in files])


def _by_content(content):
    return f"by-content/{sha1(content).hexdigest()}"


def _by_path(image, picture):
    data, path = Path(os.environ["HEATPROOF_DATA"]).resolve(), Path(image.item.path).resolve()
    return path.relative_to(data) if path.is_relative_to(data) else _by_content(picture.tobytes())


@contextmanager
def words_memo(folder):
    """A flat image of the data sets is kept as `folder`/<its path among them>.npy."""
    from heatproof.models.load.image_text import ImageTextModel

    of_texts = ImageTextModel.of_texts

    def embed_images(model, images, pictures):
        files = [Path(folder, f"{name}.npy") for name in map(_by_path, images, pictures)]
        return remembered(files, lambda new: model.of_pictures([pictures[at] for at in new]))

    def embed_texts(model, texts):
        files = [Path(folder, f"{_by_content(text.encode())}.npy") for text in texts]
        return remembered(files, lambda new: of_texts(model, [texts[at] for at in new]))

    with (
        patch("heatproof.evidence.image_text.embed_images", embed_images),
        patch.object(ImageTextModel, "of_texts", embed_texts),
    ):
        yield
