"""From all the evidence to the methods that can be trusted, and the one to use."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from heatproof.evidence.mosaics.focus import CHANCE, FEWEST_IMAGES
from heatproof.report.words import listed

# Maps that keep this rank correlation when every weight is re-initialised ignore the weights.
IGNORES_WEIGHTS = 0.7
# A smaller lead in Focus decides nothing.
LEAST_LEAD = 0.02
# The first three ask whether a map shows what the model uses; the last, whether the finding.
TESTS = ("focus", "weights", "faithfulness", "localisation")
_BY_CLASS = {"focus": "Focus", "faithfulness": "faithfulness", "localisation": "localisation"}

Entry = Mapping[str, Any]
# For each test that ran: whether it was passed, or None if there was too little to tell.
Outcomes = dict[str, bool | None]


def outcomes(entry: Entry, gap: Entry | None, auprc: Entry | None, weak: bool) -> Outcomes:
    """Each test by its interval against its control. A missing bound is NaN."""
    random = entry["randomised"]
    alike, most = random["rank_correlation"], random["rank_high"]
    found: Outcomes = {
        "focus": None if weak else not math.isnan(entry["mean"]) and _above(entry, CHANCE),
        "weights": False if alike >= IGNORES_WEIGHTS else bool(most < IGNORES_WEIGHTS) or None,
    }
    leads = {"faithfulness": gap, "localisation": auprc}
    return found | {test: _above(lead, 0) for test, lead in leads.items() if lead}


def collapses(deletion: Sequence[float]) -> bool:
    """Whether a curve's first step takes nearly all that removing the whole image does."""
    whole, first_step, removed = deletion[0], deletion[1], deletion[-1]
    return bool(whole - first_step > 0.9 * (whole - removed) > 0)


def _above(estimate: Entry, line: float) -> bool | None:
    return None if math.isnan(estimate["low"]) else bool(estimate["low"] > line)


def verdict(
    focus: Sequence[Entry],
    differences: Sequence[Entry],
    weak: bool,
    faithfulness: Sequence[Entry] = (),
    localisation: Sequence[Entry] = (),
    shrunk: bool = False,
    excused: Mapping[str, Collection[str]] | None = None,
) -> dict[str, Any]:
    """The arguments are the summary's lists. `excused` are, for a test, the classes that cannot
    fairly take it."""
    ranked = sorted(focus, key=lambda entry: -entry["mean"] if entry["mean"] >= 0 else math.inf)
    gaps = {entry["method"]: entry["gap"] for entry in faithfulness}
    areas = {entry["method"]: entry["auprc"] for entry in localisation}
    tests = {
        e["method"]: outcomes(e, gaps.get(e["method"]), areas.get(e["method"]), weak)
        for e in ranked
    }
    # If a random map destroys the prediction at once, a method that does no better has not failed.
    brittle = any(e.get("control") and collapses(e["deletion_curve"]) for e in faithfulness)
    for name in [name for name in tests if brittle and tests[name].get("faithfulness") is False]:
        tests[name]["faithfulness"] = None
        del gaps[name]
    # The model never learnt things of half their size, so such mosaics say nothing of a method.
    for found in tests.values() if shrunk and not weak else ():
        del found["focus"]
        found.setdefault("faithfulness", None)
    faithful = [
        name
        for name, found in tests.items()
        if found.get("focus", found.get("faithfulness")) and found["weights"]
        if name not in gaps or gaps[name]["lead"] > 0
    ]
    masked = [entry for entry in localisation if entry["method"] in faithful]
    elsewhere = _looks_elsewhere(masked)
    elsewhere_for = [] if elsewhere else _classes_off_masks(masked)
    entries = {"focus": focus, "faithfulness": faithfulness, "localisation": localisation}
    lags = {name: _lags(name, found, entries, excused or {}) for name, found in tests.items()}
    for name, found in tests.items():
        # A map that lights the lesion all the same would hide what the model uses.
        if (elsewhere or elsewhere_for) and "localisation" in found:
            found["localisation"] = False
        found |= {lag["test"]: False for lag in lags[name] if lag["fails"]}
    trusted = [name for name, found in tests.items() if all(found.values())]
    ahead = set() if shrunk else _clear_leads(differences)
    leaders = [name for name in trusted if not any((rival, name) in ahead for rival in trusted)]
    # Methods are paired on different prefixes, so each may be beaten by another.
    leaders = leaders or trusted
    beats_all = len(leaders) == 1 and all(
        (*leaders, rival) in ahead for rival in trusted if rival not in leaders
    )
    costs = {entry["method"]: entry["forwards"] for entry in focus}
    result = {
        "weak_model": weak,
        "trusted": trusted,
        "advised": min(
            (name for name in costs if name in leaders), key=costs.__getitem__, default=None
        ),
        "winner": leaders[0] if beats_all and len(ranked) > 1 else None,
        "leaders": leaders,
        "looks_elsewhere": elsewhere,
        "looks_elsewhere_for": elsewhere_for,
        "methods": [
            _judged(entry, tests[entry["method"]], lags[entry["method"]], leaders, weak)
            for entry in ranked
        ],
    }
    return result | {"text": _headline(result, ranked, shrunk)}


