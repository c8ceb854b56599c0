"""The shard runner that serves every long stage.

A folder of shards has a manifest, which says how they were made, and numbered files, each written
under a temporary name. Each shard lists the items it holds, so a stage resumes, or takes on new
items, by asking for whatever no shard holds yet.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from vqar_pipeline.artifacts.stamp import Stamp, read_stamp, write_stamp
from vqar_pipeline.errors import VqarError
from vqar_pipeline.files import atomic, sole_writer
from vqar_pipeline.progress import progress

Item = TypeVar("Item")

# The underscore makes Parquet readers pass over it when they are given the folder.
MANIFEST = "_manifest.json"


@dataclass(frozen=True)
class ShardFolder:
    path: Path
    suffix: str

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
    def writing(self, stamp: Stamp, start_over: bool) -> Iterator[None]:
        with sole_writer(self.path):
            if start_over:
                for shard in self.shards():
                    shard.unlink()
            self.write_manifest(stamp)
            yield

    def run(
        self,
        items: Sequence[Item],
        work: Callable[[Sequence[Item], Path, Callable[[int], None]], None],
        *,
        shard_size: int,
        title: str,
        unit: str,
    ) -> None:
        """Call `work(items, path, advance)` once for each new shard. Use inside `writing`."""
        first = max((int(shard.stem) for shard in self.shards()), default=-1) + 1
        with progress(title, len(items), unit) as advance:
            for number, start in enumerate(range(0, len(items), shard_size), first):
                with atomic(self.path / f"{number:06d}{self.suffix}") as partial:
                    work(items[start : start + shard_size], partial, advance)
