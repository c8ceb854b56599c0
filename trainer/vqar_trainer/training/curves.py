"""A TensorBoard log. The library's own writer has a thread, whose errors nobody can catch."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from vqar_pipeline.storage.writing import naming_full_disk


class Curves:
    def __init__(self, folder: Path, first_step: int) -> None:
        # TensorBoard reads the files in the order of their names.
        now = time.time_ns()
        self.path = folder / f"events.out.tfevents.{now // 10**9}.{now % 10**9:09d}"
        self._append(Event(file_version="brain.Event:2"))
        # This drops what a killed run logged after its last saved state.
        self._append(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add(self, step: int, figures: dict[str, float]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in figures.items()]
        self._append(Event(step=step, summary=Summary(value=values)))

    def _append(self, event: Event) -> None:
        event.wall_time = time.time()
        with naming_full_disk(self.path):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())
