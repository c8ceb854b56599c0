"""Workspaces and runs that earlier releases wrote still open, whole."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests import toy
from vqar_pipeline.api import Artifacts
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.changes import Change
from vqar_pipeline.storage.stamp import FORMAT
from vqar_pipeline.workspace import Workspace


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    source = Path(__file__).parents[1] / "stored" / f"format-{request.param}"
    return Workspace(shutil.copytree(source, tmp_path / "workspace"))


def test_every_artifact_is_current_and_reads_as_its_file_does(vqar, stored):
    states = {each["artifact"]: each["state"] for each in vqar("status", "--json").json()}
    assert set(states.values()) == {"done", "missing"}
    assert states.pop("paraphrases/train") == "missing"
    assert all(state == "done" for name, state in states.items() if name.endswith("/train"))
    artifacts = Artifacts(stored.root)
    for reader, path in [
        (artifacts.questions, stored.questions),
        (artifacts.translations, stored.translations),
        (artifacts.rephrasings, stored.rephrase),
        (artifacts.rejects, stored.rejects),
        (artifacts.similar, stored.similar),
        (artifacts.overlap, stored.overlap),
    ]:
        file = pq.read_table(path("train"))
        assert reader("train").select(file.column_names).to_pylist() == file.to_pylist()
    assert {*artifacts.rephrasings()["kind"].to_pylist()} <= {*Change}
    with h5py.File(stored.features / "000000.h5") as file:
        for row, image_id in enumerate(file["image_id"].asstr()):
            for name in ("features", "boxes", "labels", "scores", "background"):
                assert np.array_equal(getattr(artifacts.regions(image_id), name), file[name][row])
    assert "is up to date" in vqar("index-overlap", "--split", "train").err
    assert vqar("report", "--split", "dev").status == 0


@pytest.mark.parametrize("name", ["mmt-small", "updn"])
def test_a_run_gives_the_answers_that_it_gave(vqar, stored, name):
    path = stored.run(name) / "predictions" / "dev.json"
    answers = json.loads(path.read_text())
    scores = json.loads((stored.run(name) / "scores" / "dev.json").read_text())
    for folder in ("outcomes", "predictions"):
        shutil.rmtree(stored.run(name) / folder)
    found = vqar("evaluate", name, "--split", "dev", "--json").json()
    assert json.loads(path.read_text()) == answers and len({a["answer"] for a in answers}) > 2
    for figure in ("vqa_score", "cs_auc", "flip_rate", "reliance"):
        assert found[figure] == pytest.approx(scores[figure])
    assert "is up to date" in vqar("train", "--name", name).err
    assert vqar("train", "--recipe", "baseline", "--init-from", name, "--steps", 1).status == 0


def test_an_unfinished_run_ends_as_it_would_have(vqar, stored, monkeypatch):
    # As when the release went on with it: the grammar's rules are no part of the format.
    monkeypatch.setattr("vqar_trainer.methods.recast.recast", lambda question, draw: question)
    assert "Resuming unfinished from step 3" in vqar("train", "--name", "unfinished").err
    expected = json.loads((stored.root / "losses-when-finished.json").read_text())
    found = json.loads((stored.run("unfinished") / "metrics.json").read_text())["training"]
    assert found == [pytest.approx(each, rel=1e-3, abs=1e-6) for each in expected]


def test_a_store_can_be_extended(stored):
    old = Artifacts(stored.root).regions("0")
    toy.add_features(stored, {999: old})
    for image_id in ("0", "999"):
        assert np.array_equal(Artifacts(stored.root).regions(image_id).features, old.features)


def test_a_store_without_checksums_gets_them_when_it_is_first_opened(stored):
    shard, before = stored.features / "000000.h5", toy.snapshot(stored.root)
    Artifacts(stored.root).regions("0")
    assert toy.snapshot(stored.root) == before
    times = shard.stat()
    with h5py.File(shard, "r+") as file:
        assert "checksum" not in file
        file["features"][list(file["image_id"].asstr()).index("0"), 0, 0] += 1
    os.utime(shard, ns=(times.st_atime_ns, times.st_mtime_ns))  # a failing disk changes no time
    with pytest.raises(VqarError, match="fail their checksum"):
        Artifacts(stored.root).regions("0")
