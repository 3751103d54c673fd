"""The epochs. Every draw is seeded by its epoch and batch, so training resumes at any batch."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from heatproof.errors import HeatproofError, first_line, is_out_of_memory
from heatproof.models.run.readout import Readout, scores_of
from heatproof.seeds import derive_seed
from heatproof.terminal import Terminal
from heatproof.training.checkpoint import (
    CHECKPOINT,
    SECONDS_BETWEEN_CHECKPOINTS,
    Progress,
    load_checkpoint,
    save_checkpoint,
    snapshot,
)
from heatproof.training.feeding import Frames, shifted
from heatproof.training.history import write_curves, write_history
from heatproof.training.objectives import Objective
from heatproof.training.recipes import Recipe

_LONGEST_GRADIENT = 5.0
# A readout's few weights have far to go: at a network's rate, the steps between grades never part.
_READOUT_RATE = 0.05


# From a batch, its classes and any second input to the mean loss and the logits.
Loss = Callable[..., tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class TrainingData:
    """`train` and `validation` give the class index, or the number, of each image id.

    `alter` changes a batch of frames, given their ids and the epoch, which is 0 in validation.
    `extras` has each id's second input, for a model that takes one. `offsets` are added to an
    id's logits in the loss alone, and `weights` say how much it counts in the validation accuracy.
    """

    frames: Frames
    normalise: Callable[[Tensor], Tensor]
    train: Mapping[str, float]
    validation: Mapping[str, float]
    alter: Callable[[Sequence[str], Tensor, int], Tensor] = lambda names, frames, epoch: frames
    extras: Mapping[str, Sequence[float]] | None = None
    offsets: Mapping[str, Sequence[float]] | None = None
    weights: Mapping[str, float] | None = None
    objective: Objective = field(default_factory=Objective)


def fit(
    module: nn.Module,
    examples: TrainingData,
    recipe: Recipe,
    folder: Path,
    *,
    seed: int,
    device: torch.device,
    terminal: Terminal,
    loss: Loss | None = None,
    channels_last: bool = True,
) -> Progress:
    """Train `module`, going on from the checkpoint in `folder`, and leave it at its best epoch."""
    with _repeatable(device), explained_failures(device), torch.enable_grad():
        training = _Training(
            module, examples, recipe, folder / CHECKPOINT, seed, device, loss, channels_last
        )
        if training.path.exists():
            training.resume()
            terminal.say(f"Resuming after {training.where()}.")
        for epoch in range(len(training.progress.history) + 1, recipe.epochs + 1):
            images = len(examples.train) + len(examples.validation)
            title = f"Epoch {epoch} of {recipe.epochs}"
            with terminal.progress(title, images) as advance:
                row = training.run_epoch(epoch, advance)
            write_history(folder, training.progress.history)
            figures = f"{_figures(row, 'train')}; validation {_figures(row, 'validation')}"
            terminal.say(f"{title}: {figures}")
    write_history(folder, training.progress.history)
    write_curves(folder, training.progress.history, training.progress.best)
    module.load_state_dict(training.best)
    return training.progress


def _figures(row: Mapping[str, float], side: str) -> str:
    loss = f"loss {row[f'{side}_loss']:.3f}"
    if f"{side}_error" in row:
        return f"{loss}, mean error {row[f'{side}_error']:.4g}"
    return f"{loss}, accuracy {row[f'{side}_accuracy']:.1%}"


class _Training:
    def __init__(
        self,
        module: nn.Module,
        examples: TrainingData,
        recipe: Recipe,
        path: Path,
        seed: int,
        device: torch.device,
        loss: Loss | None,
        channels_last: bool,
    ) -> None:
        self.examples, self.recipe, self.path = examples, recipe, path
        self.seed, self.device, self.loss = seed, device, loss or self._own_loss
        # Faster on CPU and CUDA; several backward passes on MPS refuse it.
        flat = not any(weight.ndim == 5 for weight in module.parameters())
        channels_last = channels_last and flat and device.type != "mps"
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.module = module.to(device, memory_format=self.layout)  # type: ignore[call-overload]
        network = module.network if isinstance(module, Readout) else module
        groups: list[dict[str, Any]] = [
            {"params": [p for p in network.parameters() if p.ndim > 1]},
            {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0},
        ]
        self.schedules = [recipe, recipe]
        if network is not module:
            groups.append({"params": list(module.parameters(recurse=False)), "weight_decay": 0})
            self.schedules.append(replace(recipe, learning_rate=_READOUT_RATE))
        self.optimiser = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay)
        self.best: dict[str, Tensor] = {}
        self.progress = Progress()
        self.saved_at = time.monotonic()

    def resume(self) -> None:
        self.best, self.progress = load_checkpoint(self.path, self.module, self.optimiser)

    def save(self) -> None:
        save_checkpoint(self.path, self.module, self.optimiser, self.best, self.progress)
        self.saved_at = time.monotonic()

    def where(self) -> str:
        epochs, batches = len(self.progress.history), self.progress.batches
        return f"batch {batches:,} of epoch {epochs + 1}" if batches else f"epoch {epochs}"

    def run_epoch(self, epoch: int, advance: Callable[[int], None]) -> dict[str, float]:
        self._learn(epoch, advance)
        loss, mark = self._judge(advance)
        measure = self.examples.objective.measure
        row = {
            "epoch": epoch,
            "train_loss": self.progress.loss / len(self.examples.train),
            f"train_{measure}": self.progress.correct / len(self.examples.train),
            "validation_loss": loss,
            f"validation_{measure}": mark,
        }
        passed_over = int(self.recipe.choose_after * self.recipe.epochs)
        self.progress = Progress([*self.progress.history, row], passed_over=passed_over)
        if self.progress.best is row:
            self.best = snapshot(self.module.state_dict())
        self.save()
        return row

    def _learn(self, epoch: int, advance: Callable[[int], None]) -> None:
        truths, progress = self.examples.train, self.progress
        order = sorted(truths, key=lambda name: derive_seed(self.seed, "order", epoch, name))
        batches = even_batches(order, self.recipe.batch_size)
        advance(sum(map(len, batches[: progress.batches])))
        left = batches[progress.batches :]
        self.module.train()
        for names, framed in zip(left, self.examples.frames.batches(left), strict=True):
            draws = torch.manual_seed(derive_seed(self.seed, "batch", epoch, progress.batches))
            done = (epoch - 1 + (progress.batches + 0.5) / len(batches)) / self.recipe.epochs
            for group, schedule in zip(self.optimiser.param_groups, self.schedules, strict=True):
                group["lr"] = schedule.rate_at(done)
            moved = shifted(self.examples.alter(names, framed, epoch), self.recipe.shift, draws)
            loss, marks = self._score(moved, names, truths)
            self.optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.module.parameters(), _LONGEST_GRADIENT)
            self.optimiser.step()
            progress.batches += 1
            progress.loss += loss.item() * len(names)
            progress.correct += sum(marks)
            advance(len(names))
            if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                self.save()

    @torch.no_grad()
    def _judge(self, advance: Callable[[int], None]) -> tuple[float, float]:
        truths = self.examples.validation
        batches = even_batches(list(truths), self.recipe.batch_size)
        total, marks = 0.0, list[float]()
        self.module.eval()
        for names, framed in zip(batches, self.examples.frames.batches(batches), strict=True):
            framed = self.examples.alter(names, framed, 0)
            loss, own = self._score(framed, names, truths)
            total, marks = total + loss.item() * len(names), marks + own
            advance(len(names))
        given = self.examples.weights
        weights = [given[name] for name in truths] if given else None
        return total / len(truths), fmean(marks, weights)

    def _own_loss(self, x: Tensor, truths: Tensor, *extra: Tensor) -> tuple[Tensor, Tensor]:
        outputs = scores_of(self.module(x, *extra))
        return self.examples.objective.loss(outputs, truths), outputs

    def _score(
        self, framed: Tensor, names: Sequence[str], truths: Mapping[str, float]
    ) -> tuple[Tensor, list[float]]:
        """The mean loss of a batch, and the mark of each of its images."""
        x = self.examples.normalise(framed.to(self.device))
        target = torch.tensor([truths[name] for name in names], device=self.device)
        extras = self.examples.extras
        extra = [x.new_tensor([extras[name] for name in names])] if extras else []
        x = x.contiguous(memory_format=self.layout if x.ndim == 4 else torch.contiguous_format)
        loss, logits = self.loss(x, target, *extra)
        if offsets := self.examples.offsets:
            moved = logits + logits.new_tensor([offsets[name] for name in names])
            loss = loss - functional.cross_entropy(logits, target)
            loss = loss + functional.cross_entropy(moved, target)
        if not loss.isfinite():
            raise HeatproofError(
                f"training diverged: the loss is {loss.item()}. "
                "Give a smaller --learning-rate, and another --out."
            )
        return loss, self.examples.objective.marks(logits.detach(), target)


def even_batches(names: Sequence[str], size: int) -> list[Sequence[str]]:
    """Batches of `size` or a little less. A small last one would upset the batch norms."""
    count = math.ceil(len(names) / size)
    return [names[len(names) * at // count : len(names) * (at + 1) // count] for at in range(count)]


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """Ask cuDNN for repeatable kernels, and leave the caller's random state as it was."""
    with ExitStack() as undo:
        gpus = range(torch.cuda.device_count()) if device.type == "cuda" else ()
        undo.enter_context(torch.random.fork_rng(devices=gpus))
        for name, value in (("deterministic", True), ("benchmark", False)):
            undo.callback(setattr, torch.backends.cudnn, name, getattr(torch.backends.cudnn, name))
            setattr(torch.backends.cudnn, name, value)
        yield


@contextmanager
def explained_failures(device: torch.device) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError, AssertionError) as error:
        if is_out_of_memory(error):
            raise HeatproofError(
                f"{device} ran out of memory; give a smaller --batch-size or --size."
            ) from error
        raise HeatproofError(
            f"the model cannot be trained like this: {first_line(error).rstrip('.')}. "
            "Try a larger --size or --batch-size."
        ) from error
