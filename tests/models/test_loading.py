import os
import pickle
import socket
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from architectures import ARCHITECTURES
from PIL import Image
from safetensors.torch import save_file
from small_classifiers import Small, noise

from heatproof.data.images import read_image
from heatproof.errors import UsageError
from heatproof.models.class_names import imagenet_names, published_names
from heatproof.models.classifier import details, fingerprint
from heatproof.models.input_options import without_framer
from heatproof.models.load.libraries import DownloadError, build_architecture
from heatproof.models.load.loading import build_backbone, load_model
from heatproof.models.load.processors import preprocessing_of

USER_FILE = """
import numpy as np
from PIL import Image
from small_classifiers import Small
from torch import nn

def build():
    return Small()

def unseeded():
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d(1))

def needs_arguments(classes):
    return Small(classes)

def read(path):
    return np.array(Image.open(path).resize((12, 8))).transpose(2, 0, 1) - 128.0
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture
def in_project(tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text(USER_FILE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Two real photographs, where there are any, and two drawn ones."""
    tmp_path, real = tmp_path_factory.mktemp("pictures"), os.environ.get("HEATPROOF_DATA")
    photographs = sorted(Path(real, "imagenette").rglob("*.JPEG")) if real else []
    paths = [tmp_path / "wide.png", tmp_path / "tall.png"]
    for path, size in zip(paths, [(403, 301), (150, 203)], strict=True):
        coarse = np.random.default_rng(0).integers(20, 236, (40, 40, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(path)
    return [*photographs[:1], *photographs[-1:], *paths]


def assert_same_input(preprocessing, theirs, paths, most_levels=1e-3):
    for path in paths:
        difference = preprocessing.prepare(read_image(path)) - theirs(
            Image.open(path).convert("RGB")
        )
        levels = 255 * difference.abs() * torch.tensor(preprocessing.std)[:, None, None]
        assert levels.mean() < 0.05
        assert levels.max() < most_levels


@pytest.mark.parametrize(
    "name", ["resnet18.a1_in1k", "vit_tiny_patch16_224", "convnext_tiny.in12k_ft_in1k_384"]
)
def test_timms_preprocessing(name, pictures):
    with torch.device("meta"):
        module, origin = build_architecture(name, pretrained=False)
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    assert_same_input(origin.preprocessing, theirs, pictures)


@pytest.mark.parametrize("name", ["resnet18", "resnet50.IMAGENET1K_V2", "inception_v3", "swin_t"])
def test_torchvisions_preprocessing(name, pictures):
    with torch.device("meta"):
        _, origin = build_architecture(f"torchvision:{name}", pretrained=False)
    architecture, _, tag = name.partition(".")
    theirs = torchvision.models.get_model_weights(architecture)[tag or "DEFAULT"].transforms()
    assert_same_input(origin.preprocessing, theirs, pictures)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", {}),
        ("DeiT", {}),
        ("Bit", {}),
        ("Levit", {}),
        ("MobileViT", {"size": {"shortest_edge": 288}}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
    ],
)
def test_hugging_faces_preprocessing(family, settings, pictures):
    processor = getattr(transformers, f"{family}ImageProcessor")(**settings)
    preprocessing = preprocessing_of(processor)

    def theirs(image):
        return processor(image, return_tensors="pt").pixel_values[0]

    assert_same_input(preprocessing, theirs, pictures)
    # Our own steps, for another --size. transformers rounds a few pixels otherwise than Pillow.
    ours = without_framer(preprocessing)
    assert_same_input(ours, theirs, pictures, most_levels=2.5)
    image = read_image(pictures[-1])
    mask = torch.zeros(image.shape[1:])
    mask[40:90, 50:100] = 1
    assert torch.equal(*(one.example(image).place(mask) for one in (preprocessing, ours)))


def test_imagenet_names_are_unique_and_know_their_wordnet_ids():
    imagenet = imagenet_names()
    assert len({name.casefold() for name in imagenet.names}) == 1000
    assert (imagenet.names[217], imagenet.aliases[217][0]) == ("English springer", "n02102040")
    assert imagenet.names[517] == "crane (n03126707)"
    categories = torchvision.models.ResNet18_Weights.DEFAULT.meta["categories"]
    assert published_names(categories) == imagenet
    assert published_names(categories[::-1]).names[0] == categories[-1]
    assert published_names(["a", "b", "a"]).names == ("a (0)", "b", "a (2)")


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("test_resnet", lambda n: timm.create_model("test_resnet", num_classes=n)),
        ("torchvision:squeezenet1_1", lambda n: torchvision.models.squeezenet1_1(num_classes=n)),
    ],
)
@pytest.mark.parametrize(("count", "first"), [(1000, "tench"), (4, "0")])
def test_an_architecture_with_the_users_weights(tmp_path, name, build, count, first):
    trained, x = build(count).eval(), noise(2, 3, 64, 64)
    torch.save(trained.state_dict(), tmp_path / "w.pt")
    classifier = load_model(name, weights=tmp_path / "w.pt", size=64)
    torch.testing.assert_close(classifier.predict(x), trained(x).softmax(1))
    assert (len(classifier.classes), classifier.classes[0]) == (count, first)


