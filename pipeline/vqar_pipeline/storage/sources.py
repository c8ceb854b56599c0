"""The file that an image's regions came from, and whether it is still the same."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vqar_pipeline.core.files import file_digest, fingerprint
from vqar_pipeline.core.pretrained import cache_folder


class Source(NamedTuple):
    path: str
    size: int
    modified: int
    digest: str

    @classmethod
    def of(cls, path: Path | None) -> "Source":
        """Blank where there is no file, or none that can be opened."""
        if path is None or not os.access(path, os.R_OK):
            return cls("", 0, 0, "")
        return cls(*_place(path), file_digest(path))

    def is_there(self) -> bool:
        return os.access(self.path, os.R_OK)


def _place(path: Path) -> tuple[str, int, int]:
    stat = path.stat()
    return str(path), stat.st_size, stat.st_mtime_ns


def changed(images: Mapping[str, tuple[Source, Path]]) -> list[str]:
    """A file that has gone leaves its features as good as they were."""
    places = {key: _place(path) for key, (_, path) in images.items() if os.access(path, os.R_OK)}
    moved = {
        k: (place, images[k][0].digest) for k, place in places.items() if place != images[k][0][:3]
    }
    # Moved or copied files are told by their contents. A marker spares later commands that reading.
    marker = cache_folder() / "moved-images" / fingerprint(moved)
    if not moved or os.path.exists(marker):  # noqa: PTH110, since Path raises on a closed folder
        return []
    different = [key for key, (_, digest) in moved.items() if file_digest(images[key][1]) != digest]
    if not different:
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    return different
