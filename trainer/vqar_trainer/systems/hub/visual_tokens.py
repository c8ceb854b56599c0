"""`tokens/<identity>/`: pictures as a frozen model's language model reads them."""

from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.storage.stamp import Stamp, reading, write_stamp
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs.tensor_files import checksum_of, write_tensors


class Encoded(NamedTuple):
    """A prompt up to the end of its picture."""

    tokens: Tensor
    embeddings: Tensor  # (tokens, width)
    positions: Tensor  # (tokens,), or (3, tokens) where the model places a picture's on a grid

    @property
    def size(self) -> int:
        return sum(each.nbytes for each in self)


class _Reached(Exception):
    def __init__(self, inputs: dict[str, Any]) -> None:
        self.inputs = inputs


_encoding = ContextVar("encoding", default=False)


def prepare_to_encode(model: Any) -> None:
    """Once for a model. Some threads may then encode while others answer."""

    def stop(_: Any, __: Any, inputs: dict[str, Any]) -> None:
        if _encoding.get():
            raise _Reached(inputs)

    model.get_decoder().register_forward_pre_hook(stop, with_kwargs=True)


@torch.no_grad()
def encode(model: Any, inputs: Mapping[str, Any]) -> Encoded:
    """What the model hands its language model, which is all that differs between families."""
    tokens, before = inputs["input_ids"][0], _encoding.set(True)
    try:
        model(**inputs, use_cache=False)
    except _Reached as reached:
        given = reached.inputs.get("position_ids")
        positions = torch.arange(len(tokens)) if given is None else given[..., 0, :]
        return Encoded(tokens.cpu(), reached.inputs["inputs_embeds"][0].cpu(), positions.cpu())
    finally:
        _encoding.reset(before)
    raise AssertionError("`prepare_to_encode` comes first")


class TokenStore:
    """Files are named by what they hold, so several processes may add to it at once."""

    def __init__(self, workspace: Workspace, identity: dict[str, Any]) -> None:
        self.identity, self.path = identity, workspace.visual_tokens(fingerprint(identity))
        self._files = dict[str, Path]()
        self.refresh()

    def refresh(self) -> None:
        for path in {*self.path.glob("*.safetensors")} - {*self._files.values()}:
            with reading(path, SafetensorError), safe_open(path, "pt") as file:
                names = file.keys()
                self._files |= {name.rpartition("/")[0]: path for name in names}

    def __contains__(self, key: str) -> bool:
        return key in self._files

    def __getitem__(self, key: str) -> Encoded:
        with reading(path := self._files[key], SafetensorError), safe_open(path, "pt") as file:
            found = Encoded(*(file.get_tensor(f"{key}/{name}") for name in Encoded._fields))
            if checksum_of(found._asdict()) != file.get_tensor(f"{key}/checksum").item():
                raise ValueError("its values fail their checksum")
        return found

    def add(self, pictures: Mapping[str, Encoded]) -> None:
        tensors = dict[str, Tensor]()
        for key, encoded in pictures.items():
            parts = {name: each.contiguous() for name, each in encoded._asdict().items()}
            parts["checksum"] = torch.tensor([checksum_of(parts)])
            tensors |= {f"{key}/{name}": each for name, each in parts.items()}
        write_stamp(self.path / "_manifest.json", Stamp(settings=self.identity))
        write_tensors(
            path := self.path / f"{fingerprint(sorted(pictures))}.safetensors", tensors, {}
        )
        self._files |= dict.fromkeys(pictures, path)
