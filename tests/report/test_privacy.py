import pytest
from report_runs import SECRET, copy_of

from heatproof.api.reporting import source_of, write_report
from heatproof.report.aliases import Aliases
from heatproof.report.privacy import public_model, shareable_manifest


@pytest.mark.parametrize("name", ["audit", "check", "unlabelled", "models", "settings", "review"])
def test_a_report_for_sharing_has_no_pixels_and_no_names(runs, tmp_path, name):
    folder = copy_of(runs[name], tmp_path / SECRET, notes=[f"Keys of {SECRET}.pt were unused."])
    assert SECRET in str(folder.manifest)
    page = write_report(folder, no_images=True).read_text("utf-8")
    for forbidden in (SECRET, "data:image", "<img", "<image", ".png", str(runs[name].path.parent)):
        assert forbidden not in page
    assert SECRET not in (folder.path / "summary.md").read_text("utf-8")
    assert "This copy is for sharing" in page


def test_values_of_a_column_become_numbers_and_keep_their_accuracy(runs, summary):
    before = summary["classification"]["slices"]
    after = source_of(runs["audit"], no_images=True).summary["classification"]["slices"]
    assert [entry["value"] for entry in after] == ["leaked", "unseen", "value 1", "value 2"]
    assert [entry["accuracy"] for entry in after] == [entry["accuracy"] for entry in before]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "heatproof audit 'Jo Doe' --model resnet18.a1_in1k --npz --dropout 0.001 --group mrn",
            "heatproof audit PATH --model resnet18.a1_in1k --npz --dropout 0.001 --group GROUP",
        ),
        (
            "heatproof focus x --model jo --method jo.py:f --method lime:top=5 --some-new-flag jo",
            "heatproof focus PATH --model MODEL --method METHOD --method lime:top=5 "
            "--some-new-flag SOME_NEW_FLAG",
        ),
        ("heatproof compare jo ann", "heatproof compare PATH PATH"),
    ],
)
def test_the_command_keeps_only_what_is_known_to_be_harmless(command, expected):
    assert (
        shareable_manifest({"settings": {}, "command": command}, {"method", "dropout"})["command"]
        == expected
    )


def test_a_setting_that_is_not_known_is_withheld():
    settings = {"data": {"seed": 7, "new": "jo", "transform": "jo.py:f", "npz": False}}
    kept = {"seed": 7, "new": "withheld", "transform": "withheld", "npz": False}
    assert shareable_manifest({"settings": settings}, ())["settings"] == {"data": kept}


def test_text_under_a_key_that_is_not_known_is_withheld(runs, summary, tmp_path):
    new = {"check": summary["check"] | {"worst": [{"id": SECRET, "score": 3}]}, "extra": SECRET}
    shared = source_of(copy_of(runs["audit"], tmp_path / "run", **new), no_images=True).summary
    assert SECRET not in str(shared)
    assert shared["check"]["worst"] == [{"id": "withheld", "score": 3}]


@pytest.mark.parametrize("name", ["audit", "check", "unlabelled", "models", "settings", "review"])
def test_nothing_harmless_is_withheld_from_the_findings(runs, tmp_path, name):
    page = write_report(copy_of(runs[name], tmp_path / "run"), no_images=True).read_text("utf-8")
    findings = page.partition('<section id="about"')[0]
    assert "withheld" not in findings.replace("[withheld]", "")
    assert "NAME1" not in page


def test_a_full_report_written_elsewhere_leaves_the_cleaned_summary(runs, tmp_path):
    folder = copy_of(runs["check"], tmp_path / "run")
    write_report(folder, no_images=True)
    write_report(folder, tmp_path / "full.html")
    assert SECRET not in (folder.path / "summary.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Of 12,345 images, 0.123456 are wrong.", "Of 12,345 images, 0.123456 are wrong."),
        ("layer4 of features.denseblock3, by age", "layer4 of features.denseblock3, by age"),
        ("Okonkwo_10000032 and p0042, Okonkwo", "NAME1_NAME2 and NAME3, NAME1"),
        ("the scan of Иванов or 王", "the scan of NAME1 or NAME2"),
    ],
)
def test_only_words_of_our_own_pass(text, shown):
    assert Aliases().words(text) == shown


def test_a_file_that_is_named_like_a_public_model_is_withheld():
    assert public_model("resnet18.a1_in1k") == "resnet18.a1_in1k"
    assert public_model("okonkwo.a1_in1k") is None
