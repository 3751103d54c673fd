import pickle

import pytest
import torch
from torch import nn

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.methods.explaining import attribute
from heatproof.methods.registry import METHOD_NAMES, get_method
from heatproof.models.classifier import all_outputs, details, with_extra
from heatproof.models.network import open_network
from heatproof.models.run.dropout import Dropout
from heatproof.models.variants import with_module, with_output

RANDOM = torch.Generator().manual_seed(0)
X, EXTRA = torch.rand(3, 1, 4, 6, 8, generator=RANDOM), 3 * torch.randn(3, 2, generator=RANDOM)
CHEAP = {
    "lime": "lime:samples=12",
    "intgrad": "intgrad:steps=5",
    "smoothgrad": "smoothgrad:samples=3",
}


class Clinical(nn.Module):
    """The extra inputs decide which hidden units are on, and so change the maps."""

    def __init__(self, added=False):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(nn.Conv3d(1, 6, 2, 2), nn.ReLU())
        self.side, self.added = nn.Linear(2, 6), added
        self.head = nn.Sequential(nn.Linear(6 if added else 12, 16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, x, clinical):
        features, side = self.body(x).mean((2, 3, 4)), self.side(clinical.mul_(2))
        if self.added:
            side += features
        return self.head(side if self.added else torch.cat([features, side], 1))


class Fixed(nn.Module):
    def __init__(self, inner, row):
        super().__init__()
        self.inner, self.row = inner, row

    def forward(self, x):
        return self.inner(x, self.row.repeat(len(x), 1))


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_each_image_is_explained_with_its_own_row(name):
    model, method = Clinical(), CHEAP.get(name, name)
    alone = [
        hp.explain(Fixed(model, row), x[None], method) for x, row in zip(X, EXTRA, strict=True)
    ]
    found = hp.explain(model, X, method, extra=EXTRA, batch_size=2)
    assert found.any()
    torch.testing.assert_close(found, torch.cat(alone))


def test_samples_and_predictions_follow_the_rows():
    model = hp.Classifier(Clinical(), size=(4, 6, 8))
    expected = model.module(X, EXTRA.clone()).softmax(1)
    torch.testing.assert_close(model.predict(X, extra=EXTRA.numpy()), expected)
    torch.testing.assert_close(model.predict(X, extra=EXTRA[1].tolist())[1], expected[1])
    samples = hp.sample(model, X, extra=EXTRA, dropout=0.1, passes=2, batch_size=2)
    alone = hp.sample(Fixed(model.module, EXTRA[2]), X[2:], dropout=0.1, passes=2)
    torch.testing.assert_close(samples.probabilities[:, 0], expected)
    torch.testing.assert_close(samples.heatmaps[2:], alone.heatmaps)


@pytest.mark.parametrize("added", [False, True])
def test_lrp_counts_the_share_of_the_other_branch(added):
    with open_network(hp.Classifier(Clinical(added), size=(4, 6, 8)), extra=EXTRA[0]) as network:
        result = attribute(network.given(EXTRA), get_method("lrp"), X, None, [0] * 3)
    assert result.maps.any()
    assert result.errors.max() < 1e-3


def test_a_bound_row_survives_every_other_binding():
    with open_network(hp.Classifier(Clinical(), size=(4, 6, 8)), extra=EXTRA[0]) as network:
        assert torch.equal(network.extra, EXTRA[0])
        bound, baseline = network.given(EXTRA), [("volume", 0)]
        for other in (
            bound.under(Dropout(0.1, 0), baseline),
            bound.explaining(1),
            bound.randomised(0, blocks=0),
            bound.for_mosaics()[0],
        ):
            torch.testing.assert_close(other(X), network.module(X, EXTRA.clone()))
        with pytest.raises(ValueError, match="3 rows"):
            bound(X[:2])


def test_the_typical_row_travels_with_the_classifier():
    model = with_extra(hp.load_model(f"{__file__}:Clinical", size="4x6x8"), EXTRA[0])
    rebuilt = pickle.loads(pickle.dumps(details(with_output(model, 1)).recipe))()
    assert details(rebuilt).output == "1"
    copied = pickle.loads(pickle.dumps(with_module(model, Clinical())))
    for one in (model, rebuilt, copied):
        assert (one.layer, all_outputs(one)) == ("body", ["0", "1", "2"])


@pytest.mark.parametrize(
    ("model", "extra", "message"),
    [
        (Clinical(), None, r"second input \(clinical\).*--inputs.*extra="),
        (Fixed(Clinical(), EXTRA[0]), EXTRA, "takes only the image"),
        (Clinical(), torch.ones(3, 5), "5 extra values"),
        (Clinical(), EXTRA[:2], r"shape \(2, 2\) for 3 images"),
        (Clinical(), [1, float("nan")], "NaN"),
        (Clinical(), ["old", "male"], "not made of numbers"),
    ],
)
def test_inputs_that_do_not_fit_are_named(model, extra, message):
    with pytest.raises(UsageError, match=message):
        hp.explain(model, X, extra=extra)
