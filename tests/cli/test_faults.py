"""Second writers, full disks, damage and newer formats: a message that names the file, no loss."""

import json
import os
import resource
import shutil
import signal
from contextlib import contextmanager

import h5py
import pyarrow.parquet as pq
import pytest
import yaml

from tests import toy
from tests.pipeline.test_import_features import bottom_up
from vqar_pipeline.artifacts.features import FeatureStore, feature_folder
from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.stamp import read_table
from vqar_pipeline.storage.writing import write_lock
from vqar_trainer.runs.tensor_files import read_tensors
from vqar_trainer.training.curves import Curves
from vqar_trainer.training.updater import Updater

# By the artifact that each writes.
COMMANDS = {
    "questions/new.parquet": "import-questions q.csv --split new",
    "questions/train-fit.parquet": "split",
    "dumped/": "import-features dump.tsv --features workspace/dumped",
    "batches/rephrase/train.parquet": "build-batches --mode rephrase --per-question 1 --force",
    "batches/similar/train.parquet": "build-batches --mode similar --per-question 1 --force",
    "overlap/train.parquet": "index-overlap --split train --score-floor 0.5 --force",
    "runs/toy/": "train --recipe toy.yaml",
}


@pytest.fixture
def inputs(workspace, tmp_path, bert):
    (tmp_path / "q.csv").write_text("question\nWhy?\n")
    (tmp_path / "dump.tsv").write_text(bottom_up("1"))
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(toy.options(bert, checkpoint_seconds=0)))


@contextmanager
def room_for_files_of(size):
    """The kernel then fails a write part of the way through, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("artifact", [*COMMANDS, "translations/dev/"])
def test_a_second_writer_is_told(vqar, workspace, inputs, artifact):
    command = COMMANDS.get(artifact, "back-translate --split dev")
    before = toy.snapshot(workspace.root)
    with write_lock(workspace.root / artifact, is_folder=artifact.endswith("/")):
        result = vqar(*command.split())
    assert f"Another vqar process is writing workspace/{artifact.rstrip('/')}." in result.err
    assert result.status == 1 and toy.snapshot(workspace.root) == before


def test_a_plan_made_before_another_writer_finished_is_not_carried_out(workspace):
    folder = feature_folder(workspace.features)
    toy.add_features(workspace, {999: None})
    with pytest.raises(VqarError, match="has just written"), folder.locked():
        pass


@pytest.mark.parametrize("artifact", [*COMMANDS, "set/"])
def test_a_full_disk_is_named_and_loses_nothing(vqar, workspace, inputs, artifact):
    command = COMMANDS.get(artifact, "export --out workspace/set").split()
    before = toy.contents(workspace)
    with room_for_files_of(1000):
        result = vqar(*command)
    assert result.status == 1 and f"Could not write workspace/{artifact}" in result.err
    after = toy.contents(workspace)
    assert all(after[name] == before[name] for name in before)
    assert not [name for name in after if name.endswith(".partial")]
    assert vqar(*command).status == 0


def test_a_disk_that_fills_during_training_leaves_the_last_state(
    vqar, workspace, inputs, monkeypatch
):
    assert vqar("train", "--recipe", "toy.yaml", "--name", "unbroken").status == 0
    update = Updater.update

    def fill(self, passes):
        if passes[0].number == 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
        return update(self, passes)

    with room_for_files_of(10**9), monkeypatch.context() as patch:
        patch.setattr(Updater, "update", fill)
        result = vqar("train", "--recipe", "toy.yaml")
    assert "Could not write workspace/runs/toy/state.safetensors" in result.err
    assert "Resuming toy from step 2" in vqar("train", "--name", "toy").err
    found = [(workspace.run(n) / "model.safetensors").read_bytes() for n in ("toy", "unbroken")]
    assert found[0] == found[1]


def test_a_disk_with_no_room_for_the_curves(workspace):
    workspace.run("toy").mkdir(parents=True)
    with room_for_files_of(50), pytest.raises(VqarError, match=r"Could not write .*tfevents"):
        Curves(workspace.run("toy") / "tensorboard", 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_that_a_stopped_run_prints_resumes_it(
    vqar, workspace, inputs, monkeypatch, number
):
    workspace.root.rename("elsewhere")
    update = Updater.update
    with monkeypatch.context() as patch:
        patch.setattr(
            Updater, "update", lambda *given: os.kill(os.getpid(), number) or update(*given)
        )
        result = vqar("train", "--recipe", "toy.yaml", "-w", "elsewhere")
    resumed = vqar(*result.err.split("`")[-2].split()[1:])
    assert resumed.status == 0 and "Resuming toy from step 1" in resumed.err


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


@pytest.mark.parametrize("dataset", ["features", "boxes", "labels", "region_count"])
def test_one_wrong_bit_in_a_shard_is_noticed(workspace, dataset):
    shard = workspace.features / "000001.h5"
    with h5py.File(shard) as file:
        place = file[dataset].id
        offset = place.get_offset() or place.get_chunk_info(0).byte_offset
    flip(shard, offset + 9)
    with pytest.raises(VqarError, match=r"000001\.h5 is damaged"):
        FeatureStore(workspace.features).regions("50")
    shard.unlink()
    assert FeatureStore(workspace.features).regions("0").features.any()


@pytest.mark.parametrize("seed", range(5))
def test_one_wrong_bit_in_a_table_is_noticed(workspace, seed):
    path = workspace.overlap("train")
    column = pq.read_metadata(path).row_group(0).column(seed)
    start = column.dictionary_page_offset or column.data_page_offset
    flip(path, start + column.total_compressed_size - 1)
    with pytest.raises(VqarError, match=r"train\.parquet is damaged"):
        read_table(path)


def test_one_wrong_bit_in_the_weights_is_noticed(vqar, workspace, inputs):
    vqar("train", "--recipe", "toy.yaml")
    flip(workspace.run("toy") / "model.safetensors", -100)
    with pytest.raises(VqarError, match=r"model\.safetensors is damaged"):
        read_tensors(workspace.run("toy") / "model.safetensors")


def make_newer(path):
    newer = json.dumps({"format": 2})
    if path.suffix == ".parquet":
        pq.write_table(pq.read_table(path).replace_schema_metadata({"vqar": newer}), path)
    elif path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["vqar"] = newer
    else:
        path.write_text(newer)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_any_file_that_is_cut_or_newer_is_named(vqar, workspace, inputs, tmp_path):
    vqar("train", "--recipe", "toy.yaml")
    whole = shutil.copytree(workspace.root, tmp_path / "whole")
    stamped = [*whole.rglob("*.parquet"), *whole.rglob("*.h5"), *whole.rglob("_manifest.json")]
    stamped.append(whole / "runs/toy/run.json")
    kept = ("model.safetensors", "sizes.json", "tokenizer.json", "vocabulary.json", "metrics.json")
    cases = [(path, cut) for path in [*stamped, *(whole / "runs/toy" / name for name in kept)]]
    for path, harm in cases + [(path, make_newer) for path in stamped]:
        name = path.relative_to(whole)
        harm(workspace.root / name)
        result = vqar("report", "--split", "dev")
        assert result.status == 1 and f"workspace/{name}" in result.err, name
        assert ("newer vqar" in result.err) == (harm is make_newer)
        shutil.rmtree(workspace.root)
        shutil.copytree(whole, workspace.root)
    assert len(stamped) > 10 and vqar("report", "--split", "dev").status == 0
