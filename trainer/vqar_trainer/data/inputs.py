"""What a model reads: tokenised wordings and an image's regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.core.device import to_device
from vqar_pipeline.vision.boxes import area

ReadFeatures = Callable[[np.ndarray], Tensor]


@dataclass
class Inputs:
    tokens: Tensor  # (batch, tokens), padded to the batch's longest
    token_mask: Tensor
    features: Tensor  # (batch, regions, feature size)
    boxes: Tensor  # (batch, regions, 5): corners and area, as shares of the image
    region_mask: Tensor

    def sent(self, device: torch.device) -> "Inputs":
        return Inputs(**{name: to_device(tensor, device) for name, tensor in vars(self).items()})

    def to(self, device: torch.device) -> "Inputs":
        moved = self.sent(device)
        moved.features = moved.features.float()  # after the move: half as many bytes travel
        return moved


class Wordings:
    """Texts as one array of tokens."""

    def __init__(self, texts: Sequence[str], tokenizer: Tokenizer) -> None:
        assert tokenizer.truncation
        self.tokens = np.zeros((len(texts), tokenizer.truncation["max_length"]), np.int32)
        self.lengths = np.zeros(len(texts), np.int32)
        for start in range(0, len(texts), 8192):
            encodings = tokenizer.encode_batch_fast(texts[start : start + 8192])
            for row, encoding in enumerate(encodings, start):
                self.lengths[row] = len(encoding)
                self.tokens[row, : len(encoding)] = encoding.ids

    def take(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Tokens padded to the longest of these rows, and their mask."""
        lengths = self.lengths[rows]
        tokens = self.tokens[rows, : lengths.max()].astype(np.int64)
        mask = np.arange(lengths.max()) < lengths[:, None]
        return torch.from_numpy(tokens), torch.from_numpy(mask)


def gather_regions(
    store: FeatureStore | None, images: np.ndarray, read: ReadFeatures | None = None
) -> list[Tensor]:
    """Features, boxes and their mask. With no store, every image is one empty region."""
    if store is None:
        empty = [torch.zeros(len(images), 1, size) for size in (1, 5)]
        return [*empty, torch.zeros(len(images), 1, dtype=torch.bool)]
    features = read(images) if read else store.read_features(images)
    boxes = relative_boxes(store.boxes[images], store.image_sizes[images])
    return [torch.as_tensor(array) for array in (features, boxes, store.present[images])]


def relative_boxes(boxes: np.ndarray, image_sizes: np.ndarray) -> np.ndarray:
    corners = boxes / np.tile(np.maximum(image_sizes, 1), 2)[:, None]
    return np.concatenate([corners, area(corners)[..., None]], axis=-1).astype(np.float32)
