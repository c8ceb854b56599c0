"""`vqar extract-features`: regions for every image of every split."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from vqar_pipeline.artifacts.features import (
    Extracted,
    FeatureStore,
    Source,
    essentials,
    feature_folder,
    write_shard,
)
from vqar_pipeline.artifacts.questions import image_files, splits_with_images
from vqar_pipeline.artifacts.stamp import Stamp, require_force
from vqar_pipeline.config import differences
from vqar_pipeline.detectors import Detector, DetectorConfig, Picture, load_detector
from vqar_pipeline.errors import VqarError, first_line, some
from vqar_pipeline.files import file_digest
from vqar_pipeline.images import open_image
from vqar_pipeline.progress import log
from vqar_pipeline.workspace import Workspace

SHARD_SIZE = 256
# Images held in memory while others of their shape turn up, and pixels run at once.
WINDOW = 32
PIXELS_PER_BATCH = {"cpu": 1_000_000, "cuda": 8_000_000}

Job = tuple[str, Path | None]


def extract_features(
    workspace: Workspace, config: DetectorConfig, force: bool = False
) -> dict[str, Any]:
    files = _all_image_files(workspace)
    folder = feature_folder(workspace.features)
    # Other boxes call for new features, but a run trained on the old ones can still read them.
    boxes = {"boxes": file_digest(config.boxes)} if config.boxes else {}
    stamp = Stamp(settings=config.plain(), sources=config.identity(), inputs=boxes)
    old = folder.manifest()
    changes = differences(essentials(old), essentials(stamp)) if old else []
    require_force(folder.path, changes, force)

    jobs = list(files.items())
    if old and not changes:
        jobs = _remaining(FeatureStore(folder.path), files, force)
    if not jobs:
        log(f"{folder.path} is up to date.")
    elif not any(files.values()):
        raise VqarError(
            "The image files are no longer where they were at import. "
            "Run `vqar import-questions` again with --images."
        )
    else:
        detector = load_detector(config, files)
        summary = {"feature_size": detector.feature_size, "label_names": detector.label_names}
        stamp = stamp.with_(summary=summary)
        with folder.writing(stamp, start_over=bool(changes)):
            work = partial(_extract_shard, detector, stamp)
            folder.run(jobs, work, shard_size=SHARD_SIZE, title="Extracting", unit="images")

    unreadable = FeatureStore(folder.path).unreadable(files)
    for image_id, error in unreadable.items():
        log(f"Image {image_id} is left out: {error}")
    return {"images": len(files), "extracted": len(jobs), "unreadable": unreadable}


def _all_image_files(workspace: Workspace) -> dict[str, Path | None]:
    files: dict[str, Path | None] = {}
    for split in splits_with_images(workspace):
        for image_id, path in image_files(workspace, split).items():
            other = files.get(image_id)
            if path and other and path != other and file_digest(path) != file_digest(other):
                raise VqarError(
                    f"Image id {image_id} stands for two pictures, {other} and {path}. "
                    "Give each picture its own id across the splits."
                )
            files[image_id] = other or path
    return files


def _remaining(store: FeatureStore, files: dict[str, Path | None], force: bool) -> list[Job]:
    outdated = set(store.outdated(files))
    # An edited file is extracted again. Another file under the id may be another workspace's.
    usurped = [
        image_id
        for image_id in sorted(outdated)
        if store.sources[store.row(image_id)].path not in ("", str(files[image_id]))
    ]
    if usurped:
        require_force(store.path, [f"images {some(usurped)} came from other files"], force)
    return [job for job in files.items() if job[0] in outdated or job[0] not in store]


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
    for image_id, path in jobs:
        source = Source.of(path)
        try:
            if path is None:
                raise FileNotFoundError("there is no file for it")
            image = open_image(path)
            pixels = detector.prepare(image)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            done[image_id] = Extracted(image_id, source, None, first_line(error))
            advance(1)
        else:
            by_shape[pixels.shape].append((Picture(image_id, path, image.size), source, pixels))
    for (_, height, width), alike in by_shape.items():
        batch_size = max(PIXELS_PER_BATCH[detector.device.type] // (height * width), 1)
        for start in range(0, len(alike), batch_size):
            pictures, sources, stack = zip(*alike[start : start + batch_size], strict=True)
            ids = [picture.image_id for picture in pictures]
            found = detector.detect(torch.stack(stack), pictures)
            done |= {each.image_id: each for each in map(Extracted, ids, sources, found)}
            advance(len(ids))
    return [done[image_id] for image_id, _ in jobs]
