"""The answers that a model chooses between."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import normalise
from vqar_trainer.data.references import References, run_starts


class Vocabulary:
    def __init__(self, answers: Iterable[str]) -> None:
        """Every answer keeps its place, which is a model's output. Of equals, the first counts."""
        self.answers = list(answers)
        self._index: dict[str, int] = {}
        for index, answer in enumerate(self.answers):
            self._index.setdefault(normalise(answer), index)

    def distinct(self) -> "Vocabulary":
        return Vocabulary(self.answers[index] for index in self._index.values())

    def __len__(self) -> int:
        return len(self.answers)

    def index(self, answer: str) -> int | None:
        return self._index.get(normalise(answer))

    @classmethod
    def from_answers(
        cls, references: References, min_count: int | None, limit: int
    ) -> "Vocabulary":
        """The answers that are some questions' top answer, each as people most often spell it."""
        tops = Counter(references.forms[run_starts(references.rows)].tolist())
        # The usual VQA v2 list asks for 9 questions, which would leave small sets a few answers.
        min_count = min_count or min(9, 1 + len(references.people) // 10_000)
        common = [top for top, n in tops.most_common(limit) if n >= min_count]
        if not common:
            raise VqarError(f"No answer tops {min_count} questions. Lower `min_answer_count`.")
        spellings = references.usual_spellings()
        return cls(spellings[form] for form in common)

    def targets(self, references: References) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Question, answer and VQA score of each known answer that gets one, best first."""
        indices = np.array([self._index.get(form, -1) for form in references.form_of], np.int64)
        answers = indices[references.forms]
        known = answers >= 0
        return references.rows[known], answers[known], references.scores[known]

    def best(self, references: References) -> tuple[np.ndarray, np.ndarray]:
        """Each question's best known answer and its score, or -1 and 0."""
        rows, answers, scores = self.targets(references)
        first = run_starts(rows)
        best, score = np.full(len(references.people), -1), np.zeros(len(references.people))
        best[rows[first]], score[rows[first]] = answers[first], scores[first]
        return best, score
