import pytest
from sample_files import write_images

from heatproof.data.labels.multilabel import open_findings
from heatproof.data.options import DataOptions
from heatproof.data.sources import open_data
from heatproof.errors import UsageError

CHEXPERT = "Path,Sex,Edema,Mass\na,F,1.0,\nb,M,0.0,\nc,F,,1.0\nd,M,-1.0,\n"
YES, NO = "Edema", "not Edema"


@pytest.fixture
def read(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "c.png", "d.png", "NA/e.png")

    def read(text, *classes, **options):
        (tmp_path / "labels.csv").write_text(text)
        data = open_data(tmp_path / "labels.csv", DataOptions(**options), *classes)
        return [item.label for item in data.items], " ".join(data.notes)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CHEXPERT,
        CHEXPERT.replace("F,,", "F,NA,"),
        "image,label\na,True\nb,False\nc,\nd,-1\n",
        "image,label\na,Edema|Mass\nb,Mass\nc,\nd,-1\n",
    ],
)
@pytest.mark.parametrize(
    ("blank", "uncertain", "expected"),
    [
        (None, None, [None, None]),
        ("negative", "positive", [NO, YES]),
        ("positive", "skip", [YES, None]),
    ],
)
def test_blank_and_uncertain_findings(read, text, blank, uncertain, expected):
    labels, _ = read(text, output="Edema", blank_labels=blank, uncertain_labels=uncertain)
    assert labels == [YES, NO, *expected]


def test_the_default_is_counted_and_names_the_flags(read):
    _, notes = read(CHEXPERT, output="Edema")
    assert "blank, 1 of 4, give no label. Choose with --blank-labels" in notes
    assert "(uncertain), 1 of 4, give no label. Choose with --uncertain-labels" in notes


def test_more_blanks_than_zeros_are_asked_about(read, tmp_path):
    table = CHEXPERT.replace("0.0", "")
    with pytest.raises(UsageError, match=r"more blanks \(2\) than 0s \(0\)"):
        read(table, output="Edema")
    assert read(table, output="Edema", blank_labels="negative")[0] == [YES, NO, NO, None]
    (tmp_path / "a.csv").write_text("image,Mass,Edema\na.png,1,1\nb.png,0,\n")
    with pytest.raises(UsageError, match="'Edema' has more blanks"):
        open_findings(tmp_path / "a.csv", DataOptions(), ["Mass", "Edema"], None)


def test_a_blank_label_is_not_filled_from_the_files_name(tmp_path):
    (tmp_path / "a.csv").write_text("image,label\nx.png,ill\nn/ann.1.png,\nn/bob.1.png,\n")
    assert [item.label for item in open_data(tmp_path / "a.csv", files=False).items] == [
        None,
        None,
        "ill",
    ]


def test_a_label_column_keeps_its_own_spelling(read):
    options = {"label_column": "Edema", "blank_labels": "negative", "uncertain_labels": "positive"}
    assert read(CHEXPERT, **options)[0] == ["1.0", "0.0", "0.0", "1.0"]
    assert read("image,label\na,-1\nb,1\n")[0] == ["-1", "1"]


def test_options_that_cannot_apply_are_refused(read, tmp_path):
    with pytest.raises(UsageError, match="holds 'cat'"):
        read("image,label\na,cat\nb,\n", blank_labels="negative")
    with pytest.raises(UsageError, match="--blank-labels is for a label file"):
        open_data(tmp_path, DataOptions(blank_labels="skip"))
    with pytest.raises(UsageError, match="--uncertain-labels is 'zero'"):
        DataOptions(uncertain_labels="zero")


def test_na_is_a_class_where_the_model_names_it(read):
    text = "image,label\na,NA\nb,None\nc,\nd,nan\n"
    assert read(text, ["NA", "None"])[0] == ["NA", "None", None, None]
    labels, notes = read(text)
    assert labels == [None, "None", None, None]
    assert "'NA', 'nan' is read as no label (2 of 4 rows)" in notes


def test_na_is_a_class_where_a_folder_names_it(read):
    assert read("image,label\ne,NA\na,EU\nb,#REF!\n")[0] == ["NA", "EU", None]
