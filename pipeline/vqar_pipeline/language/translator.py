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

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.core.gpu import installed_card
from vqar_pipeline.core.memory import FEWER_THREADS, memory_advice
from vqar_pipeline.core.pretrained import (
    CHECK_THE_NAME,
    cache_folder,
    hub_options,
    identity,
    loading,
)
from vqar_pipeline.core.progress import log, notify
from vqar_pipeline.language.pivots import LanguageTagError

ALTERNATIVE = f"{CHECK_THE_NAME} Where Marian models are out of reach, use --pivots t5."
BATCH_SIZE = {"cpu": 96, "cuda": 1536}  # in beams
MAX_SOURCE_TOKENS = 256
LENGTH_STEP = 8


class Translator:
    def __init__(self, model: str, precision: str = "int8") -> None:
        self.name = model
        self.device = _device()
        self.options: dict[str, Any] = {}  # for `translate_batch`
        compute_type = _compute_type(self.device, precision)
        notify(f"Translating on the {'GPU' if self.device == 'cuda' else 'CPU'} in {compute_type}.")
        with (
            loading(f"the translation model {model}", ALTERNATIVE),
            memory_advice(f"loading {model}"),
        ):
            source, options = hub_options(model)
            self.tokenizer = AutoTokenizer.from_pretrained(source, **options)
            # On a CPU, one batch to a core is twice as fast as every core on one batch.
            threads = torch.get_num_threads()
            self.engine = ctranslate2.Translator(
                str(_converted(model, compute_type, self.tokenizer)),
                device=self.device,
                compute_type=compute_type,
                inter_threads=threads if self.device == "cpu" else 1,
                intra_threads=1,
            )
            # CTranslate2 has just set the OpenMP thread count, which torch shares.
            torch.set_num_threads(threads)

    @memory_advice("translating", f"Close other programs. {FEWER_THREADS}")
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
                return_end_token=True,
                asynchronous=True,
                max_batch_size=max(BATCH_SIZE[self.device] // beams, 1),
                use_vmap=True,
                **self.options,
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
            raise LanguageTagError(f"{self.name} takes {takes}, but its prompt is {prompt!r}.")


def _converted(model: str, precision: str, tokenizer: Any) -> Path:
    source, options = hub_options(model)
    key = fingerprint([identity(model), options, precision, ctranslate2.__version__, "vmap"])
    folder = cache_folder() / "ctranslate2" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            log(f"Converting {model} for CTranslate2, once.")
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                partial = Path(scratch, "model")
                TransformersConverter(source, **options).convert(
                    str(partial), quantization=precision
                )
                if pieces := _writable_pieces(tokenizer):
                    (partial / "vmap.txt").write_text(f"\t{' '.join(pieces)}\n", encoding="utf-8")
                partial.rename(folder)
    return folder


def _writable_pieces(tokenizer: Any) -> list[str]:
    """Marian's vocabulary joins both languages' pieces, but it has only learnt to write one's.

    Leaving out the others shrinks the output layer, which is most of a decoding step. Single
    characters stay, since SentencePiece passes those on even if it does not know them.
    """
    target = getattr(tokenizer, "spm_target", None)
    if target is None or tokenizer.separate_vocabs:
        return []
    added = tokenizer.get_added_vocab().keys() - tokenizer.all_special_tokens
    pieces = tokenizer.get_vocab()
    return [p for p in pieces if len(p) == 1 or p in added or target[p] != target.unk_id()]


def _compute_type(device: str, precision: str) -> str:
    """CTranslate2 refuses a type that the device is slow in."""
    if precision in ctranslate2.get_supported_compute_types(device):
        return precision
    notify(f"CTranslate2 has no {precision} on this device.")
    return "float32"


@cache
def _device() -> str:
    if not ctranslate2.get_cuda_device_count():
        if card := installed_card():
            notify(f"CTranslate2 cannot start CUDA 12 on the {card.name}, driver {card.driver}.")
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
        notify("To translate, the GPU needs `pip install nvidia-cublas-cu12` (`make gpu`).")
        return "cpu"
    return "cuda"
