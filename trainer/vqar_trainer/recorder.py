"""Between updates: curves, validation, the chosen weights, and the state to resume from."""

import time
from collections.abc import Callable
from typing import Any

from vqar_pipeline.device import precision_of
from vqar_pipeline.progress import log
from vqar_trainer.curves import Curves
from vqar_trainer.journal import Journal
from vqar_trainer.runs import Run
from vqar_trainer.tensor_files import read_tensors, write_tensors
from vqar_trainer.updater import Updater

CURVES = ("vqa_score", "cs_auc", "agreement")


class Recorder:
    """Every process keeps the journal and validates; only the main one writes."""

    def __init__(
        self, run: Run, updater: Updater, validate: Callable[[], dict[str, Any]] | None
    ) -> None:
        self.run, self.updater, self.validate = run, updater, validate
        self.config = updater.config
        self.selecting = validate is not None and self.config.select != "last"
        self.journal = Journal()
        if run.state.exists():
            tensors, notes = read_tensors(run.state)
            updater.load(tensors)
            self.journal = Journal.model_validate(notes)
            log(f"Resuming {run.name} from step {self.journal.step:,}.")
        if (precision := precision_of(updater.dtype)) not in self.journal.precisions:
            self.journal.precisions.append(precision)
        # The weights on disk may be from after the state was saved, so they vouch for themselves.
        self.chosen = read_tensors(run.weights)[1] if run.weights.exists() else {}
        self.writes = updater.processes.is_main
        self.curves = Curves(run.tensorboard, self.journal.step + 1) if self.writes else None
        self._saved_at = time.monotonic()

    def after_update(self, stopping: bool) -> None:
        config, step, total = self.config, self.journal.step, self.updater.total_steps
        if step % config.log_every == 0 or step == total:
            self._plot(self.journal.close_interval())
        if step * config.validations // total > (step - 1) * config.validations // total:
            self._validate()
        if step == total and not self.selecting:
            self._choose({"step": step})
        due = time.monotonic() - self._saved_at >= config.checkpoint_seconds
        if self.writes and (due or stopping):
            write_tensors(self.run.state, self.updater.tensors(), self.journal.model_dump())
            self._write_metrics()
            self._saved_at = time.monotonic()

    def close(self) -> None:
        if self.writes:
            self._write_metrics()

    def summary(self) -> dict[str, Any]:
        config = self.config
        how = f"best {config.select} on {config.dev_split}" if self.selecting else "last step"
        return {
            "steps": self.journal.step,
            "seconds": round(self.journal.seconds, 1),
            "checkpoint": {"chosen_by": how, **self.chosen},
            "touched": self.journal.touched(),
        }

    def _validate(self) -> None:
        if self.validate is None:
            return
        scores = {name: value for name, value in self.validate().items() if name in CURVES}
        entry = {"step": self.journal.step, **scores}
        self.journal.validation.append(entry)
        self._plot({f"dev/{name}": value for name, value in scores.items()})
        log(f"Step {entry['step']:,}: " + ", ".join(f"{k} {v:.2f}" for k, v in scores.items()))
        select = self.config.select
        if self.selecting and scores[select] > self.chosen.get(select, -1):
            self._choose(entry)

    def _choose(self, entry: dict[str, Any]) -> None:
        self.chosen = entry
        if self.writes:
            write_tensors(self.run.weights, self.updater.objective.model.state_dict(), entry)

    def _plot(self, figures: dict[str, float]) -> None:
        if self.curves:
            self.curves.add(self.journal.step, figures)

    def _write_metrics(self) -> None:
        self.run.write_metrics(self.journal.model_dump(include={"training", "validation"}))
