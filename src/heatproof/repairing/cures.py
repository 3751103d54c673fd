"""The cures, cheapest first, and the loop that chooses among them on training images alone."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from heatproof.analyses.shortcuts.cohort import Cohort
from heatproof.analyses.shortcuts.cues.cure import Cure, cures_for
from heatproof.analyses.shortcuts.testing import EFFORTS, put_all_to_test
from heatproof.errors import UsageError
from heatproof.evidence.bench import Bench
from heatproof.limits import LEAST_SHORTCUT
from heatproof.models.classifier import Classifier
from heatproof.models.network import open_network
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.hardware import Hardware
from heatproof.models.tuning import TrainableCopy
from heatproof.models.variants import with_module
from heatproof.repairing.attributes import Followed
from heatproof.repairing.choosing import Choice
from heatproof.repairing.head_weights import LinearHead, read_head, with_head
from heatproof.repairing.new_heads import new_head
from heatproof.repairing.rating import rate
from heatproof.repairing.results import NETWORK, FineTuning, TriedCure
from heatproof.repairing.training import TrainingSet, fine_tune, fitted_recipe
from heatproof.training.checkpoint import snapshot
from heatproof.training.recipes import Recipe

_CHECKED_IMAGES, _TOLERANCE = 4, 0.05
# A model with this accuracy in every cell of its training images, and no pull there, knows them.
_BY_HEART = 0.95


@dataclass(frozen=True)
class Task:
    """A `model` that no bench has borrowed, and what it is to lose.

    `open` gives another model a bench, in the folder of that name. `data` is a digest of all that
    is learnt from, and `given` names the fields of the `recipe` that the user set.
    """

    model: Classifier
    images: TrainingSet
    cues: Sequence[Choice]
    attributes: Sequence[Followed]
    open: Callable[[Classifier, str], Bench]
    hardware: Hardware
    recipe: Recipe
    given: Collection[str]
    data: str
    scratch: Path

    @property
    def bench(self) -> Bench:
        return self.images.cohort.bench

    @cached_property
    def cue_cures(self) -> list[Cure]:
        tests = [choice.before.candidate for choice in self.cues]
        donors = [self.images.donors(test.target, test.source) for test in tests]
        return cures_for([test.cue for test in tests], donors)

    def labelled(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Of those training images: the classes, the units, and each attribute's groups."""
        images = self.images.rows[rows]
        groups = [one.groups[rows] for one in self.attributes]
        return images["truth"].to_numpy(), pd.factorize(images["unit"])[0], groups


@dataclass(frozen=True)
class Cured:
    """`chosen` is the one of `tried` that gave the `weights`. A `head` answers from the old model's
    embeddings, so that takes a `bench` of its own only for swaps."""

    weights: dict[str, Tensor]
    training: FineTuning
    chosen: TriedCure
    tried: list[TriedCure]
    bench: Bench | None = None
    head: LinearHead | None = None
    history: pd.DataFrame | None = None
    untreated: TriedCure | None = None
    memorised: bool = False


def cheapest_cure(task: Task) -> Cured | None:
    """The first that passes on the training images, or else the cheapest. None if none applies."""
    found: list[Cured] = []
    for cure in CURES:
        try:
            cured = cure(task)
        except UsageError as error:
            if not found or task.cues:
                raise
            task.bench.terminal.say(f"The new head stays, since {error}", "yellow")
            break
        if cured:
            found.append(cured)
            if cured.chosen.passed:
                break
    if not found:
        return None
    # A costlier cure is judged on fewer images, which the old model has seen, so it must pass to
    # win. But it is the only one for cues, and for images that cannot judge a head.
    is_last = found[-1].chosen.passed or task.cues or found[0].memorised
    return replace(
        found[-1] if is_last else found[0],
        tried=[tried for one in found for tried in one.tried],
        untreated=found[0].untreated,
        memorised=found[0].memorised,
    )


