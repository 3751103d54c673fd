"""The case browser of an audit, and the figures that show the same views of one case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heatproof.analyses.stability import RULES, number_page
from heatproof.analyses.stability.answer_page import flips
from heatproof.analyses.stability.regions import GROUPS, KINDS
from heatproof.analyses.stability.results import Configuration, StabilityResults
from heatproof.evidence.case_list import CaseList, case_browser
from heatproof.evidence.doubt import DOUBT, by_need
from heatproof.evidence.doubt_page import best_score
from heatproof.models.run.outputs import Decision
from heatproof.report import charts
from heatproof.report.blocks import Section, Text, Tile
from heatproof.report.source import Source
from heatproof.report.tiles import (
    PLANES,
    coloured,
    data_url,
    gallery_figure,
    region_marks,
    sheet_url,
)
from heatproof.report.words import clipped, sentences
from heatproof.task import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAMPLED = ["id", "configuration", "flag", "flipped", "conforms", *list(DOUBT)[1:]]
_VIEWS = ("maps", "rules", "groups", "regions", "probabilities")

_GROUP_NAMES = {"agree": "agreeing", "dissent": "dissenting"}
_RULE_NAMES = {"rep": "ReP", "otp": "OtP", "rep-a": "ReP-A", "otp-a": "OtP-A"}

# A caption and the key of its map. Without a map, the caption says why there is none.
_Shown = tuple[str, str | None]


@dataclass(frozen=True)
class _CaseViews:
    """`arrays` are a case's stored pictures, and `classes` the model's names."""

    arrays: dict[str, np.ndarray]
    classes: Sequence[str]
    decision: Decision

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
        order = self.arrays["classes"] if self.decision.threshold else slice(None)
        for name, stored in vectors.items():
            vector = self.decision.own(stored[order])[order]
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

    def for_browser(self) -> dict[str, Any]:
        samples, rules, groups = self._samples(), self._rules(), self._groups()
        names, bars = self._probabilities()
        used = f"consensus/{self.arrays.get('rule')}"
        layers = {
            "baseline": samples[:1],
            "passes": samples[1:],
            "consensus": sorted((s for s in rules if s[1]), key=lambda shown: shown[1] != used),
        }
        for kind in KINDS:
            layers[kind] = [
                (f"{_GROUP_NAMES[group].capitalize()} passes", key)
                for group in GROUPS
                if (key := f"weighted/{kind}_{group}") in self.arrays
            ]
        keys = [key for _, key in (*samples, *rules, *groups) if key]
        return {
            "image": data_url(self.arrays["image"]),
            "maps": {key: data_url(coloured(self._map(key))) for key in keys},
            "regions": {name: data_url(marks) for name, marks in self._regions().items()},
            "layers": layers,
            "views": {"maps": samples, "rules": rules, "groups": groups},
            "classes": names,
            "bars": bars,
            "volume": self._volume(),
        }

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


def section(source: Source) -> Section | None:
    if not (found := StabilityResults.of(source.summary)):
        return None
    entry = found.shown
    if entry.flipped is None:
        return number_page.cases(source, entry)
    text = sentences(
        "Every predicted image is here: the errors first, surest on top, then the doubtful ones.",
        flips(entry),
        len(found.uncertainty) > 1 and f"The passes are those of {entry.method}.",
        source.of_volumes and PLANES,
        _threshold(source)
        and f"The class turns at a probability of {_threshold(source):g}. The bars show the "
        "model's own probabilities; confidence is rescaled so that 0.5 is that threshold.",
    )
    browser = case_browser(partial(_list, source, entry), partial(_figures, source))
    ranking = [Text(best_score(found.errors_found))] if found.errors_found else []
    return Section("cases", "Cases", [Text(text), *ranking, browser])


def _case(source: Source, picture: str) -> _CaseViews:
    arrays, classes = source.pictures(f"uncertainty/{picture}"), source.summary["model"]["classes"]
    positive = source.manifest["settings"]["model"].get("threshold_for", 1)
    return _CaseViews(arrays, classes, Decision(threshold=_threshold(source), positive=positive))


def _threshold(source: Source) -> float | None:
    return source.manifest["settings"]["model"]["threshold"]


def _figures(source: Source) -> dict[str, Callable[[], "Figure"]]:
    def draw(picture: str, view: str) -> "Figure":
        return _case(source, picture).figure(view)

    return {
        f"{picture}-{view}": partial(draw, picture, view)
        for picture in source.table("cases")["picture"]
        for view in _VIEWS
    }


def _rows(source: Source, entry: Configuration) -> pd.DataFrame:
    """Every predicted image: the errors, then the cases with stored passes, then the rest."""
    sampled = source.table("uncertainty", _SAMPLED)
    sampled = sampled[sampled["configuration"] == entry.configuration]
    rows = source.predictions(["id", "label", "predicted", "confidence", "log_odds", "split"])
    rows = rows.merge(sampled.assign(sampled=True), on="id", how="left")
    rows = rows.merge(source.table("cases"), on="id", how="left")
    wrong = rows["label"].notna() & (rows["label"] != rows["predicted"])
    rows = by_need(rows.assign(later=~wrong, rule_error=rows["conforms"] == 0), wrong)
    rows["plain"] = rows["later"] & rows["picture"].isna() & rows["flipped"].ne(True)
    return rows.sort_values(["later", "plain"], kind="stable")


def _list(source: Source, entry: Configuration) -> CaseList:
    def stored(picture: str) -> dict[str, Any]:
        passes = _case(source, picture).for_browser() | {"name": picture}
        return {"image": passes["image"], "methods": {}, "passes": passes}

    trusted = (source.summary.get("verdict") or {}).get("trusted")
    settings: dict[str, Any] = {
        "method": entry.method,
        "variation": entry.variation,
        "trusted": trusted,
    }
    settings["quantity"] = Task.of_summary(source.summary).quantity
    return CaseList(source, _rows(source, entry), stored, settings)
