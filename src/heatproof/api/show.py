"""`show`: from a model and some files to a figure of their heatmaps."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from heatproof.data.labels.classes import match_classes
from heatproof.errors import UsageError
from heatproof.evidence.viewing import scan_of, view_of
from heatproof.flags import several
from heatproof.methods.custom import MapFunction
from heatproof.methods.explaining import explain
from heatproof.methods.protocol import scale_signed
from heatproof.methods.registry import default_method, get_method
from heatproof.models.classifier import details, fitted_to
from heatproof.models.load.loading import as_classifier
from heatproof.models.network import open_network
from heatproof.models.options import Hardware
from heatproof.models.pixels import listed_images, read_input
from heatproof.models.run.extra_inputs import as_extra
from heatproof.pictures import display_map, display_signed
from heatproof.report.blocks import Tile
from heatproof.report.references import method_name
from heatproof.report.tiles import gallery_figure
from heatproof.report.words import clipped, precise, significant
from heatproof.views import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_IMAGES = 50
_MAP_SIDE = 320


def show(
    model: Any,
    paths: Any,
    method: str | MapFunction | Sequence[str | MapFunction] | None = None,
    target: str | int | None = None,
    *,
    extra: Any = None,
    seed: int = 0,
    device: str | None = None,
) -> "Figure":
    """A Matplotlib figure with a row for each image: the image, and then each method's map.

    A volume is shown as three planes through the peak of the first method's map.

    Args:
        model: a `Classifier`, a bare module, or a name that `load_model` takes.
        paths: one image or a list of up to 50, each as `Classifier.prepare` takes it.
        method: a name or a function, as `explain` takes it, or a list of them; by default
            that of `explain`.
        target: the class to explain, by name or index; by default each image's predicted one.

    Example:
        >>> model = hp.load_model("net.py:build", weights="best.pt", size=32)
        >>> figure = hp.show(model, ["scans/glioma/0.png"], method=["gradcam", "layercam"])
        >>> len(figure.axes)
        3
    """
    classifier, methods = as_classifier(model), several(method)
    preprocessing = details(classifier).preprocessing
    images = listed_images(paths, preprocessing)
    count = 1 if method is None else len(methods)
    if not count or not 0 < len(images) <= _MOST_IMAGES:
        raise UsageError(
            f"a figure takes at least one method and 1 to {_MOST_IMAGES} images, and these are "
            f"{count} and {len(images):,}. For a whole folder, use `heatproof explain`."
        )
    read = [read_input(one, preprocessing) for one in images]
    examples = [preprocessing.example(*one) for one in read]
    x = torch.stack([example.x for example in examples])
    probabilities = classifier.predict(x, extra=extra)
    classes = classifier.classes or [str(index) for index in range(probabilities.shape[1])]
    kind = details(classifier).kind
    asked = probabilities.argmax(1)
    if target is not None and kind != "classes":
        raise UsageError(
            "a map of a grade or a number explains no one class; leave the target out."
        )
    if target is not None:
        asked[:] = match_classes([str(target)], classes, details(classifier).aliases)[str(target)]
    if method is None:
        fitted = fitted_to(classifier, x, as_extra(extra, len(x)))
        with open_network(fitted, Hardware(device=str(device or "auto")), x[:1]) as network:
            methods = [default_method(network).name]
    options = {"extra": extra, "seed": seed, "device": device}
    maps = [
        explain(classifier, x, one, asked if kind == "classes" else None, **options)
        for one in methods
    ]
    tiles = []
    for row, (pixels, _, space) in enumerate(read):
        focus = maps[0][row].abs() if kind == "number" else maps[0][row]
        view = view_of(examples[row], pixels, space, focus=focus)
        picture = scan_of(preprocessing, examples[row], pixels, view)
        chance, predicted = probabilities[row].max(0)
        called = f"{clipped(classes[predicted], 20)} ({precise(float(chance), 2)})"
        if kind == "number":
            called = f"{clipped(classes[0], 16)} {significant(float(chance))}"
        explained = "the expected grade" if kind == "grades" else classes[asked[row]]
        tiles.append(Tile(f"{_name(images[row], row)}\n{called}", picture))
        tiles += [
            _overlay(get_method(one).name, explained, picture, view, own[row], kind == "number")
            for one, own in zip(methods, maps, strict=True)
        ]
    return gallery_figure(tiles, 1 + len(methods))


def _name(image: Any, row: int) -> str:
    return Path(image).name if isinstance(image, str | Path) else f"Image {row + 1}"


def _overlay(
    method: str, target: str, picture: np.ndarray, view: View, raw: Tensor, signed: bool
) -> Tile:
    if signed:
        peak = float(raw.abs().max())
        heatmap = display_signed(view.map(scale_signed(raw, raw.ndim)), _MAP_SIDE)
    else:
        # A volume's planes keep the scale of the whole map, whose peak they may miss.
        peak = max(0.0, float(raw.max()))
        heatmap = display_map(view.map(raw), _MAP_SIDE, None if view.is_flat else peak)
    caption = f"{method_name(method)}{'' if peak else ' (empty)'}\nfor {target}"
    return Tile(caption, picture, heatmap)
