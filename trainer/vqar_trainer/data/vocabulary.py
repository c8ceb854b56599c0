"""The answers that a model chooses between."""

from collections import Counter
from collections.abc import Iterable, Sequence

from vqar_pipeline.answers import normalise, top_answer
from vqar_pipeline.errors import VqarError
from vqar_trainer.evaluation.scores import answer_scores


class Vocabulary:
    def __init__(self, answers: Iterable[str]) -> None:
        by_form: dict[str, str] = {}
        for answer in answers:
            by_form.setdefault(normalise(answer), answer)
        self.answers = list(by_form.values())
        self._index = {form: index for index, form in enumerate(by_form)}

    def __len__(self) -> int:
        return len(self.answers)

    @classmethod
    def from_answers(
        cls, references: Iterable[Sequence[str]], min_count: int | None, limit: int
    ) -> "Vocabulary":
        """The answers that are some questions' top answer, each as people most often spell it."""
        tops: Counter[str | None] = Counter()
        spellings: Counter[str] = Counter()
        for answers in references:
            tops[top_answer(answers)] += 1
            spellings.update(filter(None, answers))
        # The usual VQA v2 list asks for 9 questions, which would leave small sets a few answers.
        min_count = min_count or min(9, 1 + tops.total() // 10_000)
        common = [top for top, n in tops.most_common(limit) if top is not None and n >= min_count]
        if not common:
            raise VqarError(f"No answer tops {min_count} questions. Lower `min_answer_count`.")
        spelling = {normalise(text): text for text, _ in reversed(spellings.most_common())}
        return cls(spelling[form] for form in common)

    def targets(self, references: Sequence[str]) -> dict[int, float]:
        """The VQA score that each known answer would get, best first."""
        scores = answer_scores(references)
        return {self._index[form]: score for form, score in scores.items() if form in self._index}
