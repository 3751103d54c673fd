"""Do the maps of a foundation model light an object in a corner?

python benchmarks/corners.py IMAGENETTE hf:google/siglip-base-patch16-224 [PHOTOGRAPH]
"""

import sys
from pathlib import Path

import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression

import heatproof as hp
from heatproof.models.load.backbones import open_backbone
from heatproof.models.run.with_head import features_of

CASES = 8


def classifiers(name: str, files: dict[str, list[Path]]) -> tuple[hp.Classifier, hp.Classifier]:
    """As it is by default, and read at its last block."""
    if "siglip" in name:
        model = hp.load_model(name, prompts="a photo of a {}", classes=list(files))
        return model, hp.Classifier(model.module, layer="backbone.vision_model.post_layernorm")
    backbone, origin = open_backbone(name)
    fed = hp.Classifier(torch.nn.Sequential(backbone), _origin=origin)
    with torch.no_grad():
        x = fed.prepare([file for own in files.values() for file in own[:2]])
        features = features_of(backbone, x)["pooled"]
    head = LogisticRegression().fit(features, [label for label in files for _ in range(2)])
    model = hp.load_model(name, head=head, preprocess="resize")
    return model, model


def main(data: str, name: str, photograph: str = "7") -> None:
    files = {one.name: sorted(one.iterdir()) for one in sorted(Path(data).glob("n*"))}
    pictures = []
    for at, own in enumerate(list(files.values())[:CASES]):
        row, column = divmod(at % 4, 2)
        pictures.append(Image.new("RGB", (224, 224), "grey"))
        small = Image.open(own[int(photograph)]).convert("RGB").resize((104, 104))
        pictures[-1].paste(small, (8 + 104 * column, 8 + 104 * row))
    model, at_last_block = classifiers(name, files)
    x, cases = model.prepare(pictures), torch.arange(CASES)
    for method, one in (("layercam", model), ("gradcam", at_last_block)):
        quarters = torch.nn.functional.avg_pool2d(hp.explain(one, x, method, cases), 112).flatten(1)
        shares = (quarters / quarters.sum(1, keepdim=True))[cases, cases % 4]
        print(f"{method}: mean {shares.mean():.2f}, least {shares.min():.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
