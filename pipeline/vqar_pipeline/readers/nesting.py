"""Rows that hold several questions each, as a list or a conversation, become one row for each."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from vqar_pipeline.errors import VqarError
from vqar_pipeline.readers.tables import Row, Table, column_key

# The columns that make up a conversation. TRL divides one in two.
CONVERSATIONS: list[tuple[str, ...]] = [
    ("conversations",),
    ("conversation",),
    ("messages",),
    ("texts",),
    ("prompt", "completion"),
    ("prompt",),
]
ASKERS, ANSWERERS = {"human", "user"}, {"gpt", "assistant", "model", "bot"}
LOOKED_AT = 100

Values = dict[str, Any]


def unnested(path: Path, table: Table, main: Collection[str]) -> Table:
    """`main` are the keys that the essential column may have, with or without its parents'."""
    present = next((key for key in main if key in table.names), None)
    if not present and "question" in main:
        for keys in CONVERSATIONS:
            if all(_has_turns(table, key) for key in keys):
                return _spread(table, keys, (_exchanges(path, row, keys) for row in table.rows))
    for key in [present] if present else table.names:
        if any(_holds(value, main, key) for value in _some(table, key)):
            children = (_children(key, row.values.get(key)) for row in table.rows)
            return unnested(path, _spread(table, [key], children), main)
    if present and "question" in main and any(isinstance(v, list) for v in _some(table, present)):
        return _side_by_side(table, present)
    return table


def with_field(table: Table, name: str) -> Table:
    """With `meta.answers.text` as a column of its own. A number picks an item of a list."""
    steps = name.split(".")
    for count in range(len(steps) - 1, 0, -1):
        if (parent := column_key("".join(steps[:count]))) in table.names:
            found = [_field(row.values.get(parent), steps[count:]) for row in table.rows]
            if any(value is not None for value in found):
                for row, value in zip(table.rows, found, strict=True):
                    row.values[column_key(name)] = value
                return table._replace(names=table.names | {column_key(name): name})
    return table


def _field(value: Any, steps: list[str]) -> Any:
    if not steps:
        return value
    if isinstance(value, dict):
        return _field(_keyed(value).get(column_key(steps[0])), steps[1:])
    if isinstance(value, list) and steps[0].isdecimal():
        return _field(value[int(steps[0])], steps[1:]) if int(steps[0]) < len(value) else None
    if not isinstance(value, list):
        return None
    found = [_field(each, steps) for each in value]
    return found if any(each is not None for each in found) else None


def _keyed(value: dict[Any, Any]) -> Values:
    return {column_key(str(key)): each for key, each in value.items()}


def _some(table: Table, key: str) -> list[Any]:
    return [row.values.get(key) for row in table.rows[:LOOKED_AT]]


def _holds(value: Any, main: Collection[str], parents: str) -> bool:
    if isinstance(value, list):
        return any(_holds(each, main, parents) for each in value[:1])
    return isinstance(value, dict) and any(
        key in main or parents + key in main or _holds(each, main, parents + key)
        for key, each in _keyed(value).items()
    )


def _children(parent: str, value: Any) -> Iterator[Values]:
    """`datasets` turns a list of objects into an object of lists."""
    lists = [*value.values()] if isinstance(value, dict) else []
    if all(isinstance(each, list) for each in lists) and len(set(map(len, lists))) == 1:
        value = [dict(zip(value, each, strict=True)) for each in zip(*lists, strict=True)]
    for child in value if isinstance(value, list) else [value] * (value is not None):
        yield child if isinstance(child, dict) else {parent: child}


def _spread(table: Table, keys: Collection[str], families: Iterable[Iterable[Values]]) -> Table:
    """A child inherits its row's other values. Its own are known by its parent's name too."""
    rows, names = [], {key: name for key, name in table.names.items() if key not in keys}
    parent = next(iter(keys))
    for row, children in zip(table.rows, families, strict=True):
        inherited = {key: value for key, value in row.values.items() if key not in keys}
        for number, child in enumerate(children, 1):
            own = _keyed(child)
            names |= dict(zip(own, child, strict=False))
            own |= {parent + key: value for key, value in own.items()}
            rows.append(Row(f"{row.place}, item {number}", inherited | own))
    parents = {parent + key: f"{table.names[parent]}.{names[key]}" for key in names}
    inner = {key: name for key, name in parents.items() if any(key in r.values for r in rows)}
    return table._replace(rows=rows, names=names | inner, unnested=True)


def _side_by_side(table: Table, main: str) -> Table:
    """A list of questions, beside lists that are as long in every row."""

    def length(row: Row, key: str) -> int | None:
        return len(value) if isinstance(value := row.values.get(key), list) else None

    keys = [k for k in table.names if all(length(r, k) == length(r, main) for r in table.rows)]
    rows = []
    for row in table.rows:
        if (count := length(row, main)) is None:
            rows.append(row)
        for place in range(count or 0):
            own = {key: row.values[key][place] for key in keys}
            rows.append(Row(f"{row.place}, item {place + 1}", row.values | own))
    return table._replace(rows=rows, unnested=True)


def _has_turns(table: Table, key: str) -> bool:
    firsts = (value[0] for value in _some(table, key) if value and isinstance(value, list))
    return any(isinstance(turn, dict) and turn.keys() & {"from", "role", "user"} for turn in firsts)


def _exchanges(path: Path, row: Row, keys: Iterable[str]) -> list[Values]:
    """Each of the user's turns, with the reply that follows it."""
    found, pictures = list[Values](), list[Any]()
    for turn in (turn for key in keys for turn in row.values.get(key) or ()):
        if not isinstance(turn, dict):
            raise VqarError(f"{path}, {row.place}: a turn must be an object, not {turn!r:.60}.")
        if "user" in turn:
            found.append({"question": turn["user"], "answer": turn.get("assistant")})
            continue
        speaker = str(turn.get("from") or turn.get("role")).strip().lower()
        text = _said(turn.get("value", turn.get("content")), pictures)
        if speaker in ASKERS:
            found.append({"question": text, "answer": None})
        elif speaker in ANSWERERS and found and found[-1]["answer"] is None:
            found[-1]["answer"] = text
        elif speaker not in (*ANSWERERS, "system", "developer"):
            raise VqarError(
                f"{path}, {row.place}: a turn is by {speaker}, not a user or assistant."
            )
    return [each | ({"image": pictures} if pictures else {}) for each in found]


def _said(content: Any, pictures: list[Any]) -> Any:
    """The words of a turn. The pictures that its parts name go into `pictures`."""
    if not isinstance(content, list):
        return content
    parts = [part if isinstance(part, dict) else {"text": part} for part in content]
    for part in parts:
        if shown := next(filter(None, map(part.get, ("image", "image_url", "url", "path"))), None):
            pictures.append(shown.get("url", shown) if isinstance(shown, dict) else shown)
    return "\n".join(str(part["text"]) for part in parts if part.get("text"))
