"""Workspaces of questions on random features, written without running a detector."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.material import Material
from vqar_pipeline.artifacts import features
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.rephrasings import write_rephrasings
from vqar_pipeline.stages.extraction import SHARD_SIZE
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.storage.sources import Source
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.storage.writing import write_json
from vqar_pipeline.workspace import Workspace

FEATURE_SIZE = 2048
IMAGE_SIZE = (640, 480)


def random_regions(image: int, count: int, labels: int = 1) -> features.Regions:
    """A third are objects. Features are sparse and positive, as after a ReLU."""
    rng = np.random.default_rng(image)
    values = rng.integers(-128, 128, (count, FEATURE_SIZE), np.int8).clip(0) / np.float32(64)
    corners = np.sort(rng.random((count, 2, 2)), axis=1).reshape(count, 4) * (IMAGE_SIZE * 2)
    scores = np.where(np.arange(count) < count / 3, 0.9, 0.1)
    found = rng.integers(labels, size=count)
    return features.Regions(IMAGE_SIZE, values, corners, found, scores, 1 - scores)


def add_features(workspace: Workspace, images: int, regions: int, labels: list[str]) -> None:
    stamp = Stamp(
        settings={"detector": "random", "regions": regions},
        sources={"detector": "random"},
        summary={"feature_size": FEATURE_SIZE, "label_names": labels},
    )

    def write(_: None, numbers: Sequence[int], path: Path, advance: Callable[[int], None]) -> None:
        found = (random_regions(number, regions, len(labels)) for number in numbers)
        blank = Source.of(None)
        made = [features.Extracted(str(n), blank, r) for n, r in zip(numbers, found, strict=True)]
        features.write_shard(path, made, stamp)
        advance(len(numbers))

    folder = features.feature_folder(workspace.features)
    with folder.locked():
        folder.write_manifest(stamp)
        folder.run(range(images), write, shard_size=SHARD_SIZE, title="Generating", unit="images")


def with_questions(folder: Path, questions: pa.Table) -> Workspace:
    folder.mkdir(exist_ok=True)
    pq.write_table(questions, folder / "given.parquet")
    workspace = Workspace(folder)
    import_questions(workspace, "train", ImportConfig(questions=folder / "given.parquet"))
    return workspace


def for_training(material: Material, regions: int, images: int = 512) -> Workspace:
    """Each question's three "rephrasings" are other questions, so that lengths are true."""
    folder = material.scratch / f"training-{regions}-{images}"
    if folder.exists():
        return Workspace(folder)
    table = material.answered.slice(0, 8192)
    table = table.set_column(1, "image_id", pa.array(np.arange(len(table)) % images))
    workspace = with_questions(folder, table)
    add_features(workspace, images, regions, ["thing"])
    write_json(folder / "answers.json", material.answers)
    rows = read_questions(workspace, "train", ["question_id", "image_id", "question"]).to_pylist()
    rephrasings = [
        row | {"rephrasing": rows[position - back]["question"]}
        for position, row in enumerate(rows)
        for back in (1, 2, 3)
    ]
    write_rephrasings(workspace, "train", rephrasings, [], Stamp())
    return workspace
