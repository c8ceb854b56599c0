"""A Ray actor for each GPU of a cluster, or for each few cores if it has none."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.storage.workers.pool import Cluster

MAX_CORES = 8


@contextmanager
def running_cluster() -> Iterator[Cluster | None]:
    """None if no cluster is running. vqar starts none, since that would open ports unasked."""
    if not find_spec("ray"):
        raise VqarError("--executor ray needs Ray: run `pip install '.[ray]'` in vqar's folder.")
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            address = os.environ.get("RAY_ADDRESS")
            try:
                ray.init(address or "auto", logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                if address:
                    raise VqarError(
                        f"No Ray cluster answers at {address} ({first_line(error)}). "
                        "Check RAY_ADDRESS."
                    ) from error
                log("No Ray cluster is running, and RAY_ADDRESS names none. Using this machine.")
            else:
                stack.callback(ray.shutdown)
        if not ray.is_initialized():
            yield None
            return
        count, needs = places([node["Resources"] for node in ray.nodes() if node["Alive"]])
        log(f"Using up to {count} workers of the Ray cluster.")
        errors = ray.exceptions
        loss = (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError)
        yield Cluster(count, lambda slot: RayActor(needs), loss)


def places(nodes: list[dict[str, float]]) -> tuple[int, dict[str, int]]:
    """How many workers fit, and what each reserves."""
    if with_gpus := [node for node in nodes if node.get("GPU", 0) >= 1]:
        cores = min(MAX_CORES, *(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus))
        return sum(int(node["GPU"]) for node in with_gpus), {"num_gpus": 1, "num_cpus": cores}
    # An autoscaling cluster may have no worker node until one is asked for.
    counts = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
    cores = min(MAX_CORES, *counts)
    return sum(count // cores for count in counts), {"num_gpus": 0, "num_cpus": cores}


class Caller:
    def call(self, function: Callable[[], Any]) -> Any:
        return function()


class RayActor:
    def __init__(self, needs: dict[str, int]) -> None:
        import ray

        self._actor = ray.remote(Caller).options(**needs).remote()

    def submit(self, function: Callable[[], Any]) -> Future:
        # Ray drops a result that nothing refers to.
        self._pending = self._actor.call.remote(function)
        return self._pending.future()

    def stop(self) -> None:
        import ray

        ray.kill(self._actor)
