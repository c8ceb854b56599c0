"""A transformers seq2seq checkpoint, run on CTranslate2."""

import ctypes
import importlib.metadata
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ctranslate2
import torch
from ctranslate2.converters import TransformersConverter
from filelock import FileLock
from transformers import AutoTokenizer

from vqar_pipeline.errors import VqarError
from vqar_pipeline.files import fingerprint
from vqar_pipeline.pretrained import CHECK_THE_NAME, cache_folder, identity, loading
from vqar_pipeline.progress import log

ALTERNATIVE = f"{CHECK_THE_NAME} Where Marian models are out of reach, use --pivots t5."
BATCH_SIZE = {"cpu": 32, "cuda": 512}
MAX_SOURCE_TOKENS = 256
LENGTH_STEP = 8


class Translator:
    def __init__(self, model: str, precision: str = "int8") -> None:
        self.name = model
        self.device = _device()
        with loading(f"the translation model {model}", ALTERNATIVE):
            self.tokenizer = AutoTokenizer.from_pretrained(model)
            # On a CPU, one batch to a core is twice as fast as every core on one batch.
            threads = torch.get_num_threads()
            self.engine = ctranslate2.Translator(
                str(_converted(model, precision)),
                device=self.device,
                compute_type=precision,
                inter_threads=threads if self.device == "cpu" else 1,
                intra_threads=1,
            )
            # CTranslate2 has just set the OpenMP thread count, which torch shares.
            torch.set_num_threads(threads)

    def translate(
        self, texts: Sequence[str], prompt: str = "", beams: int = 1, best: int = 1
    ) -> list[list[str]]:
        """Up to `best` translations of each text. One that rambles past its cap is left out."""
        self._check_language_tag(prompt)
        encoded = self.tokenizer([prompt + text for text in texts])["input_ids"] if texts else []
        by_cap = defaultdict(list)
        for row, ids in enumerate(encoded):
            if len(ids) <= MAX_SOURCE_TOKENS:
                by_cap[2 * LENGTH_STEP * (len(ids) // LENGTH_STEP + 2)].append(row)
        pending: dict[int, Any] = {}
        for cap, rows in by_cap.items():
            results = self.engine.translate_batch(
                [self.tokenizer.convert_ids_to_tokens(encoded[row]) for row in rows],
                beam_size=beams,
                num_hypotheses=best,
                max_decoding_length=cap,
                max_batch_size=BATCH_SIZE[self.device],
                return_end_token=True,
                asynchronous=True,
            )
            pending.update(zip(rows, results, strict=True))
        return [
            self._decode(pending[row].result().hypotheses) if row in pending else []
            for row in range(len(texts))
        ]

    def _decode(self, hypotheses: list[list[str]]) -> list[str]:
        tokenizer = self.tokenizer
        texts = [
            tokenizer.decode(tokenizer.convert_tokens_to_ids(tokens), skip_special_tokens=True)
            for tokens in hypotheses
            if tokens[-1:] == [tokenizer.eos_token]
        ]
        return [text.strip() for text in texts if text.strip()]

    def _check_language_tag(self, prompt: str) -> None:
        """Marian reads a missing or unknown tag without complaint, and picks some language."""
        known = getattr(self.tokenizer, "supported_language_codes", [])
        tag = re.match(r">>.+?<<", prompt)
        if (tag and tag[0] not in known) or (not tag and len(known) > 1):
            takes = f"one of the prompts {' '.join(known)}" if known else "no language tag"
            raise VqarError(f"{self.name} takes {takes}, but its prompt is {prompt!r}.")


def _converted(model: str, precision: str) -> Path:
    key = fingerprint([identity(model), precision, ctranslate2.__version__])
    folder = cache_folder() / "ctranslate2" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            log(f"Converting {model} for CTranslate2, once.")
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                partial = Path(scratch, "model")
                TransformersConverter(model).convert(str(partial), quantization=precision)
                partial.rename(folder)
    return folder


@cache
def _device() -> str:
    if not ctranslate2.get_cuda_device_count():
        return "cpu"
    # CTranslate2 looks for cuBLAS 12 only at the first batch, and torch may have brought 13.
    try:
        package = importlib.metadata.distribution("nvidia-cublas-cu12")
        library = str(package.locate_file("nvidia/cublas/lib/libcublas.so.12"))
    except importlib.metadata.PackageNotFoundError:
        library = "libcublas.so.12"
    try:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    except OSError:
        log("Translating on the CPU: the GPU needs `pip install nvidia-cublas-cu12` (`make gpu`).")
        return "cpu"
    return "cuda"
