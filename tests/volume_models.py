"""A classifier of the scans of `sample_volumes`, built by hand."""

import torch
from torch import nn

PLAIN = {"classes": ["clear", "lesion"], "size": (16, 20, 12), "orientation": "RAS"}
PLAIN |= {"mean": 0, "std": 1}


class Finder(nn.Module):
    """Sees what is bright, and the more so the further along each axis it lies."""

    def __init__(self):
        super().__init__()
        self.bright, self.spread = nn.Conv3d(1, 4, 1), nn.Conv3d(4, 4, 1, bias=False)
        with torch.no_grad():
            self.bright.weight.fill_(1)
            self.bright.bias.fill_(-0.5)
            self.spread.weight.fill_(0.25)

    def forward(self, x):
        found = self.spread(self.bright(x).relu())
        steps = torch.meshgrid([torch.linspace(0, 1, n).to(x) for n in x.shape[2:]], indexing="ij")
        score = (found * (1 + 0.3 * steps[0] + 0.2 * steps[1] + 0.1 * steps[2])).mean((1, 2, 3, 4))
        return torch.stack([1 - 300 * score, 300 * score - 1], 1)
