"""`paraphrase`: writing and sifting a split's rephrasings, against round trips through T5."""

import csv
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Case, Check
from benchmarks.material import Material
from vqar_pipeline.artifacts.rephrasings import read_rephrasings
from vqar_pipeline.language.entailment import Entailment
from vqar_pipeline.language.selection import Candidate, FilterConfig, Judge
from vqar_pipeline.stages.back_translate import TranslateConfig, back_translate
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.stages.paraphrase import ParaphraseConfig, paraphrase
from vqar_pipeline.workspace import Workspace

SPLIT = "train"


class Route:
    """From an imported split to its Rephrase batches, the loading of models included."""

    def __init__(self, folder: Path, questions: Path, by_grammar: bool) -> None:
        self.workspace, self.by_grammar = Workspace(folder), by_grammar
        import_questions(self.workspace, SPLIT, ImportConfig(questions=questions))

    def turn(self, number: int) -> int:
        if self.by_grammar:
            paraphrase(self.workspace, SPLIT, ParaphraseConfig())
            made = build_rephrase(self.workspace, SPLIT, RephraseConfig())
        else:  # with the word rules alone, which is its fastest
            back_translate(self.workspace, SPLIT, TranslateConfig(pivots="t5"))
            made = build_rephrase(self.workspace, SPLIT, RephraseConfig(entailment=None))
        return made.summary["questions"]

    def result(self) -> int:
        return len(read_rephrasings(self.workspace, SPLIT))


def more_kept(ours: int, theirs: int) -> dict[str, Check]:
    return {"rephrasings kept, over the rival's": Check(ours / theirs, 1)}


def paraphrase_cases(material: Material) -> Iterator[Case]:
    path = material.scratch / "paraphrased.parquet"
    questions = material.questions.select(["question"])
    if material.data:
        given = json.loads((material.data / "vqa2-slice" / "train_questions.json").read_text())
        questions = pa.Table.from_pylist(given["questions"]).select(["question"])
    pq.write_table(questions.slice(0, material.amount(19_113, 16)), path)
    contenders: dict[str, Any] = {
        who: partial(Route, material.scratch / f"paraphrase-{who}", path, who == "vqar")
        for who in ("vqar", "baseline")
    }
    yield Case("the slice's questions", "questions", contenders, more_kept, turns=1)


def guard_shares(material: Material) -> dict[str, float]:
    """The percent that the default guard keeps of good rephrasings, and of near misses."""
    if not material.data:
        return {}
    rows = json.loads((material.data / "vqa2-slice" / "val_questions.json").read_text())[
        "questions"
    ]
    texts = {row["question_id"]: row["question"] for row in rows}
    good = [(texts[r["rephrasing_of"]], r["question"]) for r in rows if "rephrasing_of" in r]
    with (material.data / "near-misses.csv").open(encoding="utf-8") as file:
        near = [(row["question"], row["candidate"]) for row in csv.DictReader(file)]
    judge, shares = Judge(FilterConfig(), Entailment()), {}
    for name, pairs in (("good rephrasings kept", good), ("near misses kept", near)):
        candidates = [Candidate(*pair, "") for pair in pairs[: material.amount(len(pairs), 8)]]
        verdicts = judge(candidates)
        shares[name] = 100 * sum(not verdicts[each].reason for each in candidates) / len(candidates)
    return shares
