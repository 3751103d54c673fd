"""Finding the candidate that fits best, with few forwards.

The leader is compared with each rival on the images that both have seen. The next few images go to
the rival with the best prospect, so a hopeless one costs four forwards and a close one dozens.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
import torch
from scipy.special import softmax

from heatproof.models.run.outputs import Decision
from heatproof.session.guesses.candidates import Candidate, Candidates
from heatproof.session.guesses.evidence import (
    CLEAR,
    Labels,
    information,
    mismatch,
    nearness,
    norm_fit,
)
from heatproof.session.guesses.trials import Trial, Trials

# Two candidates give the same results if they move less probability than this.
SAME_RESULTS = 0.1

_STEP = 4
# A rival's prospect counts on what so many more images would bring, if it were right.
_AHEAD = 8
# Each image that a rival has had lowers its prospect, so that a twin of the leader cannot take all.
# One under which all images get much the same answer has less to gain.
_PER_IMAGE, _PER_IMAGE_IF_DULL, _DULL = 0.12, 0.5, 0.03
_HOPELESS = -9.0
# The last forwards go to the candidates that were tried, to settle among them.
_SHARE_TO_SETTLE = 0.3
# Without labels, more images tell no more.
_MOST_UNLABELLED = 24
_FEWEST_FOR_NORMS = 8


def numbers_differ(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Where no label gives a scale."""
    return ~np.isclose(ours, theirs, rtol=SAME_RESULTS / 2, atol=0)


