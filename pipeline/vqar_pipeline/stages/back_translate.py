"""`vqar back-translate`: each distinct wording into a pivot language and back."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.stamp import Stamp, require_force
from vqar_pipeline.artifacts.translations import (
    SCHEMA,
    candidates,
    read_translations,
    shards_fingerprint,
    translation_folder,
    write_shard,
)
from vqar_pipeline.config import NameOrFile, differences
from vqar_pipeline.language.pivots import Pivot, resolve_pivots
from vqar_pipeline.language.sieve import Sieve, SieveConfig
from vqar_pipeline.progress import log
from vqar_pipeline.workspace import Workspace

SHARD_SIZE = 2048
STEP = 512

RoundTrip = Callable[[Sequence[str]], list[list[str]]]


class TranslateConfig(SieveConfig):
    """A wording stops once `per_question` candidates pass the sieve, unless `all_pivots` is set."""

    pivots: NameOrFile = "marian"
    beams: int = Field(3, ge=1, le=32)
    precision: Literal["int8", "float32"] = "int8"
    all_pivots: bool = False


def back_translate(
    workspace: Workspace, split: str, config: TranslateConfig, force: bool = False
) -> Stamp:
    inputs = Freshness(workspace).require([f"questions/{split}"])
    pivots = resolve_pivots(config.pivots)
    sources = {f"pivot {pivot.name}": pivot.identity() for pivot in pivots}
    stamp = Stamp(settings=config.plain(), inputs=inputs, sources=sources)
    folder = translation_folder(workspace, split)
    old = folder.manifest()
    start_over = old is not None and _must_start_over(folder.path, old, stamp, force)
    if old and not start_over:
        stamp = stamp.with_(sources=old.sources | sources)
        same = stamp == old.with_(fingerprint="", summary={})
        if same and old.fingerprint == shards_fingerprint(folder):
            log(f"{folder.path} is up to date.")
            return old

    wordings = read_originals(workspace, split)["question"].unique().to_pylist()
    done = SCHEMA.empty_table() if start_over else read_translations(workspace, split)
    sieve = Sieve(config)
    if not config.all_pivots:
        sieve.encoder.encode(wordings[:1])  # an encoder that cannot load fails before any writing
    load = _loader(config)
    for pivot in pivots:
        tried = set(_of_pivot(done, pivot)["question"].to_pylist())
        pending = [text for text in wordings if text not in tried and not sieve.has_enough(text)]
        if pending:
            work = partial(_translate_shard, load(pivot), pivot, stamp)
            with folder.writing(stamp, start_over):
                title = f"Translating {split} via {pivot.name}"
                folder.run(pending, work, shard_size=SHARD_SIZE, title=title, unit="wordings")
            start_over = False
            done = read_translations(workspace, split)
        if not config.all_pivots and pivot is not pivots[-1]:
            sieve.add(candidates(_of_pivot(done, pivot)))

    summary = {"wordings": len(wordings), "candidates": pc.count(done["candidate"]).as_py()}
    stamp = stamp.with_(fingerprint=shards_fingerprint(folder), summary=summary)
    folder.write_manifest(stamp)
    return stamp


def _must_start_over(path: Path, old: Stamp, new: Stamp, force: bool) -> bool:
    """More pivots or questions top up what is there. Another way of translating replaces it."""
    before, now = ({key: s.settings[key] for key in ("beams", "precision")} for s in (old, new))
    changes = differences(before, now)
    changes += [
        f"{pivot} had other models or prompts"
        for pivot, models in new.sources.items()
        if old.sources.get(pivot, models) != models
    ]
    require_force(path, changes, force)
    return bool(changes) or (force and not old.sources.keys() <= new.sources.keys())


def _of_pivot(table: pa.Table, pivot: Pivot) -> pa.Table:
    return table.filter(pc.field("pivot") == pivot.name)


def _loader(config: TranslateConfig) -> Callable[[Pivot], RoundTrip]:
    from vqar_pipeline.language.translator import Translator

    # One pair at a time, which the next pivot may share.
    translator = lru_cache(maxsize=2)(lambda model: Translator(model, config.precision))

    def load(pivot: Pivot) -> RoundTrip:
        forward, back = translator(pivot.forward.model), translator(pivot.back.model)

        def round_trip(texts: Sequence[str]) -> list[list[str]]:
            foreign = forward.translate(texts, pivot.forward.prompt)
            distinct = list(dict.fromkeys(text for found in foreign for text in found))
            returned = back.translate(distinct, pivot.back.prompt, config.beams, config.beams)
            english = dict(zip(distinct, returned, strict=True))
            return [english[found[0]] if found else [] for found in foreign]

        round_trip([])  # checks the prompts
        return round_trip

    return load


def _translate_shard(
    round_trip: RoundTrip,
    pivot: Pivot,
    stamp: Stamp,
    wordings: Sequence[str],
    path: Path,
    advance: Callable[[int], None],
) -> None:
    returned = []
    for start in range(0, len(wordings), STEP):
        chunk = wordings[start : start + STEP]
        returned += round_trip(chunk)
        advance(len(chunk))
    write_shard(path, pivot.name, list(zip(wordings, returned, strict=True)), stamp)
