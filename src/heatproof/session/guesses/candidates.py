"""The usual ways to prepare an image, and how usual each is.

A *prior* is the natural logarithm of a candidate's odds against the commonest, before any image is
seen. The numbers are judgements, and only break ties: one telling image outweighs them.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from heatproof.data.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from heatproof.models.input_options import without_framer
from heatproof.session.guesses.sample import Sample

# 1/255, in digits that a user can type.
_ONE_LEVEL = 0.003921569
_COMMON_SIDES = (32, 64, 128, 224)
_SIDES = dict.fromkeys(_COMMON_SIDES, -0.5) | dict.fromkeys((28, 48, 96, 112, 160, 256), -1.0)
_SIDES |= dict.fromkeys((192, 299, 320, 384, 448, 512), -1.5)
_QUICK_SIDE, _LARGEST_OWN_SIDE = 256, 1024
_RARE, _UNMENTIONED = -4.0, -7.0


class Levels(NamedTuple):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    z_score: bool = False
    # Whether each number belongs to a colour, wherever that goes.
    by_colour: bool = False


# These undo the `transform_input` of Inception and GoogLeNet, for one trained without it.
_WITHOUT_RESCALING = {
    Levels(
        tuple(
            round(mean + std * (2 * m - 1), 5)
            for mean, std, m in zip(means, stds, IMAGENET_MEAN, strict=True)
        ),
        tuple(round(2 * std * s, 5) for std, s in zip(stds, IMAGENET_STD, strict=True)),
    ): -1.0
    for means, stds in ((IMAGENET_MEAN, IMAGENET_STD), ((0,) * 3, (1,) * 3), ((0.5,) * 3,) * 2)
}


class Candidate(NamedTuple):
    size: tuple[int, ...]
    levels: Levels
    mode: str
    blue_first: bool


PARTS = Candidate._fields


@dataclass(frozen=True)
class Candidates:
    """`priors` has the values of each part. `given` is what the options and defaults make."""

    base: Preprocessing
    given: Candidate
    priors: Mapping[str, Mapping[Any, float]]

    def prior(self, candidate: Candidate) -> float:
        return sum(self.priors[part][value] for part, value in zip(PARTS, candidate, strict=True))

    def has(self, candidate: Candidate) -> bool:
        return all(value in self.priors[part] for part, value in zip(PARTS, candidate, strict=True))

    def keeping(self, stated: Collection[str]) -> "Candidates":
        """Only those that agree with what the user `stated`, by the names of the options."""
        given, priors = self.given, dict(self.priors)
        parts = {"size": "size", "preprocess": "mode", "channel_order": "blue_first"}
        parts |= {"z_score": "levels"}
        for part in {parts[name] for name in stated if name in parts}:
            priors[part] = {getattr(given, part): 0}
        if numbers := {name: getattr(given.levels, name) for name in {"mean", "std"} & {*stated}}:
            plain = sorted(
                (prior, one._replace(**numbers, by_colour=False))
                for one, prior in priors["levels"].items()
                if not one.z_score
            )
            priors["levels"] = {one: prior for prior, one in plain}
        return replace(self, priors=priors)

    def starts(self) -> Iterator[Candidate]:
        """A wrong size hides the right levels, and the reverse, so a search starts from several."""
        sizes, levels = self.priors["size"], self.priors["levels"]
        for size in (size for size, prior in sizes.items() if prior >= -0.5):
            for one in (one for one, prior in levels.items() if prior >= -0.5):
                yield self.likeliest._replace(size=size, levels=one)

    @property
    def likeliest(self) -> Candidate:
        return Candidate(*(max(self.priors[p], key=self.priors[p].__getitem__) for p in PARTS))

    def beside(self, candidate: Candidate) -> Iterator[Candidate]:
        """Those with another size and framing, or other levels and colours.

        The parts of a pair can hide each other: a crop enlarges, and OpenCV gives bytes with blue
        first. Large sizes are slow to try, so they are approached step by step.
        """
        priors, reach = self.priors, max(_QUICK_SIDE, 1.5 * max(candidate.size))
        sizes = (size for size in priors["size"] if max(size) <= reach or not priors["size"][size])
        for size, mode in product(sizes, priors["mode"]):
            if size == candidate.size or priors["mode"][mode] > _RARE or mode == candidate.mode:
                yield candidate._replace(size=size, mode=mode)
        for levels, blue_first in product(priors["levels"], priors["blue_first"]):
            yield candidate._replace(levels=levels, blue_first=blue_first)

    def preprocessing(self, candidate: Candidate) -> Preprocessing:
        size, (mean, std, z_score, by_colour), mode, blue_first = candidate
        base, step = self.base, -1 if by_colour and blue_first else 1
        if base.framer is not None and (size, mode) != (base.size, base.mode):
            base = without_framer(base)
            mode = base.mode if mode == self.base.mode else mode
        levels: dict[str, Any] = {"mean": mean[::step], "std": std[::step], "z_score": z_score}
        return replace(base, size=size, mode=mode, blue_first=blue_first, **levels)


def usual_candidates(
    base: Preprocessing, sample: Sample, stated: Collection[str], rescales: bool
) -> Candidates:
    """`rescales` is torchvision's `transform_input`, which weights do not record."""
    given = Candidate(
        base.size, Levels(base.mean, base.std, base.z_score), base.mode, base.blue_first
    )
    usual: dict[str, Mapping[Any, float]] = {part: {} for part in PARTS}
    if base.transform is None:
        colours = base.channels == 3 and not base.volumes and sample.has_colours
        # Someone who spells out the rest would have mentioned a crop, or blue first.
        spelt_out = "size" in stated and ("z_score" in stated or {"mean", "std"} <= {*stated})
        usual = {
            "size": {} if base.volumes else _sizes(sample),
            "levels": _levels(base, sample) | (_WITHOUT_RESCALING if rescales else {}),
            "mode": _modes(base, spelt_out),
            "blue_first": {False: 0, True: _UNMENTIONED if spelt_out else -3.2} if colours else {},
        }
    priors = {part: {value: 0.0, **usual[part]} for part, value in zip(PARTS, given, strict=True)}
    priors["size"][given.size] = priors["levels"][given.levels] = 0
    return Candidates(base, given, priors)


