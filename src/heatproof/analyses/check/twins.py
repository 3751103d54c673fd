"""Some of the leaked images, each beside the training image that it is tied to."""

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from heatproof.data.images import Decoded
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.corpus import Corpus
from heatproof.views import View

_PAIRS = 9
_SIDE = 224
# The column that a leak of each kind shares with its twin.
_SHARED = {"exact": "pixel_hash", "near": "copy_set", "group": "group"}


def picture_twins(corpus: Corpus, leaks: pd.Series, findings: Findings) -> None:
    """`leaks` has the kind of each row of the index. Kinds, and then classes, take turns."""
    index = corpus.index.reset_index(drop=True)
    leaked, training = (
        index.assign(kind=leaks).dropna(subset="kind"),
        index[index["split"] == "train"],
    )
    for by in ("label", "kind"):
        turns = leaked.groupby(by, dropna=False).cumcount().to_numpy()
        leaked = leaked.iloc[np.argsort(turns, kind="stable")]
    items = corpus.selection.items
    rows: list[tuple[str, ...]] = []
    for row in leaked.head(_PAIRS).to_dict("records"):
        shared = _SHARED[row["kind"]]
        twin = training[training[shared] == row[shared]].iloc[0]
        try:
            image, other = (_picture(corpus.data.read(items[one["id"]])) for one in (row, twin))
        except ImageError:
            continue  # It changed during the run, which the next one will notice.
        name = f"twins-{len(rows)}"
        findings.pictures[name] = {"image": image, "twin": other}
        rows.append((row["id"], row["label"], twin["id"], twin["label"], row["kind"], name))
    if rows:
        columns = ["id", "label", "twin", "twin_label", "kind", "picture"]
        findings.tables["twins"] = pd.DataFrame(rows, columns=columns)


def _picture(decoded: Decoded) -> np.ndarray:
    """Centred on a black square, so that two of any shapes can stand side by side."""
    pixels = decoded.pixels if decoded.pixels.shape[:1] == (3,) else decoded.pixels[:1]
    pixels = (pixels.clamp(0, 1) * 255).round().byte().movedim(0, -1)
    levels = pixels.expand(*pixels.shape[:-1], 3).contiguous().numpy()
    view = View.plain(levels.shape[:-1], spacing=decoded.space.spacing if decoded.space else None)
    picture = Image.fromarray(levels if view.is_flat else view.picture(levels))
    return np.asarray(ImageOps.pad(picture, (_SIDE, _SIDE)))
