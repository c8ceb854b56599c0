"""The column of a question file that names its images."""

from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.readers.records import Record, Records
from vqar_pipeline.vision.image_names import ImageName, index_folder


def image_spellings(file: Records, records: list[Record], folder: Path | None) -> dict[str, str]:
    """For each image as the file writes it, the one spelling that it gets in the split.

    Of several columns that could name the images, the one whose files are in `folder` is chosen.
    """
    places = _choose_column(file, records, folder) if folder else {}
    written = sorted({name for record in records if (name := record.key("image"))})
    alike: defaultdict[Hashable, list[str]] = defaultdict(list)
    for name in written:
        alike[places.get(name) or ImageName.of(name).parts].append(name)
    if missing := [name for name in written if folder and name not in places]:
        log(f"{folder} has no file for {len(missing):,} of the images: {abridged(missing)}.")
    return {name: names[0] for names in alike.values() for name in names}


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
