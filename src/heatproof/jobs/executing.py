"""Where an audit's stages run: in this process, or on workers."""

import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import torch

from heatproof.jobs.context import OpenModel
from heatproof.jobs.settings import require_count
from heatproof.models.classifier import Classifier
from heatproof.models.network import Hardware, Network, open_network
from heatproof.pipeline.cluster import cluster_address, on_cluster, ray_is_running
from heatproof.pipeline.predicting import probabilities
from heatproof.pipeline.runner import Runner, in_process
from heatproof.pipeline.workers import Pool, packed, this_machine

_GPU_SCALE = 16
_MOST_SCALE = 4


@dataclass(frozen=True)
class Workers:
    workers: int | None = None
    ray_address: str | None = None

    def __post_init__(self) -> None:
        require_count("workers", self.workers)

    @property
    def wanted(self) -> bool:
        return (self.workers or 1) > 1 or self.ray_address is not None


@contextmanager
def _open_on_worker(
    model: Classifier | Callable[[], Classifier] | None, hardware: Hardware
) -> Iterator[Network]:
    assert model is not None
    with open_network(model if isinstance(model, Classifier) else model(), hardware) as network:
        yield network


def place(
    stack: ExitStack, runner: Runner, model: OpenModel | None, hardware: Hardware, workers: Workers
) -> Runner:
    """`runner` with `model` to compute on, here or on workers, for as long as `stack` is open."""
    if model is not None:
        height, width = model.details.preprocessing.size
        scale = min(_MOST_SCALE, 224**2 / (height * width))
        scale *= 1 if model.network.device.type == "cpu" else _GPU_SCALE
        runner = replace(runner, execute=in_process(model.network), scale=scale)
    if not workers.wanted:
        return runner
    address = cluster_address(workers.ray_address)
    if address or (ray_is_running() and workers.ray_address is None):
        hosts = stack.enter_context(on_cluster(address, workers.workers, hardware.device != "cpu"))
    else:
        hosts = this_machine(workers.workers, hardware.device in ("auto", "cuda"))
    # A model that no recipe rebuilds, such as a bare module, travels whole.
    travelling = (model.details.recipe or model.classifier) if model else None
    opener = partial(_open_on_worker, travelling, hardware)
    pool = Pool(hosts, [packed(opener)], runner.voice)
    stack.callback(pool.close)
    return replace(runner, execute=partial(pool.execute, 0))


def seconds_per_forward(network: Network) -> float:
    rows = 4 if network.device.type == "cpu" else 64
    x = torch.zeros(rows, network.preprocessing.channels, *network.preprocessing.size)
    # The first calls plan kernels and touch fresh memory.
    return min(timeit.repeat(lambda: probabilities(network, x), number=1, repeat=4)) / rows
