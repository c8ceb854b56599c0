"""Which device and precision are chosen, and what the user is told."""

import os
from functools import partial

import ctranslate2
import numpy as np
import pytest
import torch

from tests import tiny_detectors as tiny
from tests import toy
from tests.tiny_marian import SENTENCES
from vqar_cli import main as cli
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.core import gpu
from vqar_pipeline.core.device import best_device, best_dtype
from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.progress import NOTICES, notify
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.encoder import SentenceEncoder
from vqar_pipeline.language.translator import Translator
from vqar_pipeline.storage.workers import on_gpus, start_workers
from vqar_pipeline.workspace import Workspace
from vqar_trainer.predictor import Predictor
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.train import train

PIPS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture(autouse=True)
def nothing_heard():
    NOTICES.clear()


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """`cards` are the architectures that torch sees, and `driver` what nvidia-smi reports."""

    def set_up(cards=(), driver=None, cuda="13.0", built=PIPS):
        if driver:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'Card, {driver}'\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(gpu, "installed_card", gpu.installed_card.__wrapped__)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        answers = {
            "is_available": lambda: bool(cards),
            "get_arch_list": lambda: built,
            "get_device_name": lambda device: "Card",
            "get_device_capability": lambda d: cards[getattr(d, "index", d) or 0],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    return set_up


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"driver": "580.65", "cuda": None}, "for CPUs only. Install one with CUDA"),
        ({"driver": "550.54.15"}, "driver is 550.54.15.*needs 580.*Update the driver"),
        ({"driver": "580.65"}, "does not start with driver 580.65"),
        ({"cards": [(7, 0)]}, "sm_70: this build is for sm_75.*Install one"),
        ({"cards": [(12, 0)], "built": ["sm_70", "sm_90"]}, "sm_120"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained_once(machine, capsys, facts, reason):
    machine(**facts)
    assert best_device("cpu").type == "cpu" and not capsys.readouterr().err
    assert best_device().type == best_device().type == "cpu"
    with pytest.raises(VqarError, match=reason) as refusal:
        best_device("cuda")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.removeprefix("Using the CPU. ") in str(refusal.value)


@pytest.mark.parametrize(
    ("facts", "hidden", "kind"),
    [
        ({}, False, "cpu"),
        ({"driver": "580.65"}, True, "cpu"),
        ({"cards": [(7, 5)]}, False, "cuda"),
        ({"cards": [(8, 9)]}, False, "cuda"),
        ({"cards": [(12, 0)], "built": ["sm_90a", "compute_90"]}, False, "cuda"),
        ({"cards": [(9, 4)], "built": ["gfx942"], "cuda": None}, False, "cuda"),
    ],
)
def test_nothing_is_said_if_nothing_is_wrong(machine, monkeypatch, capsys, facts, hidden, kind):
    machine(**facts)
    if hidden:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert best_device().type == kind and not capsys.readouterr().err


def test_each_card_is_judged_by_itself(machine):
    machine(cards=[(8, 0), (7, 5), (6, 1)])
    ampere, turing = best_device("cuda:0"), best_device("cuda:1")
    assert (best_dtype(ampere), best_dtype(turing)) == (torch.bfloat16, torch.float32)
    with pytest.raises(VqarError, match="has no bfloat16"):
        best_dtype(turing, "bfloat16")
    with pytest.raises(VqarError, match="sm_61"):
        best_device("cuda:2")


def test_autocast_that_is_off_asks_for_no_bfloat16(machine, monkeypatch):
    """Training builds it so, on cards that lack the type."""
    machine(cards=[(7, 5)])
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: False)
    with pytest.raises(RuntimeError, match="does not support bfloat16"):
        torch.autocast("cuda", torch.bfloat16, True)
    with torch.autocast("cuda", torch.bfloat16, False):
        assert not torch.is_autocast_enabled("cuda")


def test_translation_without_int8_runs_in_float32(marian, monkeypatch, capsys):
    monkeypatch.setattr(ctranslate2, "get_supported_compute_types", lambda device: {"float32"})
    translator, (_, foreign, back) = Translator(str(marian / "back")), SENTENCES[0]
    assert translator.engine.compute_type == "float32"
    assert translator.translate([foreign]) == [[back]]
    assert "PU in float32." in capsys.readouterr().err


def say_where(tool):
    notify("On the GPU.")
    return os.getpid()


def test_workers_notices_are_given_once_by_their_parent(monkeypatch, capfd):
    monkeypatch.setattr(on_gpus, "visible_gpus", lambda: ["90", "91"])
    with start_workers("gpus", dict) as workers:
        assert os.getpid() not in (workers.call(say_where), workers.call(say_where))
    assert capfd.readouterr().err.count("On the GPU.") == 1 and list(NOTICES) == ["On the GPU."]


def fill_the_gpu(*_):
    raise torch.OutOfMemoryError("CUDA")


SHORTAGES = {
    "GPU": fill_the_gpu,
    "torch": lambda *_: torch.empty(2**60, dtype=torch.uint8),
    "NumPy": lambda *_: np.empty(2**60, np.uint8),
}


@pytest.mark.parametrize("shortage", SHORTAGES.values(), ids=SHORTAGES)
def test_each_stage_says_what_to_lower_when_memory_runs_out(
    empty, bert, tmp_path, shortage, capsys
):
    tiny.add_pictures(empty, 2)
    backbone = tiny.save(tmp_path / "resnet", "resnet")
    stages = {
        "--image-size": partial(tiny.extract, empty, backbone, grid=2, image_size=32),
        "`accumulate`.*`batch_size`": lambda: train(
            empty, "run", resolve(empty, "baseline", toy.options(bert))
        ),
        "`encoder`": lambda: SentenceEncoder(bert).encode(["red"]),
        "predicting": lambda: Predictor(empty.run("run"))(tiny.noise(), "What color?"),
    }
    for advice, stage in stages.items():
        with (
            torch.nn.modules.module.register_module_forward_pre_hook(shortage),
            pytest.raises(VqarError, match=f"emory ran out while.*{advice}"),
        ):
            stage()
        stage()  # the same command then works
    said = capsys.readouterr().err
    for doing in ("Extracting features", "Encoding sentences", "Answering"):
        assert said.count(f"{doing} on the ") == 1


def test_a_batch_of_images_that_does_not_fit_is_split(empty, tmp_path):
    tiny.add_pictures(empty, 24)
    backbone, sizes = tiny.save(tmp_path / "resnet", "resnet"), set()
    small = Workspace(empty.root, features=tmp_path / "small")

    def fit_one(module, inputs):
        sizes.add(len(inputs[0]))
        if len(inputs[0]) > 1:
            fill_the_gpu()

    tiny.extract(empty, backbone, grid=2, image_size=32)
    with torch.nn.modules.module.register_module_forward_pre_hook(fit_one):
        tiny.extract(small, backbone, grid=2, image_size=32)
    whole, split = (FeatureStore(w.features).read_features(np.arange(24)) for w in (empty, small))
    np.testing.assert_allclose(split, whole, atol=1e-2)
    assert sizes == {1, 2, 3}


def test_the_command_gives_no_traceback_for_memory_and_hides_no_other_fault(monkeypatch, capsys):
    monkeypatch.setattr(cli, "app", lambda prog_name: SHORTAGES["torch"]())
    with pytest.raises(SystemExit):
        cli.main()
    assert capsys.readouterr().err.startswith("Error: Memory ran out")
    with pytest.raises(RuntimeError, match="size"), memory_advice("adding"):
        torch.ones(2) + torch.ones(3)
