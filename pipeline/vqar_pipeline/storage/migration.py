"""What files from earlier releases lack. Users' files are never rewritten to supply it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vqar_pipeline.core.files import fingerprint, read_json
from vqar_pipeline.core.pretrained import cache_folder
from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.writing import write_json


def first_checksums(path: Path, compute: Callable[[], list[int]]) -> list[int]:
    """0.1.0 wrote no checksums. A file's are those that it has when it is first opened."""
    place = (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns)
    kept = cache_folder() / "checksums" / fingerprint(place)
    with suppress(VqarError, OSError):
        return read_json(kept)
    checksums = compute()
    with suppress(VqarError, OSError):
        write_json(kept, checksums)
    return checksums
