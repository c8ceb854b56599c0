import json
import math
import os
import shutil
import signal

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import toy
from tests.toy import evaluate_results, evaluate_run
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.errors import MissingError, StaleError, VqarError
from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar
from vqar_pipeline.workspace import Workspace
from vqar_trainer import models, recipes
from vqar_trainer.methods.consistency import Consistency
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.runs.run import Run
from vqar_trainer.training.train import train
from vqar_trainer.training.updater import Updater

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def fit(workspace, recipe, settings, name="run", force=False):
    return train(workspace, name, resolve(workspace, recipe, settings), force)


def weights(workspace, name="run"):
    return load_file(Run(workspace, name).weights)


def metrics(workspace, name="run"):
    return json.loads((workspace.run(name) / "metrics.json").read_text())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", models.BUILT_IN)
@pytest.mark.parametrize("recipe", recipes.BUILT_IN)
def test_every_recipe_trains_every_model(workspace, bert, recipe, model, device):
    settings = toy.options(bert, model, dropout=0.1, device=device, precision="auto")
    settings |= toy.with_quiz(bert)
    if recipe.startswith("self-critical"):
        fit(workspace, "baseline", settings, "baseline")
        settings["methods"] = {"self-critical": {"encoder": bert}}
    start = toy.updater(workspace, recipe, settings).objective.model.state_dict()
    stamp = fit(workspace, recipe, settings)
    moved = [
        not torch.equal(value, start[name].cpu()) for name, value in weights(workspace).items()
    ]
    assert sum(moved) > len(moved) / 2
    assert all(stamp.summary["touched"][method] > 0 for method in stamp.settings["methods"])
    (figures,) = metrics(workspace)["training"]
    assert all(map(math.isfinite, figures.values()))
    assert evaluate_run(workspace, "run", "dev")["questions"] == 60


def everything(bert):
    methods = {
        name: {} for name in ("replacement", "adversarial", "villa", "consistency", "recast")
    }
    return methods | {"mixup": {"blend": "both"}, "self-critical": {"encoder": bert}}


@pytest.mark.parametrize("model", models.BUILT_IN)
def test_all_methods_combine_and_each_loss_has_a_curve(workspace, bert, model):
    settings = toy.options(
        bert, model, methods=everything(bert), dev_split="dev", log_every=2, validations=2
    )
    fit(workspace, "conclat", settings)
    curves = EventAccumulator(str(Run(workspace, "run").tensorboard)).Reload()
    tags = curves.Tags()["scalars"]
    assert {tag.removeprefix("loss/") for tag in tags if tag.startswith("loss/")} == {
        "bce",
        "adversarial/bce",
        "adversarial/kl",
        "adversarial/kl_lv",
        "conclat/contrastive",
        "consistency/kl",
        "self-critical/critic",
        "self-critical/influence",
        "villa/bce",
        "villa/kl",
    }
    assert {"dev/vqa_score", "dev/cs_auc", "self-critical/sensitivity", "touched/mixup"} <= set(
        tags
    )
    logged = [(event.step, event.value) for event in curves.Scalars("loss/bce")]
    assert logged == [
        (each["step"], pytest.approx(each["loss/bce"])) for each in metrics(workspace)["training"]
    ]


@pytest.mark.parametrize("recipe", ["baseline", "villa", "mixup-text-replace-background"])
def test_accumulation_gives_the_whole_batchs_update(workspace, bert, recipe):
    settings = toy.options(bert, optimizer="sgd", learning_rate=0.1, batch_size=24)
    if "mixup" in recipe:  # the variance floor is each pass's own
        settings["methods"] = {"adversarial": {"variation_weight": 0}}
    fit(workspace, recipe, settings, "whole")
    fit(workspace, recipe, settings | {"accumulate": 3}, "parts")
    torch.testing.assert_close(
        weights(workspace, "parts"), weights(workspace, "whole"), atol=1e-5, rtol=0
    )


