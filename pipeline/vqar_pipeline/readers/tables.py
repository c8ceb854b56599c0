"""The rows of a CSV, TSV, Excel, JSON, JSON Lines or Parquet file, by column name."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from vqar_pipeline.core import limits
from vqar_pipeline.core.files import json_text, parse_file, read_text, require_file, without_repeats
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged, first_line
from vqar_pipeline.readers.cells import shown
from vqar_pipeline.readers.embedded import Pictures
from vqar_pipeline.readers.parquet import parquet_rows

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*JSON_SUFFIXES, ".parquet", ".xlsx", ".csv", ".tsv", ".tab", ".txt")
# With one of these, a file's only object is a row that nests its questions, and no wrapper.
OF_A_ROW: dict[str, Any] = dict.fromkeys(["image", "imageid", "imagepath", "filename"], str | int)
OF_A_ROW |= dict.fromkeys(["conversations", "messages"], list)
HEADER_WITHIN = 50
DELIMITERS = ",\t;|"


class Row(NamedTuple):
    place: str  # as a user would find it: "line 7", "entry 3"
    values: dict[str, Any]  # by `column_key`


class Table(NamedTuple):
    rows: list[Row]
    names: dict[str, str]  # each column as it was written, by `column_key`
    # Whether a value's type was the writer's choice. In a CSV everything is text.
    typed: bool = True
    # What stood beside the rows in a JSON file, such as a licence.
    about: dict[str, Any] = {}
    # Whether the rows were nested in the file's own, or were turns of its conversations.
    unnested: bool = False


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Question ID`, `question_id` and `questionId` are one column."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_rows(
    path: Path,
    main: Collection[str],
    known: Collection[str],
    lists: str,
    pictures: Pictures,
    shards: Sequence[Path] = (),
) -> Table:
    """`main` are the names that the one essential column may have, and `known` all expected names:
    they tell the header from what stands above it. `lists` is the key of the rows in a JSON object.
    """
    suffix = ".parquet" if shards else require_file(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise VqarError(f"{path} is not a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file.")
    if suffix == ".parquet":
        table = _objects(path, parquet_rows(path, shards or [path], pictures))
    elif suffix in JSON_SUFFIXES:
        table = _json(path, parse_file(path, "JSON", _documents, pictures.out_of_file), main, lists)
    elif suffix == ".xlsx":
        table = _from_cells(path, _sheet(path, main, known), main, known, ",")
    else:
        table = _delimited(path, read_text(path, pictures.out_of_file), main, known)
    if not table.rows:
        raise VqarError(f"{path} holds no {lists}.")
    return table


def _objects(path: Path, placed: Iterable[tuple[str, Any]]) -> Table:
    rows, written = [], {}
    for place, value in placed:
        if not isinstance(value, dict):
            raise VqarError(f"{path}, {place}: expected an object, not {value!r:.60}.")
        values = dict(zip(map(column_key, value), value.values(), strict=False))
        if len(values) < len(value):
            raise VqarError(f"{path}, {place}: two of its keys differ only in case or punctuation.")
        rows.append(Row(place, values))
        written.update(value)
    return Table(rows, {column_key(name): name for name in written})


def _entries(values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"entry {number}", value) for number, value in enumerate(values, 1))


def _documents(data: bytes) -> list[tuple[str, Any]]:
    """One value for JSON and many for JSON Lines, which people save under either suffix."""
    text = json_text(data)
    decoder, space = json.JSONDecoder(object_pairs_hook=without_repeats), re.compile(r"\s*")
    documents, line, counted, end = [], 1, 0, 0
    while (start := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        value, end = decoder.raw_decode(text, start)
        documents.append((f"line {line}", limits.check_nesting(value)))
    return documents


def _json(path: Path, documents: list[tuple[str, Any]], main: Collection[str], lists: str) -> Table:
    if len(documents) != 1:
        return _objects(path, documents)
    content = documents[0][1]
    if isinstance(content, list):
        if content and all(isinstance(value, str) for value in content):
            content = [{next(iter(main)): value} for value in content]
        return _objects(path, _entries(content))
    if not isinstance(content, dict):
        raise VqarError(f"{path} must hold a list of {lists}.")

    about = {column_key(key): value for key, value in content.items()}
    if any(isinstance(about.get(key), kind) for key, kind in OF_A_ROW.items()):
        return _objects(path, documents)
    nested = [k for k, v in about.items() if isinstance(v, list) and dict in map(type, v or [{}])]
    if lists in nested or (len(nested) == 1 and not about.keys() & set(main)):
        rows = about.pop(lists if lists in nested else nested[0])
        return _objects(path, _entries(rows))._replace(about=about)
    if essential := [about[name] for name in main if name in about]:
        if not isinstance(essential[0], list | dict):  # JSON Lines with one line
            return _objects(path, documents)
        return _objects(path, _entries(_by_column(path, content)))
    if all(isinstance(value, dict) for value in content.values()):  # GQA keys its rows by id
        table = _objects(path, ((f"entry {key}", value) for key, value in content.items()))
        for key, row in zip(content, table.rows, strict=True):
            row.values.setdefault("questionid", key)
        return table._replace(names={"questionid": "the entries' keys"} | table.names)
    if lists == "results":  # answers by id
        pairs = ({"question_id": key, "answer": answer} for key, answer in content.items())
        return _objects(path, _entries(pairs))
    raise VqarError(f"{path} has no list under `{lists}`. Its keys are {abridged(content, 8)}.")


def _by_column(path: Path, columns: dict[str, Any]) -> list[dict[str, Any]]:
    """An object of columns, as pandas writes by default."""
    rows: dict[Any, dict[str, Any]] = {}
    for name, cells in columns.items():
        if not isinstance(cells, list | dict):
            raise VqarError(f"{path} holds columns, but `{name}` is not one.")
        for index, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            rows.setdefault(index, {})[name] = cell
    return list(rows.values())


Cells = Sequence[tuple[int, Sequence[Any]]]


def _header(cells: Cells, main: Collection[str], known: Collection[str]) -> tuple[int, int]:
    """How many known names the likeliest header row has (0 if there is none), and its position."""
    best, best_names = (0, 0), set[str]()
    for position, (_, row) in enumerate(cells[:HEADER_WITHIN]):
        names = {column_key(str(cell)) for cell in row} & set(known)
        # A title such as "Questions" can pass for a header, so it yields to the next row.
        follows_title = (
            position == best[1] + 1 and len(names) == 1 == best[0] and names != best_names
        )
        if names & set(main) and (len(names) > best[0] or follows_title):
            best, best_names = (len(names), position), names
    return best


def _delimited(path: Path, text: str, main: Collection[str], known: Collection[str]) -> Table:
    def reader(delimiter: str, strict: bool) -> Any:
        source = io.StringIO(text, newline="")
        return csv.reader(source, delimiter=delimiter, strict=strict, skipinitialspace=True)

    def fit(delimiter: str) -> tuple[int, int]:
        top = list(enumerate(islice(reader(delimiter, strict=False), HEADER_WITHIN)))
        count, position = _header(top, main, known)
        return count, len(top[position][1]) if top else 0

    cells, line = [], 1
    try:
        delimiter = max(DELIMITERS, key=fit)
        if fit(delimiter)[1] == 1:  # a typed list, whose commas divide nothing
            delimiter = "\x1f"
        for row in (rows := reader(delimiter, strict=True)):
            cells.append((line, row))
            line = rows.line_num + 1
    except csv.Error as error:
        raise VqarError(
            f"{path}, line {line}: {error}. A cell that starts with a quote must end with one, "
            f"and quotes inside it are doubled. A cell holds {csv.field_size_limit():,} characters."
        ) from error
    return _from_cells(path, cells, main, known, delimiter)


def _sheet(path: Path, main: Collection[str], known: Collection[str]) -> Cells:
    from zipfile import BadZipFile

    from openpyxl import load_workbook

    try:
        limits.check_zip(path, "workbook")
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (BadZipFile, KeyError, ValueError) as error:
        raise VqarError(f"{path} is not an Excel workbook: {first_line(error)}.") from error
    sheets = {
        sheet.title: [
            (line, [shown(cell.value, cell.number_format) for cell in row])
            for line, row in enumerate(sheet.rows, 1)
        ]
        for sheet in book.worksheets
    }
    fitting = [title for title, cells in sheets.items() if _header(cells, main, known)[0]]
    if len(fitting) > 1:
        raise VqarError(
            f"{path} has several such sheets ({abridged(fitting)}). Save one on its own."
        )
    return sheets[fitting[0] if fitting else book.sheetnames[0]]


def _from_cells(
    path: Path, cells: Cells, main: Collection[str], known: Collection[str], delimiter: str
) -> Table:
    def filled(cell: Any) -> bool:
        return cell is not None and str(cell).strip() != ""

    cells = [(line, row) for line, row in cells if any(map(filled, row))]
    if not cells:
        return Table([], {})
    # Without a likely header the first row serves, and the caller says which column it lacks.
    _, position = _header(cells, main, known)
    header_line, header = cells[position]
    if position:
        log(f"{path}: the header is on line {header_line}; what is above it is passed over.")
    names = [column_key(str(cell)) if filled(cell) else "" for cell in header]
    written = {name: str(cell).strip() for name, cell in zip(names, header, strict=True) if name}
    if repeated := [written[name] for name, n in Counter(names).items() if n > 1 and name in known]:
        raise VqarError(f"{path}, line {header_line}: two columns are named {repeated[0]}.")

    rows = []
    for line, row in cells[position + 1 :]:
        if list(row) == list(header):
            log(f"{path}: line {line} repeats the header and is passed over.")
            continue
        if any(map(filled, row[len(names) :])):
            raise VqarError(
                f"{path}, line {line}: {len(row)} cells under a header of {len(names)}. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        values = {name: cell for name, cell in zip(names, row, strict=False) if name}
        rows.append(Row(f"line {line}", dict.fromkeys(written) | values))
    return Table(rows, written, typed=False)
