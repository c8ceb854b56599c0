"""Reads detectron2's `.pkl` checkpoints, which are pickles, without running anything in them."""

import pickle
from pathlib import Path
from typing import Any

ARRAY_PARTS = {"_reconstruct", "_frombuffer", "scalar", "ndarray", "dtype"}
ARRAY_MODULES = {
    "numpy",
    *(f"numpy.{core}.{part}" for core in ("core", "_core") for part in ("multiarray", "numeric")),
}
# Protocol 2 spells bytes with `encode`.
OTHERS = {("collections", "OrderedDict"), ("_codecs", "encode")}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in OTHERS or (module in ARRAY_MODULES and name in ARRAY_PARTS):
            return super().find_class(module, name)
        raise ValueError(f"it would run {module}.{name}, and only arrays are read from a pickle")


def read_arrays(path: Path) -> Any:
    with path.open("rb") as file:
        return _ArraysOnly(file, encoding="latin1").load()
