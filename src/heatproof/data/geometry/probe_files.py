"""Files like a given one in format, size, depth and orientation, but with other pixels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from heatproof.data.formats import tiff
from heatproof.data.formats.decoding import ORIENTATION_TAG, medical_package
from heatproof.data.images import is_dicom, is_nifti
from heatproof.shapes import Size


@dataclass(frozen=True)
class ProbeFormat:
    """`write` saves a pattern of `grid`, which is the pixels as stored and not as shown.

    Files of one `layout` store their pixels alike.
    """

    grid: Size
    layout: Hashable
    write: Callable[[np.ndarray, Path], None]


def probe_format(path: Path) -> ProbeFormat:
    """Reads only the header; the pixels are read when a probe needs their range."""
    if is_nifti(path):
        return _like_nifti(path)
    if is_dicom(path):
        return _like_dicom(path)
    return _like_tiff(path) if tiff.has_signature(path) else _like_picture(path)


def _levels(values: np.ndarray) -> np.ndarray:
    """Black and white. A deep image's own extremes lie either side of any window that shows it."""
    if values.dtype == np.uint8:
        return np.array([0, 255], np.uint8)
    low, high = np.nanmin(values), np.nanmax(values)
    return np.array([low, high] if low < high else [0, 127], values.dtype)


def _painted(pattern: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.where(pattern, levels[1], levels[0])


def _like_picture(path: Path) -> ProbeFormat:
    with Image.open(path) as image:
        kind, mode, (width, height) = image.format, image.mode, image.size
        orientation = image.getexif().get(ORIENTATION_TAG)

    @cache
    def deep_levels() -> np.ndarray:
        with Image.open(path) as image:
            return _levels(np.asarray(image))

    def write(pattern: np.ndarray, target: Path) -> None:
        if mode == "F" or mode.startswith("I"):
            probe = Image.fromarray(_painted(pattern, deep_levels()))
        else:
            probe = Image.fromarray(pattern * np.uint8(255)).convert(mode)
        exif = Image.Exif()
        if orientation is not None:
            exif[ORIENTATION_TAG] = orientation
        probe.save(target, "JPEG" if kind == "MPO" else kind, exif=exif, compress_level=1)

    return ProbeFormat((height, width), (kind, mode, orientation), write)


def _like_tiff(path: Path) -> ProbeFormat:
    with tifffile.TiffFile(path) as file:
        page: Any = file.pages[0]
        shape, axes, dtype = page.shape, page.axes, page.dtype
        grid = page.imagelength, page.imagewidth
        orientation = page.tags.valueof(ORIENTATION_TAG, 1)

    @cache
    def levels() -> np.ndarray:
        try:
            return _levels(tifffile.imread(path, key=0))
        except (ValueError, ImportError):  # Pillow knows compressions that tifffile alone does not.
            with Image.open(path) as image:
                return _levels(np.asarray(image)).astype(dtype)

    def write(pattern: np.ndarray, target: Path) -> None:
        plane = _painted(pattern, levels())
        samples = shape[axes.index("S")] if "S" in axes else 1
        values = np.broadcast_to(plane[..., None] if axes == "YXS" else plane, shape).copy()
        if samples == 4 and dtype == np.uint8:
            np.moveaxis(values, axes.index("S"), 0)[3] = 255
        tifffile.imwrite(
            target,
            values,
            photometric="rgb" if samples in (3, 4) else "minisblack",
            planarconfig={"YXS": "contig", "SYX": "separate"}.get(axes),
            extratags=[(ORIENTATION_TAG, "H", 1, int(orientation), True)],
        )

    return ProbeFormat(grid, ("TIFF", axes, str(dtype), int(orientation)), write)


def _like_dicom(path: Path) -> ProbeFormat:
    pydicom = medical_package("pydicom")
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    mode, colour = header.PhotometricInterpretation, header.get("SamplesPerPixel", 1) > 1

    @cache
    def opened() -> tuple[Any, np.ndarray]:
        dataset = pydicom.dcmread(path, force=True)
        dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        return dataset, _levels(dataset.pixel_array)

    def write(pattern: np.ndarray, target: Path) -> None:
        dataset, levels = opened()
        values = _painted(pattern, levels)
        values = np.stack([values] * 3, -1) if colour else values
        bits = 8 if values.dtype == np.uint8 else dataset.BitsStored
        dataset.set_pixel_data(values, "RGB" if colour else mode, bits, generate_instance_uid=False)
        dataset.save_as(target)

    # Transforms turn and mirror by these.
    sides = ("ImageLaterality", "Laterality", "PatientOrientation", "ViewPosition")
    layout = ("DICOM", mode, *(str(header.get(name)) for name in sides))
    return ProbeFormat((header.Rows, header.Columns), layout, write)


def _like_nifti(path: Path) -> ProbeFormat:
    nibabel = medical_package("nibabel")
    volume = nibabel.load(path, mmap=False)
    levels = cache(lambda: _levels(np.asarray(volume.dataobj)))

    def write(pattern: np.ndarray, target: Path) -> None:
        values = _painted(pattern, levels()).reshape(volume.shape)
        nibabel.save(type(volume)(values, volume.affine, volume.header), target)

    grid = tuple(side for side in volume.shape if side > 1)
    return ProbeFormat(grid, ("NIfTI", volume.shape, nibabel.aff2axcodes(volume.affine)), write)
