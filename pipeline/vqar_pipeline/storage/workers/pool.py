"""Deals shards out to other processes, and deals them again when one of those is lost.

Workers send their shards back, and this process writes them. So the lock's holder is the only
writer, and workers that outlive it can do no harm.
"""

import heapq
import socket
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from vqar_pipeline.core.memory import reuse_freed_memory
from vqar_pipeline.core.progress import NOTICES, console, log, notify
from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.workers import Advance, Work, Workers
from vqar_pipeline.storage.writing import atomic

# Then the work itself is the likely cause.
MAX_LOSSES = 4
# Finished shards wait in memory for those before them: at most this many to a worker.
AHEAD = 3
QUIET_SECONDS = 120


class Worker(Protocol):
    def submit(self, function: Callable[[], Any]) -> Future: ...

    def stop(self) -> None: ...


class Cluster(NamedTuple):
    size: int
    start: Callable[[int], Worker]  # for a slot, counted from 0
    loss: tuple[type[Exception], ...]  # what a dead worker's future raises


class Pool(Workers):
    def __init__(self, cluster: Cluster, load_model: Callable[[], Any]) -> None:
        self.cluster, self.load_model = cluster, load_model
        self._workers: dict[int, Worker] = {}
        self._idle: list[int] = []
        # A slot and its task. One that is starting has none, so it holds no work up.
        self._busy: dict[Future, tuple[int, int | None]] = {}

    def call(self, function: Callable[[Any], Any]) -> Any:
        (answer,) = self._in_order([function])
        return answer

    def write(self, work: Work, shards: dict[Path, Sequence[Any]], advance: Advance) -> None:
        tasks = [partial(_as_bytes, work, items, path.name) for path, items in shards.items()]
        for (path, items), data in zip(shards.items(), self._in_order(tasks), strict=True):
            with atomic(path) as unfinished:
                unfinished.write_bytes(data)
            advance(len(items))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.stop()

    def _in_order(self, tasks: Sequence[Callable[[Any], Any]]) -> Iterator[Any]:
        waiting, results, losses = list(range(len(tasks))), {}, Counter[Any]()
        for wanted in range(len(tasks)):
            while wanted not in results:
                self._start_up_to(len(tasks) - wanted)
                while self._idle and waiting and waiting[0] < wanted + AHEAD * self.cluster.size:
                    number = heapq.heappop(waiting)
                    self._give(self._idle.pop(), partial(_use_model, tasks[number]), number)
                for future in self._finished():
                    slot, task = self._busy.pop(future)
                    if isinstance(future.exception(), self.cluster.loss):
                        self._replace_worker(slot, losses, ("slot", slot) if task is None else task)
                        if task is not None:
                            heapq.heappush(waiting, task)
                    else:
                        results[task] = _received(*future.result())
                        self._idle.append(slot)
            yield results.pop(wanted)

    def _start_up_to(self, count: int) -> None:
        for slot in range(self.cluster.size):
            if slot not in self._workers and len(self._workers) < count:
                self._workers[slot] = self.cluster.start(slot)
                self._give(slot, partial(_load_model, self.load_model), None)

    def _give(self, slot: int, function: Callable[[], Any], task: int | None) -> None:
        try:
            future = self._workers[slot].submit(partial(_reporting, function))
        except self.cluster.loss as error:  # it died while idle
            future = Future()
            future.set_exception(error)
        self._busy[future] = slot, task

    def _finished(self) -> set[Future]:
        finished, _ = wait(self._busy, QUIET_SECONDS, FIRST_COMPLETED)
        if not finished and all(task is None for _, task in self._busy.values()):
            log("No worker is ready yet: they are loading their model, or waiting for a machine.")
        return finished

    def _replace_worker(self, slot: int, losses: Counter[Any], doing: Any) -> None:
        self._workers.pop(slot).stop()
        losses[doing] += 1
        if losses[doing] >= MAX_LOSSES:
            raise VqarError(
                f"{MAX_LOSSES} workers died on the same piece of work. Is memory short? "
                "Finished shards are kept; `--executor local` may show the cause."
            )
        log("A worker was lost. Its work will be done again.")


def _received(result: Any, notices: list[str]) -> Any:
    for notice in notices:
        notify(notice)
    if isinstance(result, VqarError):
        raise result
    return result


# The rest runs in the workers.
_model: Any = None


def _load_model(load_model: Callable[[], Any]) -> None:
    global _model
    reuse_freed_memory()
    _model = load_model()


def _use_model(task: Callable[[Any], Any]) -> Any:
    return task(_model)


def _reporting(function: Callable[[], Any]) -> tuple[Any, list[str]]:
    """Errors and notices travel as values: Ray adds tracebacks to the one, and hides the other."""
    console.quiet = True
    try:
        result = function()
    except VqarError as error:
        result = VqarError(f"On {socket.gethostname()}: {error}")
    return result, list(NOTICES)


def _as_bytes(work: Work, items: Sequence[Any], name: str, model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        with atomic(Path(scratch, name)) as path:
            work(model, items, path, lambda count: None)
        return Path(scratch, name).read_bytes()
