"""What the test for new data finds."""

from dataclasses import dataclass, field
from typing import Literal

from heatproof.stats import Estimate

# Fewer unrelated images on a side can show a gross shift, but not that there is none.
FEWEST = 20

Verdict = Literal["shifted", "alike", "too_few"]
# What shows a shift: the embeddings as a whole, those of a part of the new images, the
# confidences, or the mix of predicted classes.
Sign = Literal["probe", "part", "confidence", "mix"]


@dataclass(frozen=True)
class Contrast:
    """The shares of either side that have one of `values`. A predicted class is its `target`."""

    origin: str
    reference: float
    new: float
    attribute: str | None = None
    values: list[str] = field(default_factory=list)
    target: str | None = None


@dataclass(frozen=True)
class Shift:
    """`probe` and `confidence` are AUROCs of new images against the reference's. `part` is the
    share of new images that the probe ranks above the reference's, less what chance would put
    there. `typical_reference` and `typical_new` are ids, where the probe shows a shift."""

    verdict: Verdict
    reference_images: int
    new_images: int
    has_embeddings: bool
    signs: list[Sign] = field(default_factory=list)
    probe: Estimate | None = None
    part: Estimate | None = None
    confidence: Estimate | None = None
    contrasts: list[Contrast] = field(default_factory=list)
    typical_reference: list[str] = field(default_factory=list)
    typical_new: list[str] = field(default_factory=list)

    @property
    def shifted(self) -> bool:
        return self.verdict == "shifted"
