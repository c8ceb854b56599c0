"""From a system's replies to their scores and their answers, by each question's rule."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.questions import row_rules
from vqar_pipeline.language.answers import normalise
from vqar_pipeline.language.choices import chosen
from vqar_pipeline.language.replies import comparable, short_answer
from vqar_pipeline.language.rules import CHOICE, anls, in_order, relaxed
from vqar_trainer.data.references import OfficialReferences, References, Scoring
from vqar_trainer.systems.base import Ask

# The rules that give a near miss some credit.
BY_DISTANCE = {"anls": anls, "relaxed": relaxed}
# How the sets' own scorers compare texts.
OFFICIAL_FORMS: dict[str, Callable[[str], str]] = {
    "exact": lambda text: re.sub(r"[!-/:-@\[-`{-~]", "", text.lower()),
    "any": lambda text: text.strip().lower(),
    "set": lambda text: ",".join(sorted({item.strip() for item in text.lower().split(",")})),
    "aokvqa": str,
}
has_digits = re.compile(r"\d").search


def answer_in(reply: str | None, ask: Ask) -> str:
    """The short answer, or the words of the option that it chooses. Blank if it gives none."""
    if not (reply and (options := ask.framing.choices)):
        return short_answer(reply, ask.question) if reply else ""
    return "" if (place := chosen(reply, options)) is None else options[place]


class Scorer:
    def __init__(self, table: pa.Table, asks: Sequence[Ask], scoring: Scoring) -> None:
        self.asks, rules = asks, row_rules(table)
        self._parts = {}
        for rule in rules.unique().to_pylist():
            rows = pc.indices_nonzero(pc.equal(rules, rule)).to_numpy()
            own = table if len(rows) == len(table) else table.take(rows)
            self._parts[rule] = rows.tolist(), _ByOneRule(rule, own, scoring)

    def scores(self, replies: Sequence[str | None]) -> np.ndarray:
        scores = np.zeros(len(replies))
        for rows, part in self._parts.values():
            scores[rows] = part.scores(
                [replies[r] or "" for r in rows], [self.asks[r] for r in rows]
            )
        return scores

    def forms(self, replies: Sequence[str | None]) -> np.ndarray:
        """Equal where two replies give one answer, and blank where one gives none."""
        forms = np.zeros(len(replies), object)
        for rows, part in self._parts.values():
            forms[rows] = [part.form(answer_in(replies[row], self.asks[row])) for row in rows]
        return forms


class _ByOneRule:
    def __init__(self, rule: str, table: pa.Table, scoring: Scoring) -> None:
        self.rule, self.table, self.is_official = rule, table, scoring == "official"

    def form(self, answer: str, clean: Callable[[str], str] = comparable) -> str:
        if self.rule == CHOICE:
            return answer
        return clean(in_order(answer) if self.rule == "set" else answer)

    def scores(self, texts: list[str], asks: list[Ask]) -> np.ndarray:
        if self.rule == CHOICE:
            pairs = zip(map(answer_in, texts, asks), self._listed, strict=True)
            return np.array([answer in right for answer, right in pairs], float)
        if measure := BY_DISTANCE.get(self.rule):
            tried = [texts] if self.is_official else [texts, list(map(answer_in, texts, asks))]
            return np.max([list(map(measure, each, self._listed)) for each in tried], axis=0)
        scores = self._references.vqa_scores(texts)
        return scores if self.is_official else self._with_short_answers(scores, texts, asks)

    def _with_short_answers(
        self, scores: np.ndarray, texts: list[str], asks: list[Ask]
    ) -> np.ndarray:
        """A reply that matches no reference as it stands is scored by the short answer in it."""
        wrong = (scores == 0).nonzero()[0].tolist()
        short = {row: short_answer(texts[row], asks[row].question) for row in wrong}
        if rows := [r for r in wrong if short[r] != texts[r] or has_digits(comparable(short[r]))]:
            references = References(self.table.take(rows), self.form)
            scores[rows] = references.vqa_scores([short[row] for row in rows])
        return scores

    @cached_property
    def _listed(self) -> list[list[str]]:
        return [list(filter(None, answers)) for answers in self.table["answers"].to_pylist()]

    @cached_property
    def _references(self) -> References:
        if not self.is_official:
            return References(self.table, partial(self.form, clean=normalise))
        if self.rule in OFFICIAL_FORMS:
            return References(self.table, OFFICIAL_FORMS[self.rule])
        return OfficialReferences(self.table)
