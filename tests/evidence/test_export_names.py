from itertools import combinations

import pytest

from heatproof.evidence.exports import export_names


@pytest.mark.parametrize(
    ("name", "volumes", "expected"),
    [
        ("a/scan.nii.gz", True, "a/scan.nii.gz"),
        ("scan.NII", True, "scan.nii.gz"),
        ("series", True, "series.nii.gz"),
        ("scan.png", False, "scan.png.png"),
        ("scan.jpg", False, "scan.jpg.png"),
    ],
)
def test_a_volumes_ending_is_not_repeated(name, volumes, expected):
    assert export_names([name, "other.png"], volumes)[name] == expected


def test_two_scans_never_share_a_name():
    ids = ["a", "a.nii", "a.nii.gz", "A.NII.GZ", "a.nii.nii.gz", "a.nii.gz.nii.gz", "a.nii.gz.nii"]
    for chosen in (*combinations(ids, 2), *combinations(ids, 3), ids):
        assert len(set(export_names(chosen, True).values())) == len(chosen)
