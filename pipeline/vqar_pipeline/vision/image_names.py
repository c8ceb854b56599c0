"""Which file, dump entry or box list an image's name stands for. All of vqar decides it here.

A name is a path, a file's name, its stem or its COCO number. Either slash divides folders, and an
accent is the same whether it is one character or two.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from vqar_pipeline.core.files import file_digest
from vqar_pipeline.errors import VqarError, abridged

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
COCO_STEM = re.compile(r"(COCO_[a-z]+\d{4}_)?([0-9]{1,100})")


class ImageName(NamedTuple):
    parts: tuple[str, ...]  # the folders and the file, as written
    suffix: str
    key: tuple[str, ...]  # the same in any case, with the file as its stem or number
    is_coco: bool  # whose numbers are unique over all folders

    @classmethod
    def of(cls, name: str) -> "ImageName":
        pieces = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
        *folders, file = [piece for piece in pieces if piece not in ("", ".", "..")] or [name]
        stem, suffix = os.path.splitext(file)  # noqa: PTH122, since Path is slow on 100,000 names
        if suffix.lower() not in SUFFIXES:
            stem, suffix = file, ""
        number = COCO_STEM.fullmatch(stem)
        key = tuple(part.casefold() for part in (*folders, str(int(number[2])) if number else stem))
        return cls((*folders, file), suffix, key, bool(number and number[1]))

    def shared_folders(self, other: "ImageName") -> int:
        """How many agree, from the file upwards."""
        pairs = list(zip(self.key[-2::-1], other.key[-2::-1], strict=False))
        return next((n for n, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))

    def in_other_folders(self, other: "ImageName") -> bool:
        return self.shared_folders(other) < min(len(self.key), len(other.key)) - 1

    def contradicts(self, other: "ImageName") -> bool:
        """cats/1.jpg and dogs/1.jpg do, as do 1.jpg and 1.png. 1 and cats/1.jpg do not."""
        if self.is_coco or other.is_coco:
            return self.key[-1] != other.key[-1]
        same_form = bool(self.suffix) == bool(other.suffix)
        other_file = same_form and self.parts[-1].casefold() != other.parts[-1].casefold()
        return other_file or self.key[-1] != other.key[-1] or self.in_other_folders(other)

    def closeness(self, place: "ImageName") -> tuple[bool, bool, int, bool]:
        file, own = place.parts[-1], self.parts[-1]
        spellings = (file, file.removesuffix(place.suffix))
        same_folders = len(self.parts) > 1 and self.parts[:-1] == place.parts[:-1]
        loosely = own.casefold() in map(str.casefold, spellings)
        return own in spellings, loosely, self.shared_folders(place), same_folders


def dump_key(name: str) -> str:
    """cats/1 for cats/1.jpg, and 42 for val2014/COCO_val2014_000000000042.jpg."""
    parsed = ImageName.of(name)
    stem = parsed.parts[-1].removesuffix(parsed.suffix)
    last = parsed.key[-1] if COCO_STEM.fullmatch(stem) else stem
    return last if parsed.is_coco else "/".join([*parsed.parts[:-1], last])


class NameIndex:
    """Places that hold images, to be looked up by name. `root` is the folder that they are in."""

    def __init__(self, places: Iterable[str], advice: str, root: str = "") -> None:
        self.advice, self.root = advice, root
        self._names = {place: ImageName.of(place) for place in places}
        self._ending_in: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        self._at: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for place, name in self._names.items():
            self._at[name.key].append(place)
            for start in range(len(name.key)):
                self._ending_in[name.key[start:]].append(place)

    def match(self, names: Iterable[str], files: Mapping[str, Path | None] = {}) -> dict[str, str]:
        """The place of each name that has one. Names that contradict each other never share one.

        `files` are the names' own files, whose folders settle what the names leave open.
        """
        parsed = {name: ImageName.of(name) for name in names}
        nearest = {name: self._nearest(each, files.get(name)) for name, each in parsed.items()}
        taken = {places[0]: parsed[name] for name, places in nearest.items() if len(places) == 1}
        claims = defaultdict(list)
        for name, places in nearest.items():
            if len(places) > 1:  # 1.jpg is not sub/1.jpg, if the data names that too
                depth = len(parsed[name].key)
                free = [p for p in places if p not in taken or len(taken[p].key) <= depth]
                if len(free) != 1 or len(self._names[free[0]].key) != depth:
                    raise VqarError(
                        f"Image {name} could be any of {abridged(sorted(places))}. {self.advice}"
                    )
                places = free
            if places:
                claims[places[0]].append(name)
        return {
            name: place
            for place, rivals in claims.items()
            for name in self._rightful(place, {name: parsed[name] for name in rivals})
        }

    def match_files(self, files: Mapping[Path, str]) -> dict[Path, str]:
        """The place with each file's name, in the likest folder that the file's id allows."""
        claims = defaultdict[str, dict[Path, int]](dict)
        for path, image_id in files.items():
            name, written = ImageName.of(str(path)), ImageName.of(image_id)
            for tail in (name.key[start:] for start in range(len(name.key))):
                places = [
                    place
                    for place in self._at.get(tail) or self._ending_in.get(tail, [])
                    if self._names[place].parts[-1].casefold() == name.parts[-1].casefold()
                    and (
                        name.is_coco
                        or len(tail) > 1
                        or not self._names[place].in_other_folders(written)
                    )
                ]
                if len(places) > 1:
                    raise VqarError(f"{path} could be any of {abridged(places)}. {self.advice}")
                if places:
                    claims[places[0]][path] = len(tail)
                    break
        found: dict[Path, str] = {}
        for place, depths in claims.items():
            paths = [path for path, depth in depths.items() if depth == max(depths.values())]
            if len(paths) > 1 and len(set(map(file_digest, paths))) > 1:
                raise VqarError(f"{place} could be any of {abridged(paths)}. {self.advice}")
            found |= dict.fromkeys(paths, place)
        return found

    def _nearest(self, name: ImageName, file: Path | None) -> list[str]:
        """The name is the end of a place's path, or that path is the end of the name."""
        key = name.key[-1:] if name.is_coco else name.key
        tails = (self._at.get(key[start:]) for start in range(1, len(key)))
        places = self._ending_in.get(key) or next(filter(None, tails), [])
        if self.root and len(key) > 1:  # cats/1.jpg is not in a folder of dogs
            places = [place for place in places if name.shared_folders(self._whole(place))]
        if len(places) < 2:
            return places
        if file and len(file.parts) > len(name.key) + 1:
            fuller = self._nearest(ImageName.of(str(file)), None)
            places = [place for place in fuller if place in places] or places
        closeness = {place: name.closeness(self._names[place]) for place in places}
        best = max(closeness.values())
        return [place for place in places if closeness[place] == best]

    def _whole(self, place: str) -> ImageName:
        return ImageName.of(f"{self.root}/{place}")

    def _rightful(self, place: str, names: dict[str, ImageName]) -> list[str]:
        if len(names) == 1:
            return list(names)
        whole = self._whole(place)
        closeness = {name: each.closeness(whole) for name, each in names.items()}
        best = max(names, key=lambda name: (closeness[name], len(names[name].key)))
        others = [name for name in names if names[name].contradicts(names[best])]
        if tied := [name for name in others if closeness[name] == closeness[best]]:
            raise VqarError(f"{place} could be image {best} or {abridged(tied)}. {self.advice}")
        return [name for name in names if name not in set(others)]


def index_folder(folder: Path) -> NameIndex:
    places = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        inside = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        places += [
            inside + name
            for name in names
            if not name.startswith(".") and name[name.rfind(".") :].lower() in SUFFIXES
        ]
    advice = "Name images by their path under --images, or give a folder that holds only one."
    return NameIndex(places, advice, str(folder))


def locate_images(folder: Path, image_ids: Iterable[str]) -> dict[str, Path]:
    """Files under `folder`. Some may be absent."""
    return {name: folder / place for name, place in index_folder(folder).match(image_ids).items()}
