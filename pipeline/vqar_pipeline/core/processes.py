"""One process, or several under `torchrun` or `accelerate launch`."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from vqar_pipeline.core.device import best_device


class Processes:
    def __init__(self, device: str = "auto") -> None:
        self.device = best_device(device)
        self.rank, self.count = 0, 1
        self._accelerator: Any = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from accelerate import Accelerator, DistributedDataParallelKwargs

            # Methods leave parameters out of some steps.
            options = DistributedDataParallelKwargs(find_unused_parameters=True)
            self._accelerator = Accelerator(
                cpu=self.device.type == "cpu", mixed_precision="no", kwargs_handlers=[options]
            )
            self.rank, self.count = self._accelerator.process_index, self._accelerator.num_processes
            if self.device.type == "cuda":
                self.device = best_device(str(self._accelerator.device))  # cards may differ

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def replicate(self, module: nn.Module) -> nn.Module:
        """A module whose gradients are averaged over the processes."""
        return self._accelerator.prepare(module) if self._accelerator else module

    def syncing(self, module: nn.Module, sync: bool) -> AbstractContextManager[Any]:
        return (
            self._accelerator.no_sync(module) if self._accelerator and not sync else nullcontext()
        )

    def sum(self, tensor: Tensor) -> Tensor:
        return self._accelerator.reduce(tensor, "sum") if self._accelerator else tensor

    def any(self, flag: bool) -> bool:
        if not self._accelerator:
            return flag
        return bool(self.sum(torch.tensor(float(flag), device=self.device)))

    def collect(self, items: list[Any]) -> list[Any]:
        """Every process's items, in the order of the processes."""
        if not self._accelerator:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)

    def wait(self) -> None:
        self.sum(torch.zeros(1, device=self.device)).item()
