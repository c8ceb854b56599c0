import re
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch

from tests import toy
from tests.trainer.test_effects import fit
from tests.trainer.test_train import weights
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.errors import VqarError
from vqar_trainer.methods import quiz
from vqar_trainer.runs.run import Run


@pytest.fixture
def settings(bert):
    return toy.options(bert, **toy.with_quiz(bert), methods={"quiz": {}})


def test_answers_are_true_and_the_word_alone_does_not_give_them(prepared, settings, monkeypatch):
    monkeypatch.setattr(quiz, "RECAST", 0)
    (method,) = toy.updater(prepared, "baseline", settings).objective.methods
    store, draw, seen = FeatureStore(prepared.features), Random(0), Counter()
    for image, text, answer in (method.ask(draw) for _ in range(2000)):
        (thing,) = re.findall("|".join(toy.LABELS), text)
        there = toy.LABELS.index(thing) in store.labels[image, :2]
        assert answer == (str(int(there)) if text.startswith("How") else ["no", "yes"][there])
        assert int(store.image_ids[image]) < 60  # a training image
        seen[thing, answer] += 1
    assert all(seen[thing, answer] > 30 for thing in toy.THINGS for answer in ("yes", "no"))


def test_every_spaces_the_quizzes(prepared, settings):
    settings |= {"steps": 7, "methods": {"quiz": {"share": 1, "every": 3}}}
    updater = toy.updater(prepared, "baseline", settings)
    figures = [updater.update(passes) for passes in updater.steps()]
    assert [each["touched/quiz"] for each in figures] == [1, 0, 0, 1, 0, 0, 1]
    assert all((each["loss/quiz/bce"] > 0) == each["touched/quiz"] for each in figures)


def test_two_boxes_on_one_object_count_once(workspace):
    regions = FeatureStore(workspace.features).regions("0")
    boxes = np.array([[0, 0, 40, 40], [1, 1, 40, 40], [50, 0, 90, 40]] * 2)
    found = {"labels": np.array([0, 0, 0, 1, 1, 1]), "scores": np.array([0.9] * 5 + [0.5])}
    toy.add_features(workspace, {0: replace(regions, boxes=boxes, **found)})
    store = FeatureStore(workspace.features)
    objects = quiz.sure_objects(store, store.rows(["0"]), 0.8)
    assert objects[store.row("0")].tolist() == [True, False, True, True, False, False]


def test_it_asks_nothing_that_the_labels_leave_in_doubt(prepared, settings, monkeypatch):
    monkeypatch.setattr(quiz, "RECAST", 0)
    (method,) = toy.updater(prepared, "baseline", settings).objective.methods
    store, draw, seen = method.store, Random(0), set()
    monkeypatch.setattr(store, "label_names", ["man", "people", "car", "skis", "wall"])
    for image, text, answer in (method.ask(draw) for _ in range(2000)):
        (word,) = re.findall(r"\b(man|men|people|car|skis)s?\b", text)
        human = bool({0, 1} & set(store.labels[image, :2]))
        assert not text.startswith("Is this")
        assert not (answer in ("no", "0") and human and word in ("man", "men", "people"))
        seen.add((word, "count" if text.startswith("How") else answer))
    assert {("people", "no"), ("men", "count"), ("skis", "yes")} <= seen
    assert not {("people", "count"), ("skis", "count")} & seen  # a box may hold any number


def test_a_likely_object_is_neither_denied_nor_left_out_of_a_count(prepared, settings, monkeypatch):
    monkeypatch.setattr(quiz, "RECAST", 0)
    corpus = toy.updater(prepared, "baseline", settings).sampler.corpus
    draw, row = Random(0), corpus.store.row("0")
    corpus.store.labels[row] = [0, 0, 4, 1, 2, 3]
    corpus.store.scores[row] = [0.9, 0.7, 0.1, 0.7, 0.1, 0.1]
    method = quiz.Quiz("quiz", quiz.Quiz.Settings(), None, corpus)
    asked = [method.ask(draw) for _ in range(6000)]
    said = {(re.findall("cat|dog|car|cup", text)[0], a) for at, text, a in asked if at == row}
    assert said == {("cat", "yes"), ("car", "no"), ("car", "0"), ("cup", "no"), ("cup", "0")}


def test_it_teaches_questions_that_the_data_never_asks(tmp_path, settings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(toy, "WORDINGS", [*toy.WORDINGS, "is there a how many cats dogs cars cups"])
        bert = toy.tiny_bert(tmp_path / "bert")
    monkeypatch.setattr(quiz, "RECAST", 0)  # into words that this tokenizer lacks
    workspace = toy.build(tmp_path, bert, images=100)
    store = FeatureStore(workspace.features)
    rows = [
        {
            "question_id": 4 * image + label,
            "image_id": image,
            "question": f"Is there a {thing}?",
            "answers": ["yes" if label in store.regions(str(image)).labels[:2] else "no"],
        }
        for image in range(100, 150)
        for label, thing in enumerate(toy.THINGS)
    ]
    toy.add_split(workspace, "dev", rows, force=True)
    more = {"steps": 800, "batch_size": 48, "schedule": "constant", "architecture": {"width": 96}}
    more |= {"vocabulary": settings["vocabulary"], "methods": {"quiz": {"share": 1}}}
    settings = toy.options(bert, "updn", **more)
    assert fit(workspace, "quizzed", "baseline", settings)["vqa_score"] > 85  # guessing gives 50


def test_accumulation_gives_the_whole_batchs_update(workspace, settings):
    settings |= {"optimizer": "sgd", "learning_rate": 0.1}
    settings["methods"] |= {"replacement": {"regions": "unrelated", "drop": 0.5}}
    fit(workspace, "whole", "baseline", settings)
    fit(workspace, "parts", "baseline", settings | {"accumulate": 8})
    found, expected = weights(workspace, "parts"), weights(workspace, "whole")
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_with_nothing_to_ask_or_to_answer_it_says_so(prepared, settings):
    with pytest.raises(VqarError, match="needs yes, no or numbers"):
        toy.updater(prepared, "baseline", settings | {"vocabulary": None})
    with pytest.raises(VqarError, match=r"regions that score its `min_score`, 1\.0\. Lower"):
        toy.updater(prepared, "baseline", settings | {"methods": {"quiz": {"min_score": 1}}})


def test_an_optional_quiz_with_nothing_to_ask_changes_nothing(workspace, bert, capsys):
    fit(workspace, "plain", "baseline", toy.options(bert))
    fit(workspace, "idle", "baseline", toy.options(bert, methods={"quiz": {"optional": True}}))
    assert "Training without quiz, which needs yes, no or numbers" in capsys.readouterr().err
    torch.testing.assert_close(weights(workspace, "idle"), weights(workspace, "plain"))
    summary = Run(workspace, "idle").stamp().summary
    assert summary["skipped_methods"] == ["quiz"] and summary["touched"] == {}


def test_an_idle_quiz_leaves_later_methods_their_names_in_a_saved_state(prepared, bert):
    settings = toy.options(bert, methods={"quiz": {"optional": True}, "adversarial": {}})
    saved = toy.updater(prepared, "baseline", settings).tensors()
    assert "weights/method_weights.1.generator.output.bias" in saved
