"""A copy of any classifier, fit for training: its logits as an audit reads them, and its loss."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from heatproof.errors import UsageError, first_line, is_out_of_memory
from heatproof.models.classifier import Classifier, decision_of, details, engine_of
from heatproof.models.run.borrowing import unwrap
from heatproof.models.run.engine import Engine
from heatproof.models.run.hardware import Hardware
from heatproof.models.run.tracing import probe_image


class TrainableCopy(nn.Module):
    """Only its batch norms ever enter training mode: other layers may then give other outputs."""

    def __init__(self, classifier: Classifier, device: torch.device) -> None:
        super().__init__()
        hardware, spec = Hardware(str(device)), details(classifier).preprocessing.spec
        with engine_of(classifier, hardware) as engine:
            trace, probes, typical = engine.trace(spec), engine.probes, engine.extra
        self.channels_last, self._decision = trace.channels_last, decision_of(classifier, trace)
        try:
            self.module = self._copy(classifier, device).requires_grad_()
            self._engine = Engine(self.module, device, hardware, probes, typical)
            # The other outputs have no labels here, so they are held to what they said before.
            several = self._decision.output is not None and trace.score_count > 1
            self._teacher = (
                self._engine.for_copy(self._copy(classifier, device), probes) if several else None
            )
            with torch.enable_grad():
                self(probe_image(spec, device)).sum().backward()
        except Exception as error:
            if is_out_of_memory(error):
                raise
            has_weights = next(classifier.module.parameters(), None) is not None
            cause = first_line(error).rstrip(".") if has_weights else "it has no weights"
            raise UsageError(
                f"the model cannot be trained: {cause}. Give a module with "
                "floating-point weights that gradients reach."
            ) from error
        self.zero_grad()

    @staticmethod
    def _copy(classifier: Classifier, device: torch.device) -> nn.Module:
        return copy.deepcopy(unwrap(classifier.module)).to(device, torch.float32).eval()

    def train(self, mode: bool = True) -> "TrainableCopy":
        for layer in self.modules():
            layer.training = mode and isinstance(layer, nn.modules.batchnorm._BatchNorm)
        return self

    def forward(self, x: Tensor) -> Tensor:
        return self._decision.logits(self._engine.scores(x.clone(), seed=None))

    def loss(self, x: Tensor, truths: Tensor, extra: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """And the logits. `extra` is the module's second input, a row for each image."""
        scores = self._engine.scores(x.clone(), extra=extra, seed=None)
        logits = self._decision.logits(scores)
        loss = functional.cross_entropy(logits, truths)
        if self._teacher is not None:
            with torch.no_grad():
                before = self._teacher.scores(x.clone(), extra=extra, seed=None).sigmoid()
            drift = functional.binary_cross_entropy_with_logits(scores, before, reduction="none")
            others = torch.arange(scores.shape[1], device=x.device) != self._decision.output
            loss = loss + drift[:, others].sum(1).mean()
        return loss, logits
