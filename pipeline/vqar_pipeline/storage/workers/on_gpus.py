"""A worker process for each GPU of this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from vqar_pipeline.storage.workers.pool import Cluster


def this_machine() -> Cluster | None:
    """None if there are not several."""
    if len(gpus := visible_gpus()) < 2:
        return None
    import torch

    threads = max(torch.get_num_threads() // len(gpus), 1)
    return Cluster(len(gpus), lambda slot: GpuProcess(gpus[slot], threads), (BrokenProcessPool,))


def visible_gpus() -> list[str]:
    import torch

    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else [str(number) for number in range(count)]


class GpuProcess:
    def __init__(self, gpu: str, threads: int) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self._stop_receiver, self._stop_sender = context.Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(
            1, context, _start_worker, (gpu, threads, self._stop_receiver)
        )

    def submit(self, function: Callable[[], Any]) -> Future:
        return self._pool.submit(function)

    def stop(self) -> None:
        self._stop_sender.close()
        self._pool.shutdown(cancel_futures=True)


def _start_worker(gpu: str, threads: int, stop_receiver: Any) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on

    def leave() -> None:
        # The pipe also closes if the parent is killed, and an orphan would hold its GPU for good.
        stop_receiver.poll(None)
        os._exit(0)

    threading.Thread(target=leave, daemon=True).start()
    import torch

    torch.set_num_threads(threads)
