"""Re-initialising a model from the top, for the randomization test."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from heatproof.models.run.borrowing import copy_layers
from heatproof.seeds import derive_seed

_MOST_BLOCKS = 6


def weight_blocks(module: nn.Module, order: Sequence[str], classes: int) -> dict[str, list[str]]:
    """A few named groups that hold every parameter's name, the head first.

    `order` lists the modules as the forward finishes them.
    """
    rank = {name: place for place, name in enumerate(order)}
    weights = [name for name, _ in module.named_parameters()]

    def place(weight: str) -> int:
        # The model's own tensors, such as position embeddings, come before any layer.
        owner = weight.rpartition(".")[0]
        while owner and owner not in rank:
            owner = owner.rpartition(".")[0]
        return rank.get(owner, -1)

    weights.sort(key=place, reverse=True)
    if not weights:
        return {}
    sizes = {name: weight.shape for name, weight in module.named_parameters()}
    owners = list(dict.fromkeys(name.rpartition(".")[0] for name in weights))
    top = [sizes.get(f"{owner}.weight", ()) for owner in owners[:2]]
    distilled = len(top) == 2 and top[0] == top[1] and top[0][:1] == (classes,)
    heads = owners[1::-1] if distilled else owners[:1]
    blocks = {" and ".join(heads) or "model": [n for n in weights if n.rpartition(".")[0] in heads]}
    parts = _split_into_parts([name for name in weights if name.rpartition(".")[0] not in heads])
    # Parts that hold no matrix (a lone norm) do not count towards a block's share.
    heavy = [
        part for part, names in parts.items() if any(len(sizes[n]) in (2, 4, 5) for n in names)
    ]
    count = min(len(heavy), _MOST_BLOCKS - 1)
    ends = {heavy[math.ceil(len(heavy) * step / count) - 1] for step in range(1, count)}
    group: list[str] = []
    for part in parts:
        group.append(part)
        if part in ends or part == next(reversed(parts)):
            name = group[0] if len(group) == 1 else f"{group[-1]} to {group[0]}"
            blocks[name if name not in blocks else f"rest of {name}"] = [
                weight for member in group for weight in parts[member]
            ]
            group = []
    return blocks


def randomised_copy(module: nn.Module, weights: Sequence[str], seed: int) -> nn.Module:
    """A copy with these parameters drawn afresh, each by its own name and the seed."""
    copy = copy_layers(module)
    named = dict(copy.named_parameters())
    chosen = {id(named[name]): name for name in weights if name in named}
    fresh: dict[int, nn.Parameter] = {}
    for layer in copy.modules():
        for key, old in layer._parameters.items():
            if old is None or id(old) not in chosen:
                continue
            if id(old) not in fresh:
                values = _initial_values(key, old, derive_seed("weights", seed, chosen[id(old)]))
                fresh[id(old)] = nn.Parameter(values.to(old), requires_grad=False)
            layer._parameters[key] = fresh[id(old)]
            for statistic, start in (("running_mean", 0), ("running_var", 1)):
                learnt = layer._buffers.get(statistic)
                if learnt is not None:
                    layer._buffers[statistic] = torch.full_like(learnt, start)
        # Tensors worked out from the old weights, such as LeViT's attention biases.
        for key, value in vars(layer).items():
            if key.endswith("_cache") and type(value) is dict:
                value.clear()
    return copy


def _split_into_parts(weights: Sequence[str]) -> dict[str, list[str]]:
    """Group by leading name, opening any group that holds over a third of the weights."""
    depth = dict.fromkeys(weights, 1)
    while True:
        parts: dict[str, list[str]] = {}
        for weight in weights:
            path = weight.split(".")
            parts.setdefault(".".join(path[: depth[weight]]), []).append(weight)
        opened = [
            weight
            for names in parts.values()
            if len(names) > len(weights) / 3
            for weight in names
            if depth[weight] < weight.count(".")
        ]
        if not opened:
            return parts
        for weight in opened:
            depth[weight] += 1


def _initial_values(key: str, old: Tensor, seed: int) -> Tensor:
    """Values that keep the signal's scale from layer to layer, as training would start."""
    if "bias" in key and old.ndim <= 1:
        return torch.zeros(old.shape)
    if old.ndim <= 1:
        return torch.ones(old.shape)
    is_kernel = "weight" in key
    deviation = math.sqrt(2 / old[0].numel()) if is_kernel else 0.02
    return torch.randn(old.shape, generator=torch.Generator().manual_seed(seed)) * deviation
