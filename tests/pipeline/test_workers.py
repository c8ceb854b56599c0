"""Stages in other processes give this process's result: on each GPU, and on a real Ray cluster."""

import os
import signal
import socket
import time
from concurrent.futures import wait
from functools import cache, partial
from pathlib import Path

import pytest

from tests import scenes, tiny_models, toy
from tests.pipeline.conftest import ARCHITECTURE, SHAPE_SIZE, shapes
from tests.pipeline.test_back_translate import ENGLISH
from tests.pipeline.test_extract_features import add_images
from vqar_cli.audit import audit
from vqar_pipeline.artifacts.answers import read_replies
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages import back_translate as translation
from vqar_pipeline.stages import extraction
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.stages.paraphrase import ParaphraseConfig, paraphrase
from vqar_pipeline.storage.workers import on_gpus, pool, start_workers
from vqar_pipeline.storage.workers.on_ray import places
from vqar_pipeline.vision.detectors import DetectorConfig
from vqar_pipeline.workspace import Workspace


@pytest.fixture
def stages(tmp_path, rcnn_files, marian, bert, monkeypatch):
    """Runs a stage in a workspace named after the executor, and returns all that it holds."""
    monkeypatch.setattr(extraction, "SHARD_SIZE", 4)
    monkeypatch.setattr(translation, "SHARD_SIZE", 3)
    detector = DetectorConfig(detector=ARCHITECTURE, image_size=SHAPE_SIZE, regions=4, **rcnn_files)
    pivots = translation.TranslateConfig(
        pivots=str(marian / "pivots.yaml"), encoder=bert, threshold=-1, per_question=1
    )

    def run(stage, executor):
        workspace = Workspace(tmp_path / executor / stage)
        workspace.root.parent.mkdir(exist_ok=True)
        if stage == "extract":
            add_images(workspace, {f"i{n}": shapes(n)[0] for n in range(48)})
            extract_features(workspace, detector, executor=executor)
        else:
            rows = [
                {"question_id": n, "question": q, "answers": ["a"]} for n, q in enumerate(ENGLISH)
            ]
            toy.add_split(workspace, "train", rows)
            if stage == "paraphrase":
                paraphrase(workspace, "train", ParaphraseConfig(chooser=None), executor=executor)
            else:
                translation.back_translate(workspace, "train", pivots, executor=executor)
        return toy.contents(workspace)

    return run


@pytest.fixture
def two_gpus(monkeypatch):
    """As far as the workers know. They find none, and use the CPU."""
    monkeypatch.setattr(on_gpus, "visible_gpus", lambda: ["90", "91"])


def new_tool(log):
    with log.open("a") as file:
        file.write(f"{os.environ.get('CUDA_VISIBLE_DEVICES')}\n")


def slow_at_first(dies_in, tool, items, path, advance):
    """The first shard takes longest. The one that holds 3 kills its worker once for each file."""
    time.sleep(0.5 * (items[0] == 0))
    if 3 in items and (fuse := next(dies_in.glob("fuse*"), None)):
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    path.write_text(str(items))


def write_numbers(executor, folder, deaths):
    for number in range(deaths):
        (folder / f"fuse{number}").touch()
    shards, seen = {folder / f"{n}.txt": [n] for n in range(8)}, []
    with start_workers(executor, partial(new_tool, folder / "tools")) as workers:
        work = partial(slow_at_first, folder)
        workers.write(work, shards, lambda _: seen.append(len(list(folder.glob("*.txt")))))
    assert seen == list(range(1, 9))
    assert [path.read_text() for path in shards] == [f"[{n}]" for n in range(8)]
    return (folder / "tools").read_text().split()


def test_each_gpu_gets_a_worker_and_lost_work_is_done_again(two_gpus, tmp_path):
    loads = write_numbers("gpus", tmp_path, deaths=1)
    assert set(loads) == {"90", "91"} and len(loads) <= 3 and not list(tmp_path.glob("fuse*"))


