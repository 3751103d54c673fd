import pytest
from sample_files import write_images

from heatproof.data.sources import open_data


def link(root, links):
    for name, target in links.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(root / target)
    return {item.id: item.label for item in open_data(root).items}


@pytest.mark.parametrize("pool", ["pool/", "images/", "all/raw/", ""])
@pytest.mark.parametrize("split", ["", "train/"])
def test_links_into_a_pool_have_their_own_folders_labels(tmp_path, pool, split):
    write_images(tmp_path, *(f"{pool}{name}.png" for name in "abc"))
    links = {f"{split}cat/a.png": f"{pool}a.png", f"{split}dog/b.png": f"{pool}b.png"}
    assert link(tmp_path, links) == dict(zip(links, ["cat", "dog"], strict=True))


def test_links_to_folders_in_a_pool(tmp_path):
    write_images(tmp_path, "pool/p1/a.png", "pool/p2/a.png")
    labels = link(tmp_path, {"cat/p1": "pool/p1", "dog/p2": "pool/p2"})
    assert labels == {"cat/p1/a.png": "cat", "dog/p2/a.png": "dog"}


def test_links_from_one_split_to_another_stay_to_be_found_as_leaks(tmp_path):
    write_images(tmp_path, "train/cat/a.png", "train/dog/b.png")
    links = {"val/cat/a.png": "train/cat/a.png", "val/dog/b.png": "train/dog/b.png"}
    assert len(link(tmp_path, links)) == 4
