"""Reference answers, and the score that an answer gets against them by its question's rule."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.questions import row_rules
from vqar_pipeline.language.answers import normalise, official_form, tidy

Scoring = Literal["normalised", "official"]


class References:
    """People's answers to many questions. Each distinct spelling is normalised once.

    `rows`, `forms` and `scores` list every answer that gets a score: by question, then best first.
    """

    def __init__(self, questions: pa.Table, clean: Callable[[str], str] = normalise) -> None:
        self._clean, answers = clean, questions["answers"]
        self.people = pc.list_value_length(answers).to_numpy()
        spelt = pc.list_flatten(answers).combine_chunks().dictionary_encode()
        self._texts = spelt.dictionary.to_pylist()
        known = spelt.is_valid().to_numpy(zero_copy_only=False)
        self._askers = np.repeat(np.arange(len(self.people)), self.people)[known]
        self._spellings = spelt.indices.drop_null().to_numpy()

        self.form_of, given = self._coded(clean)
        base = max(len(self.form_of), 1)
        keys, first, matches = np.unique(self._askers * base + given, True, return_counts=True)
        matches = matches + self._near_matches(keys, matches, base)
        order = np.lexsort((first, -matches, keys // base))
        self.rows, self.forms, matches = *np.divmod(keys[order], base), matches[order]
        top_count = matches[np.searchsorted(self.rows, self.rows)]
        self.scores = _score(matches, self.people[self.rows], top_count)
        if "scoring_rule" in questions.column_names:
            self._use_rules(row_rules(questions).to_numpy()[self.rows], matches, top_count)
        self._soft = np.zeros(len(self.people), bool)
        if "soft_labels" in questions.column_names:
            self._use_soft_labels(questions["soft_labels"].to_pylist())

    def _near_matches(self, keys: np.ndarray, matches: np.ndarray, base: int) -> np.ndarray:
        """Where some people say 10 and others 10+, they agree, as in the official score."""
        bare = np.full(base, -1)
        for form in filter(re.compile(r"\d+ \+").fullmatch, self.form_of):
            bare[self.form_of[form]] = self.form_of.get(form.removesuffix(" +"), -1)
        (rounded,) = (bare[keys % base] >= 0).nonzero()
        wanted = keys[rounded] // base * base + bare[keys[rounded] % base]
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        found, more = keys[places] == wanted, np.zeros_like(matches)
        rounded, exact = rounded[found], places[found]
        more[rounded], more[exact] = matches[exact], matches[rounded]
        return more

    def _use_rules(self, rules: np.ndarray, matches: np.ndarray, top_count: np.ndarray) -> None:
        """Under the rest, each listed answer is fully right."""
        by_rule = {
            "vqa": self.scores,
            "aokvqa": np.minimum(matches / 3, 1),
            "exact": matches == top_count,
        }
        scores = np.select([rules == rule for rule in by_rule], list(by_rule.values()), 1.0)
        self.rows, self.forms, self.scores = (
            c[scores > 0] for c in (self.rows, self.forms, scores)
        )

    def _use_soft_labels(self, labels: list[list[tuple[str, float]] | None]) -> None:
        self._soft = np.array([bool(pairs) for pairs in labels])
        scores: dict[tuple[int, int], float] = {}
        for row, pairs in enumerate(labels):
            for answer, score in pairs or ():  # best first
                form = self.form_of.setdefault(self._clean(answer), len(self.form_of))
                scores.setdefault((row, form), score)
                self._texts.append(answer)
        kept = ~self._soft[self.rows]
        rows, forms = np.array(list(scores), int).reshape(-1, 2).T
        columns = ((self.rows, rows), (self.forms, forms), (self.scores, list(scores.values())))
        joined = [np.r_[old[kept], new] for old, new in columns]
        self.rows, self.forms, self.scores = (c[joined[0].argsort(kind="stable")] for c in joined)

    def usual_spellings(self) -> list[str]:
        """For each form, how people most often spell it. Of equals, the first."""
        counts = np.bincount(self._spellings, minlength=len(self._texts))
        rarest_first = (self._texts[n] for n in np.argsort(-counts, kind="stable")[::-1])
        spelling = {normalise(text): text for text in rarest_first}
        return [spelling[form] for form in self.form_of]

    def _coded(self, clean: Callable[[str], str]) -> tuple[dict[str, int], np.ndarray]:
        """A number for each cleaned text, and that of each person's answer."""
        codes: dict[str, int] = {}
        by_spelling = [codes.setdefault(clean(text), len(codes)) for text in self._texts]
        return codes, np.array(by_spelling, np.int64)[self._spellings]

    def vqa_scores(self, predictions: Sequence[str]) -> np.ndarray:
        predicted = np.array([self.form_of.get(self._clean(text), -1) for text in predictions], int)
        hit = self.forms == predicted[self.rows]
        return np.bincount(self.rows[hit], self.scores[hit], len(self.people)).astype(float)


class OfficialReferences(References):
    """Scores exactly as the official script does."""

    def __init__(self, questions: pa.Table) -> None:
        super().__init__(questions, official_form)

    def vqa_scores(self, predictions: Sequence[str]) -> np.ndarray:
        """That script does not normalise where everybody agrees."""
        codes, given = self._coded(tidy)
        first = given[np.searchsorted(self._askers, self._askers)]
        predicted = np.array([codes.get(tidy(text), -1) for text in predictions])
        unanimous, exact = (
            np.bincount(self._askers, given == other, len(self.people)) == self.people
            for other in (first, predicted[self._askers])
        )
        return np.where(unanimous & ~self._soft, exact, super().vqa_scores(predictions))


def run_starts(rows: np.ndarray) -> np.ndarray:
    """Where each run of equal rows starts."""
    return np.flatnonzero(np.diff(rows, prepend=-1))


def _score(matches: Any, people: Any, top_count: Any) -> np.ndarray:
    # The mean over leaving each person out: someone who agrees, or someone who does not.
    total = matches * np.minimum(matches - 1, 3) + (people - matches) * np.minimum(matches, 3)
    return np.where(people < 4, matches / top_count, total / (3 * people))
