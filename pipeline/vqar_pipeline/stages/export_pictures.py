"""The pictures of an exported set, in a folder of its own so that the set can be moved."""

import re
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import ExifTags, Image

from vqar_pipeline.artifacts.images import SplitImages
from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.core.progress import notify, progress
from vqar_pipeline.errors import first_line
from vqar_pipeline.storage.writing import atomic
from vqar_pipeline.vision.edits import Edit, Picture
from vqar_pipeline.vision.images import UNREADABLE

# By contents, since `datasets` takes a "test" or "val" in a file's name for a split.
OWN_NAME = re.compile(r"[0-9a-f]{16}(-[a-z]+-[0-9a-f]{16})?\.(jpg|png)")
Wanted = tuple[str, Edit | None]  # an image's id, and any edit of it


def write_pictures(
    images: SplitImages, wanted: Iterable[Wanted], folder: Path
) -> dict[Wanted, str]:
    """Their paths from the set's root. A picture that cannot be read has none."""
    files, digests = images.files, images.file_digests
    stems = {
        (image, edit): f"{digests[image]}"
        + (f"-{edit.kind}-{fingerprint(edit.key)}" if edit else "")
        for image, edit in wanted
        if digests[image]
    }
    pictures = {stem: Picture.of(files, *each) for each, stem in stems.items()}
    names = {}
    with ThreadPoolExecutor() as pool, progress("Copying", len(pictures), "pictures") as advance:
        written = pool.map(_write, pictures.values(), (folder / stem for stem in pictures))
        for stem, name in zip(pictures, written, strict=True):
            names[stem] = name
            advance(1)
    return {each: f"{folder.name}/{names[stem]}" for each, stem in stems.items() if names[stem]}


def remove_others(folder: Path, paths: Iterable[str]) -> None:
    """An earlier export's pictures, which may be another split's."""
    kept = {Path(path).name for path in paths}
    for file in folder.glob("*"):
        if OWN_NAME.fullmatch(file.name) and file.name not in kept:
            file.unlink()


def _write(picture: Picture, stem: Path) -> str | None:
    """As vqar sees it, since not every trainer turns a photograph upright."""
    try:
        seen = picture.open()
        with Image.open(source := Path(picture.path or "")) as file:
            form, upright = file.format, file.getexif().get(ExifTags.Base.Orientation, 1) == 1
            plain = upright and file.mode in ("RGB", "L") and not file.has_transparency_data
    except UNREADABLE as error:
        notify(f"The image {picture.path} is left out: {first_line(error)}.")
        return None
    path = stem.with_suffix(".jpg" if form == "JPEG" else ".png")
    with atomic(path) as partial:
        if plain and form in ("JPEG", "PNG") and not picture.edit:
            shutil.copyfile(source, partial)
        else:
            seen.info.clear()
            seen.save(partial, "JPEG" if form == "JPEG" else "PNG", quality=95)
    return path.name
