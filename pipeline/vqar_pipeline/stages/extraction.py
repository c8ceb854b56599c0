"""Runs a detector over image files, into one shard of a feature store."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vqar_pipeline.artifacts.features import Extracted, write_shard
from vqar_pipeline.core.memory import FEWER_THREADS, memory_advice
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.sources import Source
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.storage.workers import Advance, Executor, start_workers
from vqar_pipeline.vision.detectors import Detector, Original
from vqar_pipeline.vision.edits import Picture
from vqar_pipeline.vision.images import UNREADABLE
from vqar_pipeline.vision.regions import Regions

SHARD_SIZE = 256
# The images that one worker holds while others of their shape turn up, and the pixels run at once.
WINDOW = {"cpu": 4, "cuda": 32}
PIXELS_PER_BATCH = {"cpu": 500_000, "cuda": 8_000_000}
# Workers decode side by side, but a GPU's memory is sized for one batch.
GPU_TURN = threading.Lock()


class Job(NamedTuple):
    key: str  # in the store
    picture: Picture


def extract(
    folder: ShardFolder,
    stamp: Stamp,
    load: Callable[[], Detector],
    jobs: Sequence[Job],
    executor: Executor = "local",
) -> None:
    with folder.locked(), start_workers(executor, load) as workers:
        stamp, old = stamp.with_(summary=workers.call(_describe)), folder.manifest()
        # `auto` may differ on another machine. Each shard's own stamp has its precision.
        mixed = old and old.summary.get("precision") != stamp.summary.get("precision")
        mixed = {"precision": "auto"} if mixed and stamp.settings.get("precision") == "auto" else {}
        folder.write_manifest(stamp.with_(summary=stamp.summary | mixed))
        work = partial(_extract_shard, stamp)
        folder.run(jobs, work, workers, shard_size=SHARD_SIZE, title="Extracting", unit="images")


def _describe(detector: Detector) -> dict[str, Any]:
    return {name: getattr(detector, name) for name in ("feature_size", "label_names", "precision")}


@memory_advice("extracting features", f"Lower --image-size. {FEWER_THREADS}")
def _extract_shard(
    stamp: Stamp, detector: Detector, jobs: Sequence[Job], path: Path, advance: Advance
) -> None:
    from vqar_pipeline.core.device import MAX_WORKERS, parallel_map

    size = min(WINDOW[detector.device.type], -(-len(jobs) // MAX_WORKERS))
    windows = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    images = []
    for found in parallel_map(partial(_extract_window, detector), windows):
        images += found
        advance(len(found))
    write_shard(path, images, stamp)


def _extract_window(detector: Detector, jobs: Sequence[Job]) -> list[Extracted]:
    done, by_shape = {}, defaultdict(list)
    for key, picture in jobs:
        path = picture.path
        if path and not (path.exists() or path.is_symlink()):  # not the image's fault
            raise VqarError(
                f"{path} was there when the stage began, and now cannot be found. "
                "Every worker must see the images at the same path."
            )
        source = Source.of(path)
        try:
            image = picture.open()
            pixels = detector.prepare(image)
        except UNREADABLE as error:
            done[key] = Extracted(key, source, None, first_line(error))
        else:
            by_shape[pixels.shape].append(
                (key, Original(path or Path(), image.size), source, pixels)
            )
    for (_, height, width), alike in by_shape.items():
        batch_size = max(PIXELS_PER_BATCH[detector.device.type] // (height * width), 1)
        for start in range(0, len(alike), batch_size):
            keys, pictures, sources, stack = zip(*alike[start : start + batch_size], strict=True)
            with GPU_TURN if detector.device.type == "cuda" else nullcontext():
                found = _detect(detector, stack, pictures)
            done |= {each.image_id: each for each in map(_storable, keys, sources, found)}
    return [done[job.key] for job in jobs]


def _detect(
    detector: Detector, stack: Sequence[Any], pictures: Sequence[Original]
) -> list[Regions]:
    """In halves, if the GPU is too small for the batch."""
    import torch

    try:
        return detector.detect(torch.stack(list(stack)), pictures)
    except torch.OutOfMemoryError:
        if len(stack) == 1:
            raise
    # Outside the handler, whose traceback holds the failed pass's activations.
    halves = (slice(len(stack) // 2), slice(len(stack) // 2, None))
    return [each for half in halves for each in _detect(detector, stack[half], pictures[half])]


def _storable(key: str, source: Source, regions: Regions) -> Extracted:
    if np.abs(regions.features).max(initial=0) <= np.finfo(np.float16).max:
        return Extracted(key, source, regions)
    return Extracted(key, source, None, "its features are not finite or do not fit float16")
