"""Reading users' files, and fingerprints."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from vqar_pipeline.errors import VqarError
from vqar_pipeline.limits import TOO_DEEP, YAML_VALUES, check_nesting


def read_json(path: Path) -> Any:
    return parse_file(path, "JSON", lambda data: check_nesting(json.loads(data)))


def read_yaml(path: Path) -> Any:
    return parse_file(path, "YAML", lambda data: check_nesting(yaml.safe_load(data), YAML_VALUES))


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
        reason = TOO_DEEP if isinstance(error, RecursionError) else " ".join(str(error).split())
        raise VqarError(f"{path} is not valid {form}: {reason}.") from error


def require_file(path: Path) -> Path:
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise VqarError(f"{path} {problem}. Check the path.")
    return path


def fingerprint(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with require_file(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
