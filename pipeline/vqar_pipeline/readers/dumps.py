"""Published feature dumps: bottom-up TSV, LXMERT TSV, and one npz to an image."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import pybase64

from vqar_pipeline.core.limits import check_zip
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.vision.image_names import dump_key
from vqar_pipeline.vision.regions import Regions

LAYOUTS = {6: "bottom-up TSV", 10: "LXMERT TSV"}
NPZ = "npz"
# About a row. The default buffer would fetch one in fifty pieces.
LINE_BYTES = 2**19


class Entry(NamedTuple):
    """Where one image is in a dump. Its regions are read only when they are needed."""

    image_id: str
    path: Path
    offset: int
    line: int

    def place(self) -> str:
        return f"{self.path}, line {self.line}" if self.line else str(self.path)


class Parsed(NamedTuple):
    layout: str
    regions: Regions
    digest: str


def dump_files(path: Path) -> list[Path]:
    if not path.exists():
        raise VqarError(f"{path} does not exist. Check the path.")
    inside = (p for p in path.rglob("[!.]*") if {".tsv", ".npz"} & set(p.suffixes) and p.is_file())
    if not (files := sorted(inside) if path.is_dir() else [path]):
        raise VqarError(f"{path} holds no .tsv or .npz file.")
    return files


def scan(
    path: Path, dump: Path, advance: Callable[[int], None]
) -> Iterator[tuple[Entry, Parsed | str]]:
    """Each image of one of the dump's files, parsed or with the reason that it cannot be."""
    if path.suffix == ".npz":
        inside = path.relative_to(dump if dump.is_dir() else dump.parent).with_suffix("")
        yield Entry(dump_key(inside.as_posix()), path, 0, 0), _attempt(_npz, path)
        advance(path.stat().st_size)
        return
    offset = 0
    with path.open("rb", LINE_BYTES) as file:
        for number, line in enumerate(file, 1):
            if not line.isspace():
                name = line[:500].split(b"\t")[0].decode("utf-8-sig", "replace").strip()
                yield Entry(dump_key(name), path, offset, number), _attempt(_tsv_row, line)
            offset += len(line)
            advance(len(line))


def load(entry: Entry) -> Parsed:
    if not entry.line:
        return _npz(entry.path)
    with entry.path.open("rb", LINE_BYTES) as file:
        file.seek(entry.offset)
        return _tsv_row(file.readline())


def _attempt(parse: Callable[..., Parsed], source: Path | bytes) -> Parsed | str:
    try:
        return parse(source)
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, BadZipFile, ZlibError) as error:
        return first_line(error)


def _tsv_row(line: bytes) -> Parsed:
    head, tab, last = line.strip().rpartition(b"\t")  # `split` would crawl through the features
    cells = [*head.split(b"\t"), last] if tab else [last]
    if len(cells) not in LAYOUTS:
        raise ValueError(f"it has {len(cells)} columns, not 6 (bottom-up) or 10 (LXMERT)")

    def array(cell: bytes, dtype: str) -> np.ndarray:
        # Python 3 ports of the extractor wrote the bytes' repr.
        text = cell.removeprefix(b"b'").rstrip(b"'")
        return np.frombuffer(pybase64.b64decode(text), dtype)

    count, first, second = int(cells[-3]), int(cells[1]), int(cells[2])
    boxes, features = array(cells[-2], "<f4").reshape(count, 4), array(cells[-1], "<f4")
    if count < 1 or len(features) % count:
        raise ValueError(f"its {len(features):,} values do not divide among {count} regions")
    features = features.reshape(count, -1)
    if len(cells) == 6:
        return _parsed(LAYOUTS[6], (first, second), features, boxes)
    labels, scores = array(cells[3], "<i8").reshape(count), array(cells[4], "<f4").reshape(count)
    return _parsed(LAYOUTS[10], (second, first), features, boxes, labels, scores)


def _npz(path: Path) -> Parsed:
    check_zip(path, "npz file")
    with np.load(path, allow_pickle=False) as file:
        features, boxes = file["x"], file["bbox"].reshape(-1, 4)
        size = (int(file["image_w"].item()), int(file["image_h"].item()))
    # OpenVQA stores (features, regions), and bottom-up-attention.pytorch the reverse.
    if features.ndim != 2 or features.shape.count(len(boxes)) != 1:
        raise ValueError(
            f"`x` of shape {features.shape} does not single out its {len(boxes)} boxes"
        )
    return _parsed(NPZ, size, features if len(features) == len(boxes) else features.T, boxes)


def _parsed(
    layout: str,
    size: tuple[int, int],
    features: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray | None = None,
    scores: np.ndarray | None = None,
) -> Parsed:
    if not len(boxes) or min(size) < 1:
        raise ValueError("it has no regions or no size")
    if not (np.abs(features).max() <= np.finfo(np.float16).max and np.isfinite(boxes).all()):
        raise ValueError("it has values that are not finite or do not fit float16")
    nothing = np.zeros(len(boxes), np.float32)
    labels = nothing.astype(np.int32) if labels is None else labels
    scores = nothing + 1 if scores is None else scores
    digest = hashlib.sha256(repr(size).encode())
    for part in (features, boxes, labels, scores):
        digest.update(np.ascontiguousarray(part).data)
    regions = Regions(size, features, boxes, labels, scores, nothing)
    return Parsed(layout, regions, digest.hexdigest()[:16])
