"""Can the model tell a class with the finding painted over?

Images go in pairs, one of the class and one of another. Both are painted in the same places, over
the finding of each. So the paint cannot tell the class, even where one has no finding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.boxes import Box
from heatproof.analyses.shortcuts.cohort import FEWEST_UNITS, Cohort, in_turn, large_classes
from heatproof.analyses.shortcuts.input_scale import InputScale
from heatproof.analyses.shortcuts.pictures import stacked, tile
from heatproof.analyses.shortcuts.relevance import AROUND_MASKS, lesion_masks
from heatproof.analyses.shortcuts.results import WithoutFinding
from heatproof.data.masks.sources import Masks
from heatproof.evidence.analysis import Findings
from heatproof.evidence.indexing import Indexed, Loader
from heatproof.evidence.predicting import PredictStage
from heatproof.models.network import Network
from heatproof.runner.stage import NOT_FINITE, Outcome, Stage
from heatproof.spatial import gaussian, grown
from heatproof.stats import Estimate, auroc, wilson

_MOST_CLASSES = 3
# The box hides this share of the findings, but takes no more than this share of the image.
_FITTING, _LARGEST = 0.9, 0.6
# An AUROC that is surely above this tells the class.
_TELLS = 0.6
_PICTURED = 5
_TOO_FEW = (
    f"painting the finding over needs {FEWEST_UNITS} images or patients of a class whose masks "
    f"leave much of the image free, and {FEWEST_UNITS} of other classes."
)

# By image, the box around its finding; None for one that has no finding.
Places = dict[str, Box | None]


@dataclass(frozen=True)
class _Painted:
    image: Indexed
    boxes: tuple[Box, ...]

    @property
    def name(self) -> str:
        return self.image.name

    def region(self, size: Sequence[int]) -> Tensor:
        return torch.stack([box.region(tuple(size)) for box in self.boxes]).any(0)


@dataclass(frozen=True)
class _PaintStage(Stage):
    loader: Loader
    scale: InputScale

    name = "shortcut-painted"

    def load(self, subject: _Painted) -> Tensor:
        image = self.scale.image(self.loader.input(subject.image))
        region = subject.region(image.shape[1:])
        # A foreign colour would drown a device's tint, and the whole image's would bring a far
        # mark to where a sound model looks.
        rim = image[:, grown(region, 1) & ~region]
        image[:, region] = rim.median(1, keepdim=True).values if rim.numel() else 0
        return self.scale.input(image)

    def compute(
        self, network: Network, subjects: list[_Painted], loaded: list[Tensor]
    ) -> list[Outcome]:
        x = torch.stack(loaded)
        with torch.no_grad():
            logits = network.in_batches(lambda at: network(x[at]), len(x), x.shape[1:])
        rows = network.decision.log_odds(torch.cat(logits).cpu())
        return [NOT_FINITE if row.isnan().any() else {"log_odds": row.numpy()} for row in rows]


def enter_without_finding(
    cohort: Cohort, masks: Masks, target: int | None, images: int, findings: Findings
) -> None:
    """For the rarest few classes that have enough masks, on `images` in all."""
    task, classes = cohort.bench.model.task, large_classes(cohort.rows)
    # More than it takes, since some will not fit the box.
    count = max(images // max(len(classes), 2) * 2, images // _MOST_CLASSES)
    places = {truth: _places(cohort, masks, truth, count) for truth in classes}
    sizes = cohort.rows["truth"].value_counts()
    targets = [t for t in classes if sum(map(bool, places[t].values())) >= FEWEST_UNITS]
    targets.sort(key=lambda truth: (truth != task.positive, sizes[truth]))
    if target is not None:
        targets = [truth for truth in targets if truth == target] or targets
    targets = targets[: 1 if len(classes) == 2 else _MOST_CLASSES]
    # Such a class may have a finding of its own, which the model then still sees.
    unmasked = [
        cohort.bench.model.classes[truth]
        for truth, own in places.items()
        if not task.seems_absent(truth) and not any(name in masks for name in own)
    ]
    tested = []
    for truth in targets:
        if result := _test(cohort, places, truth, images // (2 * len(targets)), findings):
            if unmasked and result.verdict == "not needed":
                result = replace(result, verdict="unclear", unmasked=unmasked)
            tested.append(result)
    if tested:
        findings.summary["without_finding"] = tested
    else:
        findings.omit("without_finding", _TOO_FEW)


def _places(cohort: Cohort, masks: Masks, truth: int, count: int) -> Places:
    """Where others of its class have a finding, an image without a mask is left out."""
    names = list(cohort.rows["id"][cohort.rows["truth"] == truth])
    # Those that are predicted anyway come first.
    known = set(cohort.bench.chosen)
    names.sort(key=lambda name: name not in known)
    masked = [name for name in names if name in masks][:count]
    found: Places = {
        name: Box.around(mask)
        for name in masked
        for mask in lesion_masks(cohort, [cohort.scan(name)], masks).values()
    }
    return found or dict.fromkeys(names[:count])


def one_size(findings: Sequence[Box], size: Sequence[int]) -> np.ndarray:
    """The sides of the one box, with room around the findings."""
    sides = np.quantile([box.size for box in findings], _FITTING, axis=0)
    sides = np.minimum(sides + 2 * AROUND_MASKS * np.array(size), size)
    shrunk = min(1, (_LARGEST * np.prod(size) / sides.prod()) ** (1 / len(size)))
    return np.ceil(sides * shrunk).astype(int)


def _covers(places: Places, sides: np.ndarray, size: tuple[int, ...]) -> Places:
    """The box of those `sides` over each finding that it hides."""
    covers: Places = {}
    for name, found in places.items():
        if found is None:
            covers[name] = None
        elif (sides >= found.size).all():
            start = found.start - (sides - found.size) // 2
            covers[name] = Box(found.start, tuple(sides.tolist())).moved(start, size)
    return covers


def _test(
    cohort: Cohort, places: dict[int, Places], target: int, most: int, findings: Findings
) -> WithoutFinding | None:
    bench, size = cohort.bench, cohort.bench.loader.preprocessing.spec.size
    everyone = {name: box for own in places.values() for name, box in own.items()}
    if not any(everyone.values()):
        return None
    covers = _covers(everyone, one_size([box for box in everyone.values() if box], size), size)
    names = {truth: [name for name in own if name in covers] for truth, own in places.items()}
    pairs = zip(names.pop(target), in_turn(list(names.values()), most), strict=False)
    painted = [
        _Painted(cohort.indexed(name), boxes)
        for pair in pairs
        if (boxes := tuple(filter(None, map(covers.get, pair))))
        for name in pair
    ]
    if len(painted) < 2 * FEWEST_UNITS:
        return None
    stage = _PaintStage(bench.loader, cohort.scale)
    scores = np.full((len(painted), 2), np.nan)
    runs = (
        bench.run(PredictStage(bench.loader), [one.image for one in painted], "Predicting"),
        bench.run(stage, painted, "Painting the finding over"),
    )
    for column, records in enumerate(runs):
        for place, record in records:
            scores[place, column] = record["log_odds"][target]
    whole = np.isfinite(scores).reshape(-1, 4).all(1).repeat(2)
    if whole.sum() < 2 * FEWEST_UNITS:
        return None
    is_target = np.arange(whole.sum()) % 2 == 0
    plain, without = (_auroc(column, is_target) for column in scores[whole].T)
    picture = f"without-finding-{target}"
    shown = [painted[place] for place in np.flatnonzero(whole)[: 2 * _PICTURED]]
    tiles = [_tile(stage, one) for one in shown]
    findings.pictures[picture] = {"targets": stacked(tiles[::2]), "others": stacked(tiles[1::2])}
    return WithoutFinding(
        target=bench.model.classes[target],
        images=int(whole.sum()),
        too_large=len(everyone) - len(covers),
        painted_share=float(np.mean([one.region(size).float().mean() for one in painted[::2]])),
        auroc=plain,
        auroc_painted=without,
        verdict=verdict(plain, without),
        picture=picture,
    )


def _auroc(scores: np.ndarray, is_target: np.ndarray) -> Estimate:
    area = auroc(scores, is_target)
    # A perfect ranking has no interval of DeLong's. It is as sure as so many pairs, all right.
    return wilson(area.mean, is_target.sum()) if area.mean in (0, 1) else area


def verdict(plain: Estimate, painted: Estimate) -> Literal["needed", "not needed", "unclear"]:
    """By whether the model keeps half of its lead over chance. One with no lead loses none."""
    half = (plain.mean + 0.5) / 2
    if not plain.low > _TELLS:
        return "unclear"
    if painted.low > _TELLS and painted.mean >= half:
        return "not needed"
    return "needed" if painted.high < half else "unclear"


def _tile(stage: _PaintStage, one: _Painted) -> np.ndarray:
    x = stage.load(one)
    middle = gaussian(one.boxes[0].region(tuple(x.shape[1:])).float(), 2, x.ndim - 1)
    return tile(stage.loader, stage.loader.view(one.image, x, middle), x)
