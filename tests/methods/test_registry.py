import pickle

import pytest

from heatproof.errors import UsageError
from heatproof.methods.registry import METHOD_NAMES, get_method


def test_options_ride_in_the_name():
    method = get_method("LIME:top=5, samples=200")
    assert (method.name, method.top, method.forwards) == ("lime:top=5,samples=200", 5, 200)
    assert method != get_method("lime")


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_methods_reach_workers_unchanged(name):
    assert pickle.loads(pickle.dumps(get_method(name))) == get_method(name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gradcom", "choose from gradcam, "),
        (None, "unknown method"),
        ("gradcam:steps=3", "takes none"),
        ("intgrad:step=3", "choose from steps"),
        ("intgrad:steps=0", "from 2 to"),
        ("intgrad:steps=2.5", "whole number"),
        ("intgrad:steps=3,steps=4", "twice"),
        ("smoothgrad:noise=nan", "from 0 to"),
    ],
)
def test_a_wrong_name_or_option_is_named(name, message):
    with pytest.raises(UsageError, match=message):
        get_method(name)
