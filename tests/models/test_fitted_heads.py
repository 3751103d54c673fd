"""A backbone with a head that was fitted elsewhere gives that head's own answers."""

import pickle
import warnings

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn import linear_model as linear
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.models.classifier import details, fingerprint
from heatproof.session.model_set import ModelSet
from heatproof.session.request import Request
from heatproof.session.with_models import checked_models
from heatproof.terminal import Terminal

Logistic, Scaler = linear.LogisticRegression, preprocessing.StandardScaler

with torch.random.fork_rng():
    torch.manual_seed(0)
    X = torch.rand(60, 3, 16, 16) * torch.rand(60, 3, 1, 1)
    BACKBONE = nn.Sequential(nn.Conv2d(3, 6, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    LAYER = nn.Linear(6, 3).requires_grad_(False)
F = BACKBONE(X).detach().numpy()
THREE = np.array(["normal", "cyst", "benign"])[X.mean((2, 3)).argmax(1)]
TWO = np.where(THREE == "normal", "normal", "cancer")


def headed(head, **options):
    return hp.Classifier(BACKBONE, head=head, size=16, **options)


@pytest.mark.parametrize("labels", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "head",
    [
        Logistic(C=100),
        LinearDiscriminantAnalysis(),
        make_pipeline(Scaler(), Logistic()),
        make_pipeline(preprocessing.Normalizer(), Scaler(), PCA(3, whiten=True), Logistic()),
        make_pipeline(preprocessing.MinMaxScaler(), "passthrough", SelectKBest(k=4), Logistic()),
        GridSearchCV(make_pipeline(Scaler(), Logistic()), {"logisticregression__C": [1, 9]}, cv=2),
    ],
)
def test_probabilities_and_classes_are_scikit_learns(head, labels):
    model = headed(head.fit(F, labels))
    assert model.classes == list(head.classes_)
    np.testing.assert_allclose(model.predict(X), head.predict_proba(F), atol=1e-4)


def test_a_head_without_probabilities_decides_alike_and_says_so():
    head = make_pipeline(Scaler(), LinearSVC()).fit(F, THREE)
    model = headed(head)
    assert list(np.take(model.classes, model.predict(X).argmax(1))) == list(head.predict(F))
    assert "gives no probabilities" in details(model).notes[0]


def test_a_regressor_gives_its_number_and_several_findings_their_own_probabilities():
    head = make_pipeline(Scaler(), linear.Ridge()).fit(F, 40 + 90 * X.mean((1, 2, 3)).numpy())
    np.testing.assert_allclose(headed(head).predict(X)[:, 0], head.predict(F), atol=1e-3)
    head = OneVsRestClassifier(Logistic(C=100)).fit(F, X.mean((2, 3)).numpy() > 0.25)
    found = headed(head, output=2).predict(X)[:, 1]
    np.testing.assert_allclose(found, head.predict_proba(F)[:, 2], atol=1e-4)
    with pytest.raises(UsageError, match="independent outputs"):
        headed(head).predict(X)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (DecisionTreeClassifier(), "not linear because of its DecisionTreeClassifier"),
        (KNeighborsClassifier(), "not linear because of its KNeighborsClassifier"),
        (SVC(), "not linear because of its SVC"),
        (SVC(kernel="linear"), "not linear because of its SVC"),  # Its pairs of classes vote.
        (make_pipeline(preprocessing.PolynomialFeatures(), Logistic()), "PolynomialFeatures"),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), Logistic()), "MinMaxScaler"),
        (make_pipeline(Scaler(), preprocessing.Normalizer(), Logistic()), "Normalizer"),
        (OneVsRestClassifier(Logistic()), "each class against the rest"),
        (linear.SGDClassifier("log_loss", alpha=0.1), "each class against the rest"),
    ],
)
def test_any_other_model_is_refused_by_its_name(head, cause):
    with pytest.raises(UsageError, match=cause):
        headed(head.fit(F, THREE))


@pytest.mark.parametrize(
    ("head", "options", "cause"),
    [
        (Logistic(), {}, "not fitted"),
        (nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, 2)), {}, "because of its ReLU"),
        (nn.Sequential(nn.Linear(6, 4), nn.Linear(4, 2)).state_dict(), {}, "its 2 layers"),
        (LAYER.state_dict() | {"mean": torch.ones(6)}, {}, "holds mean"),
        (nn.Linear(7, 2), {}, r"takes 7 features, and the backbone gives pooled \(6\)"),
        (LAYER, {"features": "token"}, "give --features pooled"),
        (None, {"features": "token"}, "give --head too"),
        (Logistic().fit(F, TWO), {"classes": "normal,cancer"}, "cancer, normal, in that order"),
    ],
)
def test_what_does_not_fit_is_refused(head, options, cause):
    with pytest.raises(UsageError, match=cause):
        headed(head, **options)


def test_tensors_in_each_format_are_the_same_head(tmp_path):
    weight, bias = LAYER.weight.numpy(), LAYER.bias.numpy()
    save_file(LAYER.state_dict(), tmp_path / "head.safetensors")
    inside = nn.Sequential(nn.Dropout(), LAYER)
    torch.save({"epoch": 3, "state_dict": inside.state_dict()}, tmp_path / "head.pt")
    np.savez(tmp_path / "named.npz", coef_=weight, intercept_=bias, classes_=["a", "b", "c"])
    np.savez(tmp_path / "turned.npz", weight.T, bias)
    models = [headed(head) for head in (LAYER, inside, *tmp_path.iterdir())]
    for model in models:
        torch.testing.assert_close(model.predict(X), LAYER(torch.from_numpy(F)).softmax(1))
    assert headed(tmp_path / "named.npz").classes == ["a", "b", "c"]
    assert fingerprint(models[0]) != fingerprint(headed({"weight": weight, "bias": bias + 1}))


