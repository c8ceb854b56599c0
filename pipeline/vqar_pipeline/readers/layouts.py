"""Which of the layouts in layouts.yaml a file has."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from vqar_pipeline.core.config import Config
from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.rules import Rule
from vqar_pipeline.readers.nesting import with_field
from vqar_pipeline.readers.tables import Table, column_key


class Layout(Config):
    name: str = ""
    has: list[list[str]] = []
    lacks: list[str] = []
    named: str | None = None
    columns: dict[str, str | list[str]] = {}
    rule: Rule | None = None
    lists: bool = False

    def applied(self, table: Table) -> tuple[Table, dict[str, str]]:
        """The table with the nested fields that it reads, and its columns that are there."""
        found = {}
        for role, names in self.columns.items():
            for name in _spelt_out([names] if isinstance(names, str) else names, table):
                table = with_field(table, name)
                # doc.id is not doc_id.
                if not name or (
                    name in table.names.values() if "." in name else column_key(name) in table.names
                ):
                    found[role] = name
                    break
        return table, found

    def yields_to(self, chosen: Mapping[str, str]) -> bool:
        """A set's rule is for its own answers, and not for another column."""
        own = {role: self.columns.get(role) for role in ("answer", "choices") if role in chosen}
        return any(
            isinstance(name, str) and column_key(name) != column_key(chosen[role])
            for role, name in own.items()
        )


def layout_of(table: Table, kind: str, title: str, chosen: Mapping[str, str]) -> Layout:
    """Columns say more than a name."""
    layouts = [each for each in _layouts().get(kind, ()) if not each.yields_to(chosen)]
    by_columns = (
        each
        for each in layouts
        if any(all(column_key(name) in table.names for name in names) for names in each.has)
        and not any(column_key(name) in table.names for name in each.lacks)
    )
    by_name = (each for each in layouts if each.named and re.search(each.named, title.lower()))
    return next(by_columns, None) or next(by_name, Layout())


@cache
def _layouts() -> dict[str, list[Layout]]:
    described = read_yaml(Path(__file__).with_suffix(".yaml"))
    return {kind: [Layout(**each) for each in described[kind]] for kind in described}


def _spelt_out(names: list[str], table: Table) -> Iterator[str]:
    objects = [table.names[k] for k, v in table.rows[0].values.items() if isinstance(v, dict)]
    for name in names:
        yield from [name.replace("*", each) for each in objects] if "*" in name else [name]
