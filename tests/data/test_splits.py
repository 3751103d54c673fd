"""Each split's role and name, from folders, from a column and from a list for each."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_files import write_images

import heatproof as hp
from heatproof.analyses.check.answer_page import unchecked
from heatproof.analyses.check.results import Check
from heatproof.data.items import choose_split
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.data.splits import is_for_testing, is_generic, is_validation, name_splits
from heatproof.errors import UsageError
from heatproof.files import typed
from heatproof.training.splitting import choose_images


def write(root, form, splits):
    """The data, and the options that it needs. Image `n-cat.png` is in the nth split."""
    rows = [
        (f"{n}-{label}.png", label, s) for n, s in enumerate(splits) for label in ("cat", "dog")
    ]
    if form in ("folders", "paths"):
        paths = {f"{split}/{label}/{name}": label for name, label, split in rows}
        write_images(root, *paths)
        if form == "folders":
            return root, {}
        lines = ["image,label", *map(",".join, paths.items())]
    else:
        write_images(root, *(name for name, *_ in rows))
        lines = ["image,label,split", *map(",".join, rows)]
    if form == "lists":
        for split in splits:
            own = [f"{name} {label}" for name, label, its in rows if its == split]
            (root / f"{split}.txt").write_text("\n".join(own))
        return root, {"images": str(root)}
    (root / "labels.csv").write_text("\n".join(lines))
    return root / "labels.csv", {}


def names(source, **options):
    items = sorted(open_data(source, DataOptions(**options)).items, key=lambda i: i.id[-9:])
    return [item.split for item in items if item.label == "cat"]


@pytest.mark.parametrize("form", ["folders", "column", "paths", "lists"])
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("train internal_test external_test", "train internal_test external_test"),
        ("Training val_a val_b test1 test2", "train val_a val_b test1 test2"),
        ("train test Testing", "train test Testing"),
        ("train Testing external_test holdout", "train test external_test holdout"),
        ("train_val test", "train test"),
        ("trainval seg_test", "train test"),
        ("TrainAndVal valset", "train val"),
        ("train internal_validation external_validation", "train val external_validation"),
    ],
)
def test_held_out_splits_keep_their_names(tmp_path, form, written, expected):
    source, options = write(tmp_path, form, written.split())
    assert names(source, **options) == expected.split()


@pytest.mark.parametrize("form", ["folders", "column", "paths"])
@pytest.mark.parametrize(
    ("written", "unclear"),
    [
        (["test", "Jane O'Doe"], "Jane O'Doe"),
        (["train", "site_a", "test"], "site_a"),
        (["dev", "test"], "dev"),
        (["train", "val", "trainval"], "trainval"),
        (["train", "train_test"], "train_test"),
    ],
)
def test_an_unclear_name_is_asked_about_and_the_advice_works(tmp_path, form, written, unclear):
    source, _ = write(tmp_path, form, written)
    with pytest.raises(UsageError, match="was the model trained on") as asked:
        names(source)
    flag, value = shlex.split(re.search(r"Say so with (.*), or with", str(asked.value))[1])
    assert (flag, value) == ("--split-role", f"{unclear}=test")
    place = written.index(unclear)
    tested = names(source, split_role=[value])
    assert is_for_testing(tested[place]) and len(set(tested)) == len(written)
    assert is_validation(names(source, split_role=f"{unclear}=val")[place])
    assert names(source, split_role={unclear: "train"})[place] == "train"
    ignoring = open_data(source, DataOptions(split_role=f"{unclear}=ignore"))
    assert (len(ignoring.items), ignoring.ignored, ignoring.skipped) == (
        2 * len(written) - 2,
        2,
        [],
    )
    assert {item.split for item in open_data(source, DataOptions(split_column="none")).items} == {
        None
    }


NAMES = ["train", "Training", "val", "valid", "val_b", "test", "Testing", "test2", "all", "x"]


@given(st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["train", "val", "test"])))
def test_whatever_is_stated_the_name_gives_the_role_and_nothing_is_pooled(roles):
    named = name_splits(list(roles), {name.lower(): role for name, role in roles.items()})
    for name, role in roles.items():
        found = named[name] == "train", is_validation(named[name]), is_for_testing(named[name])
        assert found == (role == "train", role == "val", role == "test")
    held_out = [name for name in named.values() if name != "train"]
    assert len({*held_out, "all"}) == len(held_out) + 1


def test_a_misspelt_role_is_refused(tmp_path):
    source, _ = write(tmp_path, "folders", ["train", "val"])
    with pytest.raises(UsageError, match=r"no split 'vall'\. Use one of: train, val"):
        names(source, split_role="vall=train")
    with pytest.raises(UsageError, match="NAME=train"):
        names(source, split_role="val")


def test_folders_with_the_same_classes_are_splits_however_few_say_so(tmp_path):
    source, _ = write(tmp_path, "folders", ["train", "turin", "milan"])
    assert names(source, split_role=["turin=test", "milan=test"]) == ["train", "turin", "milan"]
    with pytest.raises(UsageError, match="'milan', 'turin'"):
        names(source)


def test_a_column_of_any_name_gives_splits_and_blank_ones_are_counted(tmp_path):
    (tmp_path / "a.csv").write_text(
        "image,dx,phase\n1.png,a,Training\n2.png,a,PublicTest\n3.png,b,"
    )
    data = open_data(tmp_path / "a.csv", files=False)
    assert [item.split for item in data.items] == ["train", "test", None]
    assert "1 of 3 images are in no split." in data.notes


def test_choosing_among_several_of_one_role(tmp_path):
    splits = ["train", "external_test", "internal_test", "external_val"]
    items = open_data(write(tmp_path, "folders", splits)[0]).items
    assert choose_split(items, None)[0] == "internal_test"
    with pytest.raises(UsageError, match="internal_test, external_test"):
        choose_split(items, "test")
    assert choose_images(items, None)[1] == []


def test_only_names_of_our_own_words_are_generic():
    assert all(map(is_generic, ["train", "external_test", "val_a", "test2", "Held-Out"]))
    assert not any(map(is_generic, ["Jane", "test_Jane", "test_4711", "test Иван", "val (x)", "7"]))


def test_patients_of_train_val_leak_into_test_however_they_are_spelt(tmp_path):
    write_images(tmp_path, *(f"{n}.png" for n in range(80)))
    rows = [f"{n}.png,a,train_val,{n:03d}" for n in range(40)]
    rows += [f"{n + 40}.png,a,test,{n}" for n in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["image,label,split,patient", *rows]))
    run = hp.audit(tmp_path / "a.csv", only=["check"], out=tmp_path / "run", report=False)
    assert run.summary["check"]["leaked"]["group"] == 40


def test_the_checks_name_no_stray_folder_and_count_images_in_no_split(tmp_path):
    write_images(tmp_path, "0.png", "1.png", "2.png")
    rows = ["image,label,split,patient", "0.png,a,train,1", "1.png,a,Jane,1", "2.png,a,,1"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    options = {"only": ["check"], "report": False, "split_role": ["Jane=test"]}
    check = hp.audit(tmp_path / "a.csv", out=tmp_path / "run", **options).summary["check"]
    assert check["findings"][0]["text"].startswith("1 of 1 held-out images has a patient")
    assert "Leaks were not checked for the 1 image in no split." in unchecked(typed(Check, check))
