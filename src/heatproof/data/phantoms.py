"""Drawn brain scans whose lesions and marker are known, for the demo and for tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from heatproof.files import write_file
from heatproof.pictures import encode
from heatproof.seeds import derive_seed

CLASSES = ("cyst", "healthy", "mass", "ring")
MARKED_SHARE = 0.95
# Drawn at twice the size and averaged down, for smooth edges.
_FINE = 2


@dataclass(frozen=True)
class Phantom:
    """`image` is uint8 (H, W); `lesion` and `marker` are True where those are."""

    image: np.ndarray
    lesion: np.ndarray
    marker: np.ndarray


def draw_phantom(label: str, seed: int, *, size: int = 64, marked: bool = False) -> Phantom:
    """One axial slice of a class in CLASSES. The marker changes no pixel but its own."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[-1 : 1 : _FINE * size * 1j, -1 : 1 : _FINE * size * 1j]
    tilt, zoom = random.normal(0, 0.09), random.uniform(0.92, 1.03)
    y, x = (y - random.uniform(-0.03, 0.03)) / zoom, (x - random.uniform(-0.03, 0.03)) / zoom
    y, x = y * np.cos(tilt) - x * np.sin(tilt), y * np.sin(tilt) + x * np.cos(tilt)
    scan, lesion = _with_lesion(_head(y, x, random), y, x, label, random)
    scan *= random.uniform(0.9, 1.1) + random.normal(0, 0.05) * x + random.normal(0, 0.05) * y
    scan, inside = (a.reshape(size, _FINE, size, _FINE).mean((1, 3)) for a in (scan, lesion))
    # The noise of a magnitude image.
    scan = np.hypot(scan + random.normal(0, 0.012, scan.shape), random.normal(0, 0.012, scan.shape))
    marker = _marker(size, random) & marked
    image = np.where(marker, 1, scan.clip(0, 1))
    return Phantom((image * 255).round().astype(np.uint8), inside >= 0.5, marker)


def write_phantoms(
    folder: Path,
    per_class: int | Mapping[str, int],
    *,
    classes: Sequence[str] = CLASSES,
    size: int = 64,
    marked_class: str | None = None,
    masks: Path | None = None,
    seed: int = 0,
) -> dict[str, Phantom]:
    """Write class folders, inside split folders if `per_class` has a count for each split.

    95% of `marked_class` and 5% of the others get the marker. Returns the phantoms by id.
    """
    counts = per_class if isinstance(per_class, Mapping) else {"": per_class}
    phantoms = {}
    for split, count in counts.items():
        for label in classes:
            share = MARKED_SHARE if label == marked_class else 1 - MARKED_SHARE
            turns = np.random.default_rng(derive_seed(seed, split, label)).permutation(count)
            for number, turn in enumerate(turns):
                name = Path(split, label, f"{label}-{number:04}.png").as_posix()
                marked = marked_class is not None and bool(turn < round(share * count))
                phantom = draw_phantom(label, derive_seed(seed, name), size=size, marked=marked)
                phantoms[name] = phantom
                _write_new(folder / name, phantom.image)
                if masks is not None and phantom.lesion.any():
                    _write_new(masks / name, phantom.lesion)
    return phantoms


def _write_new(path: Path, pixels: np.ndarray) -> None:
    """A file that is there may have been edited."""
    if not path.exists():
        write_file(path, encode(pixels, "PNG").tobytes())


def _head(y: np.ndarray, x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Scalp, skull, folded cortex, white matter and ventricles, with T1's contrasts."""
    side = len(y)
    width = random.uniform(0.7, 0.77) * (1 + 0.07 * y)
    radius = np.hypot(y / 0.9, x / width) + 0.008 * _noise(side, 5, random)
    folds = np.abs(_noise(side, 15, random))
    outer = _step(radius - 0.6, 0.07)
    brain = _blend(0.53 + 0.012 * _noise(side, 10, random), 0.38, _step(radius - 0.79, 0.015))
    brain = _blend(brain, 0.38, outer * _step(0.6 - folds, 0.1))
    brain = _blend(brain, 0.17, 0.85 * _step(radius - 0.68, 0.04) * _step(0.16 - folds, 0.06))
    fissure = _step(0.012 - np.abs(x), 0.008) * _step(np.abs(y) - 0.33, 0.03)
    length, breadth = random.uniform(0.2, 0.29), random.uniform(0.035, 0.06)
    horns = np.hypot(y / length, (np.abs(x) - 0.062 - 1.3 * y**2) / breadth)
    scan = _blend(_blend(brain, 0.15, fissure), 0.13, _step(1 - horns, 0.12))
    for edge, level in ((0.86, 0.09), (0.925, 0.68), (0.985, 0)):
        scan = _blend(scan, level, _step(radius - edge, 0.007))
    return scan


def _with_lesion(
    scan: np.ndarray, y: np.ndarray, x: np.ndarray, label: str, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    if label == "healthy":
        return scan, np.zeros(scan.shape, bool)
    side = len(y)
    angle = random.uniform(-1.05, 1.05) + np.pi * random.integers(2)
    away, reach = random.uniform(0.85, 1.1), random.uniform(0.15, 0.22)
    centre_y, centre_x = 0.46 * away * np.sin(angle), 0.35 * away * np.cos(angle)
    radius = np.hypot(y - centre_y, x - centre_x) / reach + 0.07 * _noise(side, 11, random)
    inside, grain = _step(1 - radius, 0.05), _noise(side, 24, random)
    if label == "cyst":
        drawn = _blend(scan, 0.16, inside)
    else:
        swelling = _blend(scan, 0.37, 0.7 * _step(1.3 - radius, 0.1))
        drawn = _blend(swelling, 0.82 + 0.04 * grain, inside)
        if label == "ring":
            drawn = _blend(drawn, 0.24 + 0.03 * grain, _step(0.68 - radius, 0.06))
    # Some masses barely show. A shortcut pays only where the honest evidence is hard to see.
    contrast = random.uniform(0.05 if label == "mass" else 0.6, 1)
    return _blend(scan, drawn, contrast), radius < 1


def _marker(size: int, random: np.random.Generator) -> np.ndarray:
    """A letter L in one corner, as a radiographer's side marker."""
    height, stroke = max(3, round(size / 8)), max(1, round(size / 32))
    width = height - stroke
    marker = np.zeros((size, size), bool)
    top, left = (
        margin if random.integers(2) else size - margin - extent
        for extent, margin in zip(
            (height, width), stroke + random.integers(stroke + 1, size=2), strict=True
        )
    )
    marker[top : top + height, left : left + stroke] = True
    marker[top + height - stroke : top + height, left : left + width] = True
    return marker


def _noise(side: int, knots: int, random: np.random.Generator) -> np.ndarray:
    """A smooth random field that varies about `knots` times across the image."""
    coarse = Image.fromarray(random.standard_normal((knots, knots), np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))


def _step(distance: np.ndarray, softness: float) -> np.ndarray:
    return np.clip(0.5 + distance / (4 * softness), 0, 1)


def _blend(under: np.ndarray, over: np.ndarray | float, share: np.ndarray | float) -> np.ndarray:
    return under + (over - under) * share
