import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
from sample_files import RAMP, dicom_item, write_dicom, write_nifti

from heatproof.data.formats import cache, dicom, nifti, tiff
from heatproof.data.images import read_image
from heatproof.errors import ImageError

STACK = np.stack([RAMP + index for index in range(40)]).astype("u2")


def enhanced(path, stack):
    groups = [dicom_item(FrameContentSequence=[dicom_item(StackID="1")]) for _ in stack]
    write_dicom(path, stack, PerFrameFunctionalGroupsSequence=groups)


def compressed(path, stack):
    pydicom = pytest.importorskip("pydicom")
    dataset = pydicom.dcmread(write_dicom(path, stack))
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(path)


KINDS = {
    "a.tif": (tifffile.imwrite, tiff, "_slices"),
    "a.dcm": (enhanced, dicom, "_parse"),
    "rle.dcm": (compressed, dicom, "_parse"),
    "a.nii.gz": (lambda path, stack: write_nifti(path, stack[:, ::-1].T), nifti, "_unpack"),
}


def slices(path):
    def one(index):
        return read_image(path, frame=index, intensity_range=(0, 100))[0] * 100

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(one, range(len(STACK))))


@pytest.mark.parametrize("name", KINDS)
def test_a_volume_is_parsed_once_and_again_when_it_changes(tmp_path, monkeypatch, name):
    write, module, parser = KINDS[name]
    monkeypatch.setattr(module, parser, parse := Mock(wraps=getattr(module, parser)))
    for parses, stack in enumerate([STACK, STACK[::-1].copy()], 1):
        write(tmp_path / name, stack)
        os.utime(tmp_path / name, (0, 0))
        assert np.allclose(slices(tmp_path / name), stack)
        assert parse.call_count == parses


def test_a_large_volume_waits_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES_IN_MEMORY", 100)
    path = write_nifti(tmp_path / "a.nii.gz", STACK[:, ::-1].T)
    assert isinstance(nifti._unpack(path), np.memmap)
    assert np.allclose(slices(path), STACK)


def test_only_a_few_are_kept_and_a_fault_is_found_once(tmp_path):
    parse = Mock(side_effect=ImageError("cut short."))
    paths = [tmp_path / str(number) for number in range(cache.MAX_VOLUMES + 1)]
    for path in paths:
        path.touch()
    for path in [*paths, paths[-1], paths[0]]:
        with pytest.raises(ImageError, match="cut short"), cache.parsed(parse, path, 0):
            pass
    assert parse.call_count == len(paths) + 1
