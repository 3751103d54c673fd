"""Small image files of every kind, with known pixels."""

import numpy as np
import pytest
from PIL import Image

PATIENT = "Doe^Jane-4711"
RAMP = np.arange(24).reshape(4, 6)


def write_images(root, *names, size=(6, 4)):
    for shade, name in enumerate(names):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size, shade).save(path)
    return root


def write_dicom(path, pixels, mode="MONOCHROME2", syntax=None, **fields):
    pydicom = pytest.importorskip("pydicom")
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.PatientName = dataset.PatientID = PATIENT
    dataset.set_pixel_data(pixels, mode, 8 * pixels.itemsize, generate_instance_uid=False)
    dataset.SOPInstanceUID = "1.2.3"
    for name, value in fields.items():
        setattr(dataset, name, value)
    if syntax is not None:
        dataset.file_meta.TransferSyntaxUID = syntax
        if syntax.is_compressed:
            dataset.PixelData = pydicom.encaps.encapsulate([dataset.PixelData])
        elif not syntax.is_little_endian:
            dataset.PixelData = pixels.byteswap().tobytes()
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return path


def write_nifti(path, values, affine=None):
    nibabel = pytest.importorskip("nibabel")
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    return path


def dicom_item(**fields):
    """An entry of a DICOM sequence."""
    item = pytest.importorskip("pydicom").Dataset()
    item.update(fields)
    return item


def write_dicom_bits(path, frames, **fields):
    """One bit a pixel, with no gap between the frames."""
    packed = np.packbits(frames.ravel(), bitorder="little").tobytes()
    bits = {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0}
    padded = packed + b"\0" * (len(packed) % 2)
    return write_dicom(path, frames.astype("u1"), PixelData=padded, **bits, **fields)


def oriented(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif
