"""The lists of copies, conflicts and leaks, and their pictures."""

import shutil

import pandas as pd
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

import heatproof as hp
from heatproof.analyses.check.twins import Twins
from heatproof.analyses.check.work import check_data
from heatproof.store.albums import Scans
from heatproof.store.folder import RunFolder

ROW = st.tuples(
    st.integers(0, 7),
    st.sampled_from(["a", "b", None]),
    st.sampled_from(["train", "test", None]),
    st.sampled_from(["p", "q", "r", None]),
)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(ROW, min_size=1, max_size=14))
def test_each_list_is_as_long_as_its_count_and_each_twin_is_one(rows):
    index = pd.DataFrame(rows, columns=["pixels", "label", "split", "group"])
    index = index.assign(id=index.index.astype(str), pixel_hash=index["pixels"].astype(str))
    index = index.assign(copy_set=index["pixels"] // 2, blank=False, resembles=None, unit="u")
    facts = {"width": 8, "height": 8, "mode": "L", "colour": False, "format": "PNG"}
    check, table, _ = check_data(index.assign(**facts, brightness=0.5, border=0.5), seed=0)
    twins, of = Twins.of(table, index), index.set_index("id")
    assert len(twins.leaks) == twins.leaks["id"].nunique() == (check.leaked_images or 0)
    assert twins.conflicts["id"].nunique() == check.conflicts
    assert twins.copies["kind"].tolist().count("exact") == check.exact_copies
    assert twins.copies["id"].nunique() == check.exact_copies + check.near_copies
    shared = {"exact": "pixels", "near": "copy_set", "group": "group"}
    for pair in pd.concat(vars(twins).values()).itertuples():
        assert pair.id != pair.twin
        assert of.at[pair.id, shared[pair.kind]] == of.at[pair.twin, shared[pair.kind]]
    assert (of["split"][twins.leaks["twin"]] == "train").all()


def test_training_copies_have_pictures_with_no_model_until_they_are_removed(tmp_path):
    data = tmp_path / "data"
    toy.write(data / "train", 2)
    first = min(data.glob("train/red/*"))
    copy = data / "train/blue/copy.png"
    shutil.copy(first, copy)
    hp.audit(data, out=tmp_path / "run", **toy.QUIET)
    ids = {"train/blue/copy.png", first.relative_to(data).as_posix()}
    assert set(Scans([RunFolder(tmp_path / "run")]).of(ids)) == ids
    copy.unlink()
    hp.audit(data, out=tmp_path / "run", **toy.QUIET)
    assert not list(tmp_path.glob("run/pictures/check/*"))


def test_data_with_no_split_is_checked_in_those_of_its_model(tmp_path):
    toy.write(tmp_path / "data", 8)
    quick = {"size": 32, "epochs": 1, "pretrained": False, "progress": False}
    model = hp.train(tmp_path / "data", "test_byobnet", out=tmp_path / "model", **quick)
    kept = pd.read_parquet(model / "split.parquet")["split"]
    options = {"out": tmp_path / "run", "only": "check", **toy.QUIET}
    check = hp.audit(tmp_path / "data", model, **options).summary["check"]
    assert check["splits"] == kept.value_counts().to_dict() and check["leaked_images"] == 0
