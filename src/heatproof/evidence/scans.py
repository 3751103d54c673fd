"""Pictures of images that a list of cases names, and that the model may never have seen."""

from collections.abc import Iterable

import numpy as np

from heatproof.data.images import Decoded
from heatproof.errors import ImageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.corpus import Corpus
from heatproof.pictures import encode, shrink
from heatproof.store.albums import SCANS

_SIDE = 224
# Each is read again from its file, and a page has room for no more.
_MOST = 1_000


def add_scans(findings: Findings, analysis: str, corpus: Corpus, ids: Iterable[str]) -> None:
    """Keeps the first of `ids`, as their files show them, in the analysis's album of scans."""
    kept = list(dict.fromkeys(ids))[:_MOST]

    def entry(place: int) -> dict[str, np.ndarray]:
        try:
            decoded = corpus.data.read(corpus.selection.items[kept[place]])
        except ImageError:
            return {}  # It changed during the run, which the next one will notice.
        return {"image": encode(picture_of(decoded), "JPEG")}

    if kept:
        findings.add_album(f"{analysis}_{SCANS}", analysis, kept, entry)


def picture_of(decoded: Decoded) -> np.ndarray:
    pixels = decoded.array if len(decoded.array) == 3 else decoded.array[:1]
    levels = np.moveaxis((pixels.clip(0, 1) * 255).round().astype(np.uint8), 0, -1)
    levels = levels.repeat(3 // len(pixels), axis=-1)
    if levels.ndim == 3:
        return shrink(levels, _SIDE)
    from heatproof.views import View

    spacing = decoded.space.spacing if decoded.space else None
    return View.plain(levels.shape[:-1], spacing=spacing).picture(levels)
