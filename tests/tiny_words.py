"""Models of images and text that need no download."""

import numpy as np
import pytest
from planted_scans import LETTER
from scipy import ndimage

from heatproof.models.load.image_text import ImageTextModel


def save_tiny(folder, family="siglip"):
    """With random weights, and a tokenizer of the Latin letters."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    letters = ["<pad>", "<unk>", *"abcdefghijklmnopqrstuvwxyz"]
    tokenizer = Tokenizer(
        models.BPE({one: at for at, one in enumerate(letters)}, [], unk_token="<unk>")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"pad_token": "<pad>", "unk_token": "<unk>"}
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    small["num_attention_heads"] = 1
    config = transformers.AutoConfig.for_model(
        family,
        text_config=small | {"vocab_size": len(letters), "max_position_embeddings": 64},
        vision_config=small | {"image_size": 16, "patch_size": 8},
    )
    processor = transformers.SiglipImageProcessor(size={"height": 16, "width": 16})
    for part in (fast, processor, transformers.AutoModel.from_config(config)):
        part.save_pretrained(folder)
    return folder


def plant_meanings(patch):
    """Whichever model is opened then knows a border, a lesion, a letter and a giraffe in planted
    scans. Returns a list that grows by each picture that is embedded."""
    seen = []

    def of_pictures(_, pictures):
        seen.extend(pictures)
        rows = []
        for grey in (picture.mean(2) / 255 for picture in pictures):
            lesion = ndimage.uniform_filter(grey, 3)[14:34, 14:34].max() - 0.5
            letter = grey[3:12, 3:9][LETTER].min()
            rows.append([5, grey[0].mean(), lesion, letter, 0, grey[20, 10]])
        return np.array(rows, np.float32)

    def of_texts(_, texts):
        words = ("border", "lesion|tumour", "letter", "giraffe")
        said = [[any(w in text for w in one.split("|")) for one in words] for text in texts]
        rows = np.array([[10, *row, len(t) / 1e4] for row, t in zip(said, texts, strict=True)])
        rows[:, 0] -= 100 * np.array(["an MRI scan" not in text for text in texts])
        return (rows * [1, 1, 1, 1, 10, 1]).astype(np.float32)

    patch.setattr(ImageTextModel, "of_pictures", of_pictures)
    patch.setattr(ImageTextModel, "of_texts", of_texts)
    return seen
