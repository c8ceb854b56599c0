"""Runs a detector over image files, into one shard of a feature store."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from vqar_pipeline.artifacts.features import Extracted, Source, write_shard
from vqar_pipeline.artifacts.stamp import Stamp
from vqar_pipeline.detectors import Detector, Picture
from vqar_pipeline.errors import first_line
from vqar_pipeline.images import UNREADABLE, open_image
from vqar_pipeline.shards import ShardFolder

SHARD_SIZE = 256
# Images held in memory while others of their shape turn up, and pixels run at once.
WINDOW = 32
PIXELS_PER_BATCH = {"cpu": 1_000_000, "cuda": 8_000_000}


class Job(NamedTuple):
    key: str  # in the store
    image_id: str
    path: Path | None
    edit: Callable[[Image.Image], Image.Image] | None = None


def extract(
    folder: ShardFolder, stamp: Stamp, detector: Detector, jobs: Sequence[Job], start_over: bool
) -> None:
    summary = {"feature_size": detector.feature_size, "label_names": detector.label_names}
    stamp = stamp.with_(summary=summary)
    with folder.writing(stamp, start_over):
        work = partial(_extract_shard, detector, stamp)
        folder.run(jobs, work, shard_size=SHARD_SIZE, title="Extracting", unit="images")


def _extract_shard(
    detector: Detector,
    stamp: Stamp,
    jobs: Sequence[Job],
    path: Path,
    advance: Callable[[int], None],
) -> None:
    images = []
    for start in range(0, len(jobs), WINDOW):
        images += _extract_window(detector, jobs[start : start + WINDOW], advance)
    write_shard(path, images, stamp)


def _extract_window(
    detector: Detector, jobs: Sequence[Job], advance: Callable[[int], None]
) -> list[Extracted]:
    import torch

    done, by_shape = {}, defaultdict(list)
    for key, image_id, path, edit in jobs:
        source = Source.of(path)
        try:
            if path is None:
                raise FileNotFoundError("there is no file for it")
            image = open_image(path)
            pixels = detector.prepare(edit(image) if edit else image)
        except UNREADABLE as error:
            done[key] = Extracted(key, source, None, first_line(error))
            advance(1)
        else:
            by_shape[pixels.shape].append(
                (key, Picture(image_id, path, image.size), source, pixels)
            )
    for (_, height, width), alike in by_shape.items():
        batch_size = max(PIXELS_PER_BATCH[detector.device.type] // (height * width), 1)
        for start in range(0, len(alike), batch_size):
            keys, pictures, sources, stack = zip(*alike[start : start + batch_size], strict=True)
            found = detector.detect(torch.stack(stack), pictures)
            done |= {each.image_id: each for each in map(Extracted, keys, sources, found)}
            advance(len(keys))
    return [done[job.key] for job in jobs]
