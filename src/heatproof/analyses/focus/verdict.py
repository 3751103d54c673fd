"""From the Focus results to a ranking in words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from heatproof.pipeline.mosaics.focus import CHANCE, FEWEST_IMAGES

# Maps that keep this rank correlation when every weight is re-initialised ignore the weights.
IGNORES_WEIGHTS = 0.7
# Two methods can be one on a given model, as Grad-CAM and HiResCAM are on a ResNet.
_NEGLIGIBLE = 1e-4

Entry = Mapping[str, Any]


def verdict(focus: Sequence[Entry], differences: Sequence[Entry], weak: bool) -> dict[str, Any]:
    """`focus` and `differences` are the summary's lists. A missing bound is NaN, and never wins."""
    ranked = sorted(focus, key=lambda entry: -entry["mean"] if entry["mean"] >= 0 else math.inf)
    sound = [e["method"] for e in ranked if e["low"] > CHANCE and not _ignores_weights(e)]
    ahead = {(d["first"], d["second"]) for d in differences if d["low"] > _NEGLIGIBLE}
    ahead |= {(d["second"], d["first"]) for d in differences if d["high"] < -_NEGLIGIBLE}
    leaders = [name for name in sound if not any((rival, name) in ahead for rival in sound)]
    # Methods are paired on different prefixes, so each may be beaten by another.
    leaders = [] if weak else leaders or sound
    rivals = [entry["method"] for entry in ranked if not _ignores_weights(entry)]
    winner = None
    if len(leaders) == 1 and len(ranked) > 1:
        beats_all = all((leaders[0], rival) in ahead for rival in rivals if rival != leaders[0])
        winner = leaders[0] if beats_all else None
    methods = [_judged(entry, leaders, weak) for entry in ranked]
    return {
        "weak_model": weak,
        "winner": winner,
        "leaders": leaders,
        "text": _headline(ranked, leaders, winner, weak),
        "methods": methods,
    }


def _ignores_weights(entry: Entry) -> bool:
    return bool(entry["randomised"]["rank_correlation"] >= IGNORES_WEIGHTS)


def _figure(entry: Entry) -> str:
    if math.isnan(entry["mean"]):
        return "Focus undefined"
    bounds = "" if math.isnan(entry["low"]) else f", {entry['low']:.2f} to {entry['high']:.2f}"
    return f"Focus {entry['mean']:.2f}{bounds}"


def _judged(entry: Entry, leaders: Sequence[str], weak: bool) -> dict[str, Any]:
    at_chance = entry["low"] <= CHANCE
    chance = "is below chance" if entry["high"] < CHANCE else "cannot be told from chance"
    if _ignores_weights(entry):
        alike = entry["randomised"]["rank_correlation"]
        status = "ignores_weights"
        finding = f"ignores the weights: its maps keep a rank correlation of {alike:.2f} when "
        finding += "they are random" + (f". It also {chance}" if at_chance and not weak else "")
    elif weak:
        status, finding = "unrated", "cannot be rated on this model"
    elif math.isnan(entry["mean"]):
        status, finding = "chance", "gave no positive relevance on any mosaic"
    elif math.isnan(entry["low"]):
        status, finding = "unrated", f"has no interval, with fewer than {FEWEST_IMAGES} images"
    elif at_chance:
        status, finding = "chance", chance
    elif entry["method"] in leaders:
        status, finding = "leads", "is above chance, and no sound method is clearly better"
    else:
        status, finding = "above_chance", "is above chance, but behind another method"
    cost = f"It takes {entry['seconds_per_mosaic']:.2g} s a mosaic."
    text = f"{entry['method']} {finding} ({_figure(entry)}). {cost}"
    return {"method": entry["method"], "status": status, "text": text}


def _headline(
    ranked: Sequence[Entry], leaders: Sequence[str], winner: str | None, weak: bool
) -> str:
    if weak:
        return "The model is too weak to rate a method on: it is near chance on the mosaics' tiles."
    named = [f"{e['method']} ({_figure(e)})" for e in ranked if e["method"] in leaders]
    if winner:
        return f"{named[0]} puts the most heat on the right class, of the {len(ranked)} methods."
    if len(named) > 1:
        listed = f"{', '.join(named[:-1])} and {named[-1]}"
        return f"{listed} lead, and the mosaics cannot tell them apart."
    if named:
        rest = "no other method was rated" if len(ranked) == 1 else "its lead is not certain"
        return f"{named[0]} puts more heat on the right class than chance (0.5); {rest}."
    if all(math.isnan(entry["low"]) and not math.isnan(entry["mean"]) for entry in ranked):
        return (
            f"{ranked[0]['method']} has {_figure(ranked[0])}, but with fewer than "
            f"{FEWEST_IMAGES} distinct images no method can be told from chance (0.5)."
        )
    return "No method both beats chance (Focus 0.5) and depends on the model's weights."
