import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from small_classifiers import Small, noise
from torch import nn

from heatproof.errors import UsageError
from heatproof.models.classifier import Classifier, details, fingerprint

X = noise(2, 3, 8, 12)
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 12, 3), dtype=np.uint8)


def test_a_custom_model_has_defaults_until_an_audit_tests_them():
    classifier = Classifier(Small())
    assert (classifier.size, classifier.layer) == ((224, 224), "features")
    assert classifier.classes == ["0", "1", "2"]
    assert not details(classifier).named
    assert details(classifier).stated == set()
    assert details(Classifier(Small(), size=8, mean=0)).stated == {"size", "mean"}


def test_every_form_of_an_image_is_prepared_alike(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    tensor = torch.from_numpy(PIXELS).permute(2, 0, 1) / 255
    forms = [tensor, tensor.double().numpy(), PIXELS, Image.fromarray(PIXELS), tmp_path / "a.png"]
    classifier = Classifier(Small(), size="8x12", mean="0.5, 0.4, 0.3", std=0.25)
    expected = (tensor - torch.tensor([0.5, 0.4, 0.3])[:, None, None]) * 4
    torch.testing.assert_close(classifier.prepare(forms), expected.expand(5, -1, -1, -1))
    for form in forms:
        torch.testing.assert_close(classifier.prepare(form), expected[None])
    paths = [str(tmp_path / "a.png")] * 2
    for column in (pd.Series(paths, index=[7, 3]), np.array(paths)):
        torch.testing.assert_close(classifier.prepare(column), expected.expand(2, -1, -1, -1))
    with pytest.raises(UsageError, match="not yet normalised"):
        classifier.prepare([expected])


def test_a_one_channel_model_is_fed_grey():
    classifier = Classifier(Small(channels=1), size=(8, 12), mean=0, std=1)
    grey = torch.tensor(np.array(Image.fromarray(PIXELS).convert("L"))) / 255
    torch.testing.assert_close(classifier.prepare([PIXELS]), grey[None, None], atol=3e-3, rtol=0)


def test_it_follows_later_changes_to_the_module():
    model = Small()
    classifier = Classifier(model, size=8)
    prints = set()
    for change in (
        lambda: None,
        lambda: model.features[0].weight.data.mul_(-3),
        lambda: model.load_state_dict(Small(seed=1).state_dict()),
        lambda: setattr(model, "head", nn.Linear(6, 5)),
    ):
        change()
        torch.testing.assert_close(classifier.predict(X), model(X).softmax(1))
        prints.add(fingerprint(classifier))
    assert (len(prints), len(classifier.classes)) == (4, 5)
    model.finish = lambda z: z.softmax(1)
    torch.testing.assert_close(classifier.predict(X), model(X))


def test_the_fingerprint_ignores_wrappers_and_memory_format():
    moved = nn.DataParallel(Small().to(memory_format=torch.channels_last))
    assert fingerprint(Classifier(moved)) == fingerprint(Classifier(Small()))


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(None, ["0", "1"]), ("sick", ["not sick", "sick"]), ("well,sick", ["well", "sick"])],
)
def test_the_classes_of_one_logit(classes, expected):
    classifier = Classifier(Small(classes=1), classes=classes, size=8)
    assert classifier.classes == expected
    assert classifier.predict(X).shape == (2, 2)


def test_classes_from_a_file_stay_text(tmp_path):
    (tmp_path / "names").write_bytes("\ufeff007\r\n a, b \r\n\r\n脳 (1)\r\n".encode())
    assert Classifier(Small(), classes=str(tmp_path / "names")).classes == ["007", "a, b", "脳 (1)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "a,,b"}, "no name"),
        ({"classes": "absent.txt"}, "cannot read the classes"),
        ({"size": "large"}, "not a size"),
        ({"size": (1, 3, 224, 224)}, "not a size"),
        ({"mean": "half"}, "give numbers"),
        ({"layer": nn.ReLU()}, "by its name"),
        ({"transform": len, "mean": 0}, "does all the preprocessing"),
        ({"transform": lambda path: np.array(Image.open(path))}, "channels first"),
        ({"transform": lambda path: 1 / 0}, "give --size"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        Classifier(Small(), **options)
