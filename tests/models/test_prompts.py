"""SigLIP and CLIP as classifiers."""

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_words import save_tiny

import heatproof as hp
from heatproof.errors import UsageError
from heatproof.models.classifier import details, fingerprint
from heatproof.session.model_set import ModelSet
from heatproof.session.request import Request

transformers = pytest.importorskip("transformers")
PICTURES = [
    Image.fromarray(np.random.default_rng(side).integers(0, 255, (side, 30, 3), np.uint8))
    for side in (20, 41)
]


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("siglip"))


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_logits_are_the_librarys(tmp_path, family):
    save_tiny(tmp_path, family)
    whole = transformers.AutoModel.from_pretrained(tmp_path)
    whole.config.text_config.eos_token_id = 0
    whole.logit_scale.data.fill_(3)
    getattr(whole, "logit_bias", torch.zeros(1)).data.fill_(-7)
    whole.save_pretrained(tmp_path)
    whole = transformers.AutoModel.from_pretrained(tmp_path)
    texts = ["a photo of a tench", "a photo of a golf ball", "a photo of a cat"]
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    ids = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt")["input_ids"]
    x = transformers.AutoImageProcessor.from_pretrained(tmp_path)(PICTURES, return_tensors="pt")
    theirs = whole(input_ids=ids, **x).logits_per_image
    assert theirs.std(1).min() > 0.01

    model = hp.load_model(tmp_path, prompts="a photo of a {}", classes="n01440764,golf_ball,cat")
    torch.testing.assert_close(model.module(model.prepare(PICTURES)), theirs, atol=1e-4, rtol=0)
    assert model.classes == ["n01440764", "golf_ball", "cat"]
    assert fingerprint(details(model).recipe()) == fingerprint(model)


def test_the_data_names_the_classes(siglip, tmp_path):
    for name, picture in zip(["dog", "cat"], PICTURES, strict=True):
        (tmp_path / name).mkdir()
        picture.save(tmp_path / name / "one.png")
    [model] = ModelSet.of(siglip, Request.of({"prompts": "a {}"}), tmp_path).models
    assert model.classes == ["cat", "dog"]
    assert fingerprint(model) == fingerprint(
        hp.load_model(siglip, prompts="a {}", classes="cat,dog")
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "a model of images and text.*--prompts"),
        ({"prompts": "a photo"}, "with {} for the class"),
        ({"prompts": "a {}"}, "give --classes"),
        ({"prompts": "a {}", "classes": "0,1"}, "are numbers"),
        ({"prompts": "a long one " * 9 + "{}", "classes": "a,b"}, "write a short prompt"),
        ({"prompts": "a {}", "classes": "a,b", "head": torch.nn.Linear(8, 2)}, "not both"),
    ],
)
def test_refusals_name_what_is_missing(siglip, options, cause):
    with pytest.raises(UsageError, match=cause):
        hp.load_model(siglip, **options)


def test_other_models_take_no_prompts():
    with pytest.raises(UsageError, match="SigLIP or a CLIP"):
        hp.load_model("resnet18", prompts="a {}", classes="a,b")
