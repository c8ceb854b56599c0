"""The device and precision that suit this machine, and how to keep it busy."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from vqar_pipeline.errors import VqarError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds a batch's activations, and they share the interpreter's lock.
MAX_WORKERS = 8
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4


def best_device(wanted: str = "auto") -> torch.device:
    if wanted == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if wanted == "cuda" and not torch.cuda.is_available():
        raise VqarError("PyTorch sees no CUDA device here. Set the device to `auto` or `cpu`.")
    return torch.device(wanted)


def best_dtype(device: torch.device, wanted: str = "auto") -> torch.dtype:
    """bfloat16 only where it is faster than float32, which emulated it is not."""
    if wanted != "auto":
        return getattr(torch, wanted)
    if device.type == "cuda":
        faster = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        faster = _cpu_is_faster_in_bfloat16()
    return torch.bfloat16 if faster else torch.float32


def _cpu_is_faster_in_bfloat16() -> bool:
    """AVX-512 is enough on AMD. Intel needs AMX too, which some virtual machines hide."""
    # Only AMD has SSE4a. conda-forge's detectron2 holds torch below 2.11, which cannot tell.
    amd = getattr(torch.cpu, "get_capabilities", dict[str, bool])().get("sse4a", True)
    return torch.cpu._is_avx512_bf16_supported() and (amd or torch.cpu._is_amx_tile_supported())


def send(values: Tensor | np.ndarray, device: torch.device | str) -> Tensor:
    """From pinned memory, since any other copy waits for all the work that a GPU has queued."""
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@cache
def reuse_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and the next one faults its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**30), (M_TOP_PAD, 2**26)):
            ctypes.CDLL(None).mallopt(option, value)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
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
