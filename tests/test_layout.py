"""The folders show the way that data takes, and the seams hold."""

import ast
import ctypes
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import toy
from tests.trainer.test_train import fit
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_trainer.api import Batches
from vqar_trainer.evaluation.evaluate import evaluate
from vqar_trainer.evaluation.questions import QuestionSet
from vqar_trainer.methods.mixup import Mixup
from vqar_trainer.report.report import write_report

ROOT = Path(__file__).parents[1]
# In each package, a part imports only from those before it.
ORDER = {
    "pipeline/vqar_pipeline": "errors workspace core storage vision language readers artifacts "
    "stages api",
    "trainer/vqar_trainer": "data models methods recipes runs systems evaluation training report "
    "api predictor",
    "cli/vqar_cli": "output options audit mend plans demo commands main __main__",
}
RANKS = {
    (Path(package).name, part): (position, rank)
    for position, (package, parts) in enumerate(ORDER.items())
    for rank, part in enumerate(["__init__", *parts.split()])
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", ORDER)
def test_no_folder_imports_in_a_circle(package):
    assert len(list((ROOT / package).glob("*.py"))) <= 5
    for path in (ROOT / package).rglob("*.py"):
        own = tuple(path.with_suffix("").relative_to((ROOT / package).parent).parts[:2])
        for name in (name for name in imports(path) if name.startswith("vqar_")):
            other = tuple(name.split(".")[:2])
            assert RANKS[other] <= RANKS[own], f"{path} imports {name}"
            assert (own[0], other[1]) != ("vqar_trainer", "stages"), f"{path} imports {name}"


class ByWordCount:
    name = "by-word-count"

    def answer(self, asks):
        return [toy.COLOURS[len(ask.question.split()) % 4] for ask in asks]


def test_any_object_that_answers_is_scored_and_reported(workspace):
    questions = QuestionSet(Split(workspace, "dev"))
    scores = evaluate(ByWordCount(), questions)
    # Every original has five words, and so gets "green".
    originals = questions.table.filter(questions.is_original)["answers"].to_pylist()
    expected = np.mean([{9: 1, 10: 1, 1: 0.3, 0: 0}[row.count("green")] for row in originals])
    assert scores["vqa_score"] == pytest.approx(100 * expected) and scores["agreement"] == 0
    comparison, page = write_report(workspace, [ByWordCount()], questions)
    assert comparison["systems"][0]["figures"]["vqa_score"]["value"] == scores["vqa_score"]
    assert "by-word-count" in page.read_text()


def test_a_method_names_the_kind_of_model_that_it_needs(workspace, bert, monkeypatch):
    monkeypatch.setattr(Mixup, "model_kind", torch.nn.LSTM)
    with pytest.raises(VqarError, match="mixup needs a LSTM, which mmt-small is not"):
        fit(workspace, "mixup-text", toy.options(bert))
    assert not workspace.runs()


def test_library_calls_leave_their_callers_process_alone(workspace, bert, monkeypatch):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist()
        return generators, torch.get_rng_state().tolist(), list(sys.path), torch.get_num_threads()

    fit(workspace, "baseline", toy.options(bert), "first")  # imports may set things up
    before, opened, load = state(), [], ctypes.CDLL
    # The allocator's settings are reached through `CDLL(None)`.
    monkeypatch.setattr(ctypes, "CDLL", lambda name, **k: opened.append(name) or load(name, **k))
    next(iter(Batches(workspace.root, replace="background")))
    fit(workspace, "robust", toy.options(bert, dropout=0.1))
    toy.evaluate_run(workspace, "run", "dev")
    assert state() == before and None not in opened
