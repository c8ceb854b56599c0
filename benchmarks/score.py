"""`score`: from a results file to the VQA score. Neither side works out intervals."""

import json
import random
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.harness import Case, Check
from benchmarks.material import Material
from benchmarks.workspaces import with_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.language.answers import ARTICLES, FULL_STOP, SPELLINGS, THOUSANDS, normalise
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.questions import QuestionSet, means
from vqar_trainer.systems.results_file import ResultsFile

PEOPLE = 10
MARKS = ';/[]"{}()=+\\_-><@`,?!'


class Ours:
    def __init__(self, workspace: Workspace, results: Path) -> None:
        self.workspace, self.results = workspace, results

    def turn(self, number: int) -> int:
        normalise.cache_clear()
        questions = QuestionSet(Split(self.workspace, "train"), "official")
        answers = ResultsFile(self.results, questions.split).answer(questions.asks)
        self.scores = means(questions.score([answer or "" for answer in answers]))
        return len(answers)

    def result(self) -> float:
        return self.scores["vqa_score"]


class QuestionByQuestion:
    """The official script's steps: every answer is cleaned anew, and each person left out."""

    def __init__(self, annotations: Path, results: Path) -> None:
        self.annotations, self.results = annotations, results

    def turn(self, number: int) -> int:
        given = {row["question_id"]: row["answer"] for row in json.loads(self.results.read_text())}
        self.scores = []
        for row in json.loads(self.annotations.read_text()):
            answer, people = self.trimmed(given[row["question_id"]]), row["answers"]
            for person in people:
                person["answer"] = self.trimmed(person["answer"])
            if len({person["answer"] for person in people}) > 1:
                answer = self.cleaned(answer)
                for person in people:
                    person["answer"] = self.cleaned(person["answer"])
            without = ([other for other in people if other != person] for person in people)
            matches = [sum(other["answer"] == answer for other in others) for others in without]
            self.scores.append(sum(min(count / 3, 1) for count in matches) / len(matches))
        return len(self.scores)

    @staticmethod
    def trimmed(text: str) -> str:
        return text.replace("\n", " ").replace("\t", " ").strip()

    @staticmethod
    def cleaned(text: str) -> str:
        result = text
        for mark in MARKS:
            joins = f"{mark} " in text or f" {mark}" in text or re.search(THOUSANDS, text)
            result = result.replace(mark, "" if joins else " ")
        words = FULL_STOP.sub("", result).lower().split()
        return " ".join(SPELLINGS.get(word, word) for word in words if word not in ARTICLES)

    def result(self) -> float:
        return 100 * sum(self.scores) / len(self.scores)


def score_cases(material: Material) -> Iterator[Case]:
    rows, draw = material.answered.to_pylist(), random.Random(0)
    # The official rule needs ten people, so a question with one answer borrows nine of another's.
    tens = [row["answers"] for row in rows if len(row["answers"]) == PEOPLE]
    for row in rows:
        row["answers"] += draw.choice(tens)[len(row["answers"]) :]
    workspace = with_questions(material.scratch / "score", pa.Table.from_pylist(rows))
    results, annotations = (workspace.root / f"{name}.json" for name in ("results", "annotations"))
    answers = [draw.choice(draw.choice([row["answers"], material.answers])) for row in rows]
    given = [
        {"question_id": r["question_id"], "answer": a} for r, a in zip(rows, answers, strict=True)
    ]
    results.write_text(json.dumps(given))
    for row in rows:
        row["answers"] = [{"answer": a, "answer_id": n} for n, a in enumerate(row["answers"])]
    annotations.write_text(json.dumps(rows))
    contenders: dict[str, Any] = {
        "vqar": partial(Ours, workspace, results),
        "baseline": partial(QuestionByQuestion, annotations, results),
    }

    def same_score(ours: float, theirs: float) -> dict[str, Check]:
        return {"difference in score": Check(ours - theirs, -1e-9, 1e-9)}

    yield Case(f"{len(rows):,} questions", "questions", contenders, same_score)
