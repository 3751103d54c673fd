"""The epochs. Every draw is seeded by its epoch and batch, so training resumes at any batch."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from heatproof.errors import HeatproofError, first_line
from heatproof.models.run.hardware import is_out_of_memory
from heatproof.seeds import derive_seed
from heatproof.terminal import Terminal
from heatproof.training.checkpoint import (
    CHECKPOINT,
    Progress,
    load_checkpoint,
    save_checkpoint,
    snapshot,
)
from heatproof.training.feeding import Frames, shifted
from heatproof.training.history import write_curves, write_history
from heatproof.training.recipes import Recipe

_SECONDS_BETWEEN_CHECKPOINTS = 120
_LONGEST_GRADIENT = 5.0


# From a batch, its classes and any second input to the mean loss and the logits.
Loss = Callable[..., tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class TrainingData:
    """`train` and `validation` give the class index of each image id.

    `alter` changes a batch of frames, given their ids and the epoch, which is 0 in validation.
    `extras` has each id's second input, for a model that takes one. `offsets` are added to an
    id's logits in the loss alone, and `weights` say how much it counts in the validation accuracy.
    """

    frames: Frames
    normalise: Callable[[Tensor], Tensor]
    train: Mapping[str, int]
    validation: Mapping[str, int]
    alter: Callable[[Sequence[str], Tensor, int], Tensor] = lambda names, frames, epoch: frames
    extras: Mapping[str, Sequence[float]] | None = None
    offsets: Mapping[str, Sequence[float]] | None = None
    weights: Mapping[str, float] | None = None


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
    with _repeatable(device), _explained_failures(device), torch.enable_grad():
        training = _Training(
            module, examples, recipe, folder / CHECKPOINT, seed, device, loss, channels_last
        )
        if training.path.exists():
            training.resume()
            terminal.say(f"Resuming after {training.where()}.")
        for epoch in range(len(training.progress.history) + 1, recipe.epochs + 1):
            images = len(examples.train) + len(examples.validation)
            with terminal.progress(f"Epoch {epoch} of {recipe.epochs}", images) as advance:
                row = training.run_epoch(epoch, advance)
            write_history(folder, training.progress)
            terminal.say(
                f"  loss {row['train_loss']:.3f}, accuracy {row['train_accuracy']:.1%}; validation "
                f"loss {row['validation_loss']:.3f}, accuracy {row['validation_accuracy']:.1%}"
            )
    write_history(folder, training.progress)
    write_curves(folder, training.progress)
    module.load_state_dict(training.best)
    return training.progress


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
        self.seed, self.device, self.loss = seed, device, loss or self._cross_entropy
        # Faster on CPU and CUDA; several backward passes on MPS refuse it.
        flat = not any(weight.ndim == 5 for weight in module.parameters())
        channels_last = channels_last and flat and device.type != "mps"
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.module = module.to(device, memory_format=self.layout)  # type: ignore[call-overload]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in module.parameters() if p.ndim > 1]},
            {"params": [p for p in module.parameters() if p.ndim <= 1], "weight_decay": 0},
        ]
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
        loss, accuracy = self._judge(advance)
        row = {
            "epoch": epoch,
            "train_loss": self.progress.loss / len(self.examples.train),
            "train_accuracy": self.progress.correct / len(self.examples.train),
            "validation_loss": loss,
            "validation_accuracy": accuracy,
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
            for group in self.optimiser.param_groups:
                group["lr"] = self.recipe.rate_at(done)
            moved = shifted(self.examples.alter(names, framed, epoch), self.recipe.shift, draws)
            loss, correct = self._score(moved, names, truths)
            self.optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.module.parameters(), _LONGEST_GRADIENT)
            self.optimiser.step()
            progress.batches += 1
            progress.loss += loss.item() * len(names)
            progress.correct += sum(correct)
            advance(len(names))
            if time.monotonic() - self.saved_at >= _SECONDS_BETWEEN_CHECKPOINTS:
                self.save()

    @torch.no_grad()
    def _judge(self, advance: Callable[[int], None]) -> tuple[float, float]:
        truths = self.examples.validation
        batches = even_batches(list(truths), self.recipe.batch_size)
        total, right = 0.0, list[bool]()
        self.module.eval()
        for names, framed in zip(batches, self.examples.frames.batches(batches), strict=True):
            framed = self.examples.alter(names, framed, 0)
            loss, correct = self._score(framed, names, truths)
            total, right = total + loss.item() * len(names), right + correct
            advance(len(names))
        given = self.examples.weights
        weights = [given[name] for name in truths] if given else None
        return total / len(truths), fmean(right, weights)

    def _cross_entropy(self, x: Tensor, truths: Tensor, *extra: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.module(x, *extra)
        logits = logits[0] if isinstance(logits, tuple) else logits  # as MONAI's ViT gives
        return functional.cross_entropy(logits, truths), logits

    def _score(
        self, framed: Tensor, names: Sequence[str], truths: Mapping[str, int]
    ) -> tuple[Tensor, list[bool]]:
        """The mean loss of a batch, and which of its images the model gets right."""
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
        return loss, (logits.argmax(1) == target).tolist()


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
def _explained_failures(device: torch.device) -> Iterator[None]:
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
