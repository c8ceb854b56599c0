"""Read a workspace from Python. Nothing here imports torch."""

from functools import cached_property
from pathlib import Path

import pyarrow as pa

from vqar_pipeline.artifacts.features import FeatureStore, Regions
from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.stamp import read_table
from vqar_pipeline.artifacts.translations import read_translations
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

    def translations(self, split: str = "train") -> pa.Table:
        Freshness(self.workspace).require([f"translations/{split}"])
        return read_translations(self.workspace, split)

    def rephrasings(self, split: str = "train") -> pa.Table:
        return self._table("rephrase", split)

    def rejects(self, split: str = "train") -> pa.Table:
        Freshness(self.workspace).require([f"rephrase/{split}"])
        return read_table(self.workspace.rejects(split))

    def similar(self, split: str = "train") -> pa.Table:
        return self._table("similar", split)

    def overlap(self, split: str = "train") -> pa.Table:
        return self._table("overlap", split)

    def regions(self, image_id: str | int) -> Regions:
        return self._store.regions(str(image_id))

    @property
    def label_names(self) -> list[str]:
        return self._store.label_names

    @cached_property
    def _store(self) -> FeatureStore:
        return FeatureStore(self.workspace.features)

    def _table(self, kind: str, split: str) -> pa.Table:
        Freshness(self.workspace).require([f"{kind}/{split}"])
        return read_table(getattr(self.workspace, kind)(split))
