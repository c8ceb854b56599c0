"""The pictures that a pretrained model trains on, encoded once where there is room for that."""

import shutil
from collections.abc import Mapping

from PIL import Image

from vqar_pipeline.core.limits import GB
from vqar_pipeline.core.memory import FEWER_THREADS, memory_advice
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.core.progress import log, notify, progress
from vqar_pipeline.errors import first_line
from vqar_pipeline.vision.edits import Picture
from vqar_pipeline.vision.images import UNREADABLE
from vqar_trainer.systems.hub.generator import Generator
from vqar_trainer.systems.hub.visual_tokens import Encoded

# A kill loses at most one file's work.
PICTURES_TO_A_FILE = 32
SHARE_OF_THE_DISK = 0.5


@memory_advice("encoding pictures", f"Shrink the pictures with --processor. {FEWER_THREADS}")
def prepare(
    generator: Generator, pictures: Mapping[str, Picture], processes: Processes
) -> set[str]:
    """Store their visual tokens. Returns the keys of those that cannot be read."""
    store = generator.store if generator.picture_ends else None
    new = [key for key in pictures if not (store and key in store)]
    processes.wait()  # all have looked before one adds
    mine = new[processes.rank :: processes.count]
    if store and not processes.any(not _fit(generator, pictures, new)):
        failed = _store(generator, pictures, mine)
    else:
        failed = [key for key in mine if _opened(pictures[key]) is None]
    failed = processes.collect(failed)
    if store:
        store.refresh()
    return set(failed)


def encoded(generator: Generator, key: str, picture: Picture) -> Encoded:
    return generator.stored(key) or generator.encode(picture.open())


def _fit(generator: Generator, pictures: Mapping[str, Picture], keys: list[str]) -> bool:
    first = next(filter(None, (_opened(pictures[key]) for key in keys)), None)
    if first is None or generator.store is None:
        return False
    one, path = generator.encode(first), generator.store.path
    size, free = one.size * len(keys), shutil.disk_usage(path.parents[1]).free
    fits = size <= SHARE_OF_THE_DISK * free
    then = (
        f"in {path}" if fits else f"and {free / GB:,.1f} GB are free, so each step encodes its own"
    )
    log(
        f"The visual tokens of {len(keys):,} pictures, about {len(one.tokens):,} to each, "
        f"take {size / GB:,.2f} GB {then}."
    )
    return fits


def _store(generator: Generator, pictures: Mapping[str, Picture], keys: list[str]) -> list[str]:
    def encode(key: str) -> Encoded | None:
        picture = _opened(pictures[key])
        return generator.encode(picture) if picture else None

    assert generator.store
    failed = []
    with progress("Encoding", len(keys), "pictures") as advance:
        for start in range(0, len(keys), PICTURES_TO_A_FILE):
            some, found = keys[start : start + PICTURES_TO_A_FILE], dict[str, Encoded]()
            for key, each in zip(some, generator.map(encode, some), strict=True):
                found |= {key: each} if each else {}
                advance(1)
            failed += [key for key in some if key not in found]
            if found:
                generator.store.add(found)
    return failed


def _opened(picture: Picture) -> Image.Image | None:
    try:
        return picture.open()
    except UNREADABLE as error:
        notify(f"The image {picture.path or 'of some questions'} is left out: {first_line(error)}.")
        return None
