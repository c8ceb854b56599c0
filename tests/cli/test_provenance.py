"""Work knows what it was made from and how: files, precision, and hub models' revisions."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests import tiny_detectors, toy
from tests.cli.test_commands import states, tiny
from tests.cli.test_results_files import write
from vqar_pipeline.api import Artifacts
from vqar_pipeline.storage.stamp import read_stamp

FIRST, SECOND = "a" * 40, "b" * 40


def test_a_changed_source_stops_training_and_its_remedy_works(vqar, bert):
    rows = [{"image": n, "ask": "What?", "answer": "red", "part": "x y"} for n in range(20)]
    vqar(
        "import-questions", write("q.csv", rows), "--column", "question=ask", "--where", "part=x y"
    )
    vqar("split", "--share", 0.25, "--seed", 3, "--rest", "fit", "--held-out", "dev")
    write("q.csv", [row | {"answer": "pink"} for row in rows])
    train = ("train", "--recipe", "blind", "--train-split", "fit", *tiny(bert))
    for cause in ("q.csv has changed", "questions/train changed"):
        error = vqar(*train).err
        assert cause in error and vqar(*shlex.split(error.split("`")[1])[1:]).status == 0
    assert vqar(*train).status == 0 and len(Artifacts().questions("dev")) == 5
    assert "up to date" in vqar("split", "--rest", "fit", "--held-out", "dev").err


def test_a_store_keeps_to_its_precision(vqar, empty):
    tiny_detectors.add_pictures(empty, 2)
    vqar(
        "extract-features",
        "--detector",
        tiny_detectors.save(Path("detr"), "detr"),
        "--image-size",
        64,
        "--precision",
        "bfloat16",
    )
    vqar("index-overlap")
    assert "up to date" in vqar("extract-features", "--precision", "auto").err
    assert (
        "precision was bfloat16, now float32"
        in vqar("extract-features", "--precision", "float32").err
    )
    assert (
        vqar("extract-features", "--precision", "float32", "--force", "--json").json()["extracted"]
        == 2
    )
    assert read_stamp(empty.features / "_manifest.json").summary["precision"] == "float32"
    assert states(vqar)["overlap/train"] == "stale"


def test_a_finished_run_keeps_to_its_precision(vqar, workspace, bert):
    train = ("train", "--recipe", "baseline", *tiny(bert)[:6], "--steps", 1, "--set")
    assert vqar(*train, "precision=float32", "--json").json()["precisions"] == ["float32"]
    assert "up to date" in vqar(*train, "precision=auto").err
    assert "precision was float32, now bfloat16" in vqar(*train, "precision=bfloat16").err
    assert vqar(*train, "precision=bfloat16", "--force", "--json").json()["precisions"] == [
        "bfloat16"
    ]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a model's next revision into a hub cache, which serves as the hub."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(name, commit, save):
        folder = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        weights = Path(save(folder / "snapshots" / commit), "model.safetensors")
        if commit == SECOND:
            torch.manual_seed(1)
            tensors = {
                k: v * torch.rand_like(v) * 2 if v.ndim > 1 else v
                for k, v in load_file(weights).items()
            }
            save_file(tensors, weights, {"format": "pt"})
        (folder / "refs").mkdir(exist_ok=True)
        (folder / "refs" / "main").write_text(commit)

    return publish


def test_a_store_and_its_runs_keep_to_the_detectors_revision(vqar, empty, bert, publish):
    def release(commit):
        publish("toy/detector", commit, lambda folder: tiny_detectors.save(folder, "resnet"))

    release(FIRST)
    tiny_detectors.add_pictures(empty, 2)
    vqar("extract-features", "--detector", "toy/detector", "--grid", 2, "--image-size", 64)
    vqar("train", "--recipe", "baseline", *tiny(bert))
    predict = ("predict", "baseline", "pictures/0.png", "What color?", "--json")
    answers, features = vqar(*predict).json()["answers"], Artifacts().regions(0).features

    release(SECOND)
    assert vqar(*predict).json()["answers"] == answers
    tiny_detectors.noise(0).save("pictures/new.png")
    new = write("new.csv", [{"image": "new", "question": "Why?"}])
    vqar("import-questions", new, "--split", "new", "--images", "pictures")
    assert f"from revision {FIRST} to {SECOND}" in vqar("extract-features").err
    np.testing.assert_allclose(Artifacts().regions("new").features, features, rtol=0.01)

    assert vqar("extract-features", "--force", "--json").json()["extracted"] == 3
    assert not np.allclose(Artifacts().regions(0).features, features, rtol=0.01)
    assert (
        f"--detector toy/detector@{FIRST}" in vqar("evaluate", "baseline", "--split", "train").err
    )
    vqar(
        "extract-features",
        "--detector",
        f"toy/detector@{FIRST}",
        "--grid",
        2,
        "--image-size",
        64,
        "--force",
    )
    assert vqar("evaluate", "baseline", "--split", "train").status == 0


@pytest.mark.parametrize("mode", ["rephrase", "similar"])
def test_batches_and_runs_record_their_encoders_revision(vqar, workspace, publish, mode):
    publish("toy/bert", FIRST, toy.tiny_bert)
    build = ("build-batches", "--mode", mode, "--encoder", "toy/bert")
    vqar(*build, "--force")
    vqar("train", "--recipe", "baseline", *tiny("toy/bert"))
    assert json.loads(Path("workspace/runs/baseline/run.json").read_text())["revisions"] == {
        "toy/bert": FIRST
    }
    publish("toy/bert", SECOND, toy.tiny_bert)
    kept = vqar(*build).err
    assert "has changed on the hub" in kept and "up to date" in kept
    vqar(*build, "--force")
    assert read_stamp(getattr(workspace, mode)("train")).revisions == {"toy/bert": SECOND}
