"""`vqar status`: the state of every artifact in a workspace."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vqar_cli.output import describe
from vqar_pipeline.artifacts.answers import read_replies
from vqar_pipeline.artifacts.split import CANDIDATES, KINDS, Split
from vqar_pipeline.errors import MissingError, StaleError, VqarError, abridged
from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.stamp import read_table
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.summary import settings_in_words
from vqar_trainer.runs.run import Run


class Entry(NamedTuple):
    artifact: str
    state: str  # done, stale, missing or damaged
    detail: str


def artifact_states(workspace: Workspace) -> list[Entry]:
    data = Split(workspace, "train")
    checks = {
        f"{kind}/{name}": partial(_artifact, data.other(name), kind)
        for name in workspace.splits()
        for kind in (*KINDS, *["edits"] * workspace.edits(name).exists())
    }
    stored = sorted({shard.parent for shard in workspace.root.glob("answers/*/*.parquet")})
    checks |= {f"answers/{path.name}": partial(_answers, path) for path in stored}
    checks |= {f"runs/{n}": partial(_run, data, Run(workspace, n)) for n in workspace.runs()}
    return [_entry(name, check) for name, check in checks.items()]


def _entry(name: str, check: Callable[[], str]) -> Entry:
    try:
        return Entry(name, "done", check())
    except VqarError as error:
        states: dict[type, str] = {MissingError: "missing", StaleError: "stale"}
        return Entry(name, states.get(type(error), "damaged"), str(error).removeprefix(f"{name} "))


def _artifact(data: Split, kind: str) -> str:
    data.require(kind)
    if kind == "features":
        store, images = data.store, data.images.ids
        failed = [f"{image} ({error})" for image, error in store.unreadable(images).items()]
        detail = f"{len(images):,} images by {store.stamp.settings['detector']}"
        return detail + (f"; unreadable: {abridged(failed)}" if failed else "")
    workspace, split = data.workspace, data.name
    if kind in CANDIDATES:
        tables = data.shards(kind).shards()
    else:
        tables = [
            getattr(workspace, kind)(split),
            *[workspace.rejects(split)] * (kind == "rephrase"),
        ]
    for path in tables:
        read_table(path)  # which checks its checksums
    return describe(data.stamp(kind).summary)


def _answers(path: Path) -> str:
    folder = ShardFolder(path, ".parquet")
    asked = made.settings if (made := folder.manifest()) else {}
    return f"{len(read_replies(folder.shards())):,} replies; {settings_in_words(asked)}"


def _run(data: Split, run: Run) -> str:
    run.verify()
    stamp = run.stamp()
    detail = describe(stamp.summary)
    if run.draft().record.exists():
        detail += f"; its replacement is unfinished. {run.how_to_resume}"
    try:
        changed = data.changed_inputs(stamp)
    except MissingError:
        return f"{detail}; its training data is no longer all here"
    if changed:
        raise StaleError(
            f"{abridged(changed)} changed after it was trained. --force trains it anew."
        )
    return detail
