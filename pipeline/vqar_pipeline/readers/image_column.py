"""The column of a question file that names its images."""

import re
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.readers.records import Record, Records
from vqar_pipeline.readers.references import QUOTED_ITEMS, unpacked
from vqar_pipeline.vision.image_names import ImageName, index_folder

NUMBERED = re.compile(r"(image|img)\d+|(left|right)(image|img)|(image|img)(left|right)")


class ImageColumn:
    """Gives each row one picture, whether the file lists, numbers or holds its pictures."""

    def __init__(self, file: Records) -> None:
        self.file, self.several = file, set[int]()  # the numbers of the rows that have several
        self.is_optional = file.table.unnested  # whether a row may have no picture
        self.embedded: str | None = None  # the column of the pictures that the file holds
        fitting, is_free = file.fitting["image"], "image" not in file.chosen
        numbered = [key for key in file.names if is_free and NUMBERED.fullmatch(key)]
        groups = [[key] for key in fitting] + [numbered] * bool(numbered)
        others = [[key] for key in file.names if is_free and key not in (*fitting, *numbered)]
        if holding := next(filter(self._holds_pictures, groups + others), None):
            self.embedded = self._merged(holding, "bytes")
        file.fitting["image"] = [self._merged(keys, "path") for keys in groups]
        if groups:
            file.columns["image"] = file.fitting["image"][0]

    def spellings(self, records: list[Record], folder: Path | None) -> dict[str, str]:
        """For each image as the file writes it, the one spelling that it gets in the split.

        Of several columns that could name the images, the one whose files are in `folder` is
        chosen. If none is, the file's own pictures are.
        """
        file, places = self.file, dict[str, str]()
        try:
            if folder:
                file.require("image")
                places = _choose_column(file, records, folder)
                self.embedded = None
        except VqarError:
            if not self.embedded:
                raise
            log(f"{file.path} holds its own pictures, so {folder} is not used.")
        if self.embedded:
            file.columns["image"], self.is_optional = self.embedded, True
        written = sorted({name for record in records if (name := record.key("image"))})
        alike: defaultdict[Hashable, list[str]] = defaultdict(list)
        for name in written:
            alike[places.get(name) or ImageName.of(name).parts].append(name)
        there = file.pictures.names if self.embedded else places
        if missing := [name for name in written if (places or self.embedded) and name not in there]:
            source = file.path if self.embedded else folder
            log(f"{source} has no file for {len(missing):,} of the images: {abridged(missing)}.")
        return {name: names[0] for names in alike.values() for name in names}

    def _holds_pictures(self, keys: list[str]) -> bool:
        known = self.file.pictures.names
        cells = (record.row.values.get(key) for record in self.file.records for key in keys)
        names = (name for cell in cells for name in re.findall(r"\w{16}\.\w+", str(cell)))
        return bool(known) and any(name in known for name in names)

    def _merged(self, keys: list[str], field: str) -> str:
        """The key of a column with one name for each row. `field` is that of a hub's image."""
        file, known = self.file, self.file.pictures.names
        cells = [[record.row.values.get(key) for key in keys] for record in file.records]
        if len(keys) == 1 and field == "path" and not any(_is_nested(cell) for (cell,) in cells):
            return keys[0]
        found = [
            _names(record, own, field) for record, own in zip(file.records, cells, strict=True)
        ]
        if field == "bytes":  # VLMEvalKit gives a picture once, and then that row's index
            ids = (record.key("id") for record in file.records)
            by_id = {key: own for key, own in zip(ids, found, strict=True) if known & {*own}}
            found = [by_id.get(str(own[0]), own) if len(own) == 1 else own for own in found]
        self.several |= {n for n, own in enumerate(found, 1) if len(own) > 1}
        self.is_optional |= len(keys) > 1 or any(isinstance(own[0], list) for own in cells)
        file.several.setdefault("image", []).extend(keys)
        name = " or ".join(file.names[key] for key in keys)
        return file.derive(field, (next(iter(own), None) for own in found), name)


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, list) or bool(isinstance(cell, str) and QUOTED_ITEMS.fullmatch(cell))


def _names(record: Record, cell: Any, field: str) -> list[Any]:
    """Each once."""
    if _is_nested(cell):
        names = (name for each in unpacked(record, cell) for name in _names(record, each, field))
        return list(dict.fromkeys(names))
    if isinstance(cell, dict):
        cell = cell.get(field) or cell.get("path") or cell.get("url")
    return [] if cell is None or cell != cell or cell == "" else [cell]


def _choose_column(file: Records, records: list[Record], folder: Path) -> dict[str, str]:
    if not folder.is_dir():
        raise VqarError(f"{folder} is not a folder. Give --images the folder of image files.")
    index, found, errors = index_folder(folder), {}, []
    for column in file.fitting["image"]:
        file.columns["image"] = column
        try:
            names = [record.key("image") or "" for record in records]
            places = index.match(set(names) - {""})
            if not places:
                raise VqarError(
                    f"{folder} has no file for any image ({abridged(sorted(set(names)))}) in the "
                    f"column {file.names[column]}. Files are named by their id, as in 42.jpg or "
                    "COCO_train2014_000000000042.jpg. Name another with --column image=NAME."
                )
            found[column] = places, [places.get(name) for name in names]
        except VqarError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    best = file.columns["image"] = min(found, key=lambda column: found[column][1].count(None))
    for column, (_, by_row) in found.items():
        for record, ours, theirs in zip(records, found[best][1], by_row, strict=True):
            if ours and theirs and ours != theirs:
                raise record.error(
                    f"{file.names[best]} names {ours} and {file.names[column]} names {theirs}. "
                    "Choose one with --column image=NAME"
                )
    return found[best][0]
