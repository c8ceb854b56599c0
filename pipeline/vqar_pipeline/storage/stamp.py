"""The record that every artifact carries of how it was made, and Parquet files that hold one."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from vqar_pipeline.core.config import differences
from vqar_pipeline.core.pretrained import revision
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged, first_line
from vqar_pipeline.storage.writing import atomic, write_json

FORMAT = 1


class Stamp(BaseModel):
    format: int = FORMAT
    settings: dict[str, Any] = {}
    # Workspace artifacts that this one was made from, as `kind/split`, with their fingerprints.
    inputs: dict[str, str] = {}
    # What it was made from outside the workspace (files, models), by role, with their identities.
    sources: dict[str, str] = {}
    # The commit of each hub model that it used, by name. A store has its detector's in `sources`.
    revisions: dict[str, str] = {}
    # Of the contents. Empty while the artifact is unfinished.
    fingerprint: str = ""
    summary: dict[str, Any] = {}

    def with_(self, **changes: Any) -> "Stamp":
        return self.model_copy(update=changes)

    def is_made_like(self, other: "Stamp") -> bool:
        """`other` may name the revisions of more models."""
        same_models = self.revisions.items() <= other.revisions.items()
        return (self.settings, self.sources) == (other.settings, other.sources) and same_models


@contextmanager
def reading(path: Path, *kinds: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (OSError, ValueError, KeyError, TypeError, *kinds)
    caught += (RecursionError, pa.ArrowException)
    try:
        yield
    except caught as error:
        raise VqarError(
            f"{path} is damaged or was not written by vqar ({first_line(error)}). "
            "Move it away and run the command that makes it again."
        ) from error


def read_stamp(path: Path) -> Stamp:
    with reading(path):
        is_table = path.suffix == ".parquet"
        return parse_stamp(
            path, pq.read_schema(path).metadata[b"vqar"] if is_table else path.read_bytes()
        )


def parse_stamp(path: Path, text: str | bytes) -> Stamp:
    values = json.loads(text)
    if values["format"] > FORMAT:
        raise VqarError(f"{path} was written by a newer vqar. Upgrade vqar to read it.")
    return Stamp.model_validate(values)


def write_stamp(path: Path, stamp: Stamp) -> None:
    write_json(path, stamp.model_dump())


def read_table(path: Path, columns: list[str] | None = None) -> pa.Table:
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        parse_stamp(path, file.schema_arrow.metadata[b"vqar"])
        return file.read(columns)


def write_table(path: Path, table: pa.Table, stamp: Stamp) -> Stamp:
    """Write the table, and return its stamp with the fingerprint filled in."""
    table = table.replace_schema_metadata().combine_chunks()
    digest = hashlib.sha256()
    for batch in table.to_batches():
        digest.update(batch.serialize())
    stamp = stamp.with_(fingerprint=digest.hexdigest()[:16])
    with atomic(path) as partial:
        stamped = table.replace_schema_metadata({"vqar": stamp.model_dump_json()})
        pq.write_table(
            stamped, partial, compression="zstd", row_group_size=65_536, write_page_checksum=True
        )
    return stamp


def require_force(
    path: Path, changes: list[str], force: bool, advice: str = "Add --force to replace it."
) -> None:
    """Finished work gives way to other settings only when the user says so."""
    if changes and not force:
        raise VqarError(
            f"{path} was made differently: {abridged(changes, separator='; ')}. {advice}"
        )


def with_revision(stamp: Stamp, path: Path, model: str, force: bool) -> Stamp:
    """With the revision of `model` that the table at `path` is to be made with."""
    recorded = read_stamp(path).revisions.get(model) if path.exists() else None
    commit = revision(model, recorded, force)
    return stamp.with_(revisions=stamp.revisions | ({model: commit} if commit else {}))


def current_stamp(path: Path, wanted: Stamp, force: bool) -> Stamp | None:
    """The table's stamp if it is what `wanted` describes; None if it is to be written."""
    if not path.exists():
        return None
    old = read_stamp(path)
    if old.inputs != wanted.inputs and old.inputs.keys() == wanted.inputs.keys():
        log(f"{path} is stale: its inputs have changed.")
        return None
    # A setting that did not exist then is no choice of the user's that would be overruled.
    chosen = {key: value for key, value in wanted.settings.items() if key in old.settings}
    require_force(path, differences(old.settings, chosen), force)
    if old.inputs != wanted.inputs or not old.is_made_like(wanted):
        return None
    log(f"{path} is up to date.")
    return old
