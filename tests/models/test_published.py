"""Folders and names that come with their own preprocessing, against their libraries."""

import json

import cloudpickle
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import save_file
from small_classifiers import noise

from heatproof.data.images import read_image
from heatproof.errors import ImageError, UsageError
from heatproof.models.classifier import details
from heatproof.models.load.loading import load_model
from heatproof.runner.keys import Keys
from heatproof.session.guesses.checking import _against_published

SQUARE = {"height": 64, "width": 64}
OWN_SIZES = {
    "shortest edge": ("Bit", {"size": {"shortest_edge": 64}, "do_center_crop": False}),
    "multiple of 32": ("TextNet", {"size": {"shortest_edge": 64}}),
    "longest edge": ("ViT", {"size": {"max_height": 64, "max_width": 64}}),
    "no resize": ("ViT", {"do_resize": False}),
}
PADDED = {"size": {"max_height": 64, "max_width": 64}, "do_pad": True, "pad_size": SQUARE}
ONE_SIZE = {
    "padded": ("ViT", PADDED),
    "crop only": ("Bit", {"do_resize": False, "crop_size": SQUARE}),
    "crop beyond the image": ("MobileViT", {"size": {"shortest_edge": 48}, "crop_size": SQUARE}),
    "crop_pct": ("PoolFormer", {"size": {"shortest_edge": 64}, "crop_size": SQUARE}),
    "oblong crop": (
        "Bit",
        {"size": {"shortest_edge": 80}, "crop_size": {"height": 48, "width": 72}},
    ),
    "lanczos": ("ViT", {"size": SQUARE, "resample": 1}),
    "nearest": ("ViT", {"size": SQUARE, "resample": 0}),
    "raw levels": ("ViT", {"size": SQUARE, "do_rescale": False, "do_normalize": False}),
    "not normalised": ("ViT", {"size": SQUARE, "do_normalize": False}),
    "offset": ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "rescale_factor": 2 / 255}),
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, size in enumerate([(203, 131), (90, 177), (57, 57)]):
        coarse = np.random.default_rng(number).integers(0, 256, (30, 30, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize(size).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


def with_processor(folder, family, settings):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    processor = getattr(transformers, f"{family}ImageProcessor")(**settings)
    processor.save_pretrained(folder)
    return lambda path: processor(Image.open(path), return_tensors="pt").pixel_values.float()


@pytest.mark.parametrize("name", OWN_SIZES | ONE_SIZE)
def test_a_processors_own_tensor(tmp_path, photos, name):
    theirs = with_processor(tmp_path, *(OWN_SIZES | ONE_SIZE)[name])
    model = load_model(tmp_path)
    for path in photos:
        torch.testing.assert_close(model.prepare(path), theirs(path), atol=1e-4, rtol=1e-5)
    assert any("its own size" in note for note in details(model).notes) == (name in OWN_SIZES)


def test_a_run_takes_the_centre_of_an_image_that_has_its_own_size(tmp_path, photos):
    theirs = with_processor(tmp_path, *OWN_SIZES["shortest edge"])(photos[0])[0]
    assert theirs.shape == (3, 64, 99)

    def in_a_run(**options):
        preprocessing = details(load_model(tmp_path, **options)).preprocessing
        return preprocessing.example(read_image(photos[0])).x

    torch.testing.assert_close(in_a_run(), theirs[..., 17:81], atol=0.04, rtol=0)
    torch.testing.assert_close(in_a_run(size="64x99"), theirs)
    assert load_model(tmp_path, size=32).prepare(photos).shape == (3, 3, 32, 32)
    assert load_model(tmp_path, preprocess="resize").prepare(photos).shape == (3, 3, 64, 64)


def test_a_processor_in_use_takes_masks_keeps_its_key_and_travels(tmp_path):
    with_processor(tmp_path, "ViT", PADDED)
    first, second = (details(load_model(tmp_path)).preprocessing for _ in range(2))
    image, expected = torch.zeros(1, 64, 128), torch.zeros(64, 64, dtype=torch.bool)
    image[0, 8:40, 80:120] = expected[4:20, 40:60] = 1
    for preprocessing in (first, cloudpickle.loads(cloudpickle.dumps(first))):
        assert torch.equal(preprocessing.example(image).place(image[0]), expected)
    assert Keys("").describe(first) == Keys("").describe(second)
    assert json.dumps(first.to_dict()) == json.dumps(second.to_dict())


@pytest.mark.parametrize(("given", "differs"), [({"preprocess": "resize"}, 0), ({"size": 32}, 1)])
def test_restating_a_processor_overrides_nothing_and_keeps_an_images_depth(
    tmp_path, given, differs
):
    with_processor(tmp_path, "ViT", {"size": SQUARE})
    known = details(load_model(tmp_path, **given))
    assert bool(_against_published(known.preprocessing, known.published)) == differs
    image = torch.rand(3, *known.preprocessing.size)
    torch.testing.assert_close(known.preprocessing.frame(image), image)


def test_a_thin_strip_is_refused_before_a_processor_enlarges_it(tmp_path):
    with_processor(tmp_path, *ONE_SIZE["crop_pct"])
    strip = torch.zeros(1, 2, 20_000)
    with pytest.raises(ImageError, match="--preprocess"):
        load_model(tmp_path).prepare(strip)
    assert load_model(tmp_path, preprocess="crop").prepare(strip).shape == (1, 3, 64, 64)


def test_a_processor_that_gives_no_image_is_refused_unless_a_transform_replaces_it(tmp_path):
    with_processor(tmp_path, "Siglip2", {})
    with pytest.raises(UsageError, match=r"Siglip2ImageProcessor.*one plain image.*--transform"):
        load_model(tmp_path)
    assert load_model(tmp_path, transform=lambda path: torch.ones(3, 8, 8)).size == (8, 8)


def timm_folder(folder, labels=("a", "b", "c"), classes=3, **published):
    trained = timm.create_model("test_resnet", num_classes=classes).eval()
    settings = {"input_size": (3, 48, 48), "mean": (0.2, 0.3, 0.4), "crop_pct": 0.8, **published}
    description = {
        "architecture": "test_resnet",
        "num_classes": classes,
        "label_names": labels,
        "pretrained_cfg": {**trained.pretrained_cfg, **settings},
    }
    (folder / "config.json").write_text(json.dumps(description))
    save_file(trained.state_dict(), folder / "model.safetensors")
    config = timm.data.resolve_data_config(description["pretrained_cfg"])
    return trained, timm.data.create_transform(**config)


@pytest.mark.parametrize(
    "published",
    [
        {},
        {"crop_mode": "squash"},
        {"crop_mode": "border"},
        {"interpolation": "lanczos"},
        {"input_size": (3, 40, 56)},
    ],
)
def test_a_timm_folders_own_preprocessing(tmp_path, photos, published):
    trained, theirs = timm_folder(tmp_path, **published)
    model, expected = load_model(tmp_path), torch.stack([theirs(Image.open(p)) for p in photos])
    torch.testing.assert_close(model.prepare(photos), expected)
    torch.testing.assert_close(model.predict(expected), trained(expected).softmax(1))
    assert model.classes == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ({2: "c", 0: "a", 1: "b"}, ["a", "b", "c"]),
        ({"c": 2, "a": 0, "b": 1}, ["a", "b", "c"]),
        ({0: "a", 2: "c"}, ["a", "1", "c"]),
    ],
)
def test_label_names_as_a_dict(tmp_path, labels, classes):
    timm_folder(tmp_path, labels)
    assert load_model(f"local-dir:{tmp_path}").classes == classes


