"""A case's heatmaps, and what each variation did to them, in an audit and in its review."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heatproof.evidence.case_pictures import in_order
from heatproof.evidence.doubt import DOUBT, SCORES
from heatproof.evidence.variations import case_stability, change
from heatproof.pictures import decode
from heatproof.report.cases import CaseFacts, Overlay, Panel, Panels
from heatproof.report.references import method_name
from heatproof.report.source import Source
from heatproof.report.tiles import PLANES, SIGNS, coloured, data_url, jpeg_url
from heatproof.report.words import capital, clipped, known, number, precise, sentences
from heatproof.store.albums import MOVED_MAPS, SCAN_MAPS
from heatproof.task import Task

_SCORES = {key: (SCORES[key], sign) for key, sign in DOUBT.items() if key != "confidence"}
_SCORES["value_spread"] = "prediction's SD", 1
_BRIGHT = "Bright is what a method says the model relied on."


@dataclass(frozen=True)
class CaseMaps:
    source: Source

    def facts(self) -> CaseFacts:
        rows = self._variations
        # Scores of different variations cannot be ranked together.
        first = rows[rows["variation"].isin(rows["variation"].head(1))].filter(["id", *_SCORES])
        first = first.merge(rows["id"].drop_duplicates(), how="right").dropna(axis=1, how="all")
        scores = {key: score for key, score in _SCORES.items() if key in first}
        for place, (_, own) in enumerate(rows.groupby("variation", sort=False), start=1):
            key = "map_correlation" if place == 1 else f"map_correlation_{place}"
            first[key] = first["id"].map(own.set_index("id")["map_correlation"])
            scores[key] = f"map correlation {self._when(own.iloc[0].to_dict())}", -1
        notes = defaultdict(list)
        for row in rows.to_dict("records"):
            notes[row["id"]].append(self._what_moved(row))
        panels = [] if self.source.no_images else self._panels()
        return CaseFacts(first if len(first) else None, scores, notes, panels)

    def caption(self, method: str, predicted: object) -> str:
        return f"{clipped(method_name(method), 60)} for {clipped(self._explained or predicted, 60)}"

    def badge(self, method: str) -> tuple[str, str]:
        summary = self.source.summary
        verdict = summary.get("verdict") or summary.get("review") or {}
        rated = [entry["method"] for entry in verdict.get("methods", ())]
        if verdict.get("trusted") is None or (rated and method not in rated):
            return "unmeasured", "Method not rated"
        is_trusted = method in verdict["trusted"]
        return ("good", "Trusted method") if is_trusted else ("warning", "Not a trusted method")

    @cached_property
    def _explained(self) -> str | None:
        """What every map explains, where that is not each image's predicted class."""
        summary, settings = self.source.summary, self.source.manifest["settings"]
        if review := summary.get("review"):
            named = review.get("explained")
        else:
            named = Task.of_summary(summary).quantity or settings["uncertainty"].get("target")
        return f"class {named}" if str(named).isdigit() else named

    @cached_property
    def _variations(self) -> pd.DataFrame:
        if not (self.source.has("case_stability") or self.source.summary.get("uncertainty")):
            return pd.DataFrame(columns=["id", "variation"])
        return case_stability(self.source).drop_duplicates(["id", "variation"])

    @cached_property
    def _has_several_rates(self) -> bool:
        return self._variations.query("source == 'dropout'")["variation"].nunique() > 1

    def _when(self, row: Mapping[Any, Any]) -> str:
        needs_rate = row["source"] == "dropout" and self._has_several_rates
        return f"when {change(row['source'])}" + (f" ({row['variation']})" if needs_rate else "")

    def _what_moved(self, row: Mapping[Any, Any]) -> str:
        if pd.notna(row.get("flipped")):
            answer = f"the prediction {'changes' if row['flipped'] else 'stays'}"
        else:
            answer = f"the prediction varies by {precise(row['value_spread'])} (SD)"
        alike = row["map_correlation"]
        return sentences(
            f"{capital(self._when(row))}, {answer}.",
            known(alike) and f"{method_name(row['method'])}'s map correlation is {number(alike)}.",
        )

    def _panels(self) -> list[Panels]:
        albums = {SCAN_MAPS: self._methods, MOVED_MAPS: self._moved}
        return [Panels(set(self.source.album(n).table["id"]), of) for n, of in albums.items()]

    def _methods(self, predicted: Mapping[str, Any]) -> Iterator[tuple[str, list[Panel]]]:
        for name, entry in in_order(self.source.album(SCAN_MAPS).of, predicted):
            maps = [key.split("/", 1) for key in entry if not key.startswith("image/")]
            tiles = [
                Overlay(
                    self.caption(method, predicted[name]),
                    _map_url(entry[f"{kind}/{method}"], signed=kind == "signed"),
                    _scan_url(entry.get(f"image/{method}")),
                    badge=self.badge(method),
                )
                for kind, method in maps
            ]
            note = sentences(
                SIGNS if maps[0][0] == "signed" else _BRIGHT, tiles[0].image and PLANES
            )
            yield name, [Panel("Where the model looked", tiles, note)]

    def _moved(self, predicted: Mapping[str, Any]) -> Iterator[tuple[str, list[Panel]]]:
        signed = (self.source.summary.get("task") or {}).get("kind") == "number"
        variations = self._variations.drop_duplicates("variation").to_dict("records")
        note = "For each change, the map that differs most. A map correlation of 1 is no change."
        for name, entry in in_order(self.source.album(MOVED_MAPS).of, predicted):
            method = variations[0]["method"]
            caption, badge = self.caption(method, predicted[name]), self.badge(method)
            shown = {"map": "no change"} | {
                f"moved/{row['variation']}": self._when(row) for row in variations
            }
            tiles = [
                Overlay(f"{caption}\n{capital(when)}", _map_url(entry[key], signed), badge=badge)
                for key, when in shown.items()
                if key in entry
            ]
            image = _scan_url(entry.get("image"))
            yield name, [Panel("Does the map hold still?", tiles, note, image, leads="moves")]


def _map_url(encoded: np.ndarray, signed: bool) -> str:
    return data_url(coloured(decode(encoded), signed))


def _scan_url(encoded: np.ndarray | None) -> str | None:
    return None if encoded is None else jpeg_url(encoded)
