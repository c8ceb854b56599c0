"""`vqar back-translate`: each distinct wording into a pivot language and back."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.artifacts.translations import (
    candidates,
    read_shards,
    translation_folder,
    write_shard,
)
from vqar_pipeline.core.config import NameOrFile, differences
from vqar_pipeline.core.pretrained import revision
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.language.english import not_english
from vqar_pipeline.language.pivot_check import Load, PivotCheck
from vqar_pipeline.language.pivots import SETS, Pivot, built_in, resolve_pivots
from vqar_pipeline.language.round_trip import RoundTrip
from vqar_pipeline.language.selection import CandidateFilter, FilterConfig
from vqar_pipeline.storage.shards import Draft, ShardFolder
from vqar_pipeline.storage.stamp import Stamp, require_force
from vqar_pipeline.storage.workers import Advance, Executor, Workers, start_workers
from vqar_pipeline.workspace import Workspace

SHARD_SIZE = 2048
STEP = 512
SAMPLES = 8


class TranslateConfig(FilterConfig):
    """Without `all_pivots`, a wording stops once `per_question` candidates pass the filter."""

    pivots: NameOrFile = "marian"
    beams: int = Field(3, ge=1, le=32)
    precision: Literal["int8", "float32"] = "int8"
    all_pivots: bool = False


def back_translate(
    workspace: Workspace,
    split: str,
    config: TranslateConfig,
    force: bool = False,
    executor: Executor = "local",
) -> Stamp:
    inputs = Split(workspace, split).require("questions")
    pivots = resolve_pivots(config.pivots)
    sources = {f"pivot {pivot.name}": pivot.identity() for pivot in pivots}
    stamp = Stamp(settings=config.plain(), inputs=inputs, sources=sources, summary={"models": []})
    folder = translation_folder(workspace, split)
    if old := folder.manifest():
        commits = {name: revision(name, commit, force) for name, commit in old.revisions.items()}
        stamp = stamp.with_(revisions={name: commit for name, commit in commits.items() if commit})
        if changes := _changes(folder, old, stamp):
            require_force(folder.path, changes, force)
            folder = Draft(folder, stamp.is_made_like)
    if old := folder.manifest():
        stamp = stamp.with_(
            sources=old.sources | sources, revisions=old.revisions | stamp.revisions
        )
        stamp = stamp.with_(summary=old.summary)
        current = stamp.with_(fingerprint=folder.fingerprint()) == old
        if current and not old.summary.get("to_retry") and not isinstance(folder, Draft):
            log(f"{folder.path} is up to date.")
            return old
    wordings = read_originals(workspace, split)["question"].unique().to_pylist()
    foreign = _foreign(wordings, split) if built_in(config.pivots) else set()
    with folder.locked(), start_workers(executor, partial(_loader, config.precision)) as workers:
        return _translate(folder, wordings, foreign, config, pivots, stamp, workers)


def _translate(
    folder: ShardFolder,
    wordings: list[str],
    foreign: set[str],
    config: TranslateConfig,
    pivots: list[Pivot],
    stamp: Stamp,
    workers: Workers,
) -> Stamp:
    wordings = [text for text in wordings if text not in foreign]
    samples = wordings[:: -(-len(wordings) // SAMPLES)]
    done = read_shards(folder)
    # Wordings that every pivot has had need no more sifting, however many are added.
    tries = done.filter(pc.field("pivot").isin([pivot.name for pivot in pivots]))
    tries = tries.group_by("question").aggregate([("pivot", "count_distinct")])
    settled = tries.filter(pc.field("pivot_count_distinct") == len(pivots))["question"]
    selection, check = (
        CandidateFilter(config),
        PivotCheck(workers, config.beams, samples, config.pivots not in SETS),
    )
    if not config.all_pivots:
        selection.judge.encoder.encode(wordings[:1])  # a fault shows before any writing

    for pivot in pivots:
        tried = set(_of_pivot(done, pivot)["question"].to_pylist())
        pending = [
            text for text in wordings if text not in tried and not selection.has_enough(text)
        ]
        if pending and check.passes(held := pivot.at(commits := _commits(pivot, stamp))):
            stamp = stamp.with_(revisions=stamp.revisions | commits)
            folder.write_manifest(stamp)
            title = f"Translating via {pivot.name}"
            work = partial(_translate_shard, held, stamp)
            folder.run(pending, work, workers, shard_size=SHARD_SIZE, title=title, unit="wordings")
            done = read_shards(folder)
        if not config.all_pivots and pivot is not pivots[-1]:
            unsettled = ~pc.field("question").isin(settled.combine_chunks())
            selection.add(candidates(_of_pivot(done, pivot).filter(unsettled)))
    if len(check.skipped) == len(pivots):
        raise check.none_passed()

    used = set(done["pivot"].unique().to_pylist())
    models = [way.model for p in pivots if p.name in used for way in (p.forward, p.back)]
    summary = {
        "wordings": len(wordings),
        "candidates": pc.count(done["candidate"]).as_py(),
        "models": list(dict.fromkeys([*stamp.summary["models"], *models])),
        "skipped": check.skipped,
    }
    notes = {"to_retry": list(check.unloaded), "not_english": len(foreign)}
    summary |= {name: value for name, value in notes.items() if value}
    stamp = stamp.with_(fingerprint=folder.fingerprint(), summary=summary)
    folder.write_manifest(stamp)
    return stamp


def _foreign(wordings: list[str], split: str) -> set[str]:
    if not (foreign := not_english(wordings)):
        return set()
    examples = abridged(map(repr, foreign), limit=3)
    advice = (
        "The built-in pivots start from English. For another language, give --pivots a file of "
        "your own and add --no-guard, or give `vqar build-batches` a file of --candidates."
    )
    if len(foreign) == len(wordings):
        raise VqarError(f"No question of {split} is in English: {examples}. {advice}")
    log(f"Leaving out what is not English, {len(foreign):,} of the wordings: {examples}. {advice}")
    return set(foreign)


def _commits(pivot: Pivot, stamp: Stamp) -> dict[str, str]:
    models = (pivot.forward.model, pivot.back.model)
    return {m: commit for m in models if (commit := stamp.revisions.get(m) or revision(m))}


def _changes(folder: ShardFolder, old: Stamp, new: Stamp) -> list[str]:
    """More pivots or questions top up what is there. Another way of translating replaces it."""
    before, now = ({key: s.settings[key] for key in ("beams", "precision")} for s in (old, new))
    changes = differences(before, now)
    changes += [
        f"{m} has changed" for m, c in new.revisions.items() if old.revisions.get(m, c) != c
    ]
    if other := [key for key, now in new.sources.items() if old.sources.get(key, now) != now]:
        # A pivot that translated nothing leaves nothing to replace.
        held = read_shards(folder)["pivot"].unique().to_pylist()
        changes += [
            f"pivot {name} had other models or prompts" for name in held if f"pivot {name}" in other
        ]
    return changes


def _of_pivot(table: pa.Table, pivot: Pivot) -> pa.Table:
    return table.filter(pc.field("pivot") == pivot.name)


def _loader(precision: str) -> Load:
    from vqar_pipeline.language.translator import Translator

    # One pair at a time, which the next pivot may share.
    return lru_cache(maxsize=2)(lambda model: Translator(model, precision))


def _translate_shard(
    pivot: Pivot, stamp: Stamp, load: Load, wordings: Sequence[str], path: Path, advance: Advance
) -> None:
    round_trip = RoundTrip(pivot, load, stamp.settings["beams"])
    returned = []
    for start in range(0, len(wordings), STEP):
        chunk = wordings[start : start + STEP]
        returned += round_trip(chunk)
        advance(len(chunk))
    write_shard(path, pivot.name, list(zip(wordings, returned, strict=True)), stamp)
