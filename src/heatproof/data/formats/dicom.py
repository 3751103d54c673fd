"""DICOM as a viewer shows it: modality transform, then window, then inversion."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from heatproof.data.formats import cache
from heatproof.data.formats.decoding import (
    ImageGrid,
    Range,
    RawPixels,
    ScaledPixels,
    TechnicalFields,
    check_size,
    choose_frame,
    medical_package,
    pixel_aspect,
    to_unit_range,
)
from heatproof.data.formats.dicom_frames import DicomFile
from heatproof.errors import ImageError

SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})
GREY = ("MONOCHROME1", "MONOCHROME2")
# They describe the device and the view. None is among the fields that identify a patient, a
# place or a time (PS3.15, table E.1-1).
TECHNICAL_FIELDS = (
    "Manufacturer",
    "ManufacturerModelName",
    "Modality",
    "ViewPosition",
    "ConvolutionKernel",
    "MagneticFieldStrength",
)
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_LONGEST_FIELD = 64
_PALETTE = "PALETTE COLOR"
# What scanners and their users call the views on which a scan is planned.
LOCALISER = re.compile(
    r"locali[sz]er|scout|topogram|surview|scanogram|^(smart ?|m)?survey|3.?pl(ane)?.?loc",
    re.IGNORECASE,
)


def has_signature(path: str | Path) -> bool:
    with Path(path).open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_slice_file(path: Path) -> bool:
    """Scanners write names such as `IM0001` and `1.2.840.113619`."""
    suffix = path.suffix.lower()
    return suffix in SUFFIXES or (suffix not in (".txt", ".json", ".xml") and has_signature(path))


def _parse(path: Path) -> DicomFile:
    with path.open("rb") as file:
        dataset = medical_package("pydicom").dcmread(file, defer_size="64 KB", force=True)
    if "Rows" not in dataset:
        raise ImageError("no image in this DICOM file: it is a report or a plan, or is damaged.")
    frames = int(dataset.get("NumberOfFrames") or 1)
    check_size(dataset.Columns, dataset.Rows, frames)
    return DicomFile(path, dataset, frames)


@contextmanager
def opened(path: Path, frame: int | None = None) -> Iterator[DicomFile]:
    """pydicom's errors and warnings quote the file, so none of their text is passed on.

    In a damaged file any field can run on into the patient's name.
    """
    warnings.filterwarnings("ignore", module=r"pydicom\.")
    try:
        with cache.parsed(_parse, path, frame) as file:
            yield file
    except (ImageError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise ImageError(f"a damaged DICOM file ({type(error).__name__}).") from None


def is_document(path: Path) -> bool:
    """Whether a file says that it is a report, a plan or the like, and so is no lost slice."""
    try:
        kind = medical_package("pydicom").filereader.read_file_meta_info(path)
        return "Image Storage" not in kind.MediaStorageSOPClassUID.name
    except Exception:  # It may be a lost slice then, and the caller reports why it is unreadable.
        return False


def is_localiser(dataset: Any) -> bool:
    """CT says so in its image type (PS3.3, C.8.2.1.1.1), and MR often only in its description."""
    if "LOCALIZER" in str(dataset.get("ImageType", "")).upper():
        return True
    described = LOCALISER.search(str(dataset.get("SeriesDescription", "")))
    return bool(described) and dataset.get("Modality") in ("CT", "MR")


def count_frames(path: Path, frame: int | None = None) -> int:
    with opened(path, frame) as file:
        return file.frames


def grid(path: Path, frame: int | None) -> ImageGrid:
    with opened(path, frame) as file:
        return ImageGrid((file.dataset.Rows, file.dataset.Columns))


def read(path: Path, frame: int | None, bounds: Range | None) -> ScaledPixels:
    with opened(path, frame) as file:
        dataset, index = file.dataset, choose_frame(frame, file.frames)
        mode, values = colour_model(dataset), file.frame(index)
        if mode in GREY:
            pixels = _without_padding(values, dataset, index, bounds)
        else:
            pixels = _colours(values, dataset)
        aspect = _aspect(dataset, index)
        return ScaledPixels(pixels, "DICOM", mode, aspect, technical=technical_fields(dataset))


def technical_fields(dataset: Any) -> TechnicalFields:
    """A damaged field can run on into the next, so only short, plain text is taken."""
    found = []
    for name in TECHNICAL_FIELDS:
        with suppress(Exception):
            text = str(dataset[name].value or "").strip()
            if 0 < len(text) <= _LONGEST_FIELD and text.isprintable():
                found.append((name, text))
    return tuple(found)


def measured(file: DicomFile, index: int) -> np.ndarray:
    """A frame in the modality's units, with no window and NaN for padding. Colours are bytes."""
    dataset, values = file.dataset, file.frame(index)
    if colour_model(dataset) not in GREY:
        return np.rint(_colours(values, dataset) * 255).astype(np.uint8)
    padding, (units, _) = _padding(values, dataset), _modality(values, dataset, index)
    return np.where(padding, np.nan, units) if padding.any() else units


