"""From a model's class scores to logits, and from those to a decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from heatproof.errors import UsageError
from heatproof.models.run.grades import from_conditional, from_cumulative
from heatproof.task import KINDS, Kind

Shares = TypeVar("Shares", Tensor, np.ndarray)


@dataclass(frozen=True)
class Ending:
    """What a model does to its logits: `kind` is None, "softmax" or "sigmoid".

    `squash` numbers the call that takes the logits. A blend of probabilities, as from an
    ensemble, has no such call.
    """

    kind: str | None = None
    squash: int | None = None

    def to_logits(self, scores: Tensor) -> Tensor:
        if self.kind == "softmax":
            return scores.clamp_min(torch.finfo(scores.dtype).tiny).log()
        return scores.logit(eps=1e-7) if self.kind == "sigmoid" else scores


def find_ending(
    scores: Tensor, squashes: Sequence[tuple[int, str, Tensor]], only_squashed: bool
) -> Ending:
    """`only_squashed`: every path to the scores ends in a softmax or a sigmoid."""
    for index, name, before in reversed(squashes):
        if before.numel() != scores.numel():
            continue
        logits = before.reshape(scores.shape).float()
        shares = logits.sigmoid() if name == "sigmoid" else logits.softmax(1)
        for candidate in (scores, scores.exp()):
            if torch.allclose(candidate, shares, rtol=1e-3, atol=1e-6, equal_nan=True):
                return Ending("sigmoid" if name == "sigmoid" else "softmax", index)
    if not ((scores >= 0) & (scores <= 1)).all():
        return Ending()
    if scores.shape[1] > 1 and ((scores.sum(1) - 1).abs() < 1e-5).all():
        return Ending("softmax")
    return Ending("sigmoid" if only_squashed else None)


def task_advice(scores: int, classes: int) -> str:
    """A further sentence for a refusal, where the counts suggest grades."""
    if scores != classes - 1 or scores == 1:
        return ""
    return (
        " If they are ordered grades, give --task ordinal for cumulative logits (CORAL), or "
        "--task ordinal-conditional for conditional ones (CORN)."
    )


@dataclass(frozen=True)
class Decision:
    """From a model's scores to logits, to probabilities, to a class.

    It is made among all classes, or on the one independent logit `output`. `threshold` is the
    probability from which the class `positive`, of two, is called. `task` is the value of `--task`.
    Grades have K - 1 scores, or with `score_per_grade` K. A number's "logits" (N, 1) are its value.
    """

    output: int | None = None
    threshold: float | None = None
    positive: int | None = 1
    task: str | None = None
    score_per_grade: bool = False
    # Whether a number is the sigmoid of its score, which the engine gives.
    squashed: bool = False

    @property
    def kind(self) -> Kind:
        return "classes" if self.task is None else KINDS[self.task]

    def for_quantity(self, count: int, ending: str | None, names: int | None) -> "Decision":
        """For grades or a number, from `count` scores and so many names of classes."""
        if self.threshold is not None:
            raise UsageError(f"--threshold is for two classes, not for --task {self.task}.")
        if self.kind == "number":
            if (self.output is None and count > 1) or (self.output or 0) >= count:
                raise UsageError(
                    f"the model has {count} outputs, and one number is audited at a time; choose "
                    f"it with --output, from 0 to {count - 1}."
                )
            if ending == "softmax" or names not in (None, count):
                raise UsageError(
                    "the model has classes, and --task regression is for a number. Leave out "
                    "--task, or give --classes just the number's name."
                )
            return replace(self, squashed=ending == "sigmoid", positive=None)
        if self.output is not None:
            raise UsageError("grades are read from all the model's outputs; leave --output out.")
        may_be_whole = self.task == "ordinal" and ending != "sigmoid" and count > 1
        whole = ending == "softmax" or (may_be_whole and names == count)
        if count == 1 and names not in (None, 2):
            raise UsageError(
                f"the model has one output for {names} grades. If that is the grade as a number, "
                "give --task regression, and no --classes."
            )
        if names not in (None, count if whole else count + 1):
            raise UsageError(
                f"the model's {count} outputs stand for {count if whole else count + 1} grades, "
                f"and {names} are named or labelled. Give --classes with all of them, the lowest "
                "first."
            )
        return replace(self, score_per_grade=whole, positive=None)

    def check(self, count: int, ending: str | None) -> None:
        """Refuse a decision that does not fit a model of `count` scores."""
        if self.output is not None and self.output >= count:
            raise UsageError(f"the model has no output {self.output}; use 0 to {count - 1}.")
        if self.output is not None and ending == "softmax":
            raise UsageError(
                "the model ends in a softmax, so its outputs are not independent; "
                "leave --output out."
            )
        if self.output is None and count > 1 and ending == "sigmoid":
            raise UsageError(
                f"the model has {count} independent outputs (multi-label), which a softmax "
                "would misread; choose one with --output." + task_advice(count, count + 1)
            )
        if self.output is None and count > 2 and self.threshold is not None:
            raise UsageError(
                f"a threshold needs two classes, and the model has {count}; "
                "choose one of them with --output, or leave --threshold out."
            )

    def is_binary(self, count: int) -> bool:
        return self.task is None and (self.output is not None or count == 1)

    def class_count(self, count: int) -> int:
        if self.kind == "number":
            return 1
        if self.kind == "grades":
            return count if self.score_per_grade else count + 1
        return 2 if self.is_binary(count) else count

    def logits(self, scores: Tensor) -> Tensor:
        """Scores whose softmax is the model's own probabilities: one logit z gives (-z/2, z/2)."""
        if self.kind == "grades" and not self.score_per_grade:
            return from_cumulative(scores) if self.task == "ordinal" else from_conditional(scores)
        if self.kind != "number" and not self.is_binary(scores.shape[1]):
            return scores
        column = self.output or 0
        z = scores[:, column : column + 1]
        if self.kind == "number":
            return z.sigmoid() if self.squashed else z
        return torch.cat([z * -0.5, z * 0.5], dim=1)

    def value(self, logits: Tensor) -> Tensor:
        """The number (...), or the expected grade counted from 0, from logits (..., K)."""
        if self.kind == "number":
            return logits[..., 0]
        # Counted from the likeliest grade, a sure model's gradient is not lost to rounding.
        top = logits.argmax(-1)
        steps = torch.arange(logits.shape[-1], device=logits.device) - top[..., None]
        return top + (logits.softmax(-1) * steps).sum(-1)

    def slopes(self, scores: Tensor) -> Tensor:
        """The gradient of `value` on each of the model's scores."""
        with torch.enable_grad():
            scores = scores.detach().requires_grad_()
            return torch.autograd.grad(self.value(self.logits(scores)).sum(), scores)[0]

    def probabilities(self, logits: Tensor) -> Tensor:
        """From logits (..., K), on the scale where the decision turns at 1/2."""
        return self._shifted(logits).softmax(-1)

    def own(self, probabilities: Shares) -> Shares:
        """The model's own probabilities (..., K), from those that `probabilities` gives."""
        if self.threshold is None:
            return probabilities
        odds = probabilities * 1
        odds[..., 1] *= math.exp(self._turn())
        return odds / odds.sum(-1)[..., None]

    def log_odds(self, logits: Tensor) -> Tensor:
        """Of each class against the rest, on the scale of `probabilities`.

        They keep apart the images whose probabilities all round to 1.
        """
        shifted = self._shifted(logits)
        top = shifted.argmax(-1, keepdim=True)
        logs = shifted.log_softmax(-1)
        rest = shifted.scatter(-1, top, -math.inf).logsumexp(-1, keepdim=True)
        odds = logs - torch.log1p(-logs.exp())
        return odds.scatter(-1, top, shifted.gather(-1, top) - rest)

    def own_log_odds(self, log_odds: np.ndarray) -> np.ndarray:
        """The model's own (..., K), from those that `log_odds` gives."""
        if self.threshold is None:
            return log_odds
        return log_odds + np.array([-self._turn(), self._turn()])

    def classes(self, logits: Tensor) -> Tensor:
        """The class (...) that each row of logits (..., K) decides for."""
        return self._shifted(logits).argmax(-1)

    def _shifted(self, logits: Tensor) -> Tensor:
        if self.threshold is None:
            return logits
        half = self._turn() / 2
        return logits + logits.new_tensor([half, -half])

    def _turn(self) -> float:
        """The second class's log odds at which the decision turns."""
        assert self.threshold is not None
        if self.positive is None:
            raise UsageError(
                "the classes' names do not tell which of the two the threshold is for. "
                "Leave it out, or audit the model with --positive-class."
            )
        turn = math.log(self.threshold / (1 - self.threshold))
        return turn if self.positive == 1 else -turn
