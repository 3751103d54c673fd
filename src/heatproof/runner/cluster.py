"""Workers on a Ray cluster that the user named or had started. No head is ever started here:
a head asks the cloud providers' metadata addresses, whatever its settings."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

from heatproof.errors import HeatproofError, UsageError, first_line
from heatproof.runner.workers import Hosts, this_machine


def cluster_address(address: str | None) -> str | None:
    """None for every spelling from which Ray would start a head of its own."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    return None if address is None or address.strip().lower() in ("", "local") else address


def _ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


class _Actor:
    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)


class _Remote(Executor):
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        return self._actor.call.remote(function, *arguments).future()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        import ray

        ray.kill(self._actor)


@contextmanager
def find_hosts(given: str | None, workers: int | None, device: str) -> Iterator[Hosts]:
    """A Ray that this process has already joined is used as it is, and left running."""
    address, use_gpus = cluster_address(given), device != "cpu"
    if _ray_is_running() and (address or given is None):
        yield _hosts(workers, use_gpus)
        return
    if address is None:
        yield this_machine(workers, spread_over_gpus=device in ("auto", "cuda"))
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise UsageError(
            'a cluster needs Ray. In heatproof\'s folder, run: pip install ".[ray]"'
        ) from None
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise HeatproofError(f"cannot reach Ray at {address}: {first_line(error)}") from error
    try:
        yield _hosts(workers, use_gpus)
    finally:
        ray.shutdown()


def _hosts(workers: int | None, use_gpus: bool) -> Hosts:
    import ray

    gpus = int(ray.cluster_resources().get("GPU", 0)) if use_gpus else 0
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    cores = [count for count in cores if count]
    count = workers or gpus or len(cores) or 1
    actor = ray.remote(_Actor).options(
        # A sliver of a core keeps a worker off a head that offers none, and never waits long.
        num_cpus=0.01 if cores else 0,
        num_gpus=0 if not gpus else 1 if count <= gpus else 1 / -(-count // gpus),
        scheduling_strategy="SPREAD",
    )
    threads = max(1, min([sum(cores) // count, *cores]))
    return Hosts(count, threads, lambda _: _Remote(actor.remote()), ray.exceptions.RayActorError)
