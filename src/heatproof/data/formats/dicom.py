"""DICOM as a viewer shows it: modality transform, then window, then inversion."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from heatproof.data.formats.decoding import (
    Range,
    check_size,
    choose_frame,
    from_bytes,
    medical_package,
    to_unit_range,
)
from heatproof.errors import ImageError

SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})
_GREY = ("MONOCHROME1", "MONOCHROME2")
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_PALETTE = "PALETTE COLOR"


def has_signature(path: str | Path) -> bool:
    with Path(path).open("rb") as file:
        return file.read(132)[128:] == b"DICM"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The data set, its pixels still on disk.

    pydicom's errors and warnings quote the file, and in a damaged file any field can run on
    into the patient's name. So none of their text is passed on.
    """
    pydicom = medical_package("pydicom")
    warnings.filterwarnings("ignore", module=r"pydicom\.")
    with path.open("rb") as file:
        try:
            yield pydicom.dcmread(file, defer_size="64 KB", force=True)
        except ImageError:
            raise
        except Exception as error:
            raise ImageError(f"a damaged DICOM file ({type(error).__name__}).") from None


def _frames(dataset: Any) -> int:
    if "Rows" not in dataset:
        raise ImageError("no image in this DICOM file: it is a report or a plan, or is damaged.")
    frames = int(dataset.get("NumberOfFrames") or 1)
    check_size(dataset.Columns, dataset.Rows, frames)
    return frames


def count_frames(path: Path) -> int:
    with _opened(path) as dataset:
        return _frames(dataset)


def read(path: Path, frame: int | None, bounds: Range | None) -> tuple[np.ndarray, str, str]:
    """Pixels in [0, 1], the format and the mode."""
    with _opened(path) as dataset:
        index = choose_frame(frame, _frames(dataset))
        mode = str(dataset.PhotometricInterpretation)
        if mode not in (*_GREY, *_COLOUR, _PALETTE):
            raise ImageError("this DICOM file's colour model is not grey, RGB, YBR or palette.")
        stored = _stored_values(path, dataset, index)
        if mode in _GREY:
            pixels = _grey(stored, dataset, index, bounds)
        elif mode == _PALETTE:
            pixels = _palette(stored, dataset)
        else:
            pixels = to_unit_range(stored, (0, 2**dataset.BitsStored - 1))
        return 1 - pixels if mode == "MONOCHROME1" else pixels, "DICOM", mode


def _stored_values(path: Path, dataset: Any, index: int) -> np.ndarray:
    from pydicom import uid
    from pydicom.pixels import get_decoder, pixel_array

    # Files from before 1993's file format have no header, and this syntax.
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax not in uid.AllTransferSyntaxes or syntax in uid.MPEGTransferSyntaxes:
        raise ImageError("this DICOM file holds video or a private encoding. Export its frames.")
    decoder = get_decoder(syntax)
    # Pillow, which is always there, stops at 8 bits for plain JPEG.
    only_pillow = decoder.available_plugins == ("pillow",)
    if not decoder.is_available or (
        only_pillow and syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
    ):
        package = "pylibjpeg pylibjpeg-openjpeg" if "2000" in syntax.name else "python-gdcm"
        if syntax == uid.JPEGExtended12Bit:
            package = "pylibjpeg pylibjpeg-libjpeg"
        raise ImageError(f"no decoder for {syntax.name}. Install one: pip install {package}")
    # Given a path, pydicom reads one frame instead of all; that needs a plain, whole file.
    one_of_many = _frames(dataset) > 1 and dataset.preamble and not syntax.is_deflated
    return pixel_array(path if one_of_many else dataset, index=index)


def _settings(dataset: Any, index: int, sequence: str) -> Any:
    """Enhanced multi-frame files keep a setting with the frame, or shared by all frames."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    for groups in (*own[index : index + 1], *shared):
        if groups.get(sequence):
            settings = groups.get(sequence)[0]
            settings.file_meta = dataset.file_meta
            return settings
    return dataset


def _look_up(values: np.ndarray, table: Any, dataset: Any) -> tuple[np.ndarray, int]:
    """The table's entries for `values`, and its largest possible entry.

    pydicom's own look-up wraps round where an 8-bit table has more than 256 entries.
    """
    _, first, bits = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):
        little = dataset.file_meta.TransferSyntaxUID.is_little_endian
        packed = len(entries) == table.LUTDescriptor[0]
        entries = np.frombuffer(entries, "u1" if packed else "<u2" if little else ">u2")
    positions = np.rint(values.astype(np.float64) - first).astype(np.int64)
    return np.take(np.asarray(entries), positions, mode="clip"), 2**bits - 1


def _grey(stored: np.ndarray, dataset: Any, index: int, bounds: Range | None) -> np.ndarray:
    modality = _settings(dataset, index, "PixelValueTransformationSequence")
    slope = float(modality.get("RescaleSlope") or 1)
    intercept = float(modality.get("RescaleIntercept") or 0)
    values = stored
    if modality.get("ModalityLUTSequence"):
        values, _ = _look_up(stored, modality.ModalityLUTSequence[0], dataset)
    elif (slope, intercept) != (1, 0):
        values = stored.astype(np.float64) * slope + intercept
    if bounds is not None:
        return to_unit_range(values, bounds)

    view = _settings(dataset, index, "FrameVOILUTSequence")
    if view.get("VOILUTSequence"):
        shown, white = _look_up(values, view.VOILUTSequence[0], dataset)
        return to_unit_range(shown, (0, white))
    if view.get("WindowCenter") is not None and view.get("WindowWidth") is not None:
        centre, width = (float(np.ravel(v)[0]) for v in (view.WindowCenter, view.WindowWidth))
        if width > 0:
            return _window(values, centre, width, view.get("VOILUTFunction"))
    return from_bytes(values) if values.dtype == np.uint8 else to_unit_range(values)


def _window(values: np.ndarray, centre: float, width: float, function: str | None) -> np.ndarray:
    """The three window functions of DICOM PS3.3, C.11.2."""
    if function == "SIGMOID":
        return to_unit_range(np.tanh(2 * (values - centre) / width), (-1, 1))
    low, high = centre - width / 2, centre + width / 2
    if function != "LINEAR_EXACT" and width > 1:
        high -= 1
    return to_unit_range(values, (low, high))


def _palette(stored: np.ndarray, dataset: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    colours = apply_color_lut(stored, dataset)[..., :3]
    eight_bits = dataset.RedPaletteColorLookupTableDescriptor[2] == 8 and colours.max() < 256
    return to_unit_range(colours, (0, 255 if eight_bits else 65535))
