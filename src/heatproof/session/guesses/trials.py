"""Running the model on the sample under each candidate, within a budget of forwards."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from heatproof.data.preprocessing import Preprocessing
from heatproof.errors import is_out_of_memory
from heatproof.models.run.engine import Engine, Probes
from heatproof.models.run.hardware import out_of_memory
from heatproof.models.run.tracing import Trace
from heatproof.session.guesses.sample import Sample


@dataclass
class Trial:
    """For each case so far: the model's scores, and (2, C) for the channels of all its batch norms.

    Those are the mean and the mean square of what came in, in units of what the norm remembers.
    """

    scores: list[np.ndarray] = field(default_factory=list)
    moments: list[np.ndarray] = field(default_factory=list)
    failed: bool = False


class Trials:
    """`trace` is of any size that the model takes, and serves for all."""

    def __init__(self, engine: Engine, trace: Trace, sample: Sample) -> None:
        self.sample, self.forwards = sample, 0
        self._engine = engine.for_copy(engine.module, Probes(class_count=engine.probes.class_count))
        self._trace = trace
        self._trials: defaultdict[Preprocessing, Trial] = defaultdict(Trial)
        self._refused_sizes: set[tuple[int, ...]] = set()
        self._taken_sizes: set[tuple[int, ...]] = set()
        self._norms = [layer for layer in engine.module.modules() if _remembers(layer)]
        # How much each channel counts, so that each layer counts alike.
        self.weights = np.empty(0)

    def __getitem__(self, preprocessing: Preprocessing) -> Trial:
        trial = self._trials[preprocessing]
        trial.failed |= preprocessing.size in self._refused_sizes
        return trial

    def extend(self, preprocessing: Preprocessing, count: int) -> Trial:
        """Its trial on at least the first `count` cases, unless the model cannot take them."""
        trial, engine = self[preprocessing], self._engine
        engine.probes.traces[preprocessing.spec] = self._trace
        while len(trial.scores) < count and not trial.failed:
            # One image shows whether the model takes this size.
            untried = preprocessing.size not in self._taken_sizes
            rows = 1 if untried or preprocessing.volumes else min(4, count - len(trial.scores))
            self.forwards += rows
            try:
                self._run(
                    preprocessing, trial, min(rows, engine.rows_per_batch(preprocessing.spec))
                )
            except Exception as error:
                if is_out_of_memory(error) and not untried:
                    raise out_of_memory(engine.device) from error
                trial.failed = True
                if untried:
                    self._refused_sizes.add(preprocessing.size)
        return trial

    def _run(self, preprocessing: Preprocessing, trial: Trial, rows: int) -> None:
        cases = self.sample.cases[len(trial.scores) :][:rows]
        x = torch.stack([self.sample.input(case, preprocessing) for case in cases])
        extra = torch.tensor([case.item.extra for case in cases]) if cases[0].item.extra else None
        with torch.no_grad(), self._watching(len(x)) as seen:
            scores = self._engine.scores(self._engine.place(x), extra=extra, probing=True)
        if scores.shape != (len(x), self._trace.score_count):
            raise ValueError("the number of scores follows the size")
        self._taken_sizes.add(preprocessing.size)
        trial.scores += list(scores.double().cpu().numpy())
        if seen:
            layers = list(seen.values())
            trial.moments += list(torch.cat(layers, 2).cpu().numpy())
            widths = [layer.shape[2] for layer in layers]
            self.weights = np.repeat([1 / (len(widths) * width) for width in widths], widths)

    @contextmanager
    def _watching(self, rows: int) -> Iterator[dict[nn.Module, Tensor]]:
        seen: dict[nn.Module, Tensor] = {}
        with ExitStack() as stack:
            for norm in self._norms:
                stack.enter_context(norm.register_forward_pre_hook(partial(_note, seen, rows)))
            yield seen


def never_trained(module: nn.Module) -> bool:
    """Whether it has batch norms, and none has seen an image."""
    norms = [one for one in module.modules() if isinstance(one, _BatchNorm)]
    return any(norm.track_running_stats for norm in norms) and not any(map(_remembers, norms))


def _remembers(layer: nn.Module) -> bool:
    """A batch norm that was never trained has a variance of exactly 1."""
    variance = layer.running_var if isinstance(layer, _BatchNorm) else None
    return variance is not None and bool((variance != 1).any())


def _note(seen: dict[nn.Module, Tensor], rows: int, norm: _BatchNorm, given: tuple[Tensor]) -> None:
    """A norm of flat features is left out: a few images say little of their variance."""
    if given and given[0].ndim > 3 and len(given[0]) == rows and norm not in seen:
        assert norm.running_mean is not None and norm.running_var is not None
        axes, scale = tuple(range(2, given[0].ndim)), norm.running_var + norm.eps
        variance, mean = torch.var_mean(given[0].float(), axes, correction=0)
        mean = (mean - norm.running_mean) / scale.sqrt()
        seen[norm] = torch.stack([mean, (variance + norm.eps) / scale + mean**2], 1)
