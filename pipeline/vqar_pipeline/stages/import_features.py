"""`vqar import-features`: a published feature dump, streamed into the store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vqar_pipeline.artifacts.features import Extracted, FeatureStore, feature_folder, write_shard
from vqar_pipeline.core.config import Config, UserPath, differences
from vqar_pipeline.core.files import fingerprint, read_names
from vqar_pipeline.core.progress import log, progress
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.readers import dumps
from vqar_pipeline.storage.shards import Draft
from vqar_pipeline.storage.sources import Source
from vqar_pipeline.storage.stamp import Stamp, require_force
from vqar_pipeline.storage.workers import Advance
from vqar_pipeline.workspace import Workspace

SHARD_SIZE = 256


class DumpConfig(Config):
    path: UserPath
    # Class names, one to a line. By default, an objects_vocab.txt beside the dump.
    labels: UserPath | None = None
    # What to call its detector. Runs refuse features of another name.
    detector: str | None = None


class Found(NamedTuple):
    entry: dumps.Entry
    error: str
    shape: tuple[str, int] = ("", 0)  # the layout and the feature size
    digest: str = ""
    labels: tuple[int, int] = (0, 0)  # the lowest and highest


def import_features(
    workspace: Workspace, config: DumpConfig, force: bool = False
) -> dict[str, Any]:
    rows = _scan(config.path)
    shapes = Counter(row.shape for row in rows if not row.error)
    if not shapes:
        first = f" {rows[0].entry.place()}: {rows[0].error}." if rows else ""
        raise VqarError(f"{config.path} holds no features in a known layout.{first}")
    layout, feature_size = shape = shapes.most_common(1)[0][0]
    images, repeats = _one_to_an_image(rows, shape)
    names = _label_names(config, layout, list(images.values()))

    detector = config.detector or f"imported {layout}"
    identity = {"detector": detector, "feature_size": str(feature_size)}
    stamp = Stamp(
        settings={"detector": detector},
        sources=identity | {"labels": fingerprint(names)},
        summary={"feature_size": feature_size, "label_names": names, "imported": True},
    )
    folder = feature_folder(workspace.features)
    old = folder.manifest()
    changes = differences(old.sources, stamp.sources) if old else []
    require_force(folder.path, changes, force)
    jobs = list(images.values())
    if changes:
        folder = Draft(folder, lambda earlier: earlier.sources == stamp.sources)
    if folder.manifest():
        jobs = _remaining(FeatureStore(folder.path), jobs, force)
    if jobs or changes:
        with folder.locked():
            folder.write_manifest(stamp)
            work = partial(_import_shard, stamp)
            folder.run(jobs, work, shard_size=SHARD_SIZE, title="Importing", unit="images")
    unreadable = FeatureStore(workspace.features).unreadable(images)
    for image_id, error in unreadable.items():
        log(f"Image {image_id} is left out: {error}")
    counts = {"images": len(images), "imported": sum(not job.error for job in jobs)}
    return counts | {"repeats": repeats, "unreadable": unreadable}


def _scan(path: Path) -> list[Found]:
    files, rows = dumps.dump_files(path), []
    with progress("Checking", sum(file.stat().st_size for file in files), "bytes") as advance:
        scans = (dumps.scan(file, path, advance) for file in files)
        for entry, parsed in chain.from_iterable(scans):
            if isinstance(parsed, str):
                rows.append(Found(entry, parsed))
            else:
                regions = parsed.regions
                shape = (parsed.layout, regions.features.shape[1])
                labels = (int(regions.labels.min()), int(regions.labels.max()))
                rows.append(Found(entry, "", shape, parsed.digest, labels))
    return rows


def _one_to_an_image(rows: list[Found], shape: tuple[str, int]) -> tuple[dict[str, Found], int]:
    """Released files hold cut and repeated rows. An image's first whole row counts."""
    images: dict[str, Found] = {}
    for row in rows:
        if not row.error and row.shape != shape:
            row = Found(
                row.entry, f"it has {row.shape[1]} features, unlike the {shape[1]} of others"
            )
        kept = images.get(row.entry.image_id)
        if kept is None or (kept.error and not row.error):
            images[row.entry.image_id] = row
    return images, len(rows) - len(images)


def _label_names(config: DumpConfig, layout: str, rows: list[Found]) -> list[str]:
    if layout != dumps.LAYOUTS[10]:
        if config.labels:
            raise VqarError(f"The {layout} layout has no labels to name. Leave out --labels.")
        return []
    usual = (config.path if config.path.is_dir() else config.path.parent) / "objects_vocab.txt"
    if not config.labels and not usual.is_file():
        raise VqarError(f"The rows have object ids. Give their {usual.name} with --labels.")
    names = read_names(config.labels or usual)
    for row in rows:
        if not 0 <= row.labels[0] <= row.labels[1] < len(names):
            raise VqarError(
                f"{row.entry.place()} has object ids from {row.labels[0]} to {row.labels[1]}, but "
                f"{config.labels or usual} names {len(names):,} classes. Give the dump's own list."
            )
    return names


def _remaining(store: FeatureStore, rows: list[Found], force: bool) -> list[Found]:
    names = (row.entry.image_id for row in rows)
    held = {name: store.sources[store.row(name)].digest for name in names if name in store}
    new = (row for row in rows if row.digest or row.entry.image_id not in held)
    jobs = [row for row in new if row.digest != held.get(row.entry.image_id)]
    if clashing := [row.entry.image_id for row in jobs if held.get(row.entry.image_id)]:
        require_force(store.path, [f"images {abridged(clashing)} had other features"], force)
    return jobs


def _import_shard(
    stamp: Stamp, _model: None, rows: Sequence[Found], path: Path, advance: Advance
) -> None:
    images = []
    for entry, error, _, digest, _ in rows:
        source = Source(str(entry.path), 0, 0, digest)
        if error:
            images.append(Extracted(entry.image_id, source, None, f"{entry.place()}: {error}"))
        else:
            regions = dumps.load(entry).regions
            halved = replace(regions, features=regions.features.astype(np.float16))
            images.append(Extracted(entry.image_id, source, halved))
        advance(1)
    write_shard(path, images, stamp)
