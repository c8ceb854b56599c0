"""Reading users' files, writing ours atomically, and fingerprints of both."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from vqar_pipeline.errors import VqarError


def read_json(path: Path) -> Any:
    return parse_file(path, "JSON", json.loads)


def read_yaml(path: Path) -> Any:
    return parse_file(path, "YAML", yaml.safe_load)


def read_text(path: Path) -> str:
    return parse_file(path, "text", lambda data: data.decode("utf-8-sig"))


def read_names(path: Path) -> list[str]:
    """A list of names, as a JSON list or one to a line."""
    names = read_json(path) if path.suffix.lower() == ".json" else read_text(path).splitlines()
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise VqarError(f"{path} must hold a list of strings.")
    return [name.strip() for name in names if name.strip()]


def parse_file(path: Path, form: str, parse: Callable[[bytes], Any]) -> Any:
    try:
        return parse(require_file(path).read_bytes())
    except UnicodeDecodeError as error:
        raise VqarError(f"{path} is not UTF-8 ({error}). Save it as UTF-8.") from error
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise VqarError(f"{path} is not valid {form}: {reason}.") from error


def require_file(path: Path) -> Path:
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise VqarError(f"{path} {problem}. Check the path.")
    return path


def refuse_to_overwrite(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise VqarError(f"{path} exists. Give another --out, or add --force to replace it.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the name `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold `folder` against other writers, and clear away what a killed one left."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise VqarError(f"Another vqar process is writing {folder}. Wait for it to end.") from None
    with lock:
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        yield


def fingerprint(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with require_file(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
