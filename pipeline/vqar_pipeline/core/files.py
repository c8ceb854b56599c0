"""Reading users' files, and fingerprints."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from vqar_pipeline.core.limits import TOO_DEEP, YAML_VALUES, check_nesting
from vqar_pipeline.errors import VqarError, abridged

# A backslash, a whole surrogate pair, or half of one, which is left where an emoji was cut.
JSON_ESCAPE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def json_text(data: bytes) -> str:
    text = data.decode("utf-8-sig")
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return JSON_ESCAPE.sub(lambda found: found[1] or r"\ufffd", text)


def without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Parsers let the last of a repeated key win without a word."""
    if len(found := dict(pairs)) < len(pairs):
        repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        raise ValueError(f"an object repeats the key {abridged(repeated)}")
    return found


class _StrictLoader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {key.value}")
            seen.add(key.value)
        return node


def parse_yaml(text: str | bytes) -> Any:
    return check_nesting(yaml.load(text, _StrictLoader), YAML_VALUES)


def read_json(path: Path) -> Any:
    def parse(data: bytes) -> Any:
        return check_nesting(json.loads(json_text(data), object_pairs_hook=without_repeats))

    return parse_file(path, "JSON", parse)


def read_yaml(path: Path) -> Any:
    return parse_file(path, "YAML", parse_yaml)


def read_text(path: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> str:
    return parse_file(path, "text", lambda data: data.decode("utf-8-sig"), read)


def read_names(path: Path) -> list[str]:
    """A list of names, as a JSON list or one to a line."""
    names = read_json(path) if path.suffix.lower() == ".json" else read_text(path).splitlines()
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise VqarError(f"{path} must hold a list of strings.")
    return [name.strip() for name in names if name.strip()]


def parse_file(
    path: Path,
    form: str,
    parse: Callable[[bytes], Any],
    read: Callable[[Path], bytes] = Path.read_bytes,
) -> Any:
    try:
        return parse(read(require_file(path)))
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
