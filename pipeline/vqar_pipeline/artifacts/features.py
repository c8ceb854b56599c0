"""`features/*.h5`: the regions of each image.

A shard's datasets have one row for each image, padded to the shard's most regions. An image that
could not be read has no regions and an `error`. Where two shards hold an image, the later counts.
"""

import io
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.errors import MissingError, abridged
from vqar_pipeline.storage.migration import first_checksums
from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.sources import Source
from vqar_pipeline.storage.stamp import Stamp, parse_stamp, reading
from vqar_pipeline.vision.image_names import NameIndex
from vqar_pipeline.vision.regions import Regions

PER_REGION = {
    "features": np.float16,
    "boxes": np.float32,
    "labels": np.int32,
    "scores": np.float32,
    "background": np.float32,
}
CHECKED = -1


class Extracted(NamedTuple):
    image_id: str
    source: Source
    regions: Regions | None
    error: str = ""


def feature_folder(path: Path) -> ShardFolder:
    return ShardFolder(path, ".h5")


def defining_settings(stamp: Stamp) -> dict[str, Any]:
    """What every shard of a store must have been made with."""
    return stamp.sources | stamp.inputs | {"regions": stamp.settings.get("regions")}


def write_shard(path: Path, images: Sequence[Extracted], stamp: Stamp) -> None:
    found = {row: image.regions for row, image in enumerate(images) if image.regions}
    counts = [len(image.regions.boxes) if image.regions else 0 for image in images]
    tails = {"features": (stamp.summary["feature_size"],), "boxes": (4,)}
    text = h5py.string_dtype()
    # In memory, since HDF5 does not recover from a failed write. 1.10 checksums its own records.
    with h5py.File(content := io.BytesIO(), "w", libver=("v110", "v110")) as file:

        def add(name: str, values: Any, dtype: Any = None) -> None:
            array = np.asarray(values, dtype)
            file.create_dataset(name, data=array, fletcher32=dtype is not text and array.size > 0)

        file.attrs["vqar"] = stamp.model_dump_json()
        add("image_id", [image.image_id for image in images], text)
        add("error", [image.error for image in images], text)
        add("image_size", [i.regions.image_size if i.regions else (0, 0) for i in images])
        add("region_count", counts)
        columns = zip(*(image.source for image in images), strict=True)
        for name, values in zip(Source._fields, columns, strict=True):
            add(f"source/{name}", values, text if isinstance(values[0], str) else "i8")
        for name, dtype in PER_REGION.items():
            array = np.zeros((len(images), max(counts), *tails.get(name, ())), dtype)
            for row, regions in found.items():
                array[row, : counts[row]] = getattr(regions, name)
            if name == "features":
                file[name] = array  # contiguous and unfiltered, which `read_features` relies on
                add("checksum", _checksums(array, counts))
            else:
                add(name, array)
    path.write_bytes(content.getbuffer())


