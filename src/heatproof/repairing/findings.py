"""The repair's entry in the summary, and its pictures."""

from collections.abc import Collection, Sequence
from typing import Any

from heatproof.analyses.shortcuts.cohort import Cohort, unrelated
from heatproof.analyses.shortcuts.content.sides import available
from heatproof.analyses.shortcuts.stored import retest
from heatproof.errors import UsageError
from heatproof.evidence.analysis import Findings
from heatproof.evidence.bench import Bench
from heatproof.repairing.choosing import PROOF, Choice
from heatproof.repairing.cures import Cure
from heatproof.repairing.proof import case_pictures, fresh_findings, judge
from heatproof.stats import share_interval

_NAMES = ("finding", "kind", "target", "source", "description")
_MOST_PREDICTED = 2_000


def held_out(bench: Bench) -> Cohort:
    """Of the images that have neither a copy nor their patient in the training split."""
    images = available(bench)
    unseen = images[images["leak"].isna()]
    if unseen["truth"].nunique() < 2:
        raise UsageError(
            "the proof needs labelled held-out images of two classes that have neither a copy "
            "nor their patient among the training images. `heatproof check` lists the leaks."
        )
    return Cohort(bench.even, PROOF.images, unrelated(unseen, bench.scope.seed))


def prove(
    models: Sequence[Cohort],
    choices: Sequence[Choice],
    cures: Sequence[Cure],
    expected: Collection[str],
) -> Findings:
    """`models` are the cohorts before and after."""
    findings, cues = Findings(), []
    chosen = [choice for choice in choices if not choice.reason]
    others = [choice for choice in choices if choice.reason]
    for choice, after in zip(
        chosen, retest(models[1], [c.stored for c in chosen], PROOF), strict=True
    ):
        entry = {key: choice.stored.entry[key] for key in _NAMES}
        entry["cure"] = next(cure.words for cure in cures if cure.cue is choice.before.cue)
        entry["picture"] = f"cue-{entry['finding']}"
        findings.pictures[entry["picture"]] = case_pictures(models, choice.before)
        cues.append(entry | judge(models, choice.before, after))
    fresh = fresh_findings(models[1], [choice.before.cue for choice in others], expected)
    verdicts = [cue["repaired"] for cue in cues] + [None if fresh is None else not fresh]
    findings.summary["repair"] = {
        "repaired": False if False in verdicts else None if None in verdicts else True,
        "cues": cues,
        "left_alone": [
            {key: choice.stored.entry[key] for key in _NAMES} | {"reason": choice.reason}
            for choice in others
        ],
        "fresh": fresh,
        "accuracy": _accuracy(models),
    }
    return findings


def _accuracy(models: Sequence[Cohort]) -> dict[str, Any]:
    images = available(models[0].bench)
    images = models[0].bench.sample_at_random(images[images["leak"].isna()], _MOST_PREDICTED)
    found: dict[str, Any] = {"images": len(images)}
    for name, model in zip(("before", "after"), models, strict=True):
        rows = model.bench.predict(images)
        found[name] = share_interval(rows["predicted"] == rows["truth"], rows["unit"]).fields(
            "accuracy"
        )
    return found