def test_the_best_weights_on_dev_are_kept_and_it_says_so(workspace, bert):
    # A rate this high makes the score wander, so that the best step is not the last.
    settings = toy.options(bert, steps=30, learning_rate=0.03, schedule="constant", dev_split="dev")
    fit(workspace, "baseline", settings)
    history = metrics(workspace)["validation"]
    best = max(history, key=lambda entry: entry["vqa_score"])
    assert len(history) == 10 and best["vqa_score"] > history[-1]["vqa_score"]
    scores = evaluate_run(workspace, "run", "dev")
    assert (
        scores["vqa_score"] == pytest.approx(best["vqa_score"]) and scores["chosen_on_this_split"]
    )
    assert scores["checkpoint"] == f"best vqa_score on dev (step {best['step']})"

    fit(workspace, "baseline", settings | {"dev_split": None}, "last")
    scores = evaluate_run(workspace, "last", "dev")
    assert (
        scores["vqa_score"] == pytest.approx(history[-1]["vqa_score"])
        and not scores["chosen_on_this_split"]
    )
    assert scores["checkpoint"] == "last step (step 30)"


def test_a_signal_saves_the_run_and_it_resumes_exactly(workspace, bert, monkeypatch):
    settings = toy.options(bert, dropout=0.1, steps=12, log_every=4, optimizer="adamax")
    settings |= toy.with_quiz(bert) | {"methods": {"adversarial": {}}}  # which has weights to save
    fit(workspace, "robust", settings, "unbroken")
    update = Updater.update

    def signalled(self, passes):
        if passes[0].number == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        return update(self, passes)

    monkeypatch.setattr(Updater, "update", signalled)
    with pytest.raises(
        VqarError,
        match=r"Stopped at step 6\. Resume it with `vqar train --name run --workspace /.*`",
    ):
        fit(workspace, "robust", settings)
    with pytest.raises(MissingError, match="unfinished"):
        evaluate_run(workspace, "run", "dev")
    fit(workspace, "robust", settings)
    torch.testing.assert_close(weights(workspace), weights(workspace, "unbroken"), atol=0, rtol=0)
    assert metrics(workspace) == metrics(workspace, "unbroken")


def test_a_non_finite_loss_stops_before_the_update_and_is_named(workspace, bert, monkeypatch):
    updater = toy.updater(workspace, "rephrase", toy.options(bert, methods=["consistency"]))
    before = {name: value.clone() for name, value in updater.tensors().items()}
    monkeypatch.setattr(
        Consistency, "losses", lambda self, step: {"kl": step.logits.sum() * math.nan}
    )
    with pytest.raises(VqarError, match="before update 1: loss/consistency/kl is nan"):
        updater.update(next(updater.steps()))
    torch.testing.assert_close(updater.tensors(), before, atol=0, rtol=0)


def test_a_run_answers_with_its_training_data_and_text_encoder_gone(workspace, bert, tmp_path):
    encoder = shutil.copytree(bert, tmp_path / "encoder")
    fit(workspace, "robust", toy.options(str(encoder)))
    expected = evaluate_run(workspace, "run", "dev")
    for folder in (
        encoder,
        *(workspace.root / name for name in ("batches", "overlap", "translations")),
    ):
        shutil.rmtree(folder)
    workspace.questions("train").unlink()
    moved = Workspace(workspace.root.rename(tmp_path / "moved"))
    assert evaluate_run(moved, "run", "dev") == expected
    predictions = moved.run("run") / "predictions" / "dev.json"
    assert json.loads(predictions.read_text())[0]["question_id"] == 6000
    assert evaluate_results(moved, predictions, "dev")["consensus"] == expected["consensus"]


def test_a_run_refuses_another_detectors_features(workspace, bert, tmp_path):
    fit(workspace, "baseline", toy.options(bert))
    store, other = FeatureStore(workspace.features), Workspace(workspace.root, tmp_path / "other")
    toy.add_features(
        other, {key: store.regions(key) for key in store.image_ids}, detector="another"
    )
    with pytest.raises(VqarError, match="detector was toy, now another"):
        evaluate_run(other, "run", "dev")
    with pytest.raises(VqarError, match="detector was toy, now another"):
        fit(other, "baseline", toy.options(bert, init_from="run"), "tuned")


