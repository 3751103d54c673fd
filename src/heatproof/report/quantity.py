"""A figure as one object, so that the sentences, tables and charts that quote it agree."""

import math
from dataclasses import dataclass

from heatproof.report.words import STYLES, Entry, known
from heatproof.stats import Estimate


@dataclass(frozen=True)
class Quantity:
    """`f"{q}"` is "67%", `f"{q:interval}"` is "67% (57% to 75%)", and `f"{q:full}"` adds the
    measure, the sample and the baseline."""

    # It names its class: "sensitivity for malignant".
    measure: str
    estimate: Estimate
    # "99 malignant validation images"
    sample: str
    style: str = "number"
    # The same figure for something else, which its `measure` names: "chance", "the other groups".
    baseline: "Quantity | None" = None
    # Set for a share that reads as "33 of 99".
    counts: tuple[int, int] | None = None

    @classmethod
    def of(
        cls,
        measure: str,
        entry: Entry,
        sample: str,
        style: str = "number",
        baseline: "Quantity | None" = None,
        key: str = "mean",
    ) -> "Quantity":
        """From a summary's entry, with its `low` and `high` where it has them."""
        values = (entry.get(name) for name in (key, "low", "high"))
        estimate = Estimate(*(math.nan if value is None else value for value in values))
        return cls(measure, estimate, sample, style, baseline)

    @classmethod
    def count(
        cls,
        count: int,
        of: int,
        measure: str = "",
        sample: str = "",
        baseline: "Quantity | None" = None,
        estimate: Estimate | None = None,
    ) -> "Quantity":
        """`estimate` is that of the share, where it has an interval."""
        share = estimate or Estimate(count / of if of else math.nan)
        return cls(measure, share, sample, "percent", baseline, (count, of))

    def spell(self, value: float) -> str:
        """Another value on this quantity's scale, such as a tick of its chart."""
        return STYLES[self.style](value)

    @property
    def is_share(self) -> bool:
        return self.style in ("percent", "tenths") and 0 <= self.estimate.mean <= 1

    @property
    def has_interval(self) -> bool:
        return known(self.estimate.low) and known(self.estimate.high)

    def __str__(self) -> str:
        if self.counts:
            return f"{self.counts[0]:,} of {self.counts[1]:,}"
        return self.spell(self.estimate.mean)

    def __format__(self, form: str) -> str:
        return {"": self.__str__, "interval": self._with_interval, "full": self._in_full}[form]()

    def _with_interval(self) -> str:
        if not self.has_interval:
            return str(self)
        share = f"{self.spell(self.estimate.mean)}, " if self.counts else ""
        ends = f"{self.spell(self.estimate.low)} to {self.spell(self.estimate.high)}"
        return f"{self} ({share}{ends})"

    def _in_full(self) -> str:
        text = f"{self.measure}: {self:interval}" if self.measure else f"{self:interval}"
        text += f", on {self.sample}" if self.sample else ""
        return f"{text}; {self.baseline.measure}: {self.baseline}" if self.baseline else text
