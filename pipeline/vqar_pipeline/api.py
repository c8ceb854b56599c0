"""Read a workspace from Python. Nothing here imports torch."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from vqar_pipeline.artifacts.paraphrases import paraphrase_folder, read_paraphrases
from vqar_pipeline.artifacts.rephrasings import with_kinds
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.artifacts.translations import read_translations
from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.stamp import read_table
from vqar_pipeline.vision.regions import Regions
from vqar_pipeline.workspace import Workspace


class Artifacts:
    """Tables are pyarrow's. A missing or stale artifact raises `VqarError`."""

    def __init__(
        self, workspace: Path | str = "workspace", features: Path | str | None = None
    ) -> None:
        self.workspace = Workspace(workspace, features)

    def splits(self) -> list[str]:
        return self.workspace.splits()

    def questions(self, split: str = "train") -> pa.Table:
        return self._table("questions", split)

    def paraphrases(self, split: str = "train") -> pa.Table:
        Split(self.workspace, split).require("paraphrases")
        return read_paraphrases(paraphrase_folder(self.workspace, split))

    def translations(self, split: str = "train") -> pa.Table:
        Split(self.workspace, split).require("translations")
        return read_translations(self.workspace, split)

    def rephrasings(self, split: str = "train") -> pa.Table:
        return with_kinds(self._table("rephrase", split))

    def rejects(self, split: str = "train") -> pa.Table:
        Split(self.workspace, split).require("rephrase")
        return read_table(self.workspace.rejects(split))

    def similar(self, split: str = "train") -> pa.Table:
        return self._table("similar", split)

    def overlap(self, split: str = "train") -> pa.Table:
        return self._table("overlap", split)

    def edits(self, split: str = "train") -> pa.Table:
        return self._table("edits", split)

    def regions(self, image_id: str | int, split: str | None = None) -> Regions:
        """`split` is needed only where two splits give one id to different pictures."""
        image_id, opened = str(image_id), self._opened
        splits = [split] if split else self._splits_by_image.get(image_id, [])
        views = {view.key(image_id): view for view in (opened.other(s).store for s in splits)}
        if len(views) > 1:
            raise VqarError(
                f"Image {image_id} is a different picture in {' and '.join(splits)}. Give `split`."
            )
        store = opened.whole_store
        keys = store.names.match([image_id]) if store.imported and not views else {}
        return next(iter(views.values()), store.keyed(keys)).regions(image_id)

    @property
    def label_names(self) -> list[str]:
        return self._opened.whole_store.label_names

    @cached_property
    def _opened(self) -> Split:
        return Split(self.workspace, "train")

    @cached_property
    def _splits_by_image(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for split in self.splits():
            for image_id in self._opened.other(split).images.ids:
                found[image_id].append(split)
        return found

    def _table(self, kind: str, split: str) -> pa.Table:
        Split(self.workspace, split).require(kind)
        return read_table(getattr(self.workspace, kind)(split))
