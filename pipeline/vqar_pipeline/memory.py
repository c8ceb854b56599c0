"""Turns running out of memory into advice."""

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