def test_a_timm_model_that_transformers_saved(tmp_path, photos):
    _, theirs = timm_folder(tmp_path)
    wrapped = transformers.AutoModelForImageClassification.from_pretrained(tmp_path)
    wrapped.save_pretrained(tmp_path / "again")
    x = theirs(Image.open(photos[0]))[None]
    for weights in (None, tmp_path / "again/model.safetensors"):
        model = load_model(tmp_path / "again", weights=weights)
        torch.testing.assert_close(model.prepare(photos[0]), x)
        torch.testing.assert_close(model.predict(x), wrapped(x).logits.softmax(1))
        assert model.classes == ["a", "b", "c"]
    assert load_model(tmp_path, layer="timm_model.layer2").layer == "layer2"


def test_a_timm_folder_with_no_head(tmp_path):
    timm_folder(tmp_path, None, 0)
    with pytest.raises(UsageError, match="no class scores"):
        load_model(tmp_path)


TINY = {"image_size": 32, "patch_size": 8, "hidden_size": 12, "num_hidden_layers": 2}
TINY |= {"num_attention_heads": 2, "initializer_range": 0.5}
SWIN = {"image_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", TINY),
        ("DeiT", TINY),
        ("Beit", TINY | {"use_relative_position_bias": True}),
        ("Dinov2", TINY | {"use_swiglu_ffn": True}),
        ("Swin", SWIN),
    ],
)
def test_a_hugging_face_models_own_file_as_weights(tmp_path, family, settings):
    torch.manual_seed(1)
    config = getattr(transformers, f"{family}Config")(num_labels=3, **settings)
    trained = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    trained.save_pretrained(tmp_path)
    torch.save(trained.state_dict(), tmp_path / "present.pt")
    x = noise(2, 3, 32, 32)
    for name in ("model.safetensors", "present.pt"):
        module = load_model(tmp_path, weights=tmp_path / name).module
        torch.testing.assert_close(module(x).logits, trained(x).logits)


def test_transform_input_is_stated_and_a_factory_changes_it(tmp_path):
    options = {"num_classes": 2, "init_weights": False}
    trained = torchvision.models.googlenet(**options)
    torch.save(trained.state_dict(), tmp_path / "w.pt")
    (tmp_path / "net.py").write_text(
        f"from torchvision import models\nbuild = lambda: models.googlenet(**{options})"
    )
    assumed = load_model("torchvision:googlenet", weights=tmp_path / "w.pt")
    assert assumed.module.transform_input
    assert any("transform_input" in note and "factory" in note for note in details(assumed).notes)
    changed = load_model(f"{tmp_path}/net.py:build", weights=tmp_path / "w.pt")
    assert not changed.module.transform_input