class Search:
    def __init__(
        self, trials: Trials, candidates: Candidates, decision: Decision, labels: Labels | None
    ) -> None:
        self.trials, self.candidates = trials, candidates
        self.decision, self.labels = decision, labels
        count = len(trials.sample.cases)
        self.most = count if labels else min(count, _MOST_UNLABELLED)
        # Each is asked for at every step, and never changes.
        self.trial = cache(lambda one: trials[candidates.preprocessing(one)])
        self.fit, self._mismatch = cache(self._fit), cache(self._measure_mismatch)
        self._information = cache(lambda one, count: information(self.logits(one)[:count]))

    def run(self, among: Candidates, first: Candidate, budget: int) -> list[Candidate]:
        """The leader, and then its rivals. `first` is one that the model takes."""
        leader, tried = first, {first: None}
        exploring = budget - (budget - self.trials.forwards) * _SHARE_TO_SETTLE
        self.extend(leader, _STEP)
        while True:
            rivals = [one for one in tried if one != leader and not self.trial(one).failed]
            prospects = {one: self._prospect(one, leader, among) for one in rivals}
            if self.trials.forwards < exploring or not self.fits(leader):
                new = self._new_prospects(leader, rivals, among).items()
                prospects |= {one: prospect for one, prospect in new if one not in tried}
            else:
                contenders = self.contenders(leader, rivals, among)
                differing = [one for one in contenders if self.differs(one, leader)]
                prospects |= {
                    one: CLEAR - _PER_IMAGE * self.seen(one) / self.most for one in differing
                }
            open_to_more = (
                one for one in prospects if self.seen(one) < self.most or one not in tried
            )
            rival = max(open_to_more, key=prospects.__getitem__, default=None)
            spent = self.trials.forwards + 2 * _STEP > budget
            if rival is None or spent or prospects[rival] < _HOPELESS:
                return [leader, *rivals]
            tried[rival], count = None, self.seen(rival) + _STEP
            if not self.extend(rival, count).failed:
                self.extend(leader, count)
                leader = self._best(leader, [rival, *rivals], among)

    def _new_prospects(
        self, leader: Candidate, rivals: list[Candidate], among: Candidates
    ) -> dict[Candidate, float]:
        prospects = {one: self.lead(one, leader, among) for one in among.starts()}
        # Where the leader has nothing to say, other levels are likelier to help than another size.
        is_dull = self.labels and self._information(leader, self.seen(leader)) < _DULL
        for one in among.beside(leader):
            same_levels = (one.levels, one.blue_first) == (leader.levels, leader.blue_first)
            delay = 2 * CLEAR if is_dull and same_levels else 0
            prospects.setdefault(one, among.prior(one) - among.prior(leader) - delay)
        # Batch norms tell the right levels at a wrong size too, where the labels cannot.
        gaps = {one: self._mismatch(one, _STEP) for one in rivals}
        best = min(gaps, key=gaps.__getitem__, default=None)
        if best is not None and gaps[best] < self._mismatch(leader, _STEP) / 2:
            for one in among.beside(best):
                prospects[one] = min(among.prior(one) - among.prior(best), 0)
        return prospects

    def _prospect(self, rival: Candidate, leader: Candidate, among: Candidates) -> float:
        count, lead = self.seen(rival), self.lead(rival, leader, among)
        if not self.labels:
            return lead - _PER_IMAGE * count
        own, leaders = (self._information(one, count) for one in (rival, leader))
        cost = _PER_IMAGE_IF_DULL if own < _DULL else _PER_IMAGE
        return lead + _AHEAD * (own - leaders) - cost * count

    def _best(self, leader: Candidate, rivals: Iterable[Candidate], among: Candidates) -> Candidate:
        """A rival takes over if it is ahead on all the leader's images, or far ahead on fewer."""
        leads = {one: self.lead(one, leader, among) for one in rivals}
        ahead = (
            one
            for one, lead in leads.items()
            if lead > (0 if self.seen(one) >= self.seen(leader) else CLEAR)
        )
        return max(ahead, key=leads.__getitem__, default=leader)

    def fits(self, candidate: Candidate) -> bool:
        """Whether it does clearly better than a model that knows nothing."""
        return self.fit(candidate, self.seen(candidate)) >= CLEAR

    def seen(self, candidate: Candidate) -> int:
        return len(self.trial(candidate).scores)

    def extend(self, candidate: Candidate, count: int) -> Trial:
        return self.trials.extend(self.candidates.preprocessing(candidate), min(count, self.most))

    def lead(self, one: Candidate, other: Candidate, among: Candidates | None = None) -> float:
        """The log odds of `one` against `other`, with the priors of `among`."""
        count = min(self.seen(one), self.seen(other))
        prior = among.prior(one) - among.prior(other) if among else 0
        return prior + (self.fit(one, count) - self.fit(other, count) if count else 0)

    def contenders(
        self, leader: Candidate, rivals: list[Candidate], among: Candidates
    ) -> list[Candidate]:
        """The rivals that `leader` has not clearly beaten, the best first."""
        leads = {one: self.lead(one, leader, among) for one in rivals}
        return sorted((one for one in rivals if leads[one] > -CLEAR), key=lambda one: -leads[one])

    def _fit(self, candidate: Candidate, count: int) -> float:
        by_labels = self.labels.best_fit(self.logits(candidate)[:count]) if self.labels else 0
        return by_labels + self.norm_fit(candidate, count)

    def _measure_mismatch(self, candidate: Candidate, count: int) -> float:
        """NaN where batch norms can tell nothing."""
        moments = self.trial(candidate).moments
        if self.most < _FEWEST_FOR_NORMS or len(moments) < count:
            return math.nan
        shares = self.trials.sample.shares(count)
        return mismatch(np.stack(moments[:count]), shares, self.trials.weights)

    def norm_fit(self, candidate: Candidate, count: int) -> float:
        gap = self._mismatch(candidate, count)
        return norm_fit(gap) if math.isfinite(gap) else 0

    def room_to_improve(self, candidate: Candidate) -> float:
        """The most that any rival could lead by, on the images that `candidate` has seen."""
        by_labels = self.labels.perfect_fit(self.logits(candidate)) if self.labels else 0
        by_norms = norm_fit(0) if self.trial(candidate).moments else 0
        return by_labels + by_norms - self.fit(candidate, self.seen(candidate))

    def logits(self, candidate: Candidate) -> np.ndarray:
        logits = self._outputs(candidate)
        centres = self.labels.centres if self.labels else None
        return logits if centres is None else nearness(logits, centres)

    def _outputs(self, candidate: Candidate) -> np.ndarray:
        scores = np.nan_to_num(np.stack(self.trial(candidate).scores), posinf=0, neginf=0)
        return self.decision.logits(torch.from_numpy(scores)).numpy()

    def differs(self, one: Candidate, other: Candidate) -> bool:
        """By how much probability moves between classes, on the mean image that both have seen."""
        count = min(self.seen(one), self.seen(other))
        if self.decision.kind == "number" and not self.labels:
            ours, theirs = (self._outputs(each)[:count] for each in (one, other))
            return bool(numbers_differ(ours, theirs).mean() > 0.5)
        first, second = (softmax(self.logits(each)[:count], 1) for each in (one, other))
        return bool(np.abs(first - second).sum(1).mean() / 2 > SAME_RESULTS)
