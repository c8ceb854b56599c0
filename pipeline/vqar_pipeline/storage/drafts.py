"""Replacing a folder's files so that the old ones stay until the new ones are whole.

The new ones are built in the folder's `.draft`. Renaming that is the one step that decides, and
whoever opens the folder next completes the move if it was cut short. The folder itself stays, since
it may be a link or a mount, or hold the user's own files.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

DRAFT, ADOPTED, MOVING = ".draft", ".adopted", ".moving"


def adopt_draft(folder: Path, owned: Sequence[str]) -> None:
    """`owned` are patterns for all that the draft replaces."""
    (folder / DRAFT).rename(folder / ADOPTED)
    complete_adoption(folder, owned)


def complete_adoption(folder: Path, owned: Sequence[str]) -> None:
    adopted, moving, lock = folder / ADOPTED, folder / MOVING, folder / ".moving.lock"
    if not (adopted.exists() or moving.exists()):
        return
    with FileLock(lock):
        if adopted.exists():
            clear(folder, owned)
            adopted.rename(moving)
        if moving.exists():
            for path in list(moving.glob("[!.]*")):
                path.replace(folder / path.name)
            shutil.rmtree(moving)


def clear(folder: Path, patterns: Sequence[str]) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
