"""The training loop. What is done between updates is the recorder's business."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vqar_pipeline.core.progress import progress
from vqar_pipeline.errors import VqarError
from vqar_trainer.training.recorder import Recorder
from vqar_trainer.training.updater import Updater


def fit(updater: Updater, recorder: Recorder) -> None:
    history, processes = recorder.history, updater.processes
    title = f"Training {recorder.run.name}"
    with (
        _stop_requests() as stop_requested,
        progress(title, updater.total_steps, "steps", history.step) as advance,
    ):
        started = time.monotonic()
        for passes in updater.steps(history.step):
            figures = updater.update(passes)
            history.record(figures, time.monotonic() - started)
            # One process may hear the signal a step before another; all must stop together.
            stopping = processes.any(stop_requested())
            recorder.after_update(stopping)
            if stopping:
                raise VqarError(f"Stopped at step {history.step:,}. {recorder.run.how_to_resume}")
            loss = sum(value for name, value in figures.items() if name.startswith("loss/"))
            advance(1, f"(loss {loss:.2f})")
            started = time.monotonic()


@contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    """Let Ctrl-C and SIGTERM wait for the end of the step. A second one acts at once."""
    requested = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        requested.set()
        restore()

    for number in numbers:
        signal.signal(number, request)
    try:
        yield requested.is_set
    finally:
        restore()
