"""Writing so that nothing is lost: whole files, one writer at a time, and a full disk named."""

import errno
import glob
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vqar_pipeline.errors import VqarError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# That library writes through a temporary file of its own, beside the one that it is given.
SAFETENSORS_PARTIAL = ".tmp" + "[0-9A-Za-z]" * 6


def refuse_to_overwrite(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise VqarError(f"{path} exists. Give another --out, or add --force to replace it.")


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise VqarError(
            f"Could not write {path}: {os.strerror(error.errno or 0)}. "
            "Earlier results are intact. Make room, and run the same command again."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the name `path` once it is whole and on disk."""
    if path.suffix == ".partial":  # the caller is seeing to it
        yield path
        return
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with naming_full_disk(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def json_text(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_text(path, json_text(value))


@contextmanager
def write_lock(path: Path, is_folder: bool = False) -> Iterator[None]:
    """Hold a file or folder against other writers, and clear away what a killed one left."""
    lock = path / ".lock" if is_folder else path.with_name(f".{path.name}.lock")
    with ExitStack() as stack:
        for folder in reversed([folder for folder in lock.parents if not folder.exists()]):
            stack.callback(_remove_if_empty, folder)
        try:
            with naming_full_disk(path):
                lock.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(lock).acquire(timeout=0))
        except Timeout:
            raise VqarError(
                f"Another vqar process is writing {path}. Wait for it to end."
            ) from None
        stack.callback(_remove, lock)  # while it is held: filelock notices a file that has gone
        own = "*" if is_folder else glob.escape(path.name)
        for pattern in (f".{own}.[0-9]*.partial", *[SAFETENSORS_PARTIAL] * is_folder):
            for leftover in filter(Path.is_file, lock.parent.glob(pattern)):
                leftover.unlink()
        yield


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file
        lock.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
