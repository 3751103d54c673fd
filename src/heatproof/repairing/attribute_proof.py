"""One attribute's verdict, from real held-out cases; and the cases that it still takes."""

from dataclasses import astuple
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from heatproof.analyses.shortcuts.attributes.blind import Inferred
from heatproof.analyses.shortcuts.attributes.scorers import splits_classes
from heatproof.evidence.attributes.attribute import Attribute, Cases
from heatproof.evidence.attributes.links import LEAST
from heatproof.evidence.attributes.measures import Comparison
from heatproof.evidence.attributes.results import AttributeShortcut
from heatproof.evidence.attributes.testing import FEWEST, tested_as_stated
from heatproof.files import typed
from heatproof.repairing.attributes import Followed, sides
from heatproof.repairing.results import (
    HIGHEST_PULL,
    LOWEST_PULL,
    CuredAttribute,
    Doubt,
    Failure,
    Figure,
    NamedCue,
    ToCollect,
)
from heatproof.stats import Estimate

# A smaller fall of the AUROC within groups does not count, however sure it is.
_LEAST_FALL = 0.03
# The unrelated cases that each cell should have.
_ENOUGH: dict[Literal["repair", "prove"], int] = {"repair": 30, "prove": 50}


def judge_attribute(
    one: Followed, training: pd.DataFrame, before: Cases, after: Cases | None
) -> CuredAttribute:
    """`before` and `after` are the same cases, with each model's answers."""
    was, target, held_out = one.before.row, one.before.target, before.held_out
    own, truth = sides(one.before, held_out.ids), before.true_classes(target)
    cases = pd.DataFrame({"truth": truth, "side": own, "unit": held_out.unit})
    failed: list[Failure] = []
    doubt: Doubt | None = "untrained"
    row = change = None
    if after and (again := tested_as_stated(one.before.attribute, after)):
        row, scores = again.changed(finding=was.finding).row, after.log_odds[:, target]
        codes = one.before.attribute.codes(held_out.ids)
        in_group = Comparison.of(truth == target, codes, held_out.unit)
        change = in_group.auroc_change(before.log_odds[:, target], scores)
        classes = np.unique(truth)
        each = [
            Comparison.of(own == 1, np.where((own >= 0) & (truth == at), 0, -1), held_out.unit)
            for at in classes
        ]
        failed = _failures(row, [c.auroc(scores, len(classes)) for c in each], change)
        doubt = None if failed else _doubt(was, row, one.is_curable)
        if not (failed or doubt or _has_every_cell(cases, target)):
            doubt = "few"
        if not (failed or doubt or _is_sharp(one.before.attribute, before, target)):
            doubt = "proxy"
    lacking = _lacking("repair", training.assign(side=one.in_training), before.classes)
    lacking += _lacking("prove", cases, before.classes)
    return CuredAttribute(
        **vars(typed(NamedCue, vars(was))),
        repaired=False if failed else None if doubt else True,
        failed=failed,
        doubt=doubt,
        before=was,
        after=row,
        auroc_within_change=Figure(*astuple(change)) if change else None,
        collect=[cell for cell in lacking if failed or doubt or cell.have < FEWEST],
    )


def _failures(row: AttributeShortcut, by_class: list[Estimate], change: Estimate) -> list[Failure]:
    if row.crossed < FEWEST:
        return []
    # One class's pull could hide behind another's that has turned.
    remains = any(pull.low > HIGHEST_PULL for pull in by_class)
    turned = any(pull.high < LOWEST_PULL for pull in by_class)
    found: dict[Failure, bool] = {
        "pull": remains or (row.pull > HIGHEST_PULL and row.pull_low > 0.5),
        "turned": turned or (row.pull < LOWEST_PULL and row.pull_high < 0.5),
        "auroc": change.high < 0 and change.mean < -_LEAST_FALL,
        # A model that answers at random has no pull either.
        "chance": row.auroc_within_low <= 0.5
        and (row.auroc_within_high < LEAST or row.crossed >= _ENOUGH["prove"]),
    }
    return [failure for failure, holds in found.items() if holds]


def _doubt(was: AttributeShortcut, row: AttributeShortcut, is_curable: bool) -> Doubt | None:
    is_gone = row.pull_low >= LOWEST_PULL and row.pull_high <= HIGHEST_PULL
    if is_gone and row.auroc_within_low > 0.5:
        return None if was.verdict == "followed" else "unseen"
    if not is_curable:
        return "untrained"
    return "near" if not is_gone and row.crossed >= 2 * _ENOUGH["prove"] else "few"


def _has_every_cell(cases: pd.DataFrame, target: int) -> bool:
    """The pull in one class says nothing of the target's, nor the target's of the others'."""
    known = cases[cases["side"] >= 0]
    units = known.groupby([known["truth"] == target, "side"])["unit"].nunique()
    return len(units) == 4 and units.min() >= FEWEST


def _is_sharp(attribute: Attribute, cases: Cases, target: int) -> bool:
    """A model can lose the pull of a loose score, and keep that of the thing it stands for."""
    if not isinstance(attribute, Inferred):
        return True
    scores = attribute.scores.reindex(cases.held_out.ids).to_numpy()
    known = np.isfinite(scores)
    return splits_classes(scores[known], cases.true_classes(target)[known])


def _lacking(
    to: Literal["repair", "prove"], rows: pd.DataFrame, classes: tuple[str, ...]
) -> list[ToCollect]:
    units = rows.groupby(["truth", "side"])["unit"].nunique()
    cells = product(np.unique(rows["truth"]), (1, 0))
    counts = {cell: int(units.get(cell, 0)) for cell in cells}
    return [
        ToCollect(
            to=to, class_=classes[truth], with_value=side == 1, have=have, more=_ENOUGH[to] - have
        )
        for (truth, side), have in counts.items()
        if have < _ENOUGH[to]
    ]
