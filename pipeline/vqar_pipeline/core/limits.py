"""The most that vqar reads. Each is far above real data; docs/scale.md lists them."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from vqar_pipeline.errors import VqarError

GB = 2**30
QUESTION_LENGTH = 2000
NESTING = 100
# YAML's aliases let a few lines stand for billions of values.
YAML_VALUES = 1_000_000
ROWS = 50_000_000
UNPACKED = {"archive": 100 * GB, "Parquet file": 16 * GB, "workbook": 2 * GB, "npz file": GB}
CONTAINERS = {dict, list, tuple}
TOO_DEEP = f"it is nested deeper than the limit of {NESTING} levels"


def check_nesting(value: Any, most_values: float = float("inf")) -> Any:
    """Returns the value, or raises a ValueError."""
    level, count = [value], 0
    for _ in range(NESTING + 1):
        if not (level := [each for each in level if type(each) in CONTAINERS]):
            return value
        if (count := count + sum(map(len, level))) > most_values:
            raise ValueError(f"it stands for more than the limit of {most_values:,} values")
        members = (each.values() if type(each) is dict else each for each in level)
        level = chain.from_iterable(members)  # type: ignore[assignment]
    raise ValueError(TOO_DEEP)


def check_unpacked(path: Path, kind: str, sizes: Iterable[int]) -> None:
    if (size := sum(sizes)) > UNPACKED[kind]:
        raise VqarError(
            f"{path} unpacks to {size / GB:,.1f} GB, past the limit of "
            f"{UNPACKED[kind] / GB:g} GB for one {kind}."
        )


def check_zip(path: Path, kind: str) -> None:
    """`zipfile` never gives more of a member than its listed size."""
    with ZipFile(path) as file:
        check_unpacked(path, kind, (member.file_size for member in file.infolist()))
