"""Loading pretrained models, named on the Hugging Face hub or by folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from vqar_pipeline.core.files import file_digest, fingerprint
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, caused_by, first_line

CHECK_THE_NAME = "Check the name and the connection, or give a folder that holds the model."


@contextmanager
def loading(name: str, advice: str = CHECK_THE_NAME) -> Iterator[None]:
    """Turn a failed download or an unfit checkpoint into one message."""
    from huggingface_hub.errors import GatedRepoError

    try:
        with _without_weight_bars() if "transformers" in sys.modules else nullcontext():
            yield
    except VqarError:
        raise
    except Exception as error:  # the hub, torch and each tokenizer raise their own kinds
        if caused_by(error, GatedRepoError):
            raise VqarError(
                f"{name} is gated. Accept its terms on its page of the Hugging Face hub, and log "
                "in with `hf auth login` or set HF_TOKEN."
            ) from error
        raise VqarError(f"Could not load {name}: {first_line(error)}\n{advice}") from error


@contextmanager
def _without_weight_bars() -> Iterator[None]:
    """transformers draws a bar for every load. Those of downloads are the hub's, and stay."""
    from transformers.utils.logging import set_tqdm_hook

    previous = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


def identity(name: str) -> str:
    """A local model is known by its contents; a hub model by its name, beside its `revision`."""
    path = Path(name)
    if path.is_file():
        return file_digest(path)
    if path.is_dir():
        return fingerprint([file_digest(file) for file in sorted(path.iterdir()) if file.is_file()])
    return name.partition("@")[0]


def hub_options(name: str) -> tuple[str, dict[str, Any]]:
    """`from_pretrained`'s arguments for a folder, a hub name, or `name@revision`."""
    repository, _, wanted = name.partition("@")
    return (repository, {"revision": wanted}) if wanted and not Path(name).exists() else (name, {})


def at_revision(name: str, commit: str | None) -> str:
    return f"{hub_options(name)[0]}@{commit}" if commit else name


def revision(name: str, recorded: str | None = None, force: bool = False) -> str | None:
    """The commit of a hub model to use. Work that `recorded` one keeps to it unless forced."""
    if Path(name).exists():
        return None
    from huggingface_hub import hf_hub_download

    repository, options = hub_options(name)
    try:  # without a connection, this gives what was last downloaded
        current = Path(hf_hub_download(repository, "config.json", **options)).parent.name
    except (OSError, ValueError):  # loading it will say why
        return None if options else recorded
    if recorded in (None, current) or options or force:
        return current
    log(
        f"{name} has changed on the hub, from revision {recorded} to {current}. "
        "The earlier one stays in use here; --force moves to the new one."
    )
    return recorded


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "vqar"
    return Path(os.environ.get("VQAR_CACHE", shared)).expanduser()