def _lags(
    method: str,
    tests: Outcomes,
    entries: Mapping[str, Sequence[Entry]],
    excused: Mapping[str, Collection[str]],
) -> list[dict[str, Any]]:
    """The classes that lag, in the tests that the method passes on average."""
    lags = []
    for test in filter(tests.get, entries):
        [own] = (entry for entry in entries[test] if entry["method"] == method)
        for lag in own.get("lagging", ()):
            unfair = lag["class"] in excused.get(test, ())
            judged = {"fails": lag["fails"] and not unfair, "excused": unfair}
            lags.append({"test": test, "class": lag["class"], **judged})
    return lags


def _classes_off_masks(faithful: Sequence[Entry]) -> list[str]:
    """`_looks_elsewhere`, for each class that fails localisation."""
    failed: dict[str, list[Entry]] = {}
    for lag in (lag for entry in faithful for lag in entry.get("lagging", ()) if lag["fails"]):
        failed.setdefault(lag["class"], []).append(lag)
    return [
        name
        for name, lags in failed.items()
        if any(map(_shuns_masks, lags))
        or (len(lags) == len(faithful) and all(lag["pointing"]["mean"] < 0.5 for lag in lags))
    ]


def _looks_elsewhere(faithful: Sequence[Entry]) -> bool:
    """One such method has half a flat map's heat on the masks, or all peak off them."""
    missed = [e["auprc"]["lead"] <= 0 and e["pointing"]["mean"] < 0.5 for e in faithful]
    return any(map(_shuns_masks, faithful)) or (bool(missed) and all(missed))


def _shuns_masks(entry: Entry) -> bool:
    return bool(entry["auprc"]["high"] < 0 and entry["inside"]["mean"] <= entry["mask_share"] / 2)


def _clear_leads(differences: Sequence[Entry]) -> set[tuple[str, str]]:
    """Each method that is ahead in Focus, with the one that it is ahead of."""
    return {
        (pair["first"], pair["second"]) if pair["low"] > 0 else (pair["second"], pair["first"])
        for pair in differences
        if abs(pair["difference"]) >= LEAST_LEAD and (pair["low"] > 0 or pair["high"] < 0)
    }


def _figure(entry: Entry) -> str:
    if math.isnan(entry["mean"]):
        return "Focus undefined"
    bounds = "" if math.isnan(entry["low"]) else f", {entry['low']:.2f} to {entry['high']:.2f}"
    return f"Focus {entry['mean']:.2f}{bounds}"


def classes_of(lags: Sequence[Entry], *tests: str, **flags: bool) -> list[str]:
    """The classes that lag in any of `tests`, or in any at all, and that have those `flags`."""
    chosen = (lag for lag in lags if flags.items() <= lag.items())
    return list(dict.fromkeys(lag["class"] for lag in chosen if lag["test"] in (tests or TESTS)))


