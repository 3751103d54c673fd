"""A case's passes, as panels of the case browser and as figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from heatproof.analyses.stability import RULES
from heatproof.analyses.stability.regions import GROUPS, KINDS
from heatproof.analyses.stability.results import StabilityResults
from heatproof.evidence.case_maps import CaseMaps
from heatproof.report import charts
from heatproof.report.blocks import Tile
from heatproof.report.cases import CaseFacts, Figures, Overlay, Panel, Panels
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.tiles import coloured, data_url, gallery_figure, region_marks, sheet_url
from heatproof.report.words import clipped
from heatproof.store.albums import SCAN_MAPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from heatproof.models.run.outputs import Decision

# Each one's title and note.
_VIEWS = {
    "maps": (
        "Every repeat of the prediction",
        "The baseline is {maps}. A pass repeats the prediction after a small change, and names the "
        "class that it predicts. It dissents if that is not the image's label, or without one the "
        "baseline's class. Where a map explains the predicted class, each pass's explains its own. "
        "At most ten are pictured.",
    ),
    "rules": (
        "The repeats blended into one map (consensus)",
        "ReP ranks the passes again after each step of blending, and OtP only once. The two -A "
        "rules start from the baseline, and apply only where it agrees.",
    ),
    "groups": (
        "Variability and uncertainty",
        "Variability is how much a group's maps differ among themselves, and uncertainty how far "
        "they lie from the consensus, which then weights both. Each is scaled to its own peak, so "
        "it shows where, not how much.",
    ),
    "regions": (
        "Where the repeats differ",
        "Where the weighted maps stand out: green for agreeing passes, blue for dissenting ones, "
        "and yellow for both. Total overlap is where both kinds do.",
    ),
    "probabilities": (
        "Probabilities",
        "The model's own, before any threshold. Where the image has a label, the consensus is "
        "label-informed: it is no prediction.",
    ),
}
_GROUP_NAMES = {"agree": "agreeing", "dissent": "dissenting"}
_RULE_NAMES = {"rep": "ReP", "otp": "OtP", "rep-a": "ReP-A", "otp-a": "OtP-A"}

# A caption and the key of its map. Without a map, the caption says why there is none.
_Shown = tuple[str, str | None]


@dataclass(frozen=True)
class _CaseViews:
    """`arrays` are a case's stored pictures, and `classes` the model's names."""

    arrays: dict[str, np.ndarray]
    classes: Sequence[str]
    # Only where a threshold has moved the stored probabilities.
    decision: "Decision | None" = None

    def _map(self, key: str) -> np.ndarray:
        kind, _, rest = key.partition("/")
        return self.arrays["samples"][int(rest)] if kind == "samples" else self.arrays[key]

    def _samples(self) -> list[_Shown]:
        reference = self.arrays["classes"][0]
        shown: list[_Shown] = []
        for place in range(len(self.arrays["samples"])):
            predicted = self.arrays["sample_classes"][place]
            name = f"Pass {place}" if place else "Baseline"
            dissent = "" if predicted == reference else " (dissents)"
            caption = f"{name}{dissent}\n{clipped(self.classes[predicted], 40)}"
            shown.append((caption, f"samples/{place}"))
        return shown

    def _rules(self) -> list[_Shown]:
        keys = {_RULE_NAMES[rule]: f"consensus/{rule}" for rule in RULES}
        return [
            (name, key) if key in self.arrays else (f"{name}\ndoes not apply", None)
            for name, key in keys.items()
        ]

    def _groups(self) -> list[_Shown]:
        return [
            (f"{kind.capitalize()}, {_GROUP_NAMES[group]}\n{when} weighting", key)
            for group in GROUPS
            for kind in KINDS
            for when, stage in (("before", "unweighted"), ("after", "weighted"))
            if (key := f"{stage}/{kind}_{group}") in self.arrays
        ]

    def _regions(self) -> dict[str, np.ndarray]:
        marks = {}
        for kind in KINDS:
            parts = {"agreement": "agree", "dissent": "dissent", "overlap": "overlap"}
            keys = {name: f"region/{kind}_{part}" for name, part in parts.items()}
            if masks := {
                name: self.arrays[key] for name, key in keys.items() if key in self.arrays
            }:
                marks[kind] = region_marks(masks)
        if "region/total_overlap" in self.arrays:
            marks["total overlap"] = region_marks({"overlap": self.arrays["region/total_overlap"]})
        return marks

    def _probabilities(self) -> tuple[list[str], list[dict[str, Any]]]:
        """The first class is the reference, from which the margin is taken."""
        vectors = {"baseline": self.arrays["probabilities"][0]}
        if "rule" in self.arrays:
            vectors["consensus"] = self.arrays[f"consensus_probabilities/{self.arrays['rule']}"]
        bars = []
        # A threshold means two classes: this puts them in the model's order, and back again.
        order = self.arrays["classes"]
        for name, stored in vectors.items():
            vector = self.decision.own(stored[order])[order] if self.decision else stored
            rival = 1 + int(vector[1:].argmax())
            margin = float(vector[0] - vector[rival])
            values = [round(float(value), 4) for value in vector]
            bars.append({"name": name, "values": values, "rival": rival, "margin": margin})
        return [clipped(self.classes[index], 60) for index in self.arrays["classes"]], bars

    def figure(self, view: str) -> "Figure":
        image = self.arrays["image"]
        if view == "probabilities":
            return charts.probabilities(*self._probabilities())
        if view == "regions":
            marked = [
                Tile(name.capitalize(), image, marks=m) for name, m in self._regions().items()
            ]
            return gallery_figure([Tile("Image", image), *marked])
        shown = {"maps": self._samples, "rules": self._rules, "groups": self._groups}[view]()
        tiles = [Tile(caption, image, self._map(key) if key else None) for caption, key in shown]
        if view == "maps":
            return gallery_figure([Tile("Image", image), *tiles])
        return gallery_figure(tiles or [Tile("No consensus", image)], columns=4)

    def panels(self, method: str, maps: str, name: str) -> list[Panel]:
        """`maps` says the method and what the baseline explains. `name` is that of the figures."""
        image, baseline = data_url(self.arrays["image"]), self._url("samples/0")

        def panel(view: str, tiles: list[Overlay], **more: Any) -> Panel:
            title, note = _VIEWS[view]
            note = f"{note.format(maps=maps)} [{name}-{view}]"
            return Panel(title, tiles, note, image if tiles else None, folded=True, **more)

        def tiles(shown: list[_Shown]) -> list[Overlay]:
            return [
                Overlay(f"{method}\n{caption}", key and self._url(key)) for caption, key in shown
            ]

        regions = [
            Overlay(f"{maps}\n{kind.capitalize()}", baseline, regions=data_url(marks))
            for kind, marks in self._regions().items()
        ]
        classes, bars = self._probabilities()
        volume = self._volume()
        return [
            *([Panel(f"Through the slices: {maps}", volume=volume)] if volume else []),
            panel("maps", tiles(self._samples())),
            *([panel("regions", regions)] if regions else []),
            panel("rules", tiles(self._rules())),
            *([panel("groups", tiles(self._groups()))] if self._groups() else []),
            panel("probabilities", [], bars={"classes": classes, "series": bars}),
        ]

    def _url(self, key: str) -> str:
        return data_url(coloured(self._map(key)))

    def _volume(self) -> dict[str, Any] | None:
        if "volume/image" not in self.arrays:
            return None
        stacks = {
            name: {"shape": values.shape, "url": sheet_url(values)}
            for name in ("image", "baseline", "consensus")
            if (values := self.arrays.get(f"volume/{name}")) is not None
        }
        facts = ("extent", "point", "oriented")
        return {"stacks": stacks} | {name: self.arrays[f"volume/{name}"].tolist() for name in facts}


def facts(source: Source) -> CaseFacts | None:
    """The passes of the cases that kept them."""
    found = StabilityResults.of(source.summary)
    if not (found and source.has("cases")):
        return None
    pictures = source.table("cases").set_index("id")["picture"]
    maps, method = CaseMaps(source), found.shown.method

    def panels(predicted: Mapping[str, Any]) -> Iterator[tuple[str, list[Panel]]]:
        for name, called in predicted.items():
            caption = maps.caption(method, called)
            own = _case(source, pictures[name]).panels(method_name(method), caption, pictures[name])
            if not source.has(SCAN_MAPS):  # An older run has no other map of a case.
                own = [replace(panel, folded=panel is not own[0]) for panel in own]
            yield name, own

    return CaseFacts(panels=[Panels(pictures.index, panels)])


def _case(source: Source, picture: str) -> _CaseViews:
    arrays, classes = source.pictures(f"uncertainty/{picture}"), source.summary["model"]["classes"]
    if _threshold(source) is None:
        return _CaseViews(arrays, classes)
    from heatproof.models.run.outputs import Decision

    positive = source.manifest["settings"]["model"].get("threshold_for", 1)
    return _CaseViews(arrays, classes, Decision(threshold=_threshold(source), positive=positive))


def _threshold(source: Source) -> float | None:
    return source.manifest["settings"]["model"]["threshold"]


def figures(source: Source) -> Figures:
    def draw(picture: str, view: str) -> "Figure":
        return _case(source, picture).figure(view)

    return {
        f"{picture}-{view}": partial(draw, picture, view)
        for picture in (source.table("cases")["picture"] if source.has("cases") else ())
        for view in _VIEWS
    }