def test_a_vit_trained_at_another_size(tmp_path):
    trained = timm.create_model("test_vit", img_size=64, num_classes=2).eval()
    save_file(trained.state_dict(), tmp_path / "w.safetensors")
    with pytest.raises(UsageError, match=r"pos_embed.*--size"):
        load_model("test_vit", weights=tmp_path / "w.safetensors")
    classifier, x = (
        load_model("test_vit", weights=tmp_path / "w.safetensors", size=64),
        noise(1, 3, 64, 64),
    )
    torch.testing.assert_close(classifier.predict(x), trained(x).softmax(1))


def test_a_hugging_face_folder(tmp_path):
    trained, x = ARCHITECTURES["hf_vit"].build(), noise(2, 3, 64, 64)
    trained.config.id2label = dict(enumerate("jihgfedcba"))
    trained.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 64, "width": 64}).save_pretrained(tmp_path)
    for name in (tmp_path, f"hf:{tmp_path}"):
        classifier = load_model(name)
        assert (classifier.classes, classifier.size) == (list("jihgfedcba"), (64, 64))
        torch.testing.assert_close(classifier.predict(x), trained(x).logits.softmax(1))


def test_hugging_face_folders_that_hold_no_classifier(tmp_path):
    backbone = ARCHITECTURES["hf_resnet"].build().resnet
    backbone.save_pretrained(tmp_path)
    with pytest.raises(UsageError, match=r"no weights for classifier.*random"):
        load_model(tmp_path)
    backbone.config.architectures = ["DetrForObjectDetection"]
    backbone.config.save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="is a detection model"):
        load_model(tmp_path)


def test_a_factory_with_weights_and_a_transform_is_rebuilt_from_its_recipe(in_project, monkeypatch):
    trained = Small(classes=2, seed=1)
    torch.save(trained.state_dict(), "w.pt")
    Image.new("RGB", (30, 20), (138, 128, 0)).save("a.png")
    classifier = load_model("net.py:build", weights="w.pt", classes="a,b", transform="net.py:read")
    recipe = pickle.dumps(details(classifier).recipe)
    monkeypatch.chdir(in_project.parent)
    x = torch.tensor([10.0, 0, -128]).view(1, 3, 1, 1).expand(1, 3, 8, 12)
    for loaded in (classifier, pickle.loads(recipe)()):
        assert (loaded.classes, loaded.size) == (["a", "b"], (8, 12))
        assert torch.equal(loaded.prepare([in_project / "a.png"]), x)
        torch.testing.assert_close(loaded.predict(x), trained(x).softmax(1))
    assert details(classifier).recipe is not None
    classifier.module.load_state_dict(Small(classes=2).state_dict())
    assert details(classifier).recipe is None


def test_an_edited_transform_is_another_preprocessing(in_project):
    def described():
        classifier = load_model("net.py:build", transform="net.py:read")
        return details(classifier).preprocessing.to_dict()

    before = described()
    assert described() == before
    (in_project / "net.py").write_text(USER_FILE.replace("128.0", "127.0"))
    assert described() != before


def test_a_factory_gives_the_same_model_every_time(in_project):
    first = load_model("net.py:unseeded")
    torch.rand(1)
    before = torch.get_rng_state()
    assert fingerprint(load_model("net.py:unseeded")) == fingerprint(first)
    assert torch.equal(torch.get_rng_state(), before)


def test_weights_that_cannot_be_fetched_are_never_replaced_by_random_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with pytest.raises(DownloadError, match=r"cannot fetch.*no network.*--weights"):
        load_model("torchvision:squeezenet1_1")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet1_8", "nearest are resnet18"),
        ("resnet18.a1_in1", "nearest are resnet18.a1_in1k"),
        ("alexnet", "torchvision:alexnet"),
        ("microsoft/resnet-50", "hf:microsoft/resnet-50"),
        ("", "unknown model"),
        ("vit_small_patch14_dinov2", "no class scores"),
        ("resnet200.untrained", "no weights"),
        ("torchvision:vgg_16", "nearest are vgg16"),
        ("torchvision:vgg16.v9", "IMAGENET1K_V1"),
        ("torchvision:fcn_resnet50", "segmentation"),
        ("torchvision:ssd300_vgg16", "detection"),
        ("best.pth", "give it as --weights"),
        ("net.py", "net.py:FUNCTION"),
        ("net.py:biuld", "nearest are: build"),
        ("net.py:needs_arguments", "no arguments"),
        ("absent.py:build", "cannot read"),
        ("./runs/absent", "no folder"),
    ],
)
def test_a_wrong_name_gets_its_remedy(in_project, name, message):
    with pytest.raises(UsageError, match=message):
        load_model(name)


@pytest.mark.parametrize("name", ["test_vit", "torchvision:squeezenet1_1", "torchvision:googlenet"])
def test_a_backbone_trains_at_the_size_and_classes_asked_for(name):
    module, preprocessing = build_backbone(name, classes=3, size=(64, 64), pretrained=False)
    assert module.train()(noise(2, 3, 64, 64)).shape == (2, 3)
    assert preprocessing.size == (64, 64)
