"""`vqar evaluate`: decide what to ask, ask, score, summarise."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.progress import is_main_process
from vqar_pipeline.language.choices import letter_of
from vqar_pipeline.language.replies import LONG, comparable, is_refusal
from vqar_pipeline.storage.writing import refuse_to_overwrite, write_json
from vqar_trainer.data.references import Scoring
from vqar_trainer.evaluation.outcomes import Outcomes, outcomes_of
from vqar_trainer.evaluation.questions import QuestionSet, asks_of
from vqar_trainer.evaluation.scoring import answer_in
from vqar_trainer.evaluation.summary import summarise
from vqar_trainer.systems.base import Ask, Described, SeesRegions, System, Trained
from vqar_trainer.systems.pictures import PictureSystem
from vqar_trainer.systems.results_file import ResultsFile

# A system that gives one answer this often is steady for nothing, unless the references do too.
DOMINANT, BEYOND_THE_REFERENCES, FEWEST = 0.8, 0.1, 5


def choose_questions(
    split: Split,
    systems: Sequence[System],
    scoring: Scoring = "normalised",
    back_translations: bool = False,
) -> QuestionSet:
    """Files that answer the exported rephrasings, and no others, are scored on those."""
    files = [system for system in systems if isinstance(system, ResultsFile)]
    exported = bool(files) and all(file.generated and not file.given for file in files)
    # A file or a run's predictions need not hold answers to questions that have no reference.
    pretrained = any(isinstance(system, PictureSystem) for system in systems)
    everything = (pretrained and not files) or not split.stamp().summary["answered"]
    subsets = [set(file.records) for file in files if file.is_subset]
    only = list(set.intersection(*subsets)) if subsets else None
    return QuestionSet(split, scoring, back_translations or exported, everything, only)


def evaluate(system: System, questions: QuestionSet) -> dict[str, Any]:
    return scores_of(system, questions, outcomes_of(system, questions))


def scores_of(system: System, questions: QuestionSet, outcomes: Outcomes) -> dict[str, Any]:
    result = summarise(questions, outcomes.values) | describe_system(system, questions, outcomes)
    if isinstance(system, Trained):
        if isinstance(system, SeesRegions):
            result = dict.fromkeys(["flip_rate", *["reliance"] * ("vqa_score" in result)]) | result
        if is_main_process():
            system.run.write_scores(
                questions.label, result, _results(questions.split, questions.asks, outcomes.answers)
            )
    return result


def describe_system(system: System, questions: QuestionSet, outcomes: Outcomes) -> dict[str, Any]:
    own = system.describe(questions.asks) if isinstance(system, Described) else {}
    replies, short = outcomes.answers, questions.short_answers(outcomes.answers)
    rows = [row for row, reply in enumerate(replies) if reply and not short[row]]
    unrefused = [questions.asks[row] for row in rows if not is_refusal(replies[row] or "")]
    no_choice = sum(bool(ask.framing.choices) for ask in unrefused)
    pairs = zip(short, questions.asks, strict=True)
    return {
        "system": system.name,
        **own,
        "replies": len(replies),
        "blank": replies.count("") + len(unrefused) - no_choice,
        "refused": len(rows) - len(unrefused),
        **({"no_choice": no_choice} if no_choice else {}),
        "long": sum(text.count(" ") >= LONG and not ask.framing.choices for text, ask in pairs),
        **_dominant(questions, short),
    }


def _dominant(questions: QuestionSet, short: list[str]) -> dict[str, Any]:
    originals = questions.is_original.nonzero()[0].tolist()
    given = (_letter_or(comparable, short[row], questions.asks[row]) for row in originals)
    ((answer, count),) = Counter(given).most_common(1)
    share = count / len(originals)
    if not answer or share < DOMINANT or len(originals) < FEWEST:
        return {}
    scored = questions.is_original & questions.is_scored
    deserved = questions.vqa_scores([answer] * len(short))[scored].mean() if scored.any() else 0
    if share - deserved < BEYOND_THE_REFERENCES - 1e-9:
        return {}
    return {"dominant_answer": {"answer": answer, "share": 100 * share}}


def _letter_or(clean: Callable[[str], str], answer: str, ask: Ask) -> str:
    options = ask.framing.choices
    return letter_of(answer, options) if answer and options else clean(answer)


def export_answers(system: System, split: Split, out: Path, force: bool = False) -> int:
    """Write a results file as EvalAI takes it, and return how many answers it has."""
    refuse_to_overwrite([out], force)
    asks = asks_of(read_questions(split.workspace, split.name))
    answers = system.answer(asks)
    if isinstance(system, PictureSystem):
        pairs = zip(answers, asks, strict=True)
        answers = [_letter_or(str, answer_in(reply, ask), ask) for reply, ask in pairs]
    results = _results(split, asks, answers)
    if is_main_process():
        write_json(out, results)
    return len(results)


def _results(
    split: Split, asks: Sequence[Ask], answers: Sequence[str | None]
) -> list[dict[str, Any]]:
    as_given = int if "question_id" in split.stamp().summary["integer_ids"] else str
    pairs = zip(asks, answers, strict=True)
    return [{"question_id": as_given(ask.question_id), "answer": answer} for ask, answer in pairs]
