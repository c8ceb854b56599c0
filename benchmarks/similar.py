"""`similar`: from a table of questions to each one's like questions, loading the encoder too."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Case, Check
from benchmarks.material import Material
from benchmarks.workspaces import with_questions
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.similar import read_similar
from vqar_pipeline.language.encoder import DEFAULT_ENCODER
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar
from vqar_pipeline.workspace import Workspace

CHECKED = 10_000


class Ours:
    def __init__(self, workspace: Workspace, config: SimilarConfig) -> None:
        self.workspace, self.config = workspace, config

    def turn(self, number: int) -> int:
        return build_similar(self.workspace, "train", self.config).summary["questions"]

    def result(self) -> dict[str, set[str]]:
        """By question id, the other wordings among its similar questions."""
        rows = read_questions(self.workspace, "train", ["question_id", "question"]).to_pylist()
        keys = {row["question_id"]: wording_key(row["question"]) for row in rows}
        found, pairs = (
            defaultdict[str, set[str]](set),
            read_similar(self.workspace, "train").to_pydict(),
        )
        for one, other in zip(pairs["question_id"], pairs["similar_question_id"], strict=True):
            found[one] |= {keys[other]} - {keys[one]}
        return found


class EveryRow:
    def __init__(self, workspace: Workspace, config: SimilarConfig) -> None:
        self.workspace, self.config = workspace, config

    def turn(self, number: int) -> int:
        import faiss
        from sentence_transformers import SentenceTransformer

        self.questions = read_questions(self.workspace, "train").to_pydict()
        model = SentenceTransformer(self.config.encoder)
        self.vectors = model.encode(self.questions["question"], normalize_embeddings=True)
        index: Any = faiss.IndexFlatIP(self.vectors.shape[1])
        index = faiss.index_cpu_to_all_gpus(index) if faiss.get_num_gpus() else index
        index.add(self.vectors)
        index.search(self.vectors, self.config.per_question + 1)
        return len(self.vectors)

    def result(self) -> dict[str, set[str]]:
        """For a sample, every like wording: copies crowd them out of the search's own top ten."""
        ids, images = self.questions["question_id"], self.questions["image_id"]
        keys = [wording_key(text) for text in self.questions["question"]]
        rows_of = defaultdict(list)
        for row, key in enumerate(keys):
            rows_of[key].append(row)
        firsts = np.array([rows[0] for rows in rows_of.values()])
        vectors, found = self.vectors[firsts], {}
        sample = np.random.default_rng(0).permutation(firsts)[:CHECKED]
        for rows in np.array_split(sample, 20):
            for row, cosines in zip(rows, self.vectors[rows] @ vectors.T, strict=True):
                like = {keys[other] for other in firsts[cosines >= self.config.threshold]}
                found[ids[row]] = {
                    key
                    for key in like - {keys[row]}
                    if any(images[other] != images[row] for other in rows_of[key])
                }
        return found


def recall(cap: int, ours: dict[str, set[str]], true: dict[str, set[str]]) -> dict[str, Check]:
    right = sum(len(ours[key] & true[key]) for key in true)
    wanted = sum(min(len(each), cap) for each in true.values())
    return {
        "recall": Check(right / wanted, 0.99),
        "precision": Check(right / sum(len(ours[key]) for key in true), 0.98),
    }


def similar_cases(material: Material) -> Iterator[Case]:
    workspace = with_questions(material.scratch / "similar", material.questions)
    config = SimilarConfig(encoder=material.model(DEFAULT_ENCODER))
    contenders: dict[str, Any] = {
        "vqar": partial(Ours, workspace, config),
        "baseline": partial(EveryRow, workspace, config),
    }
    name = f"{len(material.questions):,} questions"
    yield Case(name, "questions", contenders, partial(recall, config.per_question), turns=1)
