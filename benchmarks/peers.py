"""The other libraries, each batched, on its own copy of the model, channels-last on a CPU."""

import copy
import io
import math
from contextlib import contextmanager, redirect_stderr
from importlib import import_module

import numpy as np
import torch
from torch import nn
from torch.nn import functional

RATE = 0.001
PASSES = 10
_MODULES = {"grad-cam": "pytorch_grad_cam", "torchcam": "torchcam.methods", "Captum": "captum.attr"}


def available(peer):
    try:
        import_module(_MODULES[peer])
    except ImportError:
        return False
    return True


class Peer:
    """`frozen` goes past the libraries' instructions: weights below the layer need no gradient."""

    def __init__(self, classifier, device, frozen=False):
        self.device = device
        self.layout = torch.channels_last if device == "cpu" else torch.contiguous_format
        self.model = copy.deepcopy(classifier.module).eval().to(device, memory_format=self.layout)
        self.layer = self.model.get_submodule(classifier.layer)
        self.prefix_tokens = getattr(self.model, "num_prefix_tokens", None)
        if frozen:
            self.model.requires_grad_(False)
            list(self.layer.parameters())[-1].requires_grad_()

    def rows(self, on_cpu):
        return on_cpu if self.device == "cpu" else 128

    def place(self, x):
        return x.to(self.device).contiguous(memory_format=self.layout)

    def as_grid(self, tokens):
        if self.prefix_tokens is None:
            return tokens
        side = math.isqrt(tokens.shape[1] - self.prefix_tokens)
        return tokens[:, self.prefix_tokens :].unflatten(1, (side, side)).permute(0, 3, 1, 2)

    @contextmanager
    def dropout(self, shared=False):
        """Hooks after every layer with weights but the head.

        Each image takes 11 rows, of which the first is the baseline. With `shared`, all rows of
        all batches get one mask instead.
        """
        masks = {}

        def drop(layer, inputs, output):
            if shared:
                if layer not in masks:
                    masks[layer] = functional.dropout(torch.ones_like(output[:1]), RATE)
                return output.mul_(masks[layer])
            dropped = functional.dropout(output, RATE)
            dropped[:: 1 + PASSES] = output[:: 1 + PASSES]
            return dropped

        layers = [m for m in self.model.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
        hooks = [layer.register_forward_hook(drop) for layer in layers[:-1]]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()

    def sampled(self, draw, x):
        """The baseline maps, after drawing every pass too."""
        rows = (1 + PASSES) * (self.rows(1 + PASSES) // (1 + PASSES))
        with self.dropout():
            return draw(x.repeat_interleave(1 + PASSES, 0), rows)[:: 1 + PASSES]

    def forwards(self, x, rows):
        with torch.inference_mode():
            return torch.cat([self.model(self.place(part)) for part in x.split(rows)]).cpu()

    def gradcam(self, x, rows, targets=None):
        from pytorch_grad_cam import GradCAM
        from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

        maps = []
        with GradCAM(self.model, [self.layer], reshape_transform=self.as_grid) as cam:
            for start in range(0, len(x), rows):
                chosen = targets and [ClassifierOutputTarget(t) for t in targets[start:][:rows]]
                maps.append(cam(self.place(x[start : start + rows]), chosen))
        return np.concatenate(maps)

    def torchcam(self, x, rows, targets=None):
        from torchcam.methods import GradCAM

        maps = []
        options = {} if self.prefix_tokens is None else {"reshape_transform": self.as_grid}
        with GradCAM(self.model, self.layer, **options) as cam:
            for start in range(0, len(x), rows):
                scores = self.model(self.place(x[start : start + rows]))
                chosen = targets[start:][:rows] if targets else scores.argmax(1).tolist()
                grid = cam(chosen, scores)[0]
                large = functional.interpolate(grid[:, None], x.shape[-2:], mode="bilinear")
                maps.append(large[:, 0].detach().cpu())
        return torch.cat(maps).nan_to_num()

    def captum(self, x, rows):
        from captum.attr import LayerGradCam

        def top_logit(part):
            return self.model(part).amax(1)

        cam = LayerGradCam(top_logit, self.layer)
        grids = [cam.attribute(self.place(p), relu_attributions=True) for p in x.split(rows)]
        large = functional.interpolate(torch.cat(grids).detach(), x.shape[-2:], mode="bilinear")
        return large[:, 0].cpu()

    def scorecam(self, x):
        from pytorch_grad_cam import ScoreCAM

        with ScoreCAM(self.model, [self.layer]) as cam, redirect_stderr(io.StringIO()):
            cam.batch_size = self.rows(8)
            with torch.no_grad():
                maps = cam(self.place(x), None)
        return maps


def plain_consensus(heatmaps, probabilities, label, rule):
    """One rule and its seven regions as a NumPy loop over full-size maps."""
    agrees = probabilities.argmax(1) == label
    from_baseline = rule.endswith("-a")
    running = start = heatmaps[0] if from_baseline else heatmaps.mean(0)
    direction = 1 if agrees[0] else -1

    def rank(sample, against):
        return direction * np.corrcoef(heatmaps[sample].ravel(), against.ravel())[0, 1]

    for group in (~agrees, agrees):
        left = [sample for sample in np.flatnonzero(group) if sample or not from_baseline]
        if rule.startswith("otp"):
            left.sort(key=lambda sample: rank(sample, start))
        while left:
            place = np.argmin([rank(s, running) for s in left]) if rule.startswith("rep") else 0
            running = (running + heatmaps[left.pop(place)]) / 2

    def region(values):
        product = values * running
        return product > product.mean() + 1.96 * product.std()

    regions = {}
    for name, group in (("agree", heatmaps[agrees]), ("dissent", heatmaps[~agrees])):
        regions[f"variability_{name}"] = region(group.var(0))
        regions[f"uncertainty_{name}"] = region(np.sqrt(((group - running) ** 2).mean(0)))
    either = []
    for kind in ("variability", "uncertainty"):
        regions[f"{kind}_overlap"] = regions[f"{kind}_agree"] & regions[f"{kind}_dissent"]
        either.append(regions[f"{kind}_agree"] | regions[f"{kind}_dissent"])
    regions["total_overlap"] = either[0] & either[1]
    return running, regions
