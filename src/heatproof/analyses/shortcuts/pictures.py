"""The pictures that a run keeps of a finding. They are flat, whatever the input is."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cue import Cue, Scan, is_picture
from heatproof.analyses.shortcuts.cues.marks import ink
from heatproof.analyses.shortcuts.swaps import Swap, on_mean_colour
from heatproof.analyses.shortcuts.testing import Tested
from heatproof.evidence.indexing import Loader
from heatproof.pictures import shrink
from heatproof.spatial import gaussian, grown
from heatproof.views import View

SIDE = 224
# For three planes.
_SIDE_OF_A_VOLUME = 320
_PATIENTS, _PATCHES, _PATCH_SIDE = 5, 12, 96
_GREY = 128


def side_of(view: View) -> int:
    return SIDE if view.is_flat else _SIDE_OF_A_VOLUME


def tile(
    loader: Loader, view: View, x: Tensor, side: int | None = None, channel: int = 0
) -> np.ndarray:
    """Of channels that are no colours, one is shown."""
    x = x[[channel]] if channel else x
    return shrink(view.picture(loader.preprocessing.display(x)), side or side_of(view))


def stacked(pictures: Sequence[np.ndarray], ground: int = 0) -> np.ndarray:
    """Pictures or maps in one array, each centred on `ground` if their sizes differ."""
    largest = np.max([picture.shape for picture in pictures], axis=0)
    spares = (largest - picture.shape for picture in pictures)
    return np.stack(
        [
            np.pad(picture, np.c_[spare // 2, spare - spare // 2], constant_values=ground)
            for picture, spare in zip(pictures, spares, strict=True)
        ]
    )


def typical_swap(results: pd.DataFrame) -> int:
    """The one nearest the mean effect, not the most striking one."""
    gaps = results["with_cue"] - results["control"]
    return int((gaps - gaps.mean()).abs().idxmin())


def pictures_of(cohort: Cohort, one: Tested) -> dict[str, np.ndarray]:
    """Some carriers and receivers; and one as it is, with the cue and with the control."""
    typical = typical_swap(one.results)
    swap, result = one.swaps[typical](), one.results.loc[typical]
    receiver = cohort.scan(swap.name)
    images = [receiver.load(), *swap.images(receiver.load())]
    view, channel = case_view(cohort, one, swap)
    cue, groups = one.candidate.cue, one.candidate.groups

    def picture(view: View, image: Tensor) -> np.ndarray:
        return tile(cohort.bench.loader, view, cohort.scale.input(image), channel=channel)

    carriers = groups.carriers[:_PATIENTS]
    views = [_view(cohort, scan, _middle(cue, scan)) for scan in carriers]
    others = groups.receivers[:_PATIENTS]
    arrays = {
        "case": np.stack([picture(view, image) for image in images]),
        "probabilities": np.array(
            [
                *cohort.chances([swap.name], one.candidate.target),
                result["with_cue"],
                result["control"],
            ]
        ),
        # As they were, not as the test saw them with other cues taken out.
        "carriers": stacked(
            [picture(own, s.first.load()) for own, s in zip(views, carriers, strict=True)]
        ),
        "others": stacked([picture(_view(cohort, s), s.first.load()) for s in others]),
    }
    if cue.outlined:
        arrays["outlines"] = stacked(list(map(_outline, views, map(cue.region, carriers))))
    return arrays


def case_view(cohort: Cohort, one: Tested, swap: Swap) -> tuple[View, int]:
    """Through the mark that a volume was given, and the channel that shows it best."""
    with_cue, control = swap.images(cohort.scan(swap.name).load())
    if not one.candidate.cue.outlined or is_picture(with_cue.shape):
        return cohort.bench.loader.view(swap.receiver, with_cue), 0
    region = (with_cue != control).any(0)
    strengths = [ink(channel[None], region) for channel in with_cue]
    channel = int(np.argmax([float(strength.square().sum()) for strength in strengths]))
    return cohort.bench.loader.view(swap.receiver, with_cue, _smoothed(strengths[channel])), channel


def _middle(cue: Cue, carrier: Scan) -> Tensor | None:
    """Where a carrier's mark shows best."""
    if not cue.outlined or len(carrier.size) == 2:
        return None
    region = cue.region(carrier)
    return _smoothed(ink(carrier.load(), region)) * region


def _smoothed(strength: Tensor) -> Tensor:
    return gaussian(strength**2, 0.7, strength.ndim)


def _view(cohort: Cohort, scan: Scan, focus: Tensor | None = None) -> View:
    file, x = cohort.file_of(scan), scan.first.load()
    return (
        View.plain(scan.size, focus) if file is None else cohort.bench.loader.view(file, x, focus)
    )


def _outline(view: View, region: Tensor) -> np.ndarray:
    laid = torch.from_numpy(view.map(region) > 0.5)
    inside, outside = (1, 2) if view.is_flat else (2, 4)
    line = (grown(laid, outside) & ~grown(laid, inside)).byte().numpy() * 255
    return shrink(line, side_of(view)) > 60


def patch_and_control(cohort: Cohort, one: Tested, swap: Swap) -> list[np.ndarray]:
    """What a swap pastes, and the random patch that it is held against."""
    donor = next(scan for scan in one.candidate.groups.carriers if scan.name == swap.donor)
    box = Box.around(one.candidate.cue.region(donor))
    after, control = swap.images(cohort.scan(swap.name).load())
    view = View.plain(box.size, _smoothed(box.cut(after - control).abs().sum(0)))
    side = _PATCH_SIDE if view.is_flat else 2 * _PATCH_SIDE
    cuts = (box.cut(cohort.scale.input(image)) for image in (after, control))
    return [tile(cohort.bench.loader, view, cut, side) for cut in cuts]


def patch_pictures(cohort: Cohort, one: Tested, shown: pd.DataFrame) -> dict[str, np.ndarray]:
    """`shown` has one swap of each patch, with its probabilities; the first is the typical one."""
    loader, swaps = cohort.bench.loader, [one.swaps[place]() for place in shown.index[:_PATCHES]]
    patches = [patch_and_control(cohort, one, swap)[0] for swap in swaps]
    swap, image = swaps[0], cohort.scan(swaps[0].name).load()
    view, channel = case_view(cohort, one, swap)
    alone = on_mean_colour(cohort, swap).images(image)[0]
    case = {"alone": alone, "before": image, "after": swap.images(image)[0]}
    return {
        **{n: tile(loader, view, cohort.scale.input(x), channel=channel) for n, x in case.items()},
        "probabilities": shown[list(case)].iloc[0].to_numpy(float),
        # A user's patches differ in size.
        "patches": stacked(patches, _GREY),
    }
