"""A model that sees pixels, as a system. Its replies are stored, and asked for only once."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from functools import cached_property, partial
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from PIL import Image

from vqar_pipeline.artifacts.answers import (
    Replies,
    Reply,
    answer_folder,
    read_replies,
    write_replies,
)
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.memory import FEWER_THREADS, memory_advice
from vqar_pipeline.core.progress import duration, log, notify, progress
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.storage.drafts import clear
from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.stamp import Stamp, read_stamp
from vqar_pipeline.storage.workers import Advance, Executor, Workers, start_workers
from vqar_pipeline.vision.edits import Edit, Picture
from vqar_pipeline.vision.images import UNREADABLE
from vqar_trainer.systems.base import Ask

# A kill loses the shard in hand: at most this long, and this share of the work.
SHARD_SECONDS, SHARD_SHARE = 20, 0.05


class Replier(Protocol):
    """A model that is ready to answer."""

    def reply(self, picture: Image.Image, questions: Sequence[str]) -> Iterable[Reply]: ...

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """With as many pictures at once as suits it."""


@runtime_checkable
class TakesSeveral(Protocol):
    together: int

    def reply_to_many(self, asked: Sequence[tuple[Any, Sequence[str]]]) -> list[list[Reply]]: ...


@runtime_checkable
class KeepsPictures(Protocol):
    def stored(self, key: str) -> Any:
        """What its `reply` takes in the picture's place, or None."""


@runtime_checkable
class Model(Protocol):
    """One that has been checked, and is not yet loaded. It travels to the workers."""

    name: str
    # All that decides its replies. None where that cannot be known, and nothing is stored.
    identity: dict[str, Any] | None
    at_once: int  # pictures
    is_remote: bool

    def load(self) -> Replier: ...


class Job(NamedTuple):
    key: str
    picture: Picture
    questions: list[str]


class Worker:
    def __init__(self, model: Model) -> None:
        self.replier, self.lanes = model.load(), model.at_once
        self.failure: VqarError | None = None


class PictureSystem:
    def __init__(
        self, model: Model, split: Split, executor: Executor = "local", ask_again: bool = False
    ) -> None:
        self.name, self.model, self.split = model.name, model, split
        self.executor: Executor = "local" if model.is_remote or not model.identity else executor
        self.unit = "requests" if model.is_remote else "questions"
        self._seconds = 0.0  # for a picture
        self._replies: Replies = {}
        self._stored_since: date | None = None
        if model.identity and (shards := (folder := self._folder()).shards()):
            if ask_again:
                with folder.locked():
                    clear(folder.path, folder.owned)
            else:
                self._replies = read_replies(shards)
                self._stored_since = date.fromtimestamp(shards[0].stat().st_mtime)
                self._seconds = read_stamp(shards[-1]).summary["seconds_per_picture"]

    def sees(self, edit: Edit) -> bool:
        return True

    def answer(self, asks: Sequence[Ask]) -> list[str | None]:
        return [reply.text for reply in self.replies(asks)]

    def replies(self, asks: Sequence[Ask]) -> list[Reply]:
        if jobs := self.pending(asks):
            self._ask(jobs)
        return [self._replies[self._key(ask)] for ask in asks]

    def try_out(self, asks: Sequence[Ask]) -> float:
        """Ask about a few pictures, so that a fault shows early. Returns the seconds for one."""
        if jobs := self.pending(asks):
            with start_workers(self.executor, partial(Worker, self.model)) as workers:
                self._time(jobs, workers)
        return self._seconds

    def time_for(self, pictures: float) -> str:
        shared = ", divided by the number of workers" * (self.executor != "local")
        return duration(pictures * self._seconds) + shared

    def describe(self, asks: Sequence[Ask]) -> dict[str, Any]:
        replies = [self._replies[self._key(ask)] for ask in asks]
        reused = self._stored_since if self.model.is_remote else None
        return {
            "identity": self.model.identity,
            "cut_off": sum(reply.cut_off for reply in replies),
            "unreadable": sum(reply.text is None for reply in replies),
            **({"stored_since": reused.isoformat()} if reused else {}),
        }

    @cached_property
    def _digests(self) -> dict[str, str | None]:
        digests = self.split.images.file_digests
        if not any(digests.values()):
            raise VqarError(
                f"{self.name} needs the pictures, and the split {self.split.name} has no image "
                "files. Import it with --images DIR."
            )
        return digests

    def _key(self, ask: Ask) -> tuple[str, str]:
        return picture_key(self._digests[ask.image_id], ask.edit), ask.text

    def _folder(self) -> ShardFolder:
        return answer_folder(self.split.workspace, self.model.identity or {})

    def pending(self, asks: Sequence[Ask]) -> list[Job]:
        pictures, questions = {}, defaultdict[str, dict[str, None]](dict)
        for ask in asks:
            if (key := self._key(ask)) not in self._replies:
                pictures[key[0]] = Picture.of(self.split.images.files, ask.image_id, ask.edit)
                questions[key[0]][key[1]] = None
        return [Job(key, pictures[key], list(questions[key])) for key in sorted(pictures)]

    def _ask(self, jobs: list[Job]) -> None:
        with start_workers(self.executor, partial(Worker, self.model)) as workers:
            if jobs := jobs if self._seconds else self._time(jobs, workers):
                count = sum(len(job.questions) for job in jobs)
                log(
                    f"{self.name} has {count:,} {self.unit} to answer on {len(jobs):,} pictures, "
                    f"in about {self.time_for(len(jobs))}."
                )
                self._run(jobs, workers)

    def _time(self, jobs: list[Job], workers: Workers) -> list[Job]:
        """The jobs that are left. A first round is slow, so a second is timed if that is cheap."""
        lanes = self.model.at_once
        self._run(jobs[:lanes], workers)
        if not jobs[lanes:] or self._seconds * lanes > SHARD_SECONDS:
            return jobs[lanes:]
        self._run(jobs[lanes : 2 * lanes], workers)
        return jobs[2 * lanes :]

    def _run(self, jobs: list[Job], workers: Workers) -> None:
        if not self.model.identity:
            started = time.monotonic()
            self._replies |= workers.call(partial(_without_storing, self.name, jobs))
            self._seconds = (time.monotonic() - started) / len(jobs)
            return
        folder, stamp, lanes = (
            self._folder(),
            Stamp(settings=self.model.identity),
            self.model.at_once,
        )
        size = min(SHARD_SECONDS / max(self._seconds, 1e-3), SHARD_SHARE * len(jobs))
        workers.call(_raise_failure)  # which loads the model before anything is written
        with folder.locked():
            before = len(folder.shards())
            folder.write_manifest(stamp)
            folder.run(
                jobs,
                partial(_answer_shard, stamp),
                workers,
                shard_size=lanes * max(int(size / lanes), 1),
                title=f"Asking {self.name}",
                unit="pictures",
            )
            shards = folder.shards()[before:]
        self._replies |= read_replies(shards)
        self._seconds = read_stamp(shards[-1]).summary["seconds_per_picture"]
        if any((job.key, text) not in self._replies for job in jobs for text in job.questions):
            workers.call(_raise_failure)
            raise VqarError(f"{self.name} failed on some questions. Run the command again.")


