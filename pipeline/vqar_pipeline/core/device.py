"""The device and precision that suit this machine, and how to keep it busy."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from vqar_pipeline.core import gpu
from vqar_pipeline.core.progress import notify
from vqar_pipeline.errors import VqarError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds a batch's activations, and they share the interpreter's lock.
MAX_WORKERS = 8
CPU_FLAGS = Path("/proc/cpuinfo")


def best_device(wanted: str = "auto") -> torch.device:
    device = torch.device("cuda" if wanted == "auto" else wanted)
    if device.type != "cuda" or gpu.is_usable(device.index):
        return device
    obstacle = gpu.obstacle(device.index)
    if wanted != "auto":
        cause = obstacle or "PyTorch sees no CUDA device here."
        raise VqarError(f"{cause} To work on the CPU, set `device` to cpu.")
    if obstacle:
        notify(f"Using the CPU. {obstacle}")
    return torch.device("cpu")


def best_dtype(device: torch.device, wanted: str = "auto") -> torch.dtype:
    """bfloat16 only where it is faster than float32, which emulated it is not."""
    if wanted == "auto":
        faster = has_bfloat16(device) if device.type == "cuda" else _cpu_is_faster_in_bfloat16()
        return torch.bfloat16 if faster else torch.float32
    if wanted == "bfloat16" and not has_bfloat16(device):
        raise VqarError(
            f"The {torch.cuda.get_device_name(device)} has no bfloat16, which takes sm_80 or "
            "later. Set `precision` to auto or float32."
        )
    return getattr(torch, wanted)


def has_bfloat16(device: torch.device) -> bool:
    """torch's own check is of the current GPU, which may be another."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)


def precision_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def announce(doing: str, device: torch.device, precision: str = "float32") -> None:
    place = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
    notify(f"{doing} on the {place} in {precision}.")


def _cpu_is_faster_in_bfloat16() -> bool:
    """AVX-512 is enough on AMD. Intel needs AMX too, which some virtual machines hide."""
    flags = set(CPU_FLAGS.read_text().split()) if CPU_FLAGS.exists() else set()
    return "avx512_bf16" in flags and bool(flags & {"AuthenticAMD", "amx_tile"})


def to_device(values: Tensor | np.ndarray, device: torch.device | str) -> Tensor:
    """From pinned memory, since any other copy waits for all the work that a GPU has queued."""
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def own_random_state() -> Iterator[None]:
    """Seeding, and building a model, must not move the caller's random numbers."""
    with torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())):
        yield


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, with an item to a core. That also spreads the parts that torch runs on one thread."""
    threads = torch.get_num_threads()
    workers = min(threads, len(items), MAX_WORKERS)
    if workers < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers, "", torch.set_num_threads, (threads // workers,))
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def map_equal_lengths(
    score: Callable[[dict[str, Tensor]], Tensor],
    rows: Sequence[dict[str, list[int]]],
    device: torch.device,
) -> list[float]:
    """A number for each tokenized text, from batches that need no padding."""

    def length(place: int) -> int:
        return len(rows[place]["input_ids"])

    @torch.inference_mode()
    def work(batch: list[int]) -> list[float]:
        values = {key: [rows[place][key] for place in batch] for key in rows[0]}
        return score({key: torch.tensor(v, device=device) for key, v in values.items()}).tolist()

    size, order = 32 if device.type == "cpu" else 256, sorted(range(len(rows)), key=length)
    runs = [list(run) for _, run in groupby(order, length)]
    batches = [run[start : start + size] for run in runs for start in range(0, len(run), size)]
    found = parallel_map(work, batches) if device.type == "cpu" else map(work, batches)
    scores = dict(zip(order, chain.from_iterable(list(found)), strict=True))
    return [scores[place] for place in range(len(rows))]