def _new_head(task: Task) -> Cured | None:
    """It goes by attributes, so each cue must have one."""
    bench, rows = task.bench, task.images.rows
    numbers = {one.before.row.finding for one in task.attributes}
    if not numbers or any(choice.stored.number not in numbers for choice in task.cues):
        return None
    if _is_for_tuning(task):
        return None
    embeddings, odds = bench.embeddings(rows), bench.stacked(rows, "log_odds")
    known = np.isfinite(odds).all(1)
    old = read_head(task.model, embeddings[known], odds[known], bench.network.decision)
    new = old if isinstance(old, str) else new_head(old, embeddings[known], *task.labelled(known))
    if isinstance(old, str) or isinstance(new, str):
        bench.terminal.say(f"The model can get no new head: {new}.")
        return None
    model = with_module(task.model, with_head(task.model, old, new.head))
    weights = snapshot(model.module.state_dict())
    if not _answers_as(model, new.head, task, rows[known].head(_CHECKED_IMAGES)):
        bench.terminal.say("The model can get no new head: its module would not answer as fitted.")
        return None
    untreated = rate("untreated", "the model as it was", odds[known], *task.labelled(known))
    chosen, memorised = new.chosen, bool(untreated.passed) and untreated.worst_group >= _BY_HEART
    passed = chosen.passed and not memorised
    own = task.open(model, "head") if task.cues and passed else None
    passed = passed and (own is None or _has_lost_cues(own, task))
    bench.terminal.say(f"{'Cure  ' if passed else 'Tried '} {chosen.words}")
    judged = replace(chosen, passed=passed)
    return Cured(
        weights,
        FineTuning(epochs=0, best_epoch=0, data=task.data, images=len(rows), learning_rate=None),
        judged,
        [judged if one is chosen else one for one in new.tried],
        own,
        new.head,
        untreated=untreated,
        memorised=memorised,
    )


def _answers_as(model: Classifier, head: LinearHead, task: Task, rows: pd.DataFrame) -> bool:
    bench, given = task.bench, []
    with open_network(model, task.hardware) as network, torch.no_grad():
        for image in bench.indexed(rows["id"]):
            fed = network.given(torch.tensor(image.extra) if image.extra else None)
            given.append(fed(bench.loader.input(image)[None]).cpu())
    odds = bench.network.decision.log_odds(torch.cat(given))
    return np.allclose(odds, head.log_odds(bench.embeddings(rows)), _TOLERANCE, _TOLERANCE)


def _is_for_tuning(task: Task) -> bool:
    """Where a mark or a margin is the whole finding, tuning cures it with less loss than a head."""
    alone = {one.before.row.finding for one in task.attributes if one.stands_for_cue}
    return any(c.before.candidate.cue.serious for c in task.cues if c.stored.number in alone)


def _has_lost_cues(bench: Bench, task: Task) -> bool:
    """By swaps between training images. Of a tone, texture or framing, real images say more."""
    cohort = Cohort(bench, EFFORTS["quick"].images, task.images.cohort.rows)
    candidates = []
    tests = (choice.before.candidate for choice in task.cues)
    for test in (test for test in tests if test.cue.serious):
        sides = cohort.members(test.target), cohort.sources(test.target, test.source)
        candidates.append(replace(test, groups=test.cue.groups(*sides), in_data=None))
    effects = (one.effect for one in put_all_to_test(cohort, candidates, EFFORTS["quick"]))
    return all(effect.low > -LEAST_SHORTCUT and effect.high < LEAST_SHORTCUT for effect in effects)


def _whole_network(task: Task) -> Cured | None:
    bench, rows = task.bench, task.images.rows
    groups = [one.groups for one in task.attributes if not one.stands_for_cue]
    if not (groups or task.cues):
        return None
    trainable = TrainableCopy(task.model, bench.network.device)
    recipe = fitted_recipe(task.recipe, task.given, trainable, len(rows), bool(task.cues))
    ways = ["on cured images"] if task.cues else []
    ways += ["with each group's share of the classes as an offset"] if groups else []
    words = f"the whole network, tuned {' and '.join(ways)}"
    for line in (words, *(cure.words for cure in task.cue_cures)):
        bench.terminal.say(f"Cure   {line}")
    done, held = fine_tune(trainable, task.images, task.cue_cures, groups, recipe, task.scratch)
    model = with_module(task.model, copy.deepcopy(task.model.module))
    unwrap(model.module).load_state_dict(trainable.module.state_dict())
    weights = snapshot(model.module.state_dict())
    own, tried = task.open(model, "after"), TriedCure(name=NETWORK, words=words)
    if groups:
        tried = rate(NETWORK, words, own.stacked(rows[held], "log_odds"), *task.labelled(held))
    training = FineTuning(
        epochs=recipe.epochs,
        best_epoch=int(done.best["epoch"]),
        data=task.data,
        images=len(rows),
        learning_rate=recipe.learning_rate,
    )
    return Cured(weights, training, tried, [tried], own, history=pd.DataFrame(done.history))


CURES: tuple[Callable[[Task], Cured | None], ...] = (_new_head, _whole_network)