def picture_key(digest: str | None, edit: Edit | None) -> str:
    return (digest or "no file") + (f" {edit.key}" if edit else "")


def _raise_failure(worker: Worker) -> None:
    if worker.failure:
        raise worker.failure


def _without_storing(name: str, jobs: Sequence[Job], worker: Worker) -> Replies:
    replies: Replies = {}
    with progress(f"Asking {name}", len(jobs), "pictures", lasting=False) as advance:
        _collect(worker, jobs, replies, advance)
    return replies


def _answer_shard(
    stamp: Stamp, worker: Worker, jobs: Sequence[Job], path: Path, advance: Advance
) -> None:
    """The replies that came before a failure are kept, and the next shard reports it."""
    _raise_failure(worker)
    started, replies = time.monotonic(), Replies()
    try:
        _collect(worker, jobs, replies, advance)
    except VqarError as error:
        if not replies:
            raise
        worker.failure = error
    summary = {"seconds_per_picture": (time.monotonic() - started) / len(jobs)}
    write_replies(path, replies, stamp.with_(summary=summary))


@memory_advice("answering", f"Shrink the pictures with --processor. {FEWER_THREADS}")
def _collect(worker: Worker, jobs: Sequence[Job], replies: Replies, advance: Advance) -> None:
    replier = worker.replier

    def ask(some: Sequence[Job]) -> int:
        shown = [(job, _picture_for(replier, job)) for job in some]
        asked = [(picture, job.questions) for job, picture in shown if picture is not None]
        several = replier.reply_to_many if asked and isinstance(replier, TakesSeveral) else None
        found = iter(several(asked)) if several else starmap(replier.reply, asked)
        for job, picture in shown:
            own = [Reply(None)] * len(job.questions) if picture is None else next(found)
            for question, reply in zip(job.questions, own, strict=True):
                replies[job.key, question] = reply
        return len(some)

    # Batches of one size, and as many for each lane.
    most = replier.together if isinstance(replier, TakesSeveral) else 1
    count = min(math.ceil(len(jobs) / most / worker.lanes) * worker.lanes, len(jobs))
    for done in replier.map(ask, [jobs[start::count] for start in range(count)]):
        advance(done)


def _picture_for(replier: Replier, job: Job) -> Any:
    """None if it cannot be read."""
    path = job.picture.path
    if path and job.key != "no file" and not path.exists():  # not the image's fault
        raise VqarError(f"{path} has gone. Every worker must see the images at the same path.")
    stored = replier.stored(job.key) if isinstance(replier, KeepsPictures) else None
    try:
        return stored or job.picture.open()
    except UNREADABLE as error:
        notify(f"The image {path or 'of some questions'} is left out: {first_line(error)}.")
        return None
