"""Sentence-BERT embeddings."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.pretrained import hub_options, loading

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CHUNK = 1024
# On a CPU, few enough that a batch's activations stay in the core's cache.
BATCH_SIZE = {"cpu": 96, "cuda": 1024}


class SentenceEncoder:
    """Loads its model on first use. bfloat16 is three times as fast; cosines move by 0.0005."""

    def __init__(self, name: str = DEFAULT_ENCODER, precision: str = "float32") -> None:
        self.name, self.precision = name, precision

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        from vqar_pipeline.core.device import announce, best_device, best_dtype, precision_of

        device = best_device()
        options: dict[str, Any] = {"dtype": best_dtype(device, self.precision)}
        if device.type == "cpu":  # whose fused kernel is the slower at these lengths
            options["attn_implementation"] = "eager"
        announce("Encoding sentences", device, precision_of(options["dtype"]))
        with loading(f"the sentence encoder {self.name}"), memory_advice(f"loading {self.name}"):
            source, where = hub_options(self.name)
            # Or else it would download GPU kernels from the hub, and run them.
            return SentenceTransformer(
                source, device=device.type, model_kwargs=options, use_kernels=False, **where
            )

    @memory_advice("encoding sentences", "Close other programs, or choose a smaller `encoder`.")
    def encode(
        self, texts: Sequence[str], advance: Callable[[int], None] = lambda count: None
    ) -> np.ndarray:
        """Unit vectors in float32, one row for each text."""
        from vqar_pipeline.core.device import parallel_map

        def encode_batch(rows: np.ndarray) -> np.ndarray:
            batch = [texts[row] for row in rows]
            found = self.model.encode(batch, batch_size=len(rows), show_progress_bar=False)
            return found / np.linalg.norm(found, axis=1, keepdims=True)

        # By tokens. The library sorts by characters, which leaves padding in every batch.
        order, size = (
            self._lengths(texts).argsort(kind="stable"),
            BATCH_SIZE[self.model.device.type],
        )
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        # The first call also sets the tokenizer up, which threads must not do at once.
        vectors = np.zeros((len(texts), encode_batch(order[:1]).shape[1]), np.float32)
        for rows, found in zip(batches, parallel_map(encode_batch, batches), strict=True):
            vectors[rows] = found
            advance(len(rows))
        return vectors

    def _lengths(self, texts: Sequence[str]) -> np.ndarray:
        tokenizer = getattr(self.model.tokenizer, "backend_tokenizer", None)
        if tokenizer is None:  # not every encoder is a transformer
            return np.array([len(text) for text in texts])
        chunks = (list(texts[start : start + CHUNK]) for start in range(0, len(texts), CHUNK))
        encodings = (each for chunk in chunks for each in tokenizer.encode_batch_fast(chunk))
        return np.array([sum(each.attention_mask) for each in encodings])

    def cosines(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        if not pairs:
            return np.zeros(0, np.float32)
        texts, rows = np.unique(np.array(pairs, object), return_inverse=True)
        first, second = self.encode(texts.tolist())[rows.reshape(-1, 2).T]
        return np.minimum((first * second).sum(axis=1), 1)
