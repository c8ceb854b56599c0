"""A split's images: each one's file, its place in a feature store, and what tells it from others.

An id means something only within its split, since two splits may each have a 1.jpg.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.questions import image_files, image_folder, read_questions
from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.storage.sources import Source, changed
from vqar_pipeline.vision.image_names import ImageName
from vqar_pipeline.workspace import Workspace


class SplitImages:
    def __init__(self, workspace: Workspace, split: str) -> None:
        self.workspace, self.split = workspace, split
        self.folder = image_folder(workspace, split)
        column = read_questions(workspace, split, ["image_id"])["image_id"]
        self.ids: list[str] = column.unique().drop_null().to_pylist()

    @cached_property
    def files(self) -> dict[str, Path | None]:
        return image_files(self.workspace, self.split)

    def long_key(self, image_id: str) -> str:
        """Its key in a store where the bare id is another picture's."""
        return f"{self.folder}/{image_id}"

    def view(self, store: FeatureStore) -> FeatureStore:
        """The store, to be asked by this split's ids."""
        if store.imported:
            # Another split may show that the dump's 1 is not this split's test/1.jpg.
            rivals = ids_with_folders(self.workspace) if _with_folders(self.ids) else []
            return store.keyed(store.names.match([*self.ids, *rivals], self.files))
        long_keys = {image_id: self.long_key(image_id) for image_id in self.ids if self.folder}
        return store.keyed({image_id: key for image_id, key in long_keys.items() if key in store})

    def outdated(self, view: FeatureStore) -> list[str]:
        """The images whose features are not of the file that they name."""
        if view.imported or not self.folder:
            return []
        sources = {key: view.sources[view.row(key)] for key in self.files if key in view}
        held = {key: (source, path) for key, source in sources.items() if (path := self.files[key])}
        # An id with no file may have lost it, but not if the file that was extracted is there.
        others = [key for key in sources if key not in held and sources[key].is_there()]
        return changed(held) + others

    def digests(self, view: FeatureStore | None) -> dict[str, str | None]:
        """Of each picture's contents, where they are known. A store spares reading the files."""
        if view:
            rows = {image_id: view.row(image_id) for image_id in self.ids}
            if view.imported:
                return {image_id: f"dump {view.key(image_id)}" for image_id in rows}
            return {image_id: view.sources[row].digest or None for image_id, row in rows.items()}
        return self.file_digests

    @cached_property
    def file_digests(self) -> dict[str, str | None]:
        with ThreadPoolExecutor() as pool:
            sources = pool.map(Source.of, self.files.values() if self.ids else [])
            return {key: s.digest or None for key, s in zip(self.ids, sources, strict=True)}

    def fingerprint(self) -> str:
        return fingerprint(self.file_digests)

    def identified(self, table: pa.Table, view: FeatureStore | None) -> pa.Table:
        """The `image_id`, `question` and `digest` of some of the split's rows."""
        digests = map(self.digests(view).get, table["image_id"].to_pylist())
        column = pa.array(digests, pa.string())
        return table.select(["image_id", "question"]).append_column("digest", column)


def ids_with_folders(workspace: Workspace) -> list[str]:
    return [i for s in workspace.splits() for i in _with_folders(SplitImages(workspace, s).ids)]


def _with_folders(ids: list[str]) -> list[str]:
    return [image_id for image_id in ids if "/" in image_id or "\\" in image_id]


Image = tuple[str, str | None]  # its id, and its digest if that is known


def shared_images(known: pa.Table, asked: pa.Table) -> dict[Image, set[Image]]:
    """For each image of `asked` that is in `known` too, what it is there.

    Digests decide. Where either is unknown, names do, however they are spelt.
    """
    by_digest, ending_in, at = (defaultdict[object, set[Image]](set) for _ in range(3))
    for image in _images(known):
        key, unknown = _key(image), image[1] is None
        by_digest[image[1]].add(image)
        at[key, unknown].add(image)
        for start in range(len(key)):
            ending_in[key[start:], unknown].add(image)
    shared = {}
    for image in _images(asked):
        key, found = _key(image), set(by_digest.get(image[1], ()) if image[1] else ())
        for unknown in (True,) if image[1] else (True, False):
            tails = (at.get((key[start:], unknown), ()) for start in range(1, len(key)))
            found = found.union(ending_in.get((key, unknown), ()), *tails)
        if found:
            shared[image] = found
    return shared


def _images(table: pa.Table) -> list[Image]:
    distinct = table.group_by(["image_id", "digest"], use_threads=False).aggregate([])
    return [(row["image_id"], row["digest"]) for row in distinct.to_pylist() if row["image_id"]]


def _key(image: Image) -> tuple[str, ...]:
    name = ImageName.of(image[0])
    return name.key[-1:] if name.is_coco else name.key
