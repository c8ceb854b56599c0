"""Sentence-BERT embeddings."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vqar_pipeline.pretrained import loading

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CHUNK = 4096


class SentenceEncoder:
    """Loads its model on first use."""

    def __init__(self, name: str = DEFAULT_ENCODER) -> None:
        self.name = name

    @cached_property
    def model(self) -> Any:
        import torch
        from sentence_transformers import SentenceTransformer

        from vqar_pipeline.device import best_device

        with loading(f"the sentence encoder {self.name}"):
            options = {"dtype": torch.float32}
            return SentenceTransformer(self.name, device=best_device().type, model_kwargs=options)

    def encode(
        self, texts: Sequence[str], advance: Callable[[int], None] = lambda count: None
    ) -> np.ndarray:
        """Unit vectors in float32, one row for each text."""
        parts = []
        for start in range(0, len(texts), CHUNK):
            chunk = list(texts[start : start + CHUNK])
            parts.append(
                self.model.encode(
                    chunk, batch_size=128, normalize_embeddings=True, show_progress_bar=False
                )
            )
            advance(len(chunk))
        return np.concatenate(parts)

    def cosines(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        if not pairs:
            return np.zeros(0, np.float32)
        texts, rows = np.unique(np.array(pairs, object), return_inverse=True)
        first, second = self.encode(texts.tolist())[rows.reshape(-1, 2).T]
        return np.minimum((first * second).sum(axis=1), 1)