def colour_model(dataset: Any) -> str:
    mode = str(dataset.PhotometricInterpretation)
    if mode not in (*GREY, *_COLOUR, _PALETTE):
        raise ImageError("this DICOM file's colour model is not grey, RGB, YBR or palette.")
    return mode


def is_inverted(dataset: Any) -> bool:
    inverse = dataset.get("PresentationLUTShape") == "INVERSE"
    return bool(inverse or dataset.PhotometricInterpretation == "MONOCHROME1")


def plane(dataset: Any, index: int) -> list[Any]:
    """A frame's directions and first pixel's position, each None if the file does not say."""
    found = [
        settings(dataset, index, f"Plane{name}Sequence").get(f"Image{name}Patient")
        for name in ("Orientation", "Position")
    ]
    return [np.array(numbers, float) if numbers else None for numbers in found]


def _colours(values: np.ndarray, dataset: Any) -> np.ndarray:
    if dataset.PhotometricInterpretation == _PALETTE:
        return _palette(values, dataset)
    return to_unit_range(values, (0, 2**dataset.BitsStored - 1))


def stored(path: Path, frame: int | None) -> RawPixels:
    """With no window and no inversion. Rescaled only where that puts the lowest value at 0."""
    with opened(path, frame) as file:
        index = choose_frame(frame, file.frames)
        values = file.frame(index)
        slope, intercept = _rescale(file.dataset, index)
        rescaled = values.astype(np.float64) * slope + intercept
        return RawPixels(rescaled if values.min() and not rescaled.min() else values)


def _aspect(dataset: Any, index: int) -> float:
    """Each of these fields gives the vertical first (PS3.3, 10.7.1.3 and C.7.6.3.1.7)."""
    for holder, name in [
        (settings(dataset, index, "PixelMeasuresSequence"), "PixelSpacing"),
        (settings(dataset, index, "FramePixelDataPropertiesSequence"), "ImagerPixelSpacing"),
        (dataset, "NominalScannedPixelSpacing"),
        (dataset, "PixelAspectRatio"),
    ]:
        try:
            height, width = map(float, holder.get(name))
        except (TypeError, ValueError):
            continue
        if height > 0 and width > 0:
            return pixel_aspect(height, width)
    return 1.0


def settings(dataset: Any, index: int, sequence: str) -> Any:
    """Enhanced multi-frame files keep a setting with the frame, or shared by all frames."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    for groups in (*own[index : index + 1], *shared):
        if groups.get(sequence):
            return groups.get(sequence)[0]
    return dataset


def _as_signed(word: int, signed: bool) -> int:
    """Implicit VR does not say whether 16 bits have a sign, and writers get it wrong elsewhere."""
    return word - 2**16 if signed and word >= 2**15 else word


def _look_up(values: np.ndarray, first: int, count: int, entries: Any, dataset: Any) -> np.ndarray:
    """pydicom's own look-ups ignore the byte order, and wrap round in long 8-bit tables."""
    if isinstance(entries, bytes):
        little = dataset.file_meta.TransferSyntaxUID.is_little_endian
        count = count % 2**16 or 2**16
        words = np.frombuffer(entries, "<u2" if little else ">u2").astype("<u2")
        entries = words.view("u1")[:count] if len(words) == (count + 1) // 2 < count else words
    positions = np.rint(values.astype(np.float64) - first).astype(np.int64)
    return np.take(np.asarray(entries), positions, mode="clip")