class FeatureStore:
    """Reads a store. Features stay on disk and no file stays open, so forking is safe."""

    def __init__(self, path: Path) -> None:
        folder = feature_folder(path)
        stamp = folder.manifest()
        if stamp is None:
            raise MissingError(
                f"{path} has no features. Run `vqar extract-features` or `import-features`."
            )
        self.path = path
        self.stamp = stamp
        self.feature_size: int = stamp.summary["feature_size"]
        self.label_names: list[str] = stamp.summary["label_names"]
        self.imported: bool = stamp.summary.get("imported", False)
        self._keys: Mapping[str, str] = {}
        self._shards = folder.shards()
        self._places: list[tuple[Path, int]] = []
        self.sources: list[Source] = []
        self.errors: list[str] = []
        ids: list[str] = []
        counts: list[int] = []
        checksums: list[int] = []
        for shard in self._shards:
            with _opened(shard) as file:
                parse_stamp(shard, file.attrs["vqar"])
                features = file["features"]
                if "checksum" in file:
                    checksums += _values(file["checksum"])
                else:
                    checksums += first_checksums(
                        shard, partial(_checksums, features, file["region_count"])
                    )
                start, stride = features.id.get_offset() or 0, features.nbytes // len(features)
                self._places += [(shard, start + row * stride) for row in range(len(features))]
                columns = (_values(file[f"source/{name}"]) for name in Source._fields)
                self.sources += map(Source._make, zip(*columns, strict=True))
                self.errors += _values(file["error"])
                ids += _values(file["image_id"])
                counts += _values(file["region_count"])
        self._row_of = {image_id: row for row, image_id in enumerate(ids)}
        self.region_counts = np.array(counts, np.int64)
        # Each image is checked when it is first read.
        self.unchecked = np.array(checksums, np.int64)
        self.max_regions = max(counts, default=0)

    @property
    def identity(self) -> dict[str, str]:
        """What a model trained on these features needs any other store to share."""
        return self.stamp.sources

    @property
    def image_ids(self) -> list[str]:
        return list(self._row_of)

    def __contains__(self, image_id: str) -> bool:
        return self.key(image_id) in self._row_of

    def key(self, image_id: str) -> str:
        return self._keys.get(image_id, image_id)

    def keyed(self, keys: Mapping[str, str]) -> "FeatureStore":
        """The same store, in which these ids stand for these keys."""
        view = copy(self)
        view._keys = keys
        return view

    @cached_property
    def names(self) -> NameIndex:
        """For a dump, which names its images in its own way."""
        return NameIndex(
            self._row_of, "Name images by their folder too, in the dump and the split."
        )

    def row(self, image_id: str) -> int:
        if image_id not in self:
            raise MissingError(f"{self.path} has no image {image_id}. {self._remedy}")
        return self._row_of[self.key(image_id)]

    def rows(self, image_ids: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(cache(self.row), image_ids), np.int64)

    def counts_of(self, image_ids: Iterable[str]) -> np.ndarray:
        """How many regions each image has: none if it was unreadable."""
        return self.region_counts[self.rows(image_ids)]

    @property
    def _remedy(self) -> str:
        if self.imported:
            return "Run `vqar import-features` on the dump that holds them."
        return "Run `vqar extract-features`; their split must have been imported with --images."

    def unreadable(self, image_ids: Iterable[str]) -> dict[str, str]:
        """The images that have no regions, each with the reason."""
        errors = {image_id: self.errors[self.row(image_id)] for image_id in image_ids}
        return {image_id: error for image_id, error in errors.items() if error}

    def fingerprint(self, image_ids: Sequence[str]) -> str:
        """Covers these images alone, so adding others to the store makes nothing stale."""
        if missing := [image_id for image_id in image_ids if image_id not in self]:
            raise MissingError(
                f"{self.path} lacks {len(missing):,} of the split's {len(image_ids):,} images "
                f"({abridged(missing)}). {self._remedy}"
            )
        digests = [self.sources[row].digest for row in self.rows(image_ids)]
        return fingerprint([defining_settings(self.stamp), digests])

    def read_features(self, rows: np.ndarray) -> np.ndarray:
        """(rows, max regions, feature size) in float16, zero past each image's regions."""
        features = np.zeros((len(rows), self.max_regions, self.feature_size), np.float16)
        for target, row in zip(features, rows, strict=True):
            shard, offset = self._places[row]
            wanted = target[: self.region_counts[row]]
            with reading(shard), shard.open("rb", buffering=0) as file:
                file.seek(offset)
                if file.readinto(wanted) != wanted.nbytes:
                    raise ValueError("it is cut short")
                checksum = self.unchecked[row]
                if checksum != CHECKED and checksum != zlib.crc32(wanted.data):
                    raise ValueError("an image's features fail their checksum")
                self.unchecked[row] = CHECKED
        return features

    def regions(self, image_id: str) -> Regions:
        row = self.row(image_id)
        width, height = self.image_sizes[row].tolist()
        arrays = [array[row] for array in (self.boxes, self.labels, self.scores, self.background)]
        arrays.insert(0, self.read_features(np.array([row]))[0])
        return Regions((width, height), *(array[: self.region_counts[row]] for array in arrays))

    @cached_property
    def present(self) -> np.ndarray:
        """(images, max regions): False on padding."""
        return np.arange(self.max_regions) < self.region_counts[:, None]

    @cached_property
    def image_sizes(self) -> np.ndarray:
        return np.concatenate(self._read_all("image_size"))

    boxes = cached_property(lambda self: self._per_region("boxes"))
    labels = cached_property(lambda self: self._per_region("labels"))
    scores = cached_property(lambda self: self._per_region("scores"))
    background = cached_property(lambda self: self._per_region("background"))

    def _per_region(self, name: str) -> np.ndarray:
        padded = []
        for part in self._read_all(name):
            widths = [(0, 0)] * part.ndim
            widths[1] = (0, self.max_regions - part.shape[1])
            padded.append(np.pad(part, widths))
        return np.concatenate(padded)

    def _read_all(self, name: str) -> list[np.ndarray]:
        parts = []
        for shard in self._shards:
            with _opened(shard) as file:
                parts.append(file[name][()])
        return parts


@contextmanager
def _opened(shard: Path) -> Iterator[h5py.File]:
    with reading(shard, RuntimeError), h5py.File(shard) as file:
        yield file


def _checksums(features: Any, counts: Iterable[int]) -> list[int]:
    return [zlib.crc32(features[row, :count].data) for row, count in enumerate(counts)]


def _values(dataset: h5py.Dataset) -> list:
    return (dataset.asstr() if dataset.dtype.kind == "O" else dataset)[()].tolist()
