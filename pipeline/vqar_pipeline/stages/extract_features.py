"""`vqar extract-features`: regions for every image of every split."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from vqar_pipeline.artifacts.features import FeatureStore, defining_settings, feature_folder
from vqar_pipeline.artifacts.images import SplitImages
from vqar_pipeline.artifacts.questions import splits_with_images
from vqar_pipeline.core.config import differences
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.pretrained import revision
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.stages.extraction import Job, extract
from vqar_pipeline.storage.shards import Draft
from vqar_pipeline.storage.sources import Source, changed
from vqar_pipeline.storage.stamp import Stamp, require_force
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.vision.detectors import DetectorConfig, load_detector
from vqar_pipeline.vision.edits import Picture
from vqar_pipeline.workspace import Workspace


def extract_features(
    workspace: Workspace,
    config: DetectorConfig,
    force: bool = False,
    executor: Executor = "local",
    only: str | None = None,
) -> dict[str, Any]:
    """`only` names one split whose images are wanted."""
    splits = [SplitImages(workspace, split) for split in splits_with_images(workspace)]
    folder = feature_folder(workspace.features)
    old = folder.manifest()
    stamp = _wanted(config, old, force)
    if changes := _changes(old, stamp) if old else []:
        require_force(folder.path, changes, force)
        stamp = _wanted(config, None, force)
        folder = Draft(folder, lambda earlier: not _changes(earlier, stamp))
    if earlier := folder.manifest():
        stamp = _extending(earlier, stamp)

    store = FeatureStore(folder.path) if earlier else None
    files = _files_by_key(splits, store)
    if only:
        own = SplitImages(workspace, only)
        long_keys = {own.long_key(image_id): image_id for image_id in own.ids}
        files = {k: files[k] for k in (k if k in files else i for k, i in long_keys.items())}
    keys = _remaining(store, files, force) if store else list(files)
    if not (keys or changes):
        log(f"{folder.path} is up to date.")
    elif not any(files.values()):
        raise VqarError(
            "The image files are no longer where they were at import. "
            "Run `vqar import-questions` again with --images."
        )
    else:
        load = partial(load_detector, config.at(stamp.sources.get("revision")), files)
        extract(folder, stamp, load, [Job(key, Picture(files[key])) for key in keys], executor)

    unreadable = FeatureStore(workspace.features).unreadable(files)
    for image_id, error in unreadable.items():
        log(f"Image {image_id} is left out: {error}")
    extracted = len(set(keys) - unreadable.keys())
    return {"images": len(files), "extracted": extracted, "unreadable": unreadable}


def _wanted(config: DetectorConfig, old: Stamp | None, force: bool) -> Stamp:
    sources = config.identity()
    same = old is not None and old.sources.get("detector") == sources["detector"]
    recorded = old.sources.get("revision") if old and same else None
    if config.is_on_the_hub() and (commit := revision(config.detector, recorded, force)):
        sources["revision"] = commit
    # These call for new features, but a run trained on the old ones can still read them.
    inputs = {"boxes": file_digest(config.boxes)} if config.boxes else {}
    inputs |= {} if config.precision == "auto" else {"precision": config.precision}
    return Stamp(settings=config.plain(), sources=sources, inputs=inputs)


def _changes(old: Stamp, new: Stamp) -> list[str]:
    changes = differences(defining_settings(old), defining_settings(_extending(old, new)))
    if old.sources.get("revision", new.sources.get("revision")) != new.sources.get("revision"):
        changes.append(f"revision was {old.sources['revision']}, now {new.sources.get('revision')}")
    used = old.summary.get("precision", old.settings.get("precision", "float32"))
    if new.settings["precision"] not in ("auto", used):
        changes.append(f"precision was {used}, now {new.settings['precision']}")
    return changes


def _extending(old: Stamp, new: Stamp) -> Stamp:
    """More shards of the same store, which keep its fingerprints as they are."""

    sources, inputs = dict(new.sources), dict(new.inputs)
    for key, ours, theirs in (
        ("revision", sources, old.sources),
        ("precision", inputs, old.inputs),
    ):
        ours.pop(key, None)
        ours |= {key: theirs[key]} if key in theirs else {}
    return new.with_(sources=sources, inputs=inputs)


def _files_by_key(splits: list[SplitImages], store: FeatureStore | None) -> dict[str, Path | None]:
    """An image's key is its id, unless another picture has that. Then it is its long key."""
    files: dict[str, Path | None] = {}
    claims = defaultdict[str, dict[str, Path | None]](dict)
    for images in splits:
        for image_id, path in images.files.items():
            if store and images.long_key(image_id) in store:
                files[images.long_key(image_id)] = path
            else:
                claims[image_id][images.long_key(image_id)] = path
    for image_id, paths in claims.items():
        held = store.sources[store.row(image_id)] if store and image_id in store else None
        owner = _owner([path for path in paths.values() if path], held)
        for long_key, path in paths.items():
            same = path == owner or (
                path and owner and Source.of(path).digest == Source.of(owner).digest
            )
            if same:
                files[image_id] = owner
            else:
                files[long_key] = path
    return files


def _owner(paths: list[Path], held: Source | None) -> Path | None:
    """Which of the files that go by one id keeps it."""
    if held and not paths and held.is_there():  # it is that of a file which no split names
        return Path(held.path)
    if held and len(paths) > 1:
        if Path(held.path) in paths:
            return Path(held.path)
        return max(paths, key=lambda path: Source.of(path).digest == held.digest)
    return next(iter(paths), None)


def _remaining(store: FeatureStore, files: dict[str, Path | None], force: bool) -> list[str]:
    held = {key: path for key, path in files.items() if path and key in store}
    sources = {key: store.sources[store.row(key)] for key in held}
    outdated = set(changed({key: (sources[key], path) for key, path in held.items()}))
    # An edited file is extracted again. Another file under the id may be another workspace's.
    if foreign := [
        key for key in sorted(outdated) if sources[key].path not in ("", str(held[key]))
    ]:
        require_force(store.path, [f"images {abridged(foreign)} came from other files"], force)
    return [key for key in files if key in outdated or key not in store]
