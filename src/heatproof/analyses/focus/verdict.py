"""From all the evidence to the methods that can be trusted, and the one to use."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from heatproof.analyses.focus.results import (
    FocusDifference,
    FocusResults,
    JudgedLag,
    Judgement,
    Localisation,
    MeanFocus,
    OnMasks,
    Outcomes,
    PairedLead,
    Rating,
    Verdict,
    failing_classes,
)
from heatproof.evidence.mosaics.focus import CHANCE, FEWEST_IMAGES
from heatproof.report.words import listed

# Maps that keep this rank correlation when every weight is re-initialised ignore the weights.
IGNORES_WEIGHTS = 0.7
# A smaller lead in Focus decides nothing.
LEAST_LEAD = 0.02
_BY_CLASS = {"focus": "Focus", "faithfulness": "faithfulness", "localisation": "localisation"}


def _outcomes(
    rating: Rating, gap: PairedLead | None, auprc: PairedLead | None, weak: bool
) -> Outcomes:
    """Each test by its interval against its control."""
    alike, most = rating.randomised.rank_correlation, rating.randomised.rank_high
    found: Outcomes = {
        "focus": None if weak else not math.isnan(rating.mean) and _above(rating, CHANCE),
        "weights": False if alike >= IGNORES_WEIGHTS else bool(most < IGNORES_WEIGHTS) or None,
    }
    leads = {"faithfulness": gap, "localisation": auprc}
    return found | {test: _above(lead, 0) for test, lead in leads.items() if lead}


def collapses(deletion: Sequence[float]) -> bool:
    """Whether a curve's first step takes nearly all that removing the whole image does."""
    whole, first_step, removed = deletion[0], deletion[1], deletion[-1]
    return bool(whole - first_step > 0.9 * (whole - removed) > 0)


def _above(estimate: MeanFocus | PairedLead, line: float) -> bool | None:
    return None if math.isnan(estimate.low) else bool(estimate.low > line)


def judge(
    results: FocusResults, excused: Mapping[str, Collection[str]], unsettled: Collection[str] = ()
) -> Verdict:
    """`excused` are, for a test, the classes that cannot fairly take it. The faithfulness of the
    `unsettled` methods was cut short."""
    assert results.focus and results.verdict
    weak, shrunk = results.verdict.weak_model, results.verdict.shrunk
    faithfulness, localisation = results.faithfulness or [], results.localisation or []
    ranked = sorted(results.focus, key=lambda e: -e.mean if e.mean >= 0 else math.inf)
    gaps = {entry.method: entry.gap for entry in faithfulness}
    areas = {entry.method: entry.auprc for entry in localisation}
    tests = {e.method: _outcomes(e, gaps.get(e.method), areas.get(e.method), weak) for e in ranked}
    # If a random map destroys the prediction at once, a method that does no better has not failed.
    brittle = any(e.control and collapses(e.deletion_curve) for e in faithfulness)
    for name in [name for name in tests if brittle and tests[name].get("faithfulness") is False]:
        tests[name]["faithfulness"] = None
        del gaps[name]
    for name in unsettled:
        tests[name]["faithfulness"] = None
    # The model never learnt things of half their size, so such mosaics say nothing of a method.
    for found in tests.values() if shrunk and not weak else ():
        del found["focus"]
        found.setdefault("faithfulness", None)
    faithful = [
        name
        for name, found in tests.items()
        if found.get("focus", found.get("faithfulness")) and found["weights"]
        if name not in gaps or gaps[name].lead > 0
    ]
    masked = [entry for entry in localisation if entry.method in faithful]
    elsewhere = _looks_elsewhere(masked)
    elsewhere_for = [] if elsewhere else _classes_off_masks(masked)
    lags = {name: _lags(results, name, found, excused) for name, found in tests.items()}
    for name, found in tests.items():
        # A map that lights the lesion all the same would hide what the model uses.
        if (elsewhere or elsewhere_for) and "localisation" in found:
            found["localisation"] = False
        found |= {lag.test: False for lag in lags[name] if lag.fails}
    trusted = [name for name, found in tests.items() if all(found.values())]
    ahead = set() if shrunk else _clear_leads(results.verdict.differences)
    leaders = [name for name in trusted if not any((rival, name) in ahead for rival in trusted)]
    # Methods are paired on different prefixes, so each may be beaten by another.
    leaders = leaders or trusted
    beats_all = len(leaders) == 1 and all(
        (*leaders, rival) in ahead for rival in trusted if rival not in leaders
    )
    cheapest_first = sorted(results.focus, key=lambda rating: rating.forwards)
    verdict = replace(
        results.verdict,
        trusted=trusted,
        advised=next((e.method for e in cheapest_first if e.method in leaders), None),
        winner=leaders[0] if beats_all and len(ranked) > 1 else None,
        leaders=leaders,
        looks_elsewhere=elsewhere,
        looks_elsewhere_for=elsewhere_for,
        methods=[_judged(e, tests[e.method], lags[e.method], leaders, weak) for e in ranked],
    )
    return replace(verdict, text=_headline(verdict, ranked))


def ruled_out(verdict: Verdict) -> set[str]:
    """The methods that their mosaics show not to follow the model, however faithful they prove."""
    judged = verdict.methods
    return {e.method for e in judged if False in (e.tests.get("focus"), e.tests["weights"])}


