from itertools import combinations

import pytest

from heatproof.evidence.exports import export_names


@pytest.mark.parametrize(
    ("name", "suffix", "expected"),
    [
        ("a/scan.nii.gz", ".nii.gz", "a/scan.nii.gz"),
        ("scan.NII", ".nii.gz", "scan.nii.gz"),
        ("series", ".nii.gz", "series.nii.gz"),
        ("scan.png", ".png", "scan.png"),
        ("scan.jpg", ".png", "scan.jpg.png"),
    ],
)
def test_an_ending_is_not_repeated(name, suffix, expected):
    assert export_names([name, "other.png"], suffix)[name] == expected


def test_two_scans_never_share_a_name():
    ids = ["a", "a.nii", "a.nii.gz", "A.NII.GZ", "a.nii.nii.gz", "a.nii.gz.nii.gz", "a.nii.gz.nii"]
    for chosen in (*combinations(ids, 2), *combinations(ids, 3), ids):
        assert len(set(export_names(chosen, ".nii.gz").values())) == len(chosen)
