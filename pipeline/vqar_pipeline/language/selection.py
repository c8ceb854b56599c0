"""Sorts candidate rephrasings into kept and rejected, for translation and batches alike."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from pydantic import Field

from vqar_pipeline.core.config import Config, NameOrFolder
from vqar_pipeline.core.limits import QUESTION_LENGTH
from vqar_pipeline.core.pretrained import identity
from vqar_pipeline.language import guard
from vqar_pipeline.language.encoder import DEFAULT_ENCODER, SentenceEncoder
from vqar_pipeline.language.words import wording_key

CHUNK = 8192


class FilterConfig(Config):
    encoder: NameOrFolder = DEFAULT_ENCODER
    threshold: float = Field(0.9, ge=-1, le=1)
    guard: bool = True
    per_question: int = Field(3, ge=0)  # 0 is no cap

    def identity(self) -> dict[str, str]:
        return {"encoder": identity(self.encoder), "guard": guard.VERSION if self.guard else ""}


class Verdict(NamedTuple):
    question: str
    candidate: str
    source: str
    similarity: float | None  # None where the words alone ruled it out
    reason: str | None  # None if it is kept


class CandidateFilter:
    def __init__(self, config: FilterConfig) -> None:
        self.config = config
        self.encoder = SentenceEncoder(config.encoder)
        self.kept: defaultdict[str, list[Verdict]] = defaultdict(list)
        self._seen: set[tuple[str, str]] = set()

    def add(self, candidates: Iterable[tuple[str, str | None, str]]) -> list[Verdict]:
        """Judge (question, candidate, source) triples, and return the rejects.

        A candidate that was seen before, in any case, spacing or punctuation, is passed over.
        """
        rejects = []
        remaining = iter(candidates)
        while chunk := list(islice(remaining, CHUNK)):
            verdicts = [
                Verdict(question, text, source, None, self._rejection_reason(question, text))
                for question, text, source in chunk
                if text and self._is_new(question, text)
            ]
            rejects += [verdict for verdict in verdicts if verdict.reason]
            passed = [verdict for verdict in verdicts if not verdict.reason]
            cosines = self.encoder.cosines([verdict[:2] for verdict in passed])
            for verdict, cosine in zip(passed, cosines.tolist(), strict=True):
                if cosine >= self.config.threshold:
                    self.kept[verdict.question].append(verdict._replace(similarity=cosine))
                else:
                    rejects.append(verdict._replace(similarity=cosine, reason="similarity"))
        return rejects

    def has_enough(self, question: str) -> bool:
        return 0 < self.config.per_question <= len(self.kept.get(question, ()))

    def _is_new(self, question: str, candidate: str) -> bool:
        key = (question, wording_key(candidate))
        new = key not in self._seen
        self._seen.add(key)
        return new

    def _rejection_reason(self, question: str, candidate: str) -> str | None:
        if len(candidate) > QUESTION_LENGTH:
            return "too long"
        if wording_key(candidate) == wording_key(question):
            return "unchanged"
        return guard.rejection_reason(question, candidate) if self.config.guard else None
