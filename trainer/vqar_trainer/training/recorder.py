"""Between updates: curves, validation, the chosen weights, and the state to resume from."""

import time
from collections.abc import Callable
from typing import Any

from vqar_pipeline.core.device import precision_of
from vqar_pipeline.core.progress import log
from vqar_trainer.runs.run import Run
from vqar_trainer.runs.tensor_files import read_tensors, write_tensors
from vqar_trainer.training.curves import Curves
from vqar_trainer.training.history import History
from vqar_trainer.training.updater import Updater

CURVES = ("vqa_score", "cs_auc", "agreement")


class Recorder:
    """Every process keeps the history and validates; only the main one writes."""

    def __init__(
        self, run: Run, updater: Updater, validate: Callable[[], dict[str, Any]] | None
    ) -> None:
        self.run, self.updater, self.validate = run, updater, validate
        self.config = updater.config
        self.selecting = validate is not None and self.config.select != "last"
        self.history = History()
        if run.state.exists():
            tensors, notes = read_tensors(run.state)
            updater.load(tensors)
            self.history = History.model_validate(notes)
            log(f"Resuming {run.name} from step {self.history.step:,}.")
        if (precision := precision_of(updater.dtype)) not in self.history.precisions:
            self.history.precisions.append(precision)
        # The weights on disk may be from after the state was saved, so they vouch for themselves.
        self.chosen = read_tensors(run.weights)[1] if run.weights.exists() else {}
        self.writes = updater.processes.is_main
        self.curves = Curves(run.tensorboard, self.history.step + 1) if self.writes else None
        self._saved_at = time.monotonic()

    def after_update(self, stopping: bool) -> None:
        config, step, total = self.config, self.history.step, self.updater.total_steps
        if step % config.log_every == 0 or step == total:
            self._plot(self.history.close_interval())
        if step * config.validations // total > (step - 1) * config.validations // total:
            self._validate()
        if step == total and not self.selecting:
            self._choose({"step": step})
        due = time.monotonic() - self._saved_at >= config.checkpoint_seconds
        if self.writes and (due or stopping):
            self.save()

    def save(self) -> None:
        write_tensors(self.run.state, self.updater.tensors(), self.history.model_dump())
        self.write_metrics()
        self._saved_at = time.monotonic()

    def write_metrics(self) -> None:
        if self.writes:
            self.run.write_metrics(self.history.model_dump(include={"training", "validation"}))

    def summary(self) -> dict[str, Any]:
        config = self.config
        how = f"best {config.select} on {config.dev_split}" if self.selecting else "last step"
        return {
            "steps": self.history.step,
            "seconds": round(self.history.seconds, 1),
            "checkpoint": {"chosen_by": how, **self.chosen},
            "touched": self.history.touched(),
        }

    def _validate(self) -> None:
        if self.validate is None:
            return
        scores = {name: value for name, value in self.validate().items() if name in CURVES}
        entry = {"step": self.history.step, **scores}
        self.history.validation.append(entry)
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
            self.curves.add(self.history.step, figures)
