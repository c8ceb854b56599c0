"""`vqar paraphrase`: candidate rephrasings of each distinct wording, by grammar or a chat model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.paraphrases import (
    GRAMMAR,
    paraphrase_folder,
    read_paraphrases,
    write_shard,
)
from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import Config, NameOrFolder, differences
from vqar_pipeline.core.pretrained import at_revision, identity, revision
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.language import grammar
from vqar_pipeline.language.english import not_english
from vqar_pipeline.language.fluency import DEFAULT_CHOOSER
from vqar_pipeline.language.writers import GrammarWriter, LocalWriter, ServedWriter, Writer
from vqar_pipeline.storage.shards import Draft, ShardFolder
from vqar_pipeline.storage.stamp import Stamp, require_force
from vqar_pipeline.storage.workers import Advance, Executor, start_workers
from vqar_pipeline.workspace import Workspace

# A kill loses a shard, and a chat model takes about a second for a wording.
SHARD_SIZES = {GRAMMAR: 2048, "chat": 64}


class ParaphraseConfig(Config):
    writer: NameOrFolder = GRAMMAR
    # For the grammar: the language model that chooses where a question has several readings.
    chooser: NameOrFolder | None = DEFAULT_CHOOSER
    seed: int = Field(0, ge=0)
    # For a chat model.
    count: int = Field(6, ge=1, le=32)
    server: str | None = None
    concurrency: int = Field(8, ge=1, le=1024)
    timeout: float = Field(120, gt=0)

    def defining(self) -> dict[str, object]:
        """The settings that decide what is written."""
        own = {"chooser", "seed"} if self.writer == GRAMMAR else {"count", "server"}
        return self.model_dump(mode="json", include={"writer", *own})

    @property
    def model(self) -> str | None:
        """The one that is loaded here."""
        if self.writer == GRAMMAR:
            return self.chooser
        return None if self.server else self.writer


def paraphrase(
    workspace: Workspace,
    split: str,
    config: ParaphraseConfig,
    force: bool = False,
    executor: Executor = "local",
) -> Stamp:
    config, folder = _checked(config), paraphrase_folder(workspace, split)
    stamp = _stamp(Split(workspace, split), config, old := made_with(folder), force)
    if old and not old.is_made_like(stamp):
        require_force(folder.path, differences(old.settings, stamp.settings), force)
        folder = Draft(folder, partial(Stamp.is_made_like, other=stamp))
    elif old and (old.inputs, old.fingerprint) == (stamp.inputs, folder.fingerprint()):
        log(f"{folder.path} is up to date.")
        return old

    wordings = read_originals(workspace, split)["question"].unique().to_pylist()
    foreign = _foreign(wordings, split) if config.writer == GRAMMAR else set()
    done = {*read_paraphrases(folder)["question"].to_pylist(), *foreign}
    load = partial(_writer, config, stamp.revisions.get(config.model or ""))
    with folder.locked(), start_workers(executor, load) as workers:
        pending = [text for text in wordings if text not in done]
        folder.write_manifest(stamp)
        size = SHARD_SIZES[GRAMMAR if config.writer == GRAMMAR else "chat"]
        work = partial(_write_shard, _source(config), stamp)
        folder.run(pending, work, workers, shard_size=size, title="Paraphrasing", unit="wordings")
        written = read_paraphrases(folder).filter(pc.field("question").isin(wordings))
        summary = {
            "wordings": len(wordings) - len(foreign),
            "candidates": pc.count(written["candidate"]).as_py(),
            "models": [name for name in (config.model or config.writer,) if name != GRAMMAR],
            **({"not_english": len(foreign)} if foreign else {}),
        }
        stamp = stamp.with_(fingerprint=folder.fingerprint(), summary=summary)
        folder.write_manifest(stamp)
    return stamp


def made_with(folder: ShardFolder) -> Stamp | None:
    """A writer that failed before its first shard leaves no settings to keep to."""
    return folder.manifest() if folder.shards() else None


def _checked(config: ParaphraseConfig) -> ParaphraseConfig:
    if not config.server:
        return config
    from vqar_pipeline.language.chat_server import checked_address

    if config.writer == GRAMMAR:
        raise VqarError("--server needs --with, and the name of a model on that server.")
    return config.model_copy(update={"server": checked_address(config.server)})


def _stamp(split: Split, config: ParaphraseConfig, old: Stamp | None, force: bool) -> Stamp:
    stamp = Stamp(settings=config.defining(), inputs=split.require("questions"))
    sources = {"grammar": grammar.VERSION} if config.writer == GRAMMAR else {}
    if model := config.model:
        commit = revision(model, old.revisions.get(model) if old else None, force)
        sources["model"] = identity(model)
        stamp = stamp.with_(revisions={model: commit} if commit else {})
    return stamp.with_(sources=sources)


def _foreign(wordings: list[str], split: str) -> set[str]:
    foreign = not_english(wordings)
    examples = abridged(map(repr, foreign), limit=3)
    advice = "The grammar knows only English. For another language, give --with a chat model."
    if len(foreign) == len(wordings):
        raise VqarError(f"No question of {split} is in English: {examples}. {advice}")
    if foreign:
        log(f"Leaving out {len(foreign):,} of the wordings: {examples}. {advice}")
    return set(foreign)


def _source(config: ParaphraseConfig) -> str:
    """A model's name without the user's folders."""
    return Path(config.writer).name if Path(config.writer).is_absolute() else config.writer


def _writer(config: ParaphraseConfig, commit: str | None) -> Writer:
    if config.writer == GRAMMAR:
        return GrammarWriter(config.chooser and at_revision(config.chooser, commit), config.seed)
    if config.server:
        limits = (config.concurrency, config.timeout)
        return ServedWriter(config.writer, config.server, config.count, *limits)
    return LocalWriter(at_revision(config.writer, commit), config.count)


def _write_shard(
    source: str, stamp: Stamp, writer: Writer, wordings: Sequence[str], path: Path, advance: Advance
) -> None:
    written = {}
    for wording, candidates in zip(wordings, writer.write(wordings), strict=True):
        written[wording] = candidates
        advance(1)
    write_shard(path, source, written, stamp)
