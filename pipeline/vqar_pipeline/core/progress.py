"""Logs and progress, both on stderr."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

SECONDS_BETWEEN_LOG_LINES = 20
NOTICES: dict[str, object] = {}


def is_main_process() -> bool:
    """Under torchrun, only this one prints and writes."""
    return os.environ.get("RANK", "0") == "0"


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    unsafe = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)


def log(message: str) -> None:
    console.print(printable(message))


def notify(message: str) -> None:
    """Log what a user should hear only once, such as where a model runs."""
    if NOTICES.setdefault(message, first := object()) is first:
        log(message)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress(
    title: str, total: int, unit: str, done: int = 0, lasting: bool = True
) -> Iterator[Callable[..., None]]:
    """Yield `advance(count, note="")`. A terminal gets a bar; a log file gets occasional lines.

    With `lasting`, a line with the total time stays behind.
    """
    started = last_line = time.monotonic()
    done_before = done
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[figures]}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task(printable(title), total=total, completed=done, figures="")

    def advance(count: int, note: str = "") -> None:
        nonlocal done, last_line
        done += count
        now = time.monotonic()
        rate = (done - done_before) / max(now - started, 1e-9)
        left = duration((total - done) / rate) if rate else "?"
        figures = f"{done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left {note}".rstrip()
        bar.update(task, completed=done, figures=figures)
        if bar.disable and now - last_line > SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            log(f"{title}: {figures}")

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance
    seconds = max(time.monotonic() - started, 1e-9)
    count = done - done_before
    if lasting:
        log(f"{title}: {count:,} {unit} in {duration(seconds)}, {count / seconds:,.1f}/s")
