"""The shard runner that serves every long stage.

A folder of shards has a manifest, which says how they were made, and numbered files, each written
under a temporary name. Each shard lists the items it holds, so a stage resumes, or takes on new
items, by asking for whatever no shard holds yet.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.core.progress import log, progress
from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.drafts import DRAFT, adopt_draft, clear, complete_adoption
from vqar_pipeline.storage.stamp import Stamp, read_stamp, write_stamp
from vqar_pipeline.storage.workers import Work, Workers
from vqar_pipeline.storage.writing import write_lock

# The underscore makes Parquet readers pass over it when they are given the folder.
MANIFEST = "_manifest.json"


class ShardFolder:
    def __init__(self, path: Path, suffix: str) -> None:
        self.path, self.suffix = path, suffix
        self._pattern = "[0-9]" * 6 + suffix
        self.owned = (self._pattern, MANIFEST)
        complete_adoption(path, self.owned)
        self._planned_on = self.shards()

    def shards(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob(self._pattern))

    def manifest(self) -> Stamp | None:
        if (self.path / MANIFEST).exists():
            return read_stamp(self.path / MANIFEST)
        if self.shards():
            raise VqarError(
                f"{self.path} has shards but no {MANIFEST}. Restore it, or use an empty folder."
            )
        return None

    def fingerprint(self) -> str:
        """Of Parquet shards' contents."""
        return fingerprint([read_stamp(shard).fingerprint for shard in self.shards()])

    def write_manifest(self, stamp: Stamp) -> None:
        write_stamp(self.path / MANIFEST, stamp)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A stage looks at the folder unlocked, so that checks that it is current never clash."""
        with write_lock(self.path, is_folder=True):
            if self.shards() != self._planned_on:
                raise VqarError(f"Another vqar process has just written {self.path}. Try again.")
            yield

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
        """Add shards that hold `items`. Use inside `locked`, once there is a manifest."""
        first = max((int(shard.stem) for shard in self.shards()), default=-1) + 1
        shards = {
            self.path / f"{number:06d}{self.suffix}": items[start : start + shard_size]
            for number, start in enumerate(range(0, len(items), shard_size), first)
        }
        try:
            with progress(title, len(items), unit) as advance:
                (workers or Workers()).write(work, shards, advance)
        except KeyboardInterrupt:
            log("Stopped. Finished shards are kept: run the same command to go on.")
            raise


class Draft(ShardFolder):
    """Shards that take the place of a folder's own when `locked` ends without an error.

    An earlier draft is resumed if `fits` accepts its manifest.
    """

    def __init__(self, folder: ShardFolder, fits: Callable[[Stamp], bool]) -> None:
        self._folder, self._discarding = folder, False
        super().__init__(folder.path / DRAFT, folder.suffix)
        earlier = self.manifest()
        self._discarding = earlier is not None and not fits(earlier)

    def shards(self) -> list[Path]:
        return [] if self._discarding else super().shards()

    def manifest(self) -> Stamp | None:
        return None if self._discarding else super().manifest()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._folder.locked():
            if self._discarding:
                clear(self.path, self.owned)
                self._discarding, self._planned_on = False, []
            with super().locked():
                yield
            adopt_draft(self._folder.path, self.owned)
