"""`vqar status`: the state of every artifact in a workspace."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vqar_cli.output import describe
from vqar_pipeline.artifacts.freshness import KINDS, Freshness
from vqar_pipeline.artifacts.questions import image_files
from vqar_pipeline.errors import MissingError, StaleError, VqarError, some
from vqar_pipeline.files import file_digest
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs import Run


class Entry(NamedTuple):
    artifact: str
    state: str  # done, stale, missing or damaged
    detail: str


def survey(workspace: Workspace) -> list[Entry]:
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
        store, images = freshness.store, image_files(freshness.workspace, split)
        failed = [f"{image} ({error})" for image, error in store.unreadable(images).items()]
        detail = f"{len(images):,} images by {store.stamp.settings['detector']}"
        return detail + (f"; unreadable: {some(failed)}" if failed else "")
    stamp = freshness.stamp(name)
    for role in stamp.sources.keys() & {"questions", "annotations", "candidates"}:
        if (path := Path(stamp.settings[role])).is_file() and file_digest(path) != stamp.sources[
            role
        ]:
            raise StaleError(f"{path} has changed. Run the command that read it again.")
    return describe(stamp.summary)


def _run(freshness: Freshness, run: Run) -> str:
    stamp = run.finished_stamp()
    try:
        changed = freshness.changed_inputs(stamp)
    except MissingError:
        return f"{describe(stamp.summary)}; its training data is no longer all here"
    if changed:
        raise StaleError(f"{some(changed)} changed after it was trained. --force trains it anew.")
    return describe(stamp.summary)
