"""Writers of candidate rephrasings: the grammar, and chat models here or behind a server."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random
from typing import Protocol

from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.pretrained import hub_options, loading
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language import grammar
from vqar_pipeline.language.changes import Change, kind_of_change
from vqar_pipeline.language.fluency import Fluency
from vqar_pipeline.language.grammar.parser import Reading, parse
from vqar_pipeline.language.replies import after_thinking

Written = dict[str, Change]  # one wording's candidates
# What a unit of the grammar's cost is worth in log-likelihood.
GRAMMAR_WEIGHT = 4
OF_A_KIND = 2
INSTRUCTION = """\
Reword this question about a picture in {count} different ways. Each must have exactly the same \
answer as the question, whatever the picture shows, and must sound natural. Vary the word order, \
the sentence frame and the words. Keep the question's language. Do not answer it. Write one \
rewording on each line, and nothing else.

Question: {question}"""
LIST_MARK = re.compile(
    r"^\s*(?:[-*\u2022]\s+|\(?\d+[.):]\s+|(?i:question|rewording)(?: \d+)?:\s*)+"
)
TOKENS_TO_A_LINE, BATCH_SIZE = 40, 16


class Writer(Protocol):
    def write(self, questions: Sequence[str]) -> Iterator[Written]: ...


class GrammarWriter:
    def __init__(self, chooser: str | None, seed: int) -> None:
        self.fluency, self.seed = Fluency(chooser) if chooser else None, seed

    def write(self, questions: Sequence[str]) -> Iterator[Written]:
        for question, reading in zip(questions, self._readings(questions), strict=True):
            draw = Random(f"{self.seed} {question}")
            found = list(grammar.rewordings(question, reading, draw).items())
            draw.shuffle(found)
            kinds = [kind for _, kind in found]
            yield dict(pair for n, pair in enumerate(found) if kinds[:n].count(pair[1]) < OF_A_KIND)

    def _readings(self, questions: Sequence[str]) -> list[Reading | None]:
        """Where the grammar finds several, the one that makes the likeliest sentence."""
        parsed = [parse(question) for question in questions]
        doubtful = [reading for readings in parsed if len(readings) > 1 for reading in readings]
        texts = [grammar.as_reported(reading) for reading in doubtful]
        likely = self.fluency.log_likelihoods(texts) if self.fluency else [0.0] * len(texts)
        scores = dict(zip(doubtful, likely, strict=True))
        return [
            max(readings, key=lambda r: scores.get(r, 0) - GRAMMAR_WEIGHT * r.cost, default=None)
            for readings in parsed
        ]


class ChatWriter(ABC):
    count: int

    @abstractmethod
    def replies(self, prompts: list[str]) -> Iterator[tuple[str, bool]]:
        """Each with whether it was cut off."""

    def write(self, questions: Sequence[str]) -> Iterator[Written]:
        prompts = [INSTRUCTION.format(count=self.count, question=text) for text in questions]
        for question, reply in zip(questions, self.replies(prompts), strict=True):
            yield {text: kind_of_change(question, text) for text in _lines(*reply)[: self.count]}


class ServedWriter(ChatWriter):
    def __init__(self, name: str, address: str, count: int, at_once: int, timeout: float) -> None:
        from vqar_pipeline.language.chat_server import ChatServer

        self.server, self.count = ChatServer(name, address, at_once, timeout), count

    def replies(self, prompts: list[str]) -> Iterator[tuple[str, bool]]:
        return self.server.map(self.server.ask, prompts)


class LocalWriter(ChatWriter):
    def __init__(self, name: str, count: int) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        from vqar_pipeline.core import device

        source, where = hub_options(name)
        dtype = device.best_dtype(place := device.best_device())
        with device.own_random_state(), loading(name), memory_advice(f"loading {name}"):
            self.tokenizer = AutoTokenizer.from_pretrained(source, padding_side="left", **where)
            if not self.tokenizer.chat_template:
                raise VqarError(f"{name} has no chat template. Give --with a chat model.")
            self.model = AutoModelForCausalLM.from_pretrained(
                source, dtype=dtype, device_map=place, **where
            )
        device.announce(f"{name} writes", place, device.precision_of(dtype))
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.count = count

    def replies(self, prompts: list[str]) -> Iterator[tuple[str, bool]]:
        for start in range(0, len(prompts), BATCH_SIZE):
            inputs = self.tokenizer.apply_chat_template(
                [[{"role": "user", "content": p}] for p in prompts[start : start + BATCH_SIZE]],
                add_generation_prompt=True,
                enable_thinking=False,
                padding=True,
                return_tensors="pt",
            ).to(self.model.device)
            found = self.model.generate(
                **inputs,
                do_sample=False,
                max_new_tokens=TOKENS_TO_A_LINE * self.count,
                pad_token_id=self.tokenizer.pad_token_id,
            )
            for tokens in found[:, inputs["input_ids"].shape[1] :].tolist():
                cut_off = tokens[-1] not in self.tokenizer.all_special_ids
                yield self.tokenizer.decode(tokens, skip_special_tokens=True), cut_off


def _lines(reply: str, cut_off: bool) -> list[str]:
    """Without numbers, bullets, a preamble, or a last line that was cut short."""
    lines = after_thinking(reply).splitlines()[: -1 if cut_off else None]
    bare = (LIST_MARK.sub("", line.replace("**", "")).strip() for line in lines)
    unquoted = (re.sub(r'^["\u201c]([^"\u201c]+)["\u201d]$', r"\1", line) for line in bare)
    return [line for line in unquoted if re.search(r"\w", line) and not line.endswith(":")]
