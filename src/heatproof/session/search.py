"""Finding the candidate that fits best, with few forwards.

The leader is compared with each rival on the images that both have seen. The next few images go to
the rival with the best prospect, so a hopeless one costs four forwards and a close one dozens.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import softmax

from heatproof.models.outputs import Decision
from heatproof.session.candidates import Candidate, Candidates
from heatproof.session.evidence import CLEAR, Labels, information, mismatch, norm_fit
from heatproof.session.trials import Trial, Trials

# Two candidates give the same results if they move less probability than this.
SAME_RESULTS = 0.1

_STEP = 4
# A rival's prospect counts on what so many more images would bring, if it were right.
_AHEAD = 8
# Each image that a rival has had lowers its prospect, so that a twin of the leader cannot take all.
_PER_IMAGE = 0.12
_HOPELESS = -9.0
# Without labels, more images tell no more.
_MOST_UNLABELLED = 24
_FEWEST_FOR_NORMS = 8


@dataclass
class Search:
    trials: Trials
    candidates: Candidates
    decision: Decision
    labels: Labels | None
    _fits: dict[tuple[Candidate, int], float] = field(default_factory=dict)
    _informations: dict[tuple[Candidate, int], float] = field(default_factory=dict)
    _trials: dict[Candidate, Trial] = field(default_factory=dict)

    @property
    def most(self) -> int:
        count = len(self.trials.sample.cases)
        return count if self.labels else min(count, _MOST_UNLABELLED)

    def run(self, among: Candidates, first: Candidate, budget: int) -> list[Candidate]:
        """The leader, and then its rivals. `first` is one that the model takes."""
        leader, known = first, dict.fromkeys([first, *among.starts()])
        self.extend(leader, _STEP)
        while True:
            known |= dict.fromkeys(among.beside(leader))
            rivals = [one for one in known if one != leader and not self.trial(one).failed]
            prospects = {
                one: self._prospect(one, leader, among)
                for one in rivals
                if self.seen(one) < self.most
            }
            rival = max(prospects, key=prospects.__getitem__, default=None)
            hopeless = rival is None or prospects[rival] < _HOPELESS
            if rival is None or hopeless or self.trials.forwards + 2 * _STEP > budget:
                return [leader, *rivals]
            count = self.seen(rival) + _STEP
            if not self.extend(rival, count).failed:
                self.extend(leader, count)
                ahead = [one for one in rivals if self.seen(one) >= self.seen(leader)]
                leader = self._best([leader, *ahead], among)

    def _prospect(self, rival: Candidate, leader: Candidate, among: Candidates) -> float:
        count, lead = self.seen(rival), self.lead(rival, leader, among)
        if count and self.labels:
            lead += _AHEAD * (self._information(rival, count) - self._information(leader, count))
        return lead - _PER_IMAGE * count

    def _information(self, candidate: Candidate, count: int) -> float:
        if (candidate, count) not in self._informations:
            self._informations[candidate, count] = information(self.logits(candidate)[:count])
        return self._informations[candidate, count]

    def _best(self, contenders: Iterable[Candidate], among: Candidates) -> Candidate:
        leader, *others = (one for one in contenders if not self.trial(one).failed)
        return max([leader, *others], key=lambda one: self.lead(one, leader, among))

    def trial(self, candidate: Candidate) -> Trial:
        if candidate not in self._trials:
            self._trials[candidate] = self.trials[self.candidates.preprocessing(candidate)]
        return self._trials[candidate]

    def seen(self, candidate: Candidate) -> int:
        return len(self.trial(candidate).scores)

    def extend(self, candidate: Candidate, count: int) -> Trial:
        return self.trials.extend(self.candidates.preprocessing(candidate), min(count, self.most))

    def lead(self, one: Candidate, other: Candidate, among: Candidates | None = None) -> float:
        """The log odds of `one` against `other`, with the priors of `among`."""
        count = min(self.seen(one), self.seen(other))
        prior = among.prior(one) - among.prior(other) if among else 0
        return prior + (self.fit(one, count) - self.fit(other, count) if count else 0)

    def fit(self, candidate: Candidate, count: int) -> float:
        if (candidate, count) not in self._fits:
            by_labels = self.labels.best_fit(self.logits(candidate)[:count]) if self.labels else 0
            self._fits[candidate, count] = by_labels + self.norm_fit(candidate, count)
        return self._fits[candidate, count]

    def norm_fit(self, candidate: Candidate, count: int) -> float:
        moments = self.trial(candidate).moments
        if self.most < _FEWEST_FOR_NORMS or len(moments) != self.seen(candidate):
            return 0
        shares = self.trials.sample.shares(count)
        gap = mismatch(np.stack(moments[:count]), shares, self.trials.weights)
        return norm_fit(gap if np.isfinite(gap) else 1)

    def room_to_improve(self, candidate: Candidate) -> float:
        """The most that any rival could lead by, on the images that `candidate` has seen."""
        by_labels = self.labels.perfect_fit(self.logits(candidate)) if self.labels else 0
        by_norms = norm_fit(0) if self.trial(candidate).moments else 0
        return by_labels + by_norms - self.fit(candidate, self.seen(candidate))

    def logits(self, candidate: Candidate) -> np.ndarray:
        scores = np.nan_to_num(np.stack(self.trial(candidate).scores), posinf=0, neginf=0)
        return self.decision.logits(torch.from_numpy(scores)).numpy()

    def difference(self, one: Candidate, other: Candidate) -> float:
        """How much probability moves between classes, on the mean image that both have seen."""
        count = min(self.seen(one), self.seen(other))
        first, second = (softmax(self.logits(each)[:count], 1) for each in (one, other))
        return float(np.abs(first - second).sum(1).mean() / 2)

    def is_beaten(self, one: Candidate, leader: Candidate, among: Candidates) -> bool:
        return self.lead(one, leader, among) <= -CLEAR
