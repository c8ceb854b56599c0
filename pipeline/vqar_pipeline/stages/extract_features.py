"""`vqar extract-features`: regions for every image of every split."""

from functools import partial
from pathlib import Path
from typing import Any

from vqar_pipeline.artifacts.features import (
    FeatureStore,
    essentials,
    feature_folder,
)
from vqar_pipeline.artifacts.questions import image_files, splits_with_images
from vqar_pipeline.artifacts.stamp import Stamp, require_force
from vqar_pipeline.config import differences
from vqar_pipeline.detectors import DetectorConfig, load_detector
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.extraction import Job, extract
from vqar_pipeline.files import file_digest
from vqar_pipeline.progress import log
from vqar_pipeline.workers import Executor
from vqar_pipeline.workspace import Workspace


def extract_features(
    workspace: Workspace, config: DetectorConfig, force: bool = False, executor: Executor = "local"
) -> dict[str, Any]:
    files = _all_image_files(workspace)
    folder = feature_folder(workspace.features)
    # Other boxes call for new features, but a run trained on the old ones can still read them.
    boxes = {"boxes": file_digest(config.boxes)} if config.boxes else {}
    stamp = Stamp(settings=config.plain(), sources=config.identity(), inputs=boxes)
    old = folder.manifest()
    changes = differences(essentials(old), essentials(stamp)) if old else []
    require_force(folder.path, changes, force)

    jobs = list(files)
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
        work = [Job(image_id, image_id, files[image_id]) for image_id in jobs]
        extract(folder, stamp, partial(load_detector, config, files), work, bool(changes), executor)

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


def _remaining(store: FeatureStore, files: dict[str, Path | None], force: bool) -> list[str]:
    outdated = set(store.outdated(files))
    # An edited file is extracted again. Another file under the id may be another workspace's.
    usurped = [
        image_id
        for image_id in sorted(outdated)
        if store.sources[store.row(image_id)].path not in ("", str(files[image_id]))
    ]
    if usurped:
        require_force(store.path, [f"images {some(usurped)} came from other files"], force)
    return [image_id for image_id in files if image_id in outdated or image_id not in store]
