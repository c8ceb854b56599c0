"""Pictures held in a file of questions. Each is saved when met, and its name takes its place."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pybase64

from vqar_pipeline.storage.writing import naming_full_disk

# How each format starts in base64: a text that is quick to find, and a pattern for the whole start.
STARTS = {
    ".jpg": (b"/9j", rb"\\?/9j\\?/"),
    ".png": (b"iVBORw0KGg", rb"iVBORw0KGg"),
    ".gif": (b"R0lGOD", rb"R0lGOD"),
    ".webp": (b"UklGR", rb"UklGR"),
    ".bmp": (b"AAAAA", rb"Qk[0-3][\w+/]{5}AAAA"),
    ".tif": (b"SUkqA", rb"SUkqA"),
    ".tiff": (b"TU0AK", rb"TU0AK"),
}
# JSON may escape a slash, and holds the line breaks of wrapped base64 as \n.
IN_TEXT = re.compile(
    rb"(?<![\w+/\\.-])(?:data:image\\?/[\w.+-]+;base64,)?"
    rb"((?=%b)[A-Za-z0-9+/\\]{40}(?:[A-Za-z0-9+/]++|\\[/nr])*+)=*(?:\\[nr])*(?![\w.-])"
    % b"|".join(pattern for _, pattern in STARTS.values())
)
BLOCK = 2**22


class Pictures:
    """Named by their contents, so that equal ones are one file. With no folder, none is saved."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.names = folder, set[str]()

    def add(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()[:16] + (suffix_of(data) or ".png")
        if self.folder and name not in self.names:
            with naming_full_disk(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_bytes(data)
        self.names.add(name)
        return name

    def out_of_file(self, path: Path) -> bytes:
        with path.open("rb") as file:
            blocks = iter(lambda: file.read(BLOCK) + file.readline(), b"")
            return b"".join(map(self._out_of_text, blocks))

    def out_of_value(self, value: Any, is_picture: bool = False) -> Any:
        """The `bytes` of a hub's image are one even if they cannot be told by their start."""
        if isinstance(value, bytes):
            return self.add(value) if value and (is_picture or suffix_of(value)) else None
        if isinstance(value, str):
            return self._out_of_text(value.encode()).decode()
        if isinstance(value, dict):
            is_image = value.keys() == {"bytes", "path"}
            return {key: self.out_of_value(each, is_image) for key, each in value.items()}
        return list(map(self.out_of_value, value)) if isinstance(value, list) else value

    def _out_of_text(self, text: bytes) -> bytes:
        if not any(mark in text for mark, _ in STARTS.values()):
            return text
        return IN_TEXT.sub(lambda found: self.add(_decoded(found[1])).encode(), text)

    def keep(self, names: Iterable[str]) -> None:
        """Move these out of the folder that `incoming` gave, into the one that it is in."""
        assert self.folder
        for name in self.names.intersection(names):
            (self.folder / name).replace(self.folder.parent / name)


@contextmanager
def incoming(folder: Path, split: str) -> Iterator[Pictures]:
    """Whatever is not kept is cleared away, as is what a killed import of the split left."""
    own = folder / f".{split}.partial"
    try:
        yield Pictures(own)
    finally:
        shutil.rmtree(own, ignore_errors=True)
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def suffix_of(data: bytes) -> str | None:
    start = pybase64.b64encode(data[:12])
    return next((suffix for suffix, (_, own) in STARTS.items() if re.match(own, start)), None)


def _decoded(text: bytes) -> bytes:
    """A cut picture stays cut, and is left out like any file that cannot be read."""
    if b"\\" in text:
        text = re.sub(rb"\\[nr]?", b"", text)
    return pybase64.b64decode(
        text[: len(text) - (len(text) % 4 == 1)] + b"==="[: -len(text) % 4 % 3]
    )