def _rescale(dataset: Any, index: int) -> tuple[float, float]:
    modality = settings(dataset, index, "PixelValueTransformationSequence")
    return float(modality.get("RescaleSlope") or 1), float(modality.get("RescaleIntercept") or 0)


def _padding(values: np.ndarray, dataset: Any) -> np.ndarray:
    """The pixels that only fill the rectangle, by their stored values (PS3.3, C.7.5.1.1.2)."""
    for kind in ("", "Float", "DoubleFloat"):
        ends = [dataset.get(f"{kind}PixelPadding{name}") for name in ("Value", "RangeLimit")]
        if isinstance(ends[0], int | float):
            ends = [end for end in ends if isinstance(end, int | float)]
            if not kind:
                ends = [_as_signed(end % 2**16, values.dtype.kind == "i") for end in ends]
            return (min(ends) <= values) & (values <= max(ends))
    return np.zeros(values.shape, bool)


def _without_padding(
    values: np.ndarray, dataset: Any, index: int, bounds: Range | None
) -> np.ndarray:
    """Padding is black, and has no part in the scale."""
    pixels = np.zeros(values.shape, np.float32)
    imaged = ~_padding(values, dataset)
    if imaged.any():
        grey = _grey(values[imaged], dataset, index, bounds)
        pixels[imaged] = 1 - grey if is_inverted(dataset) else grey
    return pixels


def _modality(values: np.ndarray, dataset: Any, index: int) -> tuple[np.ndarray, bool]:
    """The values after the modality transform, and whether that was a table."""
    modality = settings(dataset, index, "PixelValueTransformationSequence")
    if tables := modality.get("ModalityLUTSequence"):
        count, first, _ = tables[0].LUTDescriptor
        first = _as_signed(first, values.dtype.kind == "i")
        return _look_up(values, first, count, tables[0].LUTData, dataset), True
    slope, intercept = _rescale(dataset, index)
    if (slope, intercept) != (1, 0):
        values = values.astype(np.float64) * slope + intercept
    return values, False


def _grey(values: np.ndarray, dataset: Any, index: int, bounds: Range | None) -> np.ndarray:
    signed = values.dtype.kind == "i" or min(_rescale(dataset, index)) < 0
    bits = min(dataset.get("BitsStored") or 8, 8)
    values, tables = _modality(values, dataset, index)
    if tables:
        signed, bits = False, 8
    if bounds is not None:
        return to_unit_range(values, bounds)

    view = settings(dataset, index, "FrameVOILUTSequence")
    if view.get("VOILUTSequence"):
        table = view.VOILUTSequence[0]
        count, first, depth = table.LUTDescriptor
        # Its sign is that of the modality transform's output (PS3.3, C.11.2.1.1).
        first = _as_signed(first % 2**16 if tables else first, signed)
        shown = _look_up(values, first, count, table.LUTData, dataset)
        return to_unit_range(shown, (0, 2**depth - 1))
    if view.get("WindowCenter") is not None and view.get("WindowWidth") is not None:
        centre, width = (float(np.ravel(v)[0]) for v in (view.WindowCenter, view.WindowWidth))
        if width > 0:
            return _window(values, centre, width, view.get("VOILUTFunction"))
    return to_unit_range(values, (0, 2**bits - 1) if values.dtype == np.uint8 else None)


def _window(values: np.ndarray, centre: float, width: float, function: str | None) -> np.ndarray:
    """The three window functions of DICOM PS3.3, C.11.2."""
    if function == "SIGMOID":
        return to_unit_range(np.tanh(2 * (values - centre) / width), (-1, 1))
    low, high = centre - width / 2, centre + width / 2
    if function != "LINEAR_EXACT" and width > 1:
        high -= 1
    return to_unit_range(values, (low, high))


def _palette(values: np.ndarray, dataset: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    count, first, depth = dataset.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" in dataset:
        first = _as_signed(first, values.dtype.kind == "i")
        tables = (
            dataset.get(f"{name}PaletteColorLookupTableData") for name in ("Red", "Green", "Blue")
        )
        colours = np.dstack([_look_up(values, first, count, table, dataset) for table in tables])
    else:
        colours = apply_color_lut(values, dataset)[..., :3]
    return to_unit_range(colours, (0, 255 if depth == 8 and colours.max() < 256 else 65535))