def _status(
    entry: Entry, tests: Outcomes, lags: Sequence[Entry], leads: bool, weak: bool
) -> tuple[str, str]:
    def failed(test: str) -> str:
        classes = classes_of(lags, test, fails=True)
        return f" for {listed(classes)}" if classes else ""

    chance = "is below chance" if entry["high"] < CHANCE else "cannot be told from chance"
    chance += failed("focus")
    if tests["weights"] is False:
        alike = entry["randomised"]["rank_correlation"]
        also = f". It also {chance}" if tests.get("focus") is False else ""
        kept = f"its maps keep a rank correlation of {alike:.2f} when they are random"
        return "ignores_weights", f"ignores the weights: {kept}{also}"
    if weak:
        return "unrated", "cannot be rated on this model"
    if "focus" in tests and not tests["focus"]:
        if math.isnan(entry["mean"]):
            return "chance", "gave no positive relevance on any mosaic"
        if tests["focus"] is None:
            return "unrated", f"has no interval, with fewer than {FEWEST_IMAGES} images"
        return "chance", chance
    if tests.get("localisation") is False:
        return "off_mask", f"cannot be relied on to show the finding{failed('localisation')}"
    if tests.get("faithfulness") is False:
        no_better = "finds what carries the prediction no better than a random map does"
        return "unfaithful", no_better + failed("faithfulness")
    if not all(tests.values()):
        return "unrated", "failed no test, but one could not tell"
    if leads:
        return "leads", "passed every test, and no trusted method is clearly better"
    return "above_chance", "passed every test, but is behind another method"


def _judged(
    entry: Entry, tests: Outcomes, lags: Sequence[Entry], leaders: Sequence[str], weak: bool
) -> dict[str, Any]:
    name = entry["method"]
    status, finding = _status(entry, tests, lags, name in leaders, weak)
    # The figure is a mean over the classes.
    quoted = "focus" in tests and not classes_of(lags, fails=True)
    text = f"{name} {finding} ({_figure(entry)})." if quoted else f"{name} {finding}."
    return {"method": name, "status": status, "text": text, "tests": tests, "lagging": lags}


def passing(result: Entry, *tests: str) -> list[str]:
    """The methods that passed each of `tests` that they took, and took at least one."""
    taken = {
        e["method"]: [e["tests"][t] for t in tests if t in e["tests"]] for e in result["methods"]
    }
    return [name for name, found in taken.items() if found and all(found)]


def _headline(result: Entry, ranked: Sequence[Entry], shrunk: bool) -> str:
    if result["weak_model"]:
        return "The model is too weak to rate a method on: it is near chance on the mosaics' tiles."
    if not shrunk and all(math.isnan(e["low"]) and not math.isnan(e["mean"]) for e in ranked):
        return (
            f"{ranked[0]['method']} has {_figure(ranked[0])}, but with fewer than "
            f"{FEWEST_IMAGES} distinct images no method can be told from chance (0.5)."
        )
    if result["trusted"]:
        return f"{listed(result['trusted'], 20)} passed every test that ran."
    if result["looks_elsewhere"]:
        return (
            "No method can be trusted here to show the finding. The maps follow the model, but do "
            "not lie on the masks: the model looks elsewhere."
        )
    if classes := result["looks_elsewhere_for"]:
        return (
            f"No method can be trusted here to show the finding for {listed(classes)}. There the "
            "maps follow the model, but do not lie on the masks: the model looks elsewhere."
        )
    lags = [lag for entry in result["methods"] for lag in entry["lagging"]]
    if classes := classes_of(lags, fails=True):
        tests = listed(
            name for test, name in _BY_CLASS.items() if classes_of(lags, test, fails=True)
        )
        return (
            f"No method can be trusted here for every class: those that pass on average fail "
            f"{tests} for {listed(classes)}."
        )
    if any(entry["status"] == "unrated" for entry in result["methods"]):
        return "No method can be trusted here yet: a test could not tell."
    return "No method can be trusted here."
