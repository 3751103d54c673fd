"""The layers that CAMs read, and what the probe found out about them, in words."""

from dataclasses import dataclass
from enum import Enum

from heatproof.data.preprocessing import InputSpec
from heatproof.errors import some
from heatproof.models.probe.placements import Placement, seen_share
from heatproof.models.run.grids import Grid
from heatproof.models.run.tracing import Layer

NEEDS_NO_LAYER = "occlusion, intgrad, smoothgrad or lime"


class Doubt(Enum):
    BYPASSED = "Some evidence reaches the scores around {read}, and CAMs leave it out"
    MISSES_LAYER = (
        "Some evidence reaches the scores around {read}, through {other}, and CAMs leave it out "
        "unless --layer is dropped or names that too"
    )
    IS_GATE = (
        "Layer {other} is a gate that weighs the features, so its CAM shows where the model "
        "attends and not the evidence for a class"
    )
    TWO_PLACES = (
        "Each cell of {other} mixes different parts of the image, which would misplace a CAM"
    )
    NO_PLACE = (
        "The cells of {other} lie over no fixed part of the image, which would misplace a CAM"
    )


@dataclass(frozen=True)
class Source:
    """One call of a layer, with a placement for each copy of the image in its batch.

    It is `behind` if it reaches the scores only through other layers that are read.
    """

    layer: Layer
    grid: Grid
    placements: tuple[Placement, ...]
    behind: bool = False


@dataclass(frozen=True)
class Reading:
    """Each of the `doubts` comes with the name of the layer that it is about.

    It is `gated` if attention weighs the layers' cells afterwards. With no `sources`, `refusal`
    says why.
    """

    spec: InputSpec
    sources: tuple[Source, ...] = ()
    doubts: tuple[tuple[Doubt, str], ...] = ()
    gated: bool = False
    refusal: str = "The model has no layer with a spatial grid that gradients reach"

    def refused(self) -> "Reading":
        """With no layers, for its first doubt."""
        return Reading(self.spec, refusal=self._doubted[0])

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(source.layer[0] for source in self.sources))

    @property
    def name(self) -> str | list[str] | None:
        return self.names if len(self.names) > 1 else next(iter(self.names), None)

    @property
    def placements(self) -> list[Placement]:
        return [placement for source in self.sources for placement in source.placements]

    @property
    def note(self) -> str:
        if not self.sources:
            return f"{self.refusal}. So no CAM is drawn; {NEEDS_NO_LAYER} need no layer."
        gate = " Attention weighs its cells afterwards, and the maps are weighed alike."
        return self._where + (gate if self.gated else "")

    @property
    def _where(self) -> str:
        start = "CAMs read" if self.doubts else "All evidence passes through"
        seen = round(100 * seen_share(self.placements))
        part = f", on the {seen}% of the input that the model looks at" if seen < 100 else ""
        if len(self.placements) > 1:
            return (
                f"{start} {self._read}, in {len(self.placements)} branches whose maps are each "
                f"laid where they look{part}, and summed."
            )
        if not self.placements[0].is_plain:
            return f"{start} {self._read}, whose map is laid back where it looks{part}."
        return f"{start} {self._read}{'' if self.doubts else ', which lines up with the image'}."

    @property
    def warnings(self) -> list[str]:
        return [f"{text}; use {NEEDS_NO_LAYER}, which need no layer." for text in self._doubted]

    @property
    def _doubted(self) -> list[str]:
        return [doubt.value.format(read=self._read, other=other) for doubt, other in self.doubts]

    @property
    def _read(self) -> str:
        return f"{'layers' if len(self.names) > 1 else 'layer'} {some(self.names)}"
