import re
import shlex

import pytest
import toy
from report_runs import CLASSES, SECRET, copy_of

import heatproof as hp
from heatproof.api.reporting import source_of, write_report
from heatproof.report.privacy import public_model
from heatproof.report.vocabulary import is_usual


@pytest.fixture(scope="module")
def anonymiser(runs):
    return source_of(runs["audit"], no_images=True).anonymiser


@pytest.mark.parametrize("name", ["audit", "check", "unlabelled", "models", "settings", "review"])
def test_a_report_for_sharing_has_no_pixels_and_no_names_but_all_else(
    runs, tmp_path, no_charts, name
):
    folder = copy_of(runs[name], tmp_path / SECRET, notes=[f"Keys of {SECRET}.pt were unused."])
    assert SECRET in str(folder.manifest)
    page = write_report(folder, no_images=True).read_text("utf-8")
    for forbidden in (SECRET, "data:image", "<img", ".png", str(runs[name].path.parent)):
        assert forbidden not in page
    assert SECRET not in (folder.path / "summary.md").read_text("utf-8")
    assert "This copy is for sharing" in page
    findings = page.partition('<section id="paper"')[0].partition('id="case-data"')
    assert "withheld" not in findings[0] + findings[2].partition("</script>")[2]
    assert "summary.json says why" not in page


def test_classes_are_numbered_unless_kept_and_the_full_report_is_kept(runs, tmp_path, no_charts):
    folder = copy_of(runs["audit"], tmp_path / "run")
    full = write_report(folder).read_bytes()
    for _ in range(2):
        path = write_report(folder, no_images=True)
    assert path.name == "report.html"
    assert path.with_name("report-with-images.html").read_bytes() == full
    shared = path.read_text("utf-8")
    assert not re.search(rf"{SECRET}|green 猫|nosuch|b>x|b&gt;x|b\\u003ex", shared)
    assert '<th scope="row">Class 3</th>' in shared
    kept = write_report(folder, no_images=True, keep_class_names=True).read_text("utf-8")
    assert f'<th scope="row">{CLASSES[2]}</th>' in kept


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
        (
            "heatproof audit --as-stored White --seed=3",
            "heatproof audit --as-stored AS_STORED PATH",
        ),
        ("heatproof audit x --method '<white>'", "heatproof audit PATH --method METHOD"),
        ("heatproof compare jo ann", "heatproof compare PATH PATH"),
    ],
)
def test_the_command_keeps_only_what_is_known_to_be_harmless(anonymiser, command, expected):
    assert anonymiser.command(command) == expected


def test_a_setting_that_is_not_known_is_withheld(anonymiser):
    settings = {"data": {"seed": 7, "new": "jo", "transform": "jo.py:f", "npz": False}}
    kept = {"seed": 7, "new": "withheld", "transform": "withheld", "npz": False}
    assert anonymiser.manifest({"settings": settings})["settings"] == {"data": kept}


def test_text_in_a_place_that_is_not_listed_is_withheld(runs, anonymiser):
    new = {"check": {"worst": [{"id": "Mark", "score": 3}]}, "extra": "Page"}
    shown = {"check": {"worst": [{"id": "withheld", "score": 3}]}, "extra": "withheld"}
    assert anonymiser.summary(new) == shown
    index = anonymiser.table("index", runs["audit"].table("index").assign(name="White"))
    assert set(index[["group", "column:site", "name"]].stack()) == {"withheld"}
    assert set(index["label"]) == {"Class 1", "Class 2", "Class 3"}


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ("no masks were given. Add --masks.", "no masks were given. Add --masks."),
        (
            f"{CLASSES[2]}: fewer than 20 distinct images.",
            "Class 3: fewer than 20 distinct images.",
        ),
        ("method lime raised KeyError: Mark Page", "method lime raised an error."),
        ("the file has no row for White.", "the run's summary.json says why."),
        ("the file has no row for 10000032.", "the run's summary.json says why."),
    ],
)
def test_a_reason_is_told_only_if_it_quotes_nothing_unknown(anonymiser, reason, shown):
    assert anonymiser.summary({"not_run": [{"reason": reason}]})["not_run"] == [{"reason": shown}]


def test_a_name_is_found_in_a_sentence_however_it_is_quoted(runs, summary, tmp_path):
    name = "o'mark page"
    model = summary["model"] | {"classes": [name, "mark", "serious"]}
    warning = f"{name.capitalize()}, {name!r} and {shlex.quote(name)} are marked."
    changes = {"model": model, "classification": summary["classification"] | {"warning": warning}}
    changes["shortcuts"] = [summary["shortcuts"][0] | {"kind": "mark", "target": "mark"}]
    shown = source_of(copy_of(runs["audit"], tmp_path / "run", **changes), no_images=True).summary
    assert shown["classification"]["warning"] == """Class 1, "Class 1" and 'Class 1' are marked."""
    assert [shown["shortcuts"][0][key] for key in ("kind", "target")] == ["mark", "Class 2"]


def test_a_comparison_hides_the_finding_that_a_run_warned_of(runs, tmp_path):
    first, second = runs["models"].summary()["runs"]
    first["warnings"][0]["topic"] = "White: Is the data sound?"
    folder = copy_of(runs["models"], tmp_path / "run", runs=[first, second])
    assert "White" not in str(source_of(folder, no_images=True).summary)


def test_a_full_report_written_elsewhere_leaves_the_cleaned_summary(runs, tmp_path):
    folder = copy_of(runs["check"], tmp_path / "run")
    write_report(folder, no_images=True)
    write_report(folder, tmp_path / "full.html")
    assert SECRET not in (folder.path / "summary.md").read_text("utf-8")


def test_only_listed_names_of_columns_layers_and_methods_are_usual():
    usual = ["age", "Patient_Sex", "features.denseblock3", "layer4.1.conv2", "lime:top=5"]
    others = [
        "Mark",
        "Page",
        "white",
        "site_10000032",
        "p0042",
        "王",
        "lime:White",
        "age of Иванов",
    ]
    assert list(filter(is_usual, usual + others)) == usual


def test_what_was_guessed_is_told_without_names(tmp_path, no_charts):
    data = toy.write(tmp_path / "images", 12)
    for number, name in enumerate(toy.CLASSES):
        (data / name).rename(data / f"{SECRET}-{number}")
    run = hp.audit(
        data, toy.build(), size=toy.SIZE, only="evaluate", out=tmp_path / "run", **toy.QUIET
    )
    assert run.summary["model"]["guesses"]
    page = run.write_report(no_images=True).read_text("utf-8")
    assert SECRET not in page
    assert not re.search(r"withheld|NAME\d", page.partition("<main")[0])


def test_a_file_that_is_named_like_a_public_model_is_withheld():
    assert public_model("resnet18.a1_in1k") == "resnet18.a1_in1k"
    assert public_model("okonkwo.a1_in1k") is None
