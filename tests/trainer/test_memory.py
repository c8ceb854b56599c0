"""Memory does not follow the store's size, and batches do not depend on who reads them."""

import gc
import sys
import tracemalloc
from itertools import islice

import numpy as np
import pytest
import torch

from tests import toy
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.vision.regions import Regions
from vqar_pipeline.workspace import Workspace
from vqar_trainer.api import Batches


def workspace_of(folder, images, questions):
    workspace, ones = Workspace(folder / "workspace"), np.ones(6)
    rows = [
        {"question_id": n, "image_id": n % images, "question": f"Why {n}?", "answers": ["a", "b"]}
        for n in range(questions)
    ]
    toy.add_split(workspace, "train", rows)
    regions = Regions((9, 9), np.ones((6, toy.FEATURE_SIZE)), toy.BOXES, ones * 0, ones, ones)
    toy.add_features(workspace, dict.fromkeys(range(images), regions))
    return workspace


def test_an_epoch_holds_no_more_of_a_larger_store(tmp_path, monkeypatch):
    monkeypatch.setattr(toy, "FEATURE_SIZE", 8192)
    peaks = []
    for images in (50, 500):
        workspace = workspace_of(tmp_path / str(images), images, 500)
        tracemalloc.start()  # which sees NumPy's arrays, where the features are read to
        for _ in Batches(workspace.root, kind="random", batch_size=10):
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    one_batch, added = (count * 6 * 8192 * 2 for count in (10, 450))
    assert peaks[1] > one_batch and peaks[1] - peaks[0] < 0.03 * added


def test_questions_are_held_in_arrays_and_not_in_objects(tmp_path):
    """A forked worker copies each page that holds an object whose count it touches."""
    blocks = []
    for questions in (100, 101, 20_000):
        workspace = workspace_of(tmp_path / str(questions), 10, questions)
        gc.collect()
        before = sys.getallocatedblocks()
        batches = Batches(workspace.root, kind="random")
        gc.collect()
        blocks.append(sys.getallocatedblocks() - before)
        del batches
    assert blocks[2] - blocks[1] < 0.05 * 20_000


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_two_workers_give_the_batches_of_none(prepared, start_method):
    FeatureStore(prepared.features).regions("0")  # an HDF5 handle left open would now be forked

    def read(**more):
        batches = Batches(prepared.root, batch_size=16, replace="background", seed=3, **more)
        broken_off = list(islice(batches, 3))
        return [vars(batch) for batch in [*broken_off, *batches, *batches]], len(batches)

    (expected, per_epoch), (found, _) = read(), read(workers=2, start_method=start_method)
    assert len(found) == len(expected) == 2 * per_epoch
    for ours, theirs in zip(found, expected, strict=True):
        for name, value in theirs.items():
            assert torch.equal(ours[name], value) if torch.is_tensor(value) else ours[name] == value
    assert any(batch["replaced"].any() for batch in found)
    resumed = Batches(prepared.root, batch_size=16, replace="background", seed=3, step=3)
    assert torch.equal(next(iter(resumed)).features, expected[3]["features"])
