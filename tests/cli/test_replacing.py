"""`--force` keeps the old artifact until the new one is whole."""

import errno
import itertools
import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests import tiny_detectors, toy
from tests.cli.test_commands import states
from tests.cli.test_faults import cut, flip
from tests.pipeline.test_back_translate import ENGLISH, add_questions
from tests.pipeline.test_import_features import bottom_up
from vqar_cli.commands.status import artifact_states
from vqar_pipeline.artifacts.features import feature_folder
from vqar_pipeline.stages import back_translate, extraction, import_features


def visible(workspace):
    artifact_states(workspace)  # any reader completes a move that was cut short
    feature_folder(workspace.features)
    return {name: value for name, value in toy.contents(workspace).items() if "/." not in name}


@pytest.fixture
def commands(request, workspace, bert, tmp_path, monkeypatch):
    """A command, its options at first, and those that make it replace its work."""
    for module in (extraction, import_features, back_translate):
        monkeypatch.setattr(module, "SHARD_SIZE", 2)
    if request.param == "train":
        (tmp_path / "toy.yaml").write_text(yaml.safe_dump(toy.options(bert, "updn", steps=2)))
        return ["train", "--recipe", "toy.yaml"], [], ["--steps", 3]
    shutil.rmtree(workspace.root)
    if request.param == "import":
        (tmp_path / "dump.tsv").write_text("\n".join(map(bottom_up, "123")))
        (tmp_path / "other.tsv").write_text("\n".join(map(bottom_up, "456")))
        return ["import-features"], ["dump.tsv"], ["other.tsv", "--detector", "another"]
    if request.param == "extract":
        tiny_detectors.add_pictures(workspace, 3)
        backbone = tiny_detectors.save(tmp_path / "backbone", "resnet")
        return ["extract-features", "--detector", backbone, "--grid", 1], [], ["--image-size", 32]
    add_questions(workspace, ENGLISH[:3])
    pivots = request.getfixturevalue("marian") / "pivots.yaml"
    return (
        ["back-translate", "--pivots", pivots, "--encoder", bert, "--all-pivots"],
        [],
        ["--beams", 1],
    )


@pytest.mark.parametrize("commands", ["train", "import", "extract", "translate"], indirect=True)
def test_a_failure_at_any_write_leaves_one_whole_artifact(vqar, workspace, commands, monkeypatch):
    first, at_first, change = commands
    assert vqar(*first, *at_first).status == 0
    old, start = visible(workspace), shutil.copytree(workspace.root, "start")
    assert vqar(*first, *change, "--force").status == 0
    new, outcomes = visible(workspace), []
    assert new != old
    for fuse in itertools.count():
        shutil.rmtree(workspace.root)
        shutil.copytree(start, workspace.root)
        writes = itertools.count()

        def failing(move, writes=writes, fuse=fuse):
            def attempt(path, target):
                if next(writes) == fuse:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return move(path, target)

            return attempt

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing(Path.replace))
            patch.setattr(Path, "rename", failing(Path.rename))
            if vqar(*first, *change, "--force").status == 0:
                break
        outcomes.append([old, new].index(visible(workspace)))
        assert vqar(*first, *change, "--force").status == 0 and visible(workspace) == new
    assert outcomes == sorted(outcomes) and outcomes.count(0) > 3


@pytest.mark.parametrize("commands", ["train"], indirect=True)
def test_a_replacement_resumes_by_name_and_spares_the_users_files(
    vqar, workspace, commands, monkeypatch
):
    first, _, change = commands
    vqar(*first)
    (workspace.run("toy") / "notes.txt").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr("vqar_pipeline.core.processes.Processes.any", lambda self, flag: True)
        assert "Stopped at step 1" in vqar(*first, *change, "--force").err
    assert "its replacement is unfinished" in vqar("status").out
    assert vqar("evaluate", "toy", "--split", "dev", "--json").json()["checkpoint"].endswith("2)")
    assert "Resuming toy from step 1" in vqar("train", "--name", "toy").err
    assert json.loads((workspace.run("toy") / "run.json").read_text())["summary"]["steps"] == 3
    left = {path.name for path in workspace.run("toy").iterdir()}
    assert "notes.txt" in left and not {"scores", ".draft"} & left


@pytest.mark.parametrize("commands", ["train"], indirect=True)
def test_damage_is_never_called_done(vqar, workspace, commands):
    vqar(*commands[0])
    for name in ("model.safetensors", "tokenizer.json", "trained_on.parquet"):
        whole = (workspace.run("toy") / name).read_bytes()
        cut(workspace.run("toy") / name)
        assert states(vqar)["runs/toy"] == "damaged" and name in vqar(*commands[0]).err
        (workspace.run("toy") / name).write_bytes(whole)
        assert states(vqar)["runs/toy"] == "done"
    flip(workspace.similar("train"), 40)
    assert states(vqar)["similar/train"] == "damaged"
