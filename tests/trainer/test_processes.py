"""Real processes: two under torchrun, on one node and on two, and one that is killed."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import toy
from tests.toy import evaluate_run
from tests.trainer.test_train import everything, fit, metrics, weights
from vqar_pipeline.workspace import Workspace

ROOT = Path(__file__).parents[2]


def launch(workspace, runs, processes=1, nodes=1, **job):
    """The worst exit status. `processes` is for each node."""
    path = workspace.root / "job.json"
    path.write_text(
        json.dumps({"workspace": str(workspace.root), "runs": runs, "split": "dev"} | job)
    )
    launchers = [[]]
    if processes * nodes > 1:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        shared = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
        shared += [f"--nnodes={nodes}", "--master-addr=127.0.0.1", f"--master-port={port}"]
        launchers = [[*shared, f"--node-rank={rank}"] for rank in range(nodes)]
    script = ["-m", "tests.trainer.worker", str(path)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = os.environ | loopback | {"CUDA_VISIBLE_DEVICES": ""}
    environment |= {"OMP_NUM_THREADS": "1"} if nodes > 1 else {}
    started = [
        subprocess.Popen([sys.executable, *launcher, *script], env=environment, cwd=ROOT)
        for launcher in launchers
    ]
    try:
        return max((each.wait(300) for each in started), key=abs)
    finally:
        for each in started:
            each.terminate()


def runs(bert):
    # SGD, because Adam would hide a gradient of the wrong scale.
    def plain(model="mmt-small", **more):
        settings = {"optimizer": "sgd", "learning_rate": 0.05, "clip_norm": 100, "batch_size": 22}
        return toy.options(bert, model, **settings | more)

    critic = {"self-critical": {"encoder": bert, "influence_weight": 5, "critic_weight": 5}}
    return {
        "baseline": ("baseline", plain(dev_split="dev", validations=2)),
        "robust": ("robust", plain(**toy.with_quiz(bert))),
        "row-10": ("mixup-text-replace-background", plain(accumulate=2)),
        "conclat": ("conclat", plain(steps=8)),
        "self-critical": ("self-critical", plain(methods=critic)),
        "everything": ("conclat", plain("updn", methods=everything(bert))),
    }


@pytest.fixture(scope="module")
def one_and_two(prepared, bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    one, two = (Workspace(shutil.copytree(prepared.root, folder / name)) for name in ("one", "two"))
    rows = [
        {
            "question_id": n,
            "image_id": n,
            "question": toy.WORDINGS[n % 4].format("cat"),
            "answers": ["red"],
        }
        for n in range(81)
    ]
    for workspace in (one, two):
        toy.add_split(workspace, "odd", rows)
    for name, (recipe, settings) in runs(bert).items():
        fit(one, recipe, settings, name)
    assert launch(two, runs(bert), processes=2, split="odd") == 0
    return one, two


def test_two_processes_end_where_one_does(one_and_two, bert, subtests):
    one, two = one_and_two
    for name in runs(bert):
        with subtests.test(name):
            torch.testing.assert_close(weights(two, name), weights(one, name), atol=2e-5, rtol=0)
            found, expected = metrics(two, name), metrics(one, name)
            for part in ("training", "validation"):
                assert found[part] == [pytest.approx(x, rel=1e-3, abs=1e-6) for x in expected[part]]


def test_two_nodes_end_where_one_process_does(one_and_two, workspace, bert):
    chosen = {name: runs(bert)[name] for name in ("baseline", "everything")}
    assert launch(workspace, chosen, nodes=2) == 0
    for name in chosen:
        expected = weights(one_and_two[0], name)
        torch.testing.assert_close(weights(workspace, name), expected, atol=2e-5, rtol=0)


def test_81_questions_give_81_predictions_and_the_same_score(one_and_two):
    _, two = one_and_two
    files = [two.run("baseline") / folder / "odd.json" for folder in ("predictions", "scores")]
    by_two = [json.loads(file.read_text()) for file in files]
    assert [row["question_id"] for row in by_two[0]] == list(range(81))
    evaluate_run(two, "baseline", "odd")
    assert [json.loads(file.read_text()) for file in files] == by_two


def test_a_run_killed_twice_in_its_second_epoch_ends_as_an_unbroken_one(workspace, bert):
    settings = toy.options(
        bert, dropout=0.1, steps=20, log_every=3, checkpoint_seconds=0, dev_split="dev"
    )
    recipe = "mixup-text-replace-background"
    epoch = toy.updater(workspace, recipe, settings).sampler.steps_per_epoch
    fit(workspace, recipe, settings, "unbroken")
    for step in (9, 13):
        assert epoch < step < 2 * epoch
        assert launch(workspace, {"run": (recipe, settings)}, die_at=step) == -signal.SIGKILL
    fit(workspace, recipe, settings)
    torch.testing.assert_close(weights(workspace), weights(workspace, "unbroken"), atol=0, rtol=0)
    assert metrics(workspace) == metrics(workspace, "unbroken")
    curves = EventAccumulator(str(workspace.run("run") / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("loss/bce")] == [3, 6, 9, 12, 15, 18, 20]
