"""Loading pretrained models, named on the Hugging Face hub or by folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.files import file_digest, fingerprint

CHECK_THE_NAME = "Check the name and the connection, or give a folder that holds the model."


@contextmanager
def loading(name: str, advice: str = CHECK_THE_NAME) -> Iterator[None]:
    """Turn a failed download or an unfit checkpoint into one message."""
    if "transformers" in sys.modules:
        _hide_weight_bars()
    try:
        yield
    except VqarError:
        raise
    except Exception as error:  # the hub, torch and each tokenizer raise their own kinds
        raise VqarError(f"Could not load {name}: {first_line(error)}\n{advice}") from error


def _hide_weight_bars() -> None:
    """transformers draws a bar for every load, and one switch covers that and downloads."""
    from huggingface_hub import utils as hub
    from transformers.utils import logging

    shown = not hub.are_progress_bars_disabled()
    logging.disable_progress_bar()
    if shown:
        hub.enable_progress_bars()


def identity(name: str) -> str:
    """A hub model is known by its name; a local one by its contents, which can change."""
    path = Path(name)
    if path.is_file():
        return file_digest(path)
    if path.is_dir():
        return fingerprint([file_digest(file) for file in sorted(path.iterdir()) if file.is_file()])
    return name


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "vqar"
    return Path(os.environ.get("VQAR_CACHE", shared)).expanduser()
