"""A linear head on a frozen backbone: one forward an image, then a convex fit to the embeddings."""

import copy
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from heatproof.errors import HeatproofError, some
from heatproof.models.run.readout import Readout, ReadoutWithInputs
from heatproof.models.run.with_head import WithHead, chosen_features, features_of
from heatproof.stats import feature_scales
from heatproof.terminal import Terminal
from heatproof.training.checkpoint import (
    CHECKPOINT,
    SECONDS_BETWEEN_CHECKPOINTS,
    load_embeddings,
    save_embeddings,
)
from heatproof.training.history import write_curves, write_history
from heatproof.training.loop import TrainingData, even_batches, explained_failures

# The strongest first, so that each fit starts from the one before.
_PENALTIES = np.logspace(2, -6, 17).tolist()
# Below this one, the search ends after so many that do worse than a stronger one.
_ALWAYS_TRIED = 0.01
_PATIENCE = 3
# In the log-likelihood of all validation images. Where the head gets them all right, a weaker
# penalty always gains a little, and would end at probabilities of 0 and 1.
_LEAST_GAIN = 0.5
_MOST_STEPS = 500


def fit_head(
    model: nn.Module,
    examples: TrainingData,
    batch_size: int,
    folder: Path,
    device: torch.device,
    terminal: Terminal,
) -> dict[str, float]:
    """Fill the head of `model`, and give the row of the penalty that the validation loss chose."""
    network = model.network if isinstance(model, Readout) else model
    assert isinstance(network, WithHead)
    with explained_failures(device):
        embeddings = _embed(network, examples, batch_size, folder / CHECKPOINT, device, terminal)
    model.cpu()
    seen = embeddings[: len(examples.train)].numpy()
    centre, scale = (torch.tensor(v).float() for v in (seen.mean(0), feature_scales(seen)))
    standard = (embeddings - centre) / scale
    history, best = fit_linear(model, network.head, standard, examples, terminal)
    with torch.no_grad():
        network.head.weight.div_(scale)
        network.head.bias.sub_(network.head.weight @ centre)
    write_history(folder, history)
    write_curves(folder, history, best)
    return best


def _embed(
    network: WithHead,
    examples: TrainingData,
    batch_size: int,
    path: Path,
    device: torch.device,
    terminal: Terminal,
) -> Tensor:
    """A row for each training image, then for each validation image."""
    names = [*examples.train, *examples.validation]
    batches = even_batches(names, batch_size)
    done = load_embeddings(path) if path.exists() else []
    left, saved_at = batches[len(done) :], time.monotonic()
    network.to(device).eval()
    with terminal.progress("Embedding", len(names)) as advance, torch.no_grad():
        advance(sum(map(len, done)))
        for framed in examples.frames.batches(left):
            found = features_of(network.backbone, examples.normalise(framed.to(device)))
            # A copy, since a token is a view that would keep all the others.
            done.append(chosen_features(found, network.features).to("cpu", copy=True))
            advance(len(framed))
            if time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                save_embeddings(path, done)
                saved_at = time.monotonic()
    embeddings = torch.cat(done)
    finite = embeddings.isfinite().all(1).tolist()
    if broken := [name for name, is_finite in zip(names, finite, strict=True) if not is_finite]:
        raise HeatproofError(
            f"the backbone gives NaN or infinity for {some(broken, 3)}; check its weights."
        )
    return embeddings


def fit_linear(
    model: nn.Module, head: nn.Linear, features: Tensor, examples: TrainingData, terminal: Terminal
) -> tuple[list[dict[str, float]], dict[str, float]]:
    """Minimise the mean loss + penalty / 2 * |the head's weights|^2, for each penalty in turn.

    Returns a row for each that was tried, and the row of the one that `model` is left at.
    """
    linear = _from_features(model, head)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    count = len(examples.train)
    train = _Side(features[:count], examples.train, examples)
    validation = _Side(features[count:], examples.validation, examples)
    history, states = [], []
    with terminal.progress("Fitting the head", len(_PENALTIES)) as advance:
        for penalty in _PENALTIES:
            _minimise(linear, head, train, penalty)
            measured = train.measure(linear, "train") | validation.measure(linear, "validation")
            history.append({"penalty": float(f"{penalty:.3g}"), **measured})
            states.append(copy.deepcopy(linear.state_dict()))
            advance(1)
            losses = np.array([row["validation_loss"] for row in history])
            if penalty < _ALWAYS_TRIED and len(losses) - losses.argmin() > _PATIENCE:
                break
        advance(len(_PENALTIES) - len(history))
    is_likelihood = examples.objective.task != "regression"
    margin = _LEAST_GAIN / len(examples.validation) if is_likelihood else 0
    kept = int(np.argmax(losses <= losses.min() + margin))
    linear.load_state_dict(states[kept])
    return history, history[kept]


def _from_features(model: nn.Module, head: nn.Linear) -> nn.Module:
    """The model without its backbone. It shares the model's weights."""
    if not isinstance(model, Readout):
        return head
    shared = {id(tensor): tensor for tensor in model.parameters(recurse=False)}
    return copy.deepcopy(model, {id(model.network): head, **shared})


class _Side:
    def __init__(
        self, features: Tensor, truths: Mapping[str, float], examples: TrainingData
    ) -> None:
        self.inputs, self.truths = [features], torch.tensor(list(truths.values()))
        self.objective = examples.objective
        if examples.extras:
            self.inputs.append(torch.tensor([examples.extras[name] for name in truths]))

    def loss(self, linear: nn.Module) -> Tensor:
        return self.objective.loss(linear(*self.inputs), self.truths)

    @torch.no_grad()
    def measure(self, linear: nn.Module, side: str) -> dict[str, float]:
        marks = self.objective.marks(linear(*self.inputs), self.truths)
        return {
            f"{side}_loss": self.loss(linear).item(),
            f"{side}_{self.objective.measure}": fmean(marks),
        }


def _minimise(linear: nn.Module, head: nn.Linear, train: _Side, penalty: float) -> None:
    optimiser = torch.optim.LBFGS(
        linear.parameters(), max_iter=_MOST_STEPS, history_size=20, line_search_fn="strong_wolfe"
    )

    def penalised() -> Tensor:
        optimiser.zero_grad()
        loss = train.loss(linear) + penalty / 2 * head.weight.square().sum()
        if isinstance(linear, ReadoutWithInputs):
            # Under the penalty of hundreds of features, a few inputs would count for nothing.
            loss = loss + linear.input_weights.square().sum() / (2 * len(train.truths))
        loss.backward()
        return loss.detach()

    optimiser.step(penalised)
