"""`vqar status`: the state of every artifact in a workspace."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from vqar_cli.output import describe
from vqar_pipeline.artifacts.freshness import KINDS, Freshness
from vqar_pipeline.artifacts.translations import translation_folder
from vqar_pipeline.errors import MissingError, StaleError, VqarError, abridged
from vqar_pipeline.storage.stamp import read_table
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs.run import Run


class Entry(NamedTuple):
    artifact: str
    state: str  # done, stale, missing or damaged
    detail: str


def artifact_states(workspace: Workspace) -> list[Entry]:
    freshness = Freshness(workspace)
    checks = {
        f"{kind}/{split}": partial(_artifact, freshness, kind, split)
        for split in workspace.splits()
        for kind in KINDS
    }
    checks |= {f"runs/{n}": partial(_run, freshness, Run(workspace, n)) for n in workspace.runs()}
    return [_entry(name, check) for name, check in checks.items()]


def _entry(name: str, check: Callable[[], str]) -> Entry:
    try:
        return Entry(name, "done", check())
    except VqarError as error:
        states: dict[type, str] = {MissingError: "missing", StaleError: "stale"}
        return Entry(name, states.get(type(error), "damaged"), str(error).removeprefix(f"{name} "))


def _artifact(freshness: Freshness, kind: str, split: str) -> str:
    name = f"{kind}/{split}"
    freshness.require([name])
    if kind == "features":
        store, images = freshness.store_of(split), freshness.images(split).ids
        failed = [f"{image} ({error})" for image, error in store.unreadable(images).items()]
        detail = f"{len(images):,} images by {store.stamp.settings['detector']}"
        return detail + (f"; unreadable: {abridged(failed)}" if failed else "")
    workspace = freshness.workspace
    if kind == "translations":
        tables = translation_folder(workspace, split).shards()
    else:
        tables = [
            getattr(workspace, kind)(split),
            *[workspace.rejects(split)] * (kind == "rephrase"),
        ]
    for path in tables:
        read_table(path)  # which checks its checksums
    return describe(freshness.stamp(name).summary)


def _run(freshness: Freshness, run: Run) -> str:
    run.verify()
    stamp = run.stamp()
    detail = describe(stamp.summary)
    if run.draft().record.exists():
        detail += f"; its replacement is unfinished. {run.how_to_resume}"
    try:
        changed = freshness.changed_inputs(stamp)
    except MissingError:
        return f"{detail}; its training data is no longer all here"
    if changed:
        raise StaleError(
            f"{abridged(changed)} changed after it was trained. --force trains it anew."
        )
    return detail
