"""SIGKILL at random moments loses nothing. `--kills 20` is the long form."""

import multiprocessing
import random
import shutil
import signal
import time
from functools import partial

import numpy as np
import pytest

from tests import toy
from tests.pipeline.conftest import ARCHITECTURE, SHAPE_SIZE, shapes
from tests.pipeline.test_back_translate import ENGLISH, add_questions
from tests.pipeline.test_extract_features import add_images
from tests.pipeline.test_import_features import bottom_up
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.stages import back_translate, extraction, import_features
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase
from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.stages.import_questions import import_questions
from vqar_pipeline.stages.index_overlap import OverlapConfig, index_overlap
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.vision.detectors import DetectorConfig
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.train import train

STAGES = ["questions", "dump", "extract", "translate", "rephrase", "similar", "overlap", "train"]
SLOW_IMPORTS = [
    "sentence_transformers",
    "vqar_pipeline.vision.detectors.faster_rcnn",
    "vqar_pipeline.language.translator",
    __name__,
]


@pytest.fixture(scope="module")
def context():
    """Processes start with their imports done, so that the kills fall on the work."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(SLOW_IMPORTS)
    return context


def prepare(stage, start, request):
    """Fills the workspace `start` with the stage's inputs, and returns the stage."""
    bert, folder = request.getfixturevalue("bert"), start.root.parent
    start.root.mkdir()
    if stage == "questions":
        rows = [{"question_id": n, "question": f"Why {n}?", "answers": ["a"]} for n in range(3000)]
        return partial(import_questions, split="a", config=toy.write_split(folder, "a", rows))
    if stage == "dump":
        rows = [bottom_up(str(n), np.full((3, 5), n)) for n in range(60)]
        (folder / "dump.tsv").write_text("\n".join(rows))
        config = import_features.DumpConfig(path=folder / "dump.tsv")
        return partial(import_features.import_features, config=config)
    if stage == "extract":
        add_images(start, {f"i{n}": shapes(n)[0] for n in range(24)})
        files = request.getfixturevalue("rcnn_files")
        config = DetectorConfig(detector=ARCHITECTURE, image_size=SHAPE_SIZE, regions=4, **files)
        return partial(extract_features, config=config)
    if stage == "translate":
        add_questions(start, ENGLISH)
        pivots = str(request.getfixturevalue("marian") / "pivots.yaml")
        config = back_translate.TranslateConfig(pivots=pivots, encoder=bert, threshold=-1)
        return partial(back_translate.back_translate, split="train", config=config)
    shutil.copytree(request.getfixturevalue("prepared").root, start.root, dirs_exist_ok=True)
    if stage == "train":
        settings = toy.options(bert, dropout=0.1, steps=30, checkpoint_seconds=0.1, dev_split="dev")
        settings |= toy.with_quiz(bert) | {"methods": {"adversarial": {}}}
        return partial(train, name="run", config=resolve(start, "robust", settings))
    function, config = {
        "rephrase": (build_rephrase, RephraseConfig(encoder=bert, per_question=1, threshold=0)),
        "similar": (build_similar, SimilarConfig(encoder=bert, per_question=2)),
        "overlap": (index_overlap, OverlapConfig(score_floor=0.92)),
    }[stage]
    return partial(function, split="train", config=config, force=True)


def work(stage, workspace, began):
    extraction.SHARD_SIZE = back_translate.SHARD_SIZE = import_features.SHARD_SIZE = 3
    began.send(None)
    stage(workspace)


def attempt(context, stage, workspace, seconds=None):
    """The exit status, and the time that it ran for."""
    heard, began = context.Pipe()
    process = context.Process(target=work, args=(stage, workspace, began))
    process.start()
    assert heard.poll(120)
    started = time.monotonic()
    process.join(seconds)
    process.kill()
    process.join()
    return process.exitcode, time.monotonic() - started


@pytest.mark.parametrize("name", STAGES)
def test_killed_and_run_again_gives_the_unbroken_result(name, context, tmp_path, request):
    start, broken = Workspace(tmp_path / "start"), Workspace(tmp_path / "broken")
    stage, draw = prepare(name, start, request), random.Random(name)

    def finish_and_start_anew():
        status, seconds = attempt(context, stage, broken)
        assert status == 0
        found = toy.contents(broken)
        shutil.rmtree(broken.root)
        shutil.copytree(start.root, broken.root)
        return found, seconds

    shutil.copytree(start.root, broken.root)
    expected, seconds = finish_and_start_anew()
    assert expected != toy.contents(start)
    kills = 0
    while kills < request.config.getoption("--kills"):
        status, _ = attempt(context, stage, broken, draw.uniform(0, seconds))
        assert status in (0, -signal.SIGKILL)
        kills += status != 0
        if name in ("dump", "extract") and list(broken.features.glob("*.h5")):
            assert FeatureStore(broken.features).image_ids  # what has a shard's name opens
        if status == 0:
            found, seconds = finish_and_start_anew()[0], 0.9 * seconds
            assert found == expected
    assert finish_and_start_anew()[0] == expected


def test_what_a_kill_leaves_of_a_tensor_file_is_cleared_away(tmp_path):
    for name in (".tmpiBSFvm", ".tmp-notes", "state.safetensors"):
        (tmp_path / name).touch()
    with write_lock(tmp_path, is_folder=True):
        pass
    assert {path.name for path in tmp_path.iterdir()} == {".tmp-notes", "state.safetensors"}


def die_while_writing(workspace):
    def write_half(path, data):
        path.open("wb", buffering=0).write(data[: len(data) // 2])
        signal.raise_signal(signal.SIGKILL)

    type(workspace.root).write_bytes = write_half
    toy.add_features(workspace, {999: FeatureStore(workspace.features).regions("0")})


def test_half_a_shard_never_gets_a_shards_name(context, workspace):
    before = toy.contents(workspace)
    process = context.Process(target=die_while_writing, args=(workspace,))
    process.start()
    process.join()
    (left,) = toy.contents(workspace).keys() - before.keys()
    assert left.endswith(".partial") and "999" not in FeatureStore(workspace.features)
    toy.add_features(workspace, {999: None})
    assert toy.contents(workspace).keys() - before.keys() == {"features/000002.h5"}