def outclassed(verdict: Verdict) -> set[str]:
    """The methods that a trusted one is ahead of; but not Grad-CAM, whose failure is a warning."""
    ahead = set() if verdict.shrunk else _clear_leads(verdict.differences)
    return {behind for rival, behind in ahead if rival in (verdict.trusted or ())} - {"gradcam"}


def _lags(
    results: FocusResults, method: str, tests: Outcomes, excused: Mapping[str, Collection[str]]
) -> list[JudgedLag]:
    """The classes that lag, in the tests that the method passes on average."""
    lags = []
    for test in filter(tests.get, _BY_CLASS):
        for lag in results.lags(test, method):
            unfair = lag.class_ in excused.get(test, ())
            lags.append(JudgedLag(test, lag.class_, lag.fails and not unfair, unfair))
    return lags


def _classes_off_masks(faithful: Sequence[Localisation]) -> list[str]:
    """`_looks_elsewhere`, for each class that fails localisation."""
    failed: dict[str, list[OnMasks]] = {}
    for lag in (lag for entry in faithful for lag in entry.lagging if lag.fails):
        failed.setdefault(lag.class_, []).append(lag)
    return [
        name
        for name, lags in failed.items()
        if any(map(_shuns_masks, lags))
        or (len(lags) == len(faithful) and all(lag.pointing.mean < 0.5 for lag in lags))
    ]


def _looks_elsewhere(faithful: Sequence[Localisation]) -> bool:
    """One such method has half a flat map's heat on the masks, or all peak off them."""
    missed = [e.auprc.lead <= 0 and e.pointing.mean < 0.5 for e in faithful]
    return any(map(_shuns_masks, faithful)) or (bool(missed) and all(missed))


def _shuns_masks(entry: OnMasks) -> bool:
    return bool(entry.auprc.high < 0 and entry.inside.mean <= entry.mask_share / 2)


def _clear_leads(differences: Sequence[FocusDifference]) -> set[tuple[str, str]]:
    """Each method that is ahead in Focus, with the one that it is ahead of."""
    return {
        (pair.first, pair.second) if pair.low > 0 else (pair.second, pair.first)
        for pair in differences
        if abs(pair.difference) >= LEAST_LEAD and (pair.low > 0 or pair.high < 0)
    }


def _figure(entry: Rating) -> str:
    if math.isnan(entry.mean):
        return "Focus undefined"
    bounds = "" if math.isnan(entry.low) else f", {entry.low:.2f} to {entry.high:.2f}"
    return f"Focus {entry.mean:.2f}{bounds}"


def _status(
    entry: Rating, tests: Outcomes, lags: Sequence[JudgedLag], leads: bool, weak: bool
) -> tuple[str, str]:
    def failed(test: str) -> str:
        classes = failing_classes(lags, test)
        return f" for {listed(classes)}" if classes else ""

    chance = "is below chance" if entry.high < CHANCE else "cannot be told from chance"
    chance += failed("focus")
    if tests["weights"] is False:
        alike = entry.randomised.rank_correlation
        also = f". It also {chance}" if tests.get("focus") is False else ""
        kept = f"its maps keep a rank correlation of {alike:.2f} when they are random"
        return "ignores_weights", f"ignores the weights: {kept}{also}"
    if weak:
        return "unrated", "cannot be rated on this model"
    if "focus" in tests and not tests["focus"]:
        if math.isnan(entry.mean):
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
    entry: Rating, tests: Outcomes, lags: Sequence[JudgedLag], leaders: Sequence[str], weak: bool
) -> Judgement:
    name = entry.method
    status, finding = _status(entry, tests, lags, name in leaders, weak)
    # The figure is a mean over the classes.
    quoted = "focus" in tests and not failing_classes(lags)
    text = f"{name} {finding} ({_figure(entry)})." if quoted else f"{name} {finding}."
    return Judgement(name, status, text, tests, lags)


def _headline(verdict: Verdict, ranked: Sequence[Rating]) -> str:
    if verdict.weak_model:
        return "The model is too weak to rate a method on: it is near chance on the mosaics' tiles."
    if not verdict.shrunk and all(math.isnan(e.low) and not math.isnan(e.mean) for e in ranked):
        return (
            f"{ranked[0].method} has {_figure(ranked[0])}, but with fewer than "
            f"{FEWEST_IMAGES} distinct images no method can be told from chance (0.5)."
        )
    if verdict.trusted:
        return f"{listed(verdict.trusted, 20)} passed every test that ran."
    if verdict.looks_elsewhere:
        return (
            "No method can be trusted here to show the finding. The maps follow the model, but do "
            "not lie on the masks: the model looks elsewhere."
        )
    if verdict.looks_elsewhere_for:
        return (
            f"No method can be trusted here to show the finding for "
            f"{listed(verdict.looks_elsewhere_for)}. There the maps follow the model, but do not "
            "lie on the masks: the model looks elsewhere."
        )
    if classes := verdict.failing_classes():
        tests = listed(name for test, name in _BY_CLASS.items() if verdict.failing_classes(test))
        return (
            f"No method can be trusted here for every class: those that pass on average fail "
            f"{tests} for {listed(classes)}."
        )
    if any(entry.status == "unrated" for entry in verdict.methods):
        return "No method can be trusted here yet: a test could not tell."
    return "No method can be trusted here."