class Own:
    pass


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("the pickle was opened",)


def test_a_pickle_is_opened_only_when_asked_and_its_advice_works(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import skops.io

    (tmp_path / "head.bin").write_bytes(pickle.dumps(Tripwire()))
    torch.save(Tripwire(), tmp_path / "head.pt")
    for file in tmp_path.iterdir():
        with pytest.raises(UsageError, match=r"is a pickle.*skops\.io\.dump.*--allow-pickle"):
            headed(file)
    skops.io.dump(Own(), tmp_path / "own.skops")
    with pytest.raises(UsageError, match="Own, which skops does not trust"):
        headed(tmp_path / "own.skops")

    backbone = timm.create_model("test_resnet", num_classes=0).eval()
    save_file(backbone.state_dict(), tmp_path / "backbone.safetensors")
    features = backbone(X).detach().numpy()
    head = make_pipeline(Scaler(), Logistic()).fit(features, THREE)
    skops.io.dump(head, tmp_path / "head.skops")
    (tmp_path / "head.pkl").write_bytes(pickle.dumps(head))
    for file, asked in (("head.skops", False), ("head.pkl", True)):
        given = {"weights": tmp_path / "backbone.safetensors", "allow_pickle": asked}
        model = hp.load_model("test_resnet", head=tmp_path / file, size=16, **given)
        np.testing.assert_allclose(model.predict(X), head.predict_proba(features), atol=1e-4)
    assert fingerprint(details(model).recipe()) == fingerprint(model)

    # As `repair` writes them: the head in the file is the one that counts.
    model.module.head.bias.data += torch.tensor([3.0, 0, 0])
    save_file(model.module.state_dict(), tmp_path / "repaired.safetensors")
    again = hp.load_model("test_resnet", head=head, weights=tmp_path / "repaired.safetensors")
    assert fingerprint(again) == fingerprint(model)


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Dinov2WithRegistersConfig(
        **sizes, image_size=16, patch_size=4, num_register_tokens=2, initializer_range=0.2
    )
    torch.manual_seed(0)
    module, folder = transformers.AutoModel.from_config(config), tmp_path_factory.mktemp("dinov2")
    module.save_pretrained(folder)
    square = {"height": 16, "width": 16}
    transformers.ViTImageProcessor(size=square, do_normalize=False).save_pretrained(folder)
    tokens = module.eval()(X).last_hidden_state.detach()
    token, mean = tokens[:, 0], tokens[:, 3:].mean(1)
    return folder, {
        "pooled": token,
        "mean": mean,
        "mean-all": tokens.mean(1),
        "token+mean": torch.cat([token, mean], 1),
        "unit-token": token / token.norm(dim=1, keepdim=True),
    }


def test_features_are_the_usual_ones_or_told_by_width_or_named(dinov2):
    folder, features = dinov2
    for name, rows in features.items():
        head, told = Logistic().fit(rows, THREE), name in ("pooled", "token+mean")
        model = hp.load_model(folder, head=head, features=None if told else name)
        np.testing.assert_allclose(model.predict(X), head.predict_proba(rows), atol=1e-4)
        assert any(f"--features {name})" in note for note in details(model).notes) == told


@pytest.mark.parametrize("steps", [[], [Scaler()]], ids=["by the labels", "by the scaler"])
def test_an_audit_asks_where_other_features_fit_far_better(dinov2, tmp_path, steps):
    folder, features = dinov2
    for at, (image, label) in enumerate(zip(X, THREE, strict=True)):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        pixels = (image.permute(1, 2, 0) * 255).round().byte().numpy()
        Image.fromarray(pixels).save(tmp_path / "data" / label / f"{at}.png")

    def tested(fitted_on, **options):
        head = make_pipeline(*steps, Logistic(C=10)).fit(features[fitted_on], THREE)
        request = Request.of({"head": head, "device": "cpu", **options})
        models = ModelSet.of(folder, request, tmp_path / "data")
        [model] = checked_models(tmp_path / "data", models, request, None, Terminal(False)).models
        return details(model).guesses

    with pytest.raises(UsageError, match="Give --features mean"):
        tested("mean")
    assert tested("mean", features="mean").fits
    assert tested("pooled").fits


def transformer(kind, blocks):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 24, "num_hidden_layers": blocks, "num_attention_heads": 2}
    sizes |= {"image_size": 16, "patch_size": 4, "intermediate_size": 24}
    torch.manual_seed(0)
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))


def test_a_map_under_a_class_token_lights_the_corner_that_holds_the_object():
    backbone = transformer("dinov2", 2).eval()
    x, corners = torch.rand(48, 3, 16, 16) / 20, [(0, 0), (0, 8), (8, 0), (8, 8)]
    for at, image in enumerate(x[:24]):
        top, left = corners[at % 4]
        image[0, top : top + 8, left : left + 8] += 2
    head = Logistic().fit(backbone(x).pooler_output.detach(), ["object"] * 24 + ["empty"] * 24)
    model = hp.Classifier(backbone, head=head, size=16)
    maps = hp.explain(model, x[:4], "layercam", target=1)
    assert nn.functional.avg_pool2d(maps, 8).flatten(1).argmax(1).tolist() == [0, 1, 2, 3]


def test_a_backbone_that_pools_by_attention_is_read_in_its_middle():
    model = hp.Classifier(transformer("siglip_vision_model", 4), head=nn.Linear(24, 2), size=16)
    assert model.layer == "backbone.encoder.layers.1"
    x = torch.rand(1, 3, 16, 16)
    assert torch.equal(hp.explain(model, x, target=1), hp.explain(model, x, "layercam", target=1))
