import pytest

from heatproof.cli.conditions import Condition
from heatproof.errors import UsageError

SUMMARY = {
    "focus": [{"method": "gradcam", "low": 0.9}, {"method": "gradcam++", "low": 0.6}],
    "check": {"leaked": {"exact": 0, "group": None}},
    "uncertainty": [{"method": "lrp", "configuration": "lrp 0.001 rep", "flipped": 4}],
    "bias": [],
    "study": None,
    "skipped": [{"path": "a"}],
}


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("focus.gradcam.low<0.7", None),
        (" focus.gradcam++.low < .7 ", "holds"),
        ("focus.low<=0.6", "holds"),
        ("uncertainty.lrp 0.001 rep.flipped>3", "holds"),
        ("check.leaked.exact>0", None),
        ("bias.confirmed==1", None),
        ("skipped>0", "holds"),
        ("focus.lime.low<0.7", "fails"),
        ("check.leaked.group>0", "fails"),
        ("study.chosen!=0", "fails"),
        ("focs.gradcam.low<0.7", "fails"),
        ("check.__class__>0", "fails"),
    ],
)
def test_conditions(text, outcome):
    failure = Condition.parse(text).failure(SUMMARY)
    assert failure is None if outcome is None else f" {outcome}: " in failure


@pytest.mark.parametrize("text", ["", "focus", "a<b", "print(1)>0", "a>1 or b<2", "a=1", "a<nan"])
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError, match="cannot read the condition"):
        Condition.parse(text)
