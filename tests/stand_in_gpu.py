"""A `cuda` device that computes on the CPU, and refuses what CUDA refuses.

A tensor is on it if its storage is marked. Only calls made from Python are checked: derivatives
are on the devices of their operands.
"""

import threading
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

FACTS = {"device": torch.device("cuda", 0), "is_cpu": False, "is_cuda": True}
# These read only another tensor's shape, or are there to cross devices.
CROSSING = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__"}
# Pointwise operations that torch does not tag as such under the name that Python calls.
POINTWISE = {"radd", "rsub", "rmul", "rdiv", "rpow", "truediv", "floordiv", "and", "or", "fill"}


def on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def tensors_in(values):
    if isinstance(values, Tensor):
        return [values]
    if isinstance(values, dict):
        values = list(values.values())
    is_sequence = isinstance(values, list | tuple)
    return [tensor for each in values for tensor in tensors_in(each)] if is_sequence else []


def placed(values, gpu):
    for tensor in tensors_in(values) if gpu else ():
        tensor.untyped_storage().on_gpu = True
    return values


def moved(tensor, result, gpu):
    shared = result.untyped_storage() is tensor.untyped_storage()
    return placed(result.clone() if shared and on_gpu(tensor) != gpu else result, gpu)


def takes_cpu_scalars(name):
    name = name.removeprefix("_foreach_").strip("_")
    operator = getattr(torch.ops.aten, name, None)
    overloads = [getattr(operator, each) for each in operator.overloads()] if operator else []
    return name in POINTWISE or any(torch.Tag.pointwise in each.tags for each in overloads)


def check(name, arguments, tensors):
    on_cpu = [tensor for tensor in tensors if not on_gpu(tensor)]
    if len(on_cpu) in (0, len(tensors)) or name in CROSSING:
        return
    if name in INDEXING:
        target, index, *value = arguments
        if name == "__setitem__" and all(
            isinstance(each, int | slice | type(None) | type(...))
            for each in (index if isinstance(index, tuple) else [index])
        ):
            return  # a copy
        fine = on_gpu(target) and all(on_gpu(v) or v.ndim == 0 for v in tensors_in(value))
    else:
        writes_to_cpu = name.endswith("_") and not name.endswith("__") and not on_gpu(tensors[0])
        fine = all(t.ndim == 0 for t in on_cpu) and takes_cpu_scalars(name) and not writes_to_cpu
    if not fine:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")


class StandIn(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, dict(options or {})
        tensors = tensors_in([arguments, options])
        gpu = any(map(on_gpu, tensors))
        if name == "__get__":
            if gpu and (attribute := function.__self__.__name__) in FACTS:
                return FACTS[attribute]
        elif name in ("__set__", "_parse_to", "device"):
            return function(*arguments, **options)
        elif name in ("numpy", "__array__", "pin_memory") and gpu:
            raise TypeError(f"{name} does not take a tensor on the GPU")
        elif name == "pin_memory":
            return arguments[0]
        elif name in ("cpu", "cuda"):
            return moved(tensors[0], tensors[0], name == "cuda")
        elif name == "type_as":
            return moved(tensors[0], function(*arguments), on_gpu(tensors[1]))
        elif name == "to":
            return self.to(*arguments, **options)
        if options.get("device") is not None:
            gpu = torch.device(options["device"]).type == "cuda"
            if gpu:
                options["device"] = "cpu"
            result = function(*arguments, **options)
            return moved(tensors[0], result, gpu) if tensors else placed(result, gpu)
        check(name, arguments, tensors)
        result = function(*arguments, **options)
        return result if name in CROSSING else placed(result, gpu)

    def to(self, tensor, *arguments, copy=False, **options):
        device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
        gpu = device.type == "cuda" if device else on_gpu(tensor)
        if other := tensors_in(arguments):
            gpu = on_gpu(other[0])
        layout = layout or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout)
        return moved(tensor, result, gpu)


@contextmanager
def stand_in_gpu():
    """A Tesla T4, which vqar then chooses."""
    run = threading.Thread.run

    def run_with_it(thread):  # a mode holds for one thread
        with StandIn():
            run(thread)

    with pytest.MonkeyPatch.context() as patch, StandIn():
        patch.setattr("vqar_pipeline.core.gpu.is_usable", lambda index: True)
        patch.setattr(threading.Thread, "run", run_with_it)
        patch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla T4")
        patch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (2**30, 2**30))
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)
        yield