def _sizes(sample: Sample) -> dict[tuple[int, ...], float]:
    sizes: dict[tuple[int, ...], float] = {(side, side): prior for side, prior in _SIDES.items()}
    if (own := sample.common_shape) and max(own) <= _LARGEST_OWN_SIDE:
        sizes[own] = 0
        # Small images that all have one size are seldom enlarged, but for a pretrained network.
        sizes |= {size: -3.0 for size in sizes if min(size) > max(own) and size != (224, 224)}
    return sizes


def _levels(base: Preprocessing, sample: Sample) -> dict[Levels, float]:
    each_image = Levels(base.mean, base.std, z_score=True)
    levels = {
        Levels(*sample.levels(), by_colour=True): -1.5,
        Levels((0,), (1,)): 0,
        Levels((0.5,), (0.5,)): -0.5,
        Levels((0,), (_ONE_LEVEL,)): -2,
        each_image: -0.5 if base.volumes else -2,
    }
    if base.volumes:
        return levels
    if base.channels == 3:
        caffe = Levels(IMAGENET_MEAN, (_ONE_LEVEL,), by_colour=True)
        return levels | {Levels(IMAGENET_MEAN, IMAGENET_STD): 0, caffe: _RARE}
    # ImageNet's in grey, and TorchXRayVision's -1024 to 1024.
    return levels | {Levels((0.449,), (0.226,)): 0, Levels((0.5,), (0.000488281,)): _RARE}


def _modes(base: Preprocessing, spelt_out: bool) -> dict[str, float]:
    """A tie goes to the plain resize, which hides no part of an image from the audit."""
    if base.volumes:
        return {} if base.spacing else {"resize": 0, "crop": _UNMENTIONED}
    if (nearest := without_framer(base).mode) in ("resize", "pad"):
        # A library's own plain resize stands for ours.
        stretch = base.mode if nearest == "resize" else "resize"
        return {stretch: 0, "crop": _UNMENTIONED if spelt_out else -2, "pad": 2 * _RARE}
    return {"resize": 0, base.mode: -0.5, "pad": 2 * _RARE}
