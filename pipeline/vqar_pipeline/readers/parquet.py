"""The rows of Parquet files, a few at a time, with their pictures taken out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vqar_pipeline.core import limits
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.readers.embedded import Pictures

BYTES_AT_ONCE, MOST_ROWS_AT_ONCE = 2**24, 2**16
BASE64 = r"^(data:image/[^,]*,)?[A-Za-z0-9+/]{40}"


def parquet_rows(
    source: Path, shards: Sequence[Path], pictures: Pictures
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its place. The limits hold for the shards together."""
    footers = []
    for path in shards:
        with _reading(path):
            footers.append(pq.read_metadata(path))
    _check_size(source, footers)
    for path, footer in zip(shards, footers, strict=True):
        place, number = f"{path.name}, entry" if path != source else "entry", 0
        size = sum(chunk.total_uncompressed_size for chunk in _chunks(footer))
        # A few large pictures that repeat are small in the file, and large once they are read.
        most = 64 if any(map(_is_binary, footer.schema)) else MOST_ROWS_AT_ONCE
        count = max(min(BYTES_AT_ONCE * footer.num_rows // max(size, 1), most), 1)
        with _reading(path), pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(count, use_threads=False):
                columns = [_values(column, pictures) for column in batch.columns]
                for values in zip(*columns, strict=True):
                    number += 1
                    yield f"{place} {number}", dict(zip(batch.column_names, values, strict=True))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, pa.ArrowException) as error:
        raise VqarError(f"{path} is not valid Parquet: {first_line(error)}.") from error


def _values(column: pa.Array, pictures: Pictures) -> list[Any]:
    # Widened directly, a float32's 0.1 would become 0.10000000149.
    if column.type == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())
    if column.type == pa.list_(pa.float32()):
        column = column.cast(pa.list_(pa.string())).cast(pa.list_(pa.float64()))
    values = column.to_pylist(maps_as_pydicts="strict")
    return list(map(pictures.out_of_value, values)) if _may_hold_pictures(column) else values


def _may_hold_pictures(column: pa.Array) -> bool:
    if isinstance(column, pa.StructArray):
        return any(map(_may_hold_pictures, column.flatten()))
    if isinstance(column, pa.ListArray | pa.LargeListArray):
        return _may_hold_pictures(column.values)
    if isinstance(column, pa.StringArray | pa.LargeStringArray):
        return bool(pc.any(pc.match_substring_regex(column, BASE64)).as_py())
    return isinstance(column, pa.BinaryArray | pa.LargeBinaryArray)


def _chunks(footer: Any) -> Iterator[Any]:
    groups = map(footer.row_group, range(footer.num_row_groups))
    return (group.column(number) for group in groups for number in range(footer.num_columns))


def _is_binary(leaf: Any) -> bool:
    return leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"


def _check_size(source: Path, footers: Sequence[Any]) -> None:
    if (rows := sum(footer.num_rows for footer in footers)) > limits.ROWS:
        raise VqarError(f"{source} has {rows:,} rows, past the limit of {limits.ROWS:,}.")
    sizes = (
        chunk.total_uncompressed_size
        for footer in footers
        for binary in [{leaf.path for leaf in footer.schema if _is_binary(leaf)}]
        for chunk in _chunks(footer)
        if chunk.path_in_schema not in binary
    )
    limits.check_unpacked(source, "Parquet file", sizes)
