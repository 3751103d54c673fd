import pytest

from heatproof.data.items import Item, choose_split
from heatproof.errors import UsageError


@pytest.mark.parametrize(
    ("present", "asked", "chosen", "count"),
    [
        (["train", "test", "val"], None, "val", 1),
        (["train", "test"], None, "test", 1),
        (["train", "External"], None, "External", 1),
        ([None, None], None, None, 2),
        (["train", "test"], "ALL", None, 2),
        (["train", "test"], "Training", "train", 1),
        (["train", "External"], "external", "External", 1),
    ],
)
def test_choose_split(present, asked, chosen, count):
    name, items = choose_split([Item("a", None, split=split) for split in present], asked)
    assert (name, len(items)) == (chosen, count)


def test_an_unknown_split_lists_the_known():
    with pytest.raises(UsageError, match="train, all"):
        choose_split([Item("a", None, split="train")], "val")
