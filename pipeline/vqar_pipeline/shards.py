"""The shard runner that serves every long stage.

A folder of shards has a manifest, which says how they were made, and numbered files, each written
under a temporary name. Each shard lists the items it holds, so a stage resumes, or takes on new
items, by asking for whatever no shard holds yet.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vqar_pipeline.artifacts.stamp import Stamp, read_stamp, write_stamp
from vqar_pipeline.errors import VqarError
from vqar_pipeline.progress import log, progress
from vqar_pipeline.workers import ThisProcess, Work, Workers
from vqar_pipeline.writing import sole_writer

# The underscore makes Parquet readers pass over it when they are given the folder.
MANIFEST = "_manifest.json"


class ShardFolder:
    def __init__(self, path: Path, suffix: str) -> None:
        self.path, self.suffix = path, suffix
        self._planned_on = self.shards()

    def shards(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob("[0-9]" * 6 + self.suffix))

    def manifest(self) -> Stamp | None:
        if (self.path / MANIFEST).exists():
            return read_stamp(self.path / MANIFEST)
        if self.shards():
            raise VqarError(
                f"{self.path} has shards but no {MANIFEST}. Restore it, or use an empty folder."
            )
        return None

    def write_manifest(self, stamp: Stamp) -> None:
        write_stamp(self.path / MANIFEST, stamp)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """A stage looks at the folder unlocked, so that checks that it is current never clash."""
        with sole_writer(self.path, is_folder=True):
            if self.shards() != self._planned_on:
                raise VqarError(f"Another vqar process has just written {self.path}. Try again.")
            yield

    def begin(self, stamp: Stamp, start_over: bool) -> None:
        if start_over:
            for shard in self.shards():
                shard.unlink()
        self.write_manifest(stamp)

    def run(
        self,
        items: Sequence[Any],
        work: Work,
        workers: Workers | None = None,
        *,
        shard_size: int,
        title: str,
        unit: str,
    ) -> None:
        """Add shards that hold `items`. Use inside `claimed`, after `begin`."""
        first = max((int(shard.stem) for shard in self.shards()), default=-1) + 1
        shards = {
            self.path / f"{number:06d}{self.suffix}": items[start : start + shard_size]
            for number, start in enumerate(range(0, len(items), shard_size), first)
        }
        try:
            with progress(title, len(items), unit) as advance:
                (workers or ThisProcess()).write(work, shards, advance)
        except KeyboardInterrupt:
            log("Stopped. Finished shards are kept: run the same command to go on.")
            raise
