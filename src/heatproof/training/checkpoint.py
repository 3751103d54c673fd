"""All that training needs to go on after a kill, in one safetensors file."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from heatproof.errors import HeatproofError, first_line
from heatproof.files import write_file

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Progress:
    """`history` has a row for each finished epoch; the other fields are of the one under way."""

    history: list[dict[str, float]] = field(default_factory=list)
    batches: int = 0
    loss: float = 0.0
    correct: int = 0
    # So many of the first epochs are not among those to choose from.
    passed_over: int = 0

    @property
    def best(self) -> dict[str, float]:
        """The epoch of highest validation accuracy; among equals, that of lowest loss."""
        epochs = self.history[self.passed_over :] or self.history[-1:]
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
    try:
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
    except (SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise HeatproofError(
            f"{path} is damaged ({first_line(error)}). Delete it to train from the start."
        ) from error
    return best, progress
