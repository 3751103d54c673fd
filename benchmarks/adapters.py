"""A LoRA adapter on a published ViT: peft's logits, and a map on an object in each corner.

    python benchmarks/adapters.py IMAGENETTE [PICTURE.png]

The adapter's weights are drawn at random. Its head is ImageNet's, cut down to ten classes.
"""

import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from PIL import Image
from torchvision.utils import save_image

import heatproof as hp

BASE = "google/vit-base-patch16-224"
CLASSES = [0, 217, 482, 491, 497, 566, 569, 571, 574, 701]
METHODS = ["gradcam", "hirescam", "layercam", "lrp"]
HALF = 112
CORNERS = [(0, 0), (0, HALF), (HALF, 0), (HALF, HALF)]


def adapted() -> peft.PeftModel:
    torch.manual_seed(0)
    base = transformers.AutoModelForImageClassification.from_pretrained(BASE)
    head = {key: value[CLASSES] for key, value in base.classifier.state_dict().items()}
    base.classifier = torch.nn.Linear(base.config.hidden_size, len(CLASSES))
    base.classifier.load_state_dict(head)
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], modules_to_save=["classifier"])
    model = peft.get_peft_model(base, config).eval()
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=0.05)
    return model


def in_corners(photos: list[Path]) -> list[Image.Image]:
    pictures = [Image.new("RGB", (2 * HALF, 2 * HALF), "gray") for _ in CORNERS]
    for picture, photo, (top, left) in zip(pictures, photos, CORNERS, strict=True):
        picture.paste(Image.open(photo).resize((HALF, HALF)), (left, top))
    return pictures


def main(data: Path, picture: str | None = None) -> None:
    folders = sorted({photo.parent for photo in data.rglob("*.JPEG")})
    targets = [1, 4, 6, 8]
    pictures = in_corners([min(folders[target].iterdir()) for target in targets])
    theirs = adapted()
    with tempfile.TemporaryDirectory() as folder:
        theirs.save_pretrained(folder)
        ours = hp.load_model(folder)
    x = ours.prepare(pictures)
    processed = transformers.AutoImageProcessor.from_pretrained(BASE)(pictures, return_tensors="pt")
    with torch.no_grad():
        logits = theirs(**processed).logits
        difference = (ours.module(x).logits - logits).abs().max()
        with theirs.disable_adapter():
            effect = (theirs(**processed).logits - logits).abs().max()
    print(f"logits differ from peft's by {difference:.1e}; the adapter moves them by {effect:.2f}")
    rows = [x / 2 + 0.5]
    print("share of each map in the object's quarter:")
    for method in METHODS:
        maps = hp.explain(ours, x, method, target=targets).clamp(min=0)
        shares = [
            heat[top : top + HALF, left : left + HALF].sum() / heat.sum()
            for heat, (top, left) in zip(maps, CORNERS, strict=True)
        ]
        print(method, *(f"{share:.2f}" for share in shares))
        rows.append((maps / maps.amax((1, 2), keepdim=True))[:, None].expand_as(x))
    if picture:
        save_image(torch.cat(rows), picture, nrow=len(x))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
