"""What an audit is asked to compute. Each field is a keyword of `audit` and a flag."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any

from heatproof.analyses.stability.rules import check_rule
from heatproof.analyses.stability.sampling import check_sampling
from heatproof.errors import UsageError
from heatproof.methods.protocol import Method
from heatproof.methods.registry import METHOD_NAMES, get_method

PRESETS = ("quick", "full")
# What a whole audit rates. LIME and exact Score-CAM take minutes a mosaic, so they must be named.
_QUICK_RATED = ("gradcam", "gradcam++", "layercam", "lrp", "smoothgrad")
_RATED = {"quick": _QUICK_RATED, "full": (*_QUICK_RATED, "hirescam", "intgrad", "scorecam-fast")}


@dataclass(frozen=True)
class Settings:
    """`method`, `dropout`, `rule` and `negative_class` take one value or several."""

    only: tuple[str, ...] = ()
    preset: str = ""
    split: str | None = None
    limit: int | None = None
    seed: int = 0
    method: tuple[Method, ...] = ()
    target: str | int | None = None
    dropout: tuple[float | str, ...] = (0.001,)
    passes: int = 10
    rule: tuple[str, ...] = ("rep",)
    discard_dissent: bool = False
    npz: bool = False
    mosaics_per_class: int | None = None
    slow_mosaics: int | None = None
    negative_class: tuple[str, ...] = ()
    save_mosaics: bool = False
    masks: str | Path | None = None
    patches: str | Path | None = None
    predictions: str | Path | None = None

    def __post_init__(self) -> None:
        tidy = {
            "only": distinct(self.only),
            "preset": self.preset or ("full" if self.only else "quick"),
            "method": _distinct_methods(get_method(method) for method in several(self.method)),
            "dropout": distinct([_rate(rate, self.passes) for rate in several(self.dropout)]),
            "rule": distinct([check_rule(rule) for rule in several(self.rule)]),
            "negative_class": distinct([str(name) for name in several(self.negative_class)]),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        if self.preset not in PRESETS:
            raise UsageError(f"unknown preset {self.preset!r}; use {' or '.join(PRESETS)}.")
        if not self.dropout or not self.rule:
            raise UsageError("dropout and rule each need at least one value.")
        for name in ("limit", "mosaics_per_class", "slow_mosaics"):
            require_count(name, getattr(self, name))
        if not isinstance(self.seed, Integral):
            raise UsageError(f"the seed is {self.seed!r}; give a whole number.")

    @property
    def methods(self) -> tuple[Method, ...]:
        """What the analyses draw their maps with."""
        return self.method or (get_method("gradcam"),)

    @property
    def rated_methods(self) -> tuple[Method, ...]:
        named = self.method or self.only
        return self.methods if named else tuple(map(get_method, _RATED[self.preset]))

    @property
    def unrated_methods(self) -> list[str]:
        """Those that a whole audit leaves out for their cost."""
        rated = METHOD_NAMES if self.method or self.only else _RATED[self.preset]
        return [name for name in METHOD_NAMES if name not in rated]

    def cap(self, quick: int, cost: float = 1) -> int | None:
        """How many items to take: `quick` of cost 1 in that preset, else all of them."""
        return max(4, math.ceil(quick / cost)) if self.preset == "quick" else None

    def record(self, names: Iterable[str]) -> dict[str, Any]:
        """The named settings as the manifest keeps them. A path counts as given or not."""
        values = {name: getattr(self, name) for name in names}
        for name, value in values.items():
            if name.endswith("methods"):
                values[name] = [method.name for method in value]
            elif name in ("masks", "patches"):
                values[name] = value is not None
        return {"method" if name.endswith("methods") else name: v for name, v in values.items()}


def several(value: Any) -> list[Any]:
    if value is None:
        return []
    many = isinstance(value, Collection) and not isinstance(value, str | bytes)
    return list(value) if many and not callable(value) else [value]


def distinct(value: Any) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(several(value)))


def require_count(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise UsageError(f"--{name.replace('_', '-')} is {value!r}; give a whole number from 1.")


def take_fields(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Remove from `options`, and return, those that are fields of the dataclass `kind`."""
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


def _rate(rate: Any, passes: int) -> float | str:
    word = str(rate).lower()
    if word in ("auto", "own"):
        check_sampling(None, passes)
        return word
    try:
        number = float(rate)
    except (TypeError, ValueError):
        raise UsageError(f"dropout {rate!r} is not a rate such as 0.001, auto or own.") from None
    check_sampling(number, passes)
    return number


def _distinct_methods(methods: Iterable[Method]) -> tuple[Method, ...]:
    named: dict[str, Method] = {}
    for method in methods:
        if named.setdefault(method.name, method) != method:
            raise UsageError(f"two methods are called {method.name}; give each its own __name__.")
    return tuple(named.values())
