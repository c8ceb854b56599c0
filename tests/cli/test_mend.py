"""Audit, mend, and audit again, through the command."""

import json
import os
import subprocess
import sys

import pytest
import torch
import transformers as hf
from peft import PeftModel
from PIL import Image
from safetensors.torch import load_file

from tests import scenes, tiny_models, toy
from tests.cli.test_servers import free_port
from tests.trainer.test_hub_models import LIMIT, plain
from vqar_pipeline.workspace import Workspace

ASKING = ["--precision", "float32", "--max-new-tokens", LIMIT]
TRAINING = ["--steps", 3, "--set", "precision=float32", "--set", "learning_rate=0.02"]


@pytest.fixture
def model(tmp_path):
    scenes.add(Workspace(tmp_path / "workspace"), "train", count=14, rephrased=False)
    tiny_models.save(tmp_path / "tiny", "smolvlm")
    return "tiny"


def test_from_imported_questions_to_a_report_and_a_merged_model(vqar, model, tmp_path):
    train = ["train", "--model", model, "--processor", "do_image_splitting=false", *TRAINING]
    trained = vqar(*train, "--limit", 8)
    assert "The visual tokens of" in trained.err and "2 held-out questions" in trained.out, (
        trained.err
    )
    assert "is up to date" in vqar(*train, "--limit", 8).err
    assert "is up to date" in vqar("train", "--name", "robust").err
    assert "was made differently" in vqar(*train, "--limit", 4).err
    states = {each["artifact"]: each["state"] for each in vqar("status", "--json").json()}
    assert states["runs/robust"] == "done"

    found = vqar("report", f"./{model}", "robust", "--split", "train", *ASKING, "--json").json()
    frozen, mended = found["systems"]
    assert mended["runs"] == ["robust"] and not frozen["runs"]
    assert "8 of the images are in its training data" in mended["notes"]

    assert vqar("export", "robust", "--format", "merged", "--out", "merged").status == 0
    assert "--force" in vqar("export", "robust", "--format", "merged", "--out", "merged").err
    questions = [wording.format("cat") for wording in toy.WORDINGS]
    answers = vqar("predict", "robust", "photos/0.png", *questions, *ASKING, "--json").json()
    picture, load = Image.open("photos/0.png"), hf.AutoModelForImageTextToText.from_pretrained
    prompts = [f"{question}\nGive a very brief answer." for question in questions]
    processor = hf.AutoProcessor.from_pretrained("merged")

    def replies(loaded):
        return [plain(loaded, processor, picture, prompt) for prompt in prompts]

    adapted = PeftModel.from_pretrained(load(model), "workspace/runs/robust")
    ours = [answer["reply"] for answer in answers["answers"]]
    assert ours == replies(adapted) == replies(load("merged")) != replies(load(model))


def test_a_plan_trains_seeds_and_reports_them_beside_the_frozen_model(vqar, model, tmp_path):
    plan = {
        "training": {"model": str(tmp_path / model), "steps": 1, "precision": "float32"},
        "runs": [{"recipe": "baseline", "seeds": [0, 1], "limit": 4}],
        "systems": [{"system": model, "precision": "float32"}],
        "evaluate": ["train"],
    }
    (tmp_path / "plan.yaml").write_text(json.dumps(plan))
    (comparison,) = vqar("run", "plan.yaml", "--json").json()["reports"].values()
    assert [system["seeds"] for system in comparison["systems"]] == [2, 1]
    assert vqar("run", "plan.yaml").err.count("runs/baseline is up to date") == 1


def test_two_processes_end_where_one_does(vqar, model, tmp_path):
    # SGD, because Adam would hide a gradient of the wrong scale.
    train = ["train", "--model", model, *map(str, TRAINING), "--set", "optimizer=sgd"]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher += [f"--master-port={free_port()}", "-m", "vqar_cli"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(
        [sys.executable, *launcher, *train, "--name", "two"],
        env=os.environ | loopback | {"CUDA_VISIBLE_DEVICES": ""},
        check=True,
        timeout=300,
    )
    assert "Encoding:" not in vqar(*train, "--name", "one", "--set", "device=cpu").err
    one, two = (load_file(f"workspace/runs/{n}/adapter_model.safetensors") for n in ("one", "two"))
    assert all(value.any() and torch.allclose(value, two[k], atol=1e-6) for k, value in one.items())
