"""The allocator's settings, and advice for when memory runs out."""

import ctypes
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vqar_pipeline.errors import VqarError

# torch's CPU allocator, CUDA's libraries and CTranslate2 raise a bare RuntimeError.
ON_CPU, ON_GPU = re.compile("DefaultCPUAllocator"), re.compile("CUDA.*out of memory|_ALLOC_FAILED")
FEWER_THREADS = "On a CPU, lower OMP_NUM_THREADS: each thread holds a batch."
FREE_SOME = "Close other programs, or use a machine with more."
USE_THE_CPU = "To work on the CPU, set CUDA_VISIBLE_DEVICES=-1."
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4


class OutOfMemoryError(VqarError):
    """The message names the settings to lower."""


@contextmanager
def memory_advice(doing: str, advice: str = FREE_SOME) -> Iterator[None]:
    """Also a decorator. `doing` completes "Memory ran out while ..."."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        torch = sys.modules.get("torch")  # slow to import, and then not the cause
        if (torch and isinstance(error, torch.OutOfMemoryError)) or ON_GPU.search(str(error)):
            message = f"The GPU's memory ran out while {doing}. {advice} {USE_THE_CPU}"
        elif isinstance(error, MemoryError) or ON_CPU.search(str(error)):
            message = f"Memory ran out while {doing}. {advice}"
        else:
            raise
        raise OutOfMemoryError(message) from error


def reuse_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and the next one faults its pages in anew.

    This holds for the whole process, so only the code that owns a process calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**30), (M_TOP_PAD, 2**26)):
            ctypes.CDLL(None).mallopt(option, value)
