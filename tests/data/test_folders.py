import pytest
from sample_files import write_images

from heatproof.data.sources import open_data
from heatproof.errors import UsageError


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


@pytest.mark.parametrize(
    ("marker", "content"),
    [
        ("model.json", '{"format": "heatproof-model", "unfinished": true}'),
        ("manifest.json", '{"format": "heatproof-run"}'),
        ("demo.json", '{"format": "heatproof-demo"}'),
    ],
)
def test_our_own_folders_are_never_data(tmp_path, marker, content):
    write_images(tmp_path, "cat/a.png", "dog/a.png", "out/first/curves.png")
    (tmp_path / "out/first" / marker).write_text(content)
    (tmp_path / "cat" / marker).write_text('{"format": "of the user"}')
    (tmp_path / "dog" / marker).write_text("[1")
    assert [item.id for item in open_data(tmp_path).items] == ["cat/a.png", "dog/a.png"]
    with pytest.raises(UsageError, match="heatproof's own results"):
        open_data(tmp_path / "out/first")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/a.png", "{}/a_mask.png"),
        ("{}/a.jpg", "{}/a_mask_1.png"),
        ("{}/images/a.png", "{}/masks/a.png"),
        ("{}/a.jpg", "masks/{}/a.png"),
    ],
)
def test_masks_among_the_images_are_no_cases(tmp_path, image, mask):
    cases = [image.format("ill"), "ill/z_mask.png", image.format("well")]
    write_images(tmp_path, *cases, mask.format("ill"), mask.format("well"))
    assert [item.id for item in open_data(tmp_path).items] == cases
