"""Sorts candidate rephrasings into kept and rejected, and draws a varied few for a question."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from pydantic import Field

from vqar_pipeline.core.config import Config, NameOrFolder
from vqar_pipeline.core.limits import QUESTION_LENGTH
from vqar_pipeline.core.pretrained import identity
from vqar_pipeline.language import guard
from vqar_pipeline.language.encoder import DEFAULT_ENCODER, SentenceEncoder
from vqar_pipeline.language.entailment import Entailment
from vqar_pipeline.language.guard import Objection
from vqar_pipeline.language.words import wording_key

CHUNK = 8192
# The least cosine: where it has to vouch for the meaning, and where it only spares a model junk.
STRICT, LOOSE = 0.9, 0.4


class FilterConfig(Config):
    encoder: NameOrFolder = DEFAULT_ENCODER
    threshold: float | None = Field(None, ge=-1, le=1)
    guard: bool = True
    per_question: int = Field(3, ge=0)  # 0 is no cap

    def identity(self) -> dict[str, str]:
        return {"encoder": identity(self.encoder), "guard": guard.VERSION if self.guard else ""}


class Candidate(NamedTuple):
    question: str
    text: str
    source: str
    kind: str = ""
    is_by_rule: bool = False  # the grammar's, whose rules keep the meaning


class Verdict(NamedTuple):
    question: str
    candidate: str
    source: str
    similarity: float | None  # None where the words alone ruled it out
    reason: str | None  # None if it is kept


class Judge:
    """The cheap checks come first: word rules, then the cosine, then entailment."""

    def __init__(
        self, config: FilterConfig, entailment: Entailment | None = None, confidence: float = 0.9
    ) -> None:
        self.config, self.entailment, self.confidence = config, entailment, confidence
        self.encoder = SentenceEncoder(config.encoder)

    def __call__(self, candidates: Sequence[Candidate]) -> dict[Candidate, Verdict]:
        objections = {each: self._objection(each) for each in candidates}
        reasons = {c: found.reason for c, found in objections.items() if found and found.is_final}
        measured = [each for each in objections if each not in reasons]
        found = self.encoder.cosines([each[:2] for each in measured]).tolist()
        cosines = dict(zip(measured, found, strict=True))
        reasons |= {each: "similarity" for each in measured if cosines[each] < self._least(each)}
        doubted = [each for each in measured if objections[each] and each not in reasons]
        if self.entailment:
            holds = self.entailment.both_ways([each[:2] for each in doubted], self.confidence)
            reasons |= {c: "meaning" for c, ok in zip(doubted, holds, strict=True) if not ok}
        return {c: Verdict(*c[:3], cosines.get(c), reasons.get(c)) for c in objections}

    def _objection(self, candidate: Candidate) -> Objection | None:
        if len(candidate.text) > QUESTION_LENGTH:
            return Objection("too long", is_final=True)
        if wording_key(candidate.text) == wording_key(candidate.question):
            return Objection("unchanged", is_final=True)
        is_checked = self.config.guard and not candidate.is_by_rule
        return guard.objection(*candidate[:2], bool(self.entailment)) if is_checked else None

    def _least(self, candidate: Candidate) -> float:
        if self.config.threshold is not None:
            return self.config.threshold
        return LOOSE if candidate.is_by_rule or self.entailment else STRICT


class CandidateFilter:
    """Keeps count of what the word rules and the cosine pass, so that translation can stop."""

    def __init__(self, config: FilterConfig) -> None:
        self.config, self.judge = config, Judge(config)
        self.kept: defaultdict[str, list[Verdict]] = defaultdict(list)
        self._seen: set[tuple[str, str]] = set()

    def add(self, triples: Iterable[tuple[str, str | None, str]]) -> None:
        """Of (question, candidate, source)."""
        given = (Candidate(question, text, source) for question, text, source in triples if text)
        remaining = distinct(given, self._seen)
        while chunk := list(islice(remaining, CHUNK)):
            for verdict in self.judge(chunk).values():
                if not verdict.reason:
                    self.kept[verdict.question].append(verdict)

    def has_enough(self, question: str) -> bool:
        return 0 < self.config.per_question <= len(self.kept.get(question, ()))


def distinct(candidates: Iterable[Candidate], seen: set[tuple[str, str]]) -> Iterable[Candidate]:
    """Passes over one that was seen before, in any case, spacing or punctuation."""
    for candidate in candidates:
        if (key := (candidate.question, wording_key(candidate.text))) not in seen:
            seen.add(key)
            yield candidate


def draw(
    pools: Sequence[Sequence[Candidate]],
    count: int,
    judge: Callable[[Sequence[Candidate]], dict[Candidate, Verdict]],
) -> tuple[list[list[Candidate]], dict[Candidate, Verdict]]:
    """From each pool the first `count` that pass, and the verdicts that this took.

    Only a candidate that would be drawn is judged, since entailment is slow.
    """
    verdicts: dict[Candidate, Verdict] = {}
    while True:
        standing = (
            [c for c in pool if c not in verdicts or not verdicts[c].reason] for pool in pools
        )
        drawn = [_kinds_in_turn(pool)[: count or None] for pool in standing]
        if not (new := [each for own in drawn for each in own if each not in verdicts]):
            return drawn, verdicts
        verdicts |= judge(new)


def _kinds_in_turn(pool: list[Candidate]) -> list[Candidate]:
    """The first of each kind, then the second of each."""
    seen, turns = Counter[str](), []
    for candidate in pool:
        turns.append(seen[candidate.kind])
        seen[candidate.kind] += 1
    return [pool[place] for place in sorted(range(len(pool)), key=turns.__getitem__)]