def test_work_that_kills_every_worker_ends_in_an_error(two_gpus, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "MAX_LOSSES", 2)
    with pytest.raises(VqarError, match="2 workers died on the same piece of work"):
        write_numbers("gpus", tmp_path, deaths=2)
    assert not (tmp_path / "3.txt").exists()


def test_extraction_on_each_gpu_gives_the_local_result(two_gpus, stages):
    assert stages("extract", "gpus") == stages("extract", "local")


def test_workers_are_one_to_a_gpu_or_else_to_a_few_cores():
    head, small, large = {"CPU": 0}, {"CPU": 12, "GPU": 2}, {"CPU": 64, "GPU": 8}
    assert places([head, small, large, {"CPU": 4}]) == (10, {"num_gpus": 1, "num_cpus": 6})
    assert places([head, {"CPU": 32}, {"CPU": 16}]) == (6, {"num_gpus": 0, "num_cpus": 8})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two nodes of one core, which talk over loopback and to nothing else."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray's switch for loopback only
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # A head still reports that its reports are off.
        deaf.bind(("127.0.0.1", 0))
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
        # Without this file in its home, a head asks the cloud metadata addresses where it is.
        home = tmp_path_factory.mktemp("home")
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        patch.setenv("HOME", str(home))
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        size = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}
        cluster.add_node(include_dashboard=False, **size)
        cluster.join = partial(cluster.add_node, **size)
        cluster.second = cluster.join()
        patch.setenv("RAY_ADDRESS", cluster.address)
        yield cluster
        cluster.shutdown()


def fail(tool):
    raise VqarError("No such model.")


def test_on_ray_a_killed_worker_is_replaced_and_errors_stay_short(cluster, tmp_path):
    assert len(write_numbers("ray", tmp_path, deaths=1)) <= 3 and not list(tmp_path.glob("fuse*"))
    with (
        start_workers("ray", dict) as workers,
        pytest.raises(VqarError, match=r"^On \S+: No such model\.$"),
    ):
        workers.call(fail)


def test_with_no_cluster_this_machine_does_the_work(cluster, monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("RAY_ADDRESS")
    monkeypatch.setattr("ray._private.services.find_gcs_addresses", cache(frozenset))
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    with start_workers("ray", os.getpid) as workers:
        assert workers.call(int) == os.getpid()
    assert "No Ray cluster is running" in capsys.readouterr().err


@pytest.mark.parametrize("stage", ["translate", "paraphrase"])
def test_rewording_on_two_ray_nodes_gives_the_local_result(cluster, stages, stage):
    assert stages(stage, "ray") == stages(stage, "local")


def test_a_hub_model_on_two_ray_nodes_gives_the_local_replies(cluster, tmp_path):
    files, model = scenes.write(tmp_path), tiny_models.save(tmp_path / "model", "llava")
    found = []
    for executor in ("local", "ray"):
        audit(model, **files, edits=False, executor=executor, workspace=tmp_path / executor)
        found.append(read_replies(sorted((tmp_path / executor).glob("answers/*/*.parquet"))))
    assert found[0] == found[1] and len(found[0]) == 32 and len(set(found[0].values())) > 4


def test_extraction_on_ray_outlives_a_node_that_dies_midway(cluster, stages, monkeypatch, capsys):
    give = pool.Pool._give

    def give_and_kill(self, slot, function, task):
        give(self, slot, function, task)
        if task is None and cluster.second:
            wait(self._busy)  # or the first to load its model might do it all
        at_work = [task for _, task in self._busy.values() if task is not None]
        if len(at_work) == 2 and cluster.second:
            cluster.remove_node(cluster.second, allow_graceful=False)
            cluster.second = None

    monkeypatch.setattr(pool.Pool, "_give", give_and_kill)
    assert stages("extract", "ray") == stages("extract", "local")
    assert cluster.second is None and "A worker was lost" in capsys.readouterr().err