def test_questions_it_trained_on_are_counted(workspace, bert):
    fit(workspace, "baseline", toy.options(bert))
    assert [evaluate_run(workspace, "run", split)["trained_on"] for split in ("train", "dev")] == [
        120,
        0,
    ]
    fit(workspace, "baseline", toy.options(bert, init_from="run", train_splits=["dev"]), "tuned")
    assert [
        evaluate_run(workspace, "tuned", split)["trained_on"] for split in ("train", "dev")
    ] == [120, 240]


def test_unreadable_images_are_left_out_of_training_but_not_of_scores(workspace, bert):
    toy.add_features(workspace, {0: None, 60: None})
    from vqar_pipeline.stages.index_overlap import OverlapConfig, index_overlap

    index_overlap(workspace, "train", OverlapConfig(score_floor=0.3), force=True)
    summary = fit(workspace, "robust", toy.options(bert)).summary
    assert (summary["questions"], summary["left_out"]) == (118, {"an unreadable image": 2})
    scores = evaluate_run(workspace, "run", "dev")
    assert (scores["questions"], scores["without_image"]) == (60, 8)


def test_stale_artifacts_are_never_trained_on(workspace, bert):
    source = workspace.root.parent / "sources"
    rows = [
        {"question_id": n, "image_id": n, "question": "What color is the cat?", "answers": ["red"]}
        for n in range(20)
    ]
    toy.add_split(workspace, "train", rows, force=True)
    before = toy.snapshot(workspace.root)
    for recipe, command in [
        ("rephrase", "back-translate"),
        ("adversarial-similar", "build-batches --mode similar"),
    ]:
        with pytest.raises(
            StaleError, match=f"questions/train changed. Run `vqar {command} --split train`"
        ):
            fit(workspace, recipe, toy.options(bert))
    assert toy.snapshot(workspace.root) == before and source.exists()
    build_similar(workspace, "train", SimilarConfig(encoder=bert))
    assert fit(workspace, "adversarial-similar", toy.options(bert)).summary["questions"] == 20


def test_a_finished_run_is_kept_unless_forced(workspace, bert):
    first = fit(workspace, "adversarial-similar", toy.options(bert))
    before = toy.snapshot(workspace.run("run"))
    assert fit(workspace, "adversarial-similar", toy.options(bert), force=True) == first
    with pytest.raises(VqarError, match="steps was 4, now 5"):
        fit(workspace, "adversarial-similar", toy.options(bert, steps=5))
    build_similar(workspace, "train", SimilarConfig(encoder=bert, per_question=2), force=True)
    with pytest.raises(VqarError, match="similar/train has changed"):
        fit(workspace, "adversarial-similar", toy.options(bert))
    assert toy.snapshot(workspace.run("run")) == before
    assert (
        fit(workspace, "adversarial-similar", toy.options(bert), force=True).fingerprint
        != first.fingerprint
    )


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("nonesuch", {}, "nor one of the recipes"),
        ("baseline", {"learning_rat": 1}, "`learning_rat` is not a setting"),
        ("baseline", {"steps": 0}, "`steps` is 0"),
        ("baseline", {"architecture": {"heads": 5}}, "multiple of `heads`"),
        ("baseline", {"architecture": {"text_layers": 9}}, "at most 2"),
        ("baseline", {"methods": {"mixup": {}}}, "nothing to work on in random batches"),
        ("baseline", {"methods": {"os:getcwd": {}}}, "must be a subclass"),
        ("baseline", {"methods": {"absent:Method": {}}}, "Could not import"),
        ("baseline", {"dev_split": "train"}, "shares 60 images"),
        ("baseline", {"train_splits": ["test"]}, "vqar import-questions FILE --split test"),
        ("robust", {"methods": {"adversarial": {"rh": 1}}}, "`rh` is not a setting"),
        ("robust", {"train_splits": ["dev"]}, "--mode rephrase --split dev"),
        ("robust", {"batch_size": 7, "accumulate": 4}, "at least 8"),
        ("robust", {"blind": True}, "which `blind` hides"),
        ("self-critical", {}, "no run named baseline"),
    ],
)
def test_bad_settings_are_named_and_write_nothing(prepared, bert, recipe, settings, message):
    with pytest.raises(VqarError, match=message):
        fit(prepared, recipe, toy.options(bert, **settings))
    assert not (prepared.root / "runs").exists()
