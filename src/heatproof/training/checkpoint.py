"""All that training needs to go on after a kill, in one safetensors file."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from heatproof.errors import HeatproofError, first_line
from heatproof.files import write_file

CHECKPOINT = "checkpoint.safetensors"
SECONDS_BETWEEN_CHECKPOINTS = 120


@dataclass
class Progress:
    """`history` has a row for each finished epoch; the other fields are of the one under way."""

    history: list[dict[str, float]] = field(default_factory=list)
    batches: int = 0
    loss: float = 0.0
    # For grades and numbers, the sum of the errors.
    correct: float = 0
    # So many of the first epochs are not among those to choose from.
    passed_over: int = 0

    @property
    def best(self) -> dict[str, float]:
        """The epoch of highest validation accuracy or least error, and then of lowest loss."""
        epochs = self.history[self.passed_over :] or self.history[-1:]
        if "validation_error" in epochs[0]:
            return min(epochs, key=lambda e: (e["validation_error"], e["validation_loss"]))
        return max(epochs, key=lambda e: (e["validation_accuracy"], -e["validation_loss"]))


def snapshot(tensors: Mapping[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    return {
        prefix + key: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for key, tensor in tensors.items()
    }


def save_checkpoint(
    path: Path,
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
    best: Mapping[str, Tensor],
    progress: Progress,
) -> None:
    tensors = snapshot(module.state_dict(), "model/") | {f"best/{k}": v for k, v in best.items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= snapshot(state, f"{number}/")
    write_file(path, save(tensors, {"progress": json.dumps(asdict(progress))}))


def load_checkpoint(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[dict[str, Tensor], Progress]:
    """Restore `module` and `optimiser`; returns the best weights so far, and the progress."""
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    with _named_if_damaged(path):
        with safe_open(path, "pt") as file:
            progress = Progress(**json.loads(file.metadata()["progress"]))
            for key in file.keys():  # noqa: SIM118 (not a dict)
                part, _, name = key.partition("/")
                parts[part][name] = file.get_tensor(key).clone()
        module.load_state_dict(parts.pop("model"))
        best = parts.pop("best", {})
        # Moments take their weight's memory layout, as in an unbroken run, to round the same way.
        state = {
            int(number): {
                name: torch.empty_like(parameters[int(number)]).copy_(value)
                if value.ndim
                else value
                for name, value in values.items()
            }
            for number, values in parts.items()
        }
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return best, progress


def save_embeddings(path: Path, batches: Sequence[Tensor]) -> None:
    """All that a frozen backbone needs: the batches that it has been through."""
    write_file(path, save({str(at): batch.contiguous() for at, batch in enumerate(batches)}))


def load_embeddings(path: Path) -> list[Tensor]:
    with _named_if_damaged(path):
        batches = load_file(path)
        return [batches[str(at)].clone() for at in range(len(batches))]


@contextmanager
def _named_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise HeatproofError(
            f"{path} is damaged ({first_line(error)}). Delete it to train from the start."
        ) from error
