"""safetensors files with notes and a checksum. torch is imported only to use one."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from vqar_pipeline.storage.migration import first_checksums
from vqar_pipeline.storage.stamp import reading
from vqar_pipeline.storage.writing import atomic

if TYPE_CHECKING:
    from torch import Tensor


def write_tensors(path: Path, tensors: dict[str, "Tensor"], notes: dict[str, Any]) -> None:
    from safetensors.torch import save_file

    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    # One key, since safetensors orders several at random, and a run is known by this file's digest.
    metadata = {"vqar": json.dumps(notes | {"checksum": checksum_of(copies)})}
    with atomic(path) as partial:
        try:
            save_file(copies, partial, metadata)
        except SafetensorError as error:
            if found := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
            raise


def read_tensors(path: Path) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    with reading(path, SafetensorError), safe_open(path, "pt") as file:
        names, notes = file.keys(), json.loads(file.metadata()["vqar"])
        tensors = {name: file.get_tensor(name) for name in names}
        found = [checksum_of(tensors)]
        stored = (
            [notes.pop("checksum")] if "checksum" in notes else first_checksums(path, found.copy)
        )
        if stored != found:
            raise ValueError("its values fail their checksum")
    return tensors, notes


def checksum_of(tensors: dict[str, "Tensor"]) -> int:
    import torch

    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
