"""Runs and results files as systems: seeds pooled, and paired differences from a baseline."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.errors import VqarError
from vqar_trainer.evaluation.evaluate import describe_system
from vqar_trainer.evaluation.figures import FIGURES
from vqar_trainer.evaluation.intervals import Estimate, bootstrap, pooled
from vqar_trainer.evaluation.outcomes import Outcomes
from vqar_trainer.evaluation.questions import QuestionSet
from vqar_trainer.evaluation.summary import finite, groups, notes, reason_not_to_rank
from vqar_trainer.report.causes import causes
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.base import System, Trained


@dataclass
class Compared:
    """A system, or the seeds of one."""

    name: str
    outcomes: list[Outcomes]  # one for each seed
    runs: list[Run]
    about: list[dict[str, Any]]  # likewise: what a reader of its scores must know

    def reason_not_to_rank(self) -> str | None:
        return next(filter(None, map(reason_not_to_rank, self.about)), None)


def pool_seeds(
    systems: Sequence[System], questions: QuestionSet, answered: Sequence[Outcomes]
) -> list[Compared]:
    compared: dict[str, Compared] = {}
    for seeds in _pools(systems):
        name = _without_seed(seeds[0].name) if len(seeds) > 1 else seeds[0].name
        while name in compared:
            name += "'"
        outcomes = [answered[systems.index(system)] for system in seeds]
        about = [describe_system(s, questions, o) for s, o in zip(seeds, outcomes, strict=True)]
        runs = [system.run for system in seeds if isinstance(system, Trained)]
        compared[name] = Compared(name, outcomes, runs, about)
    return list(compared.values())


def _without_seed(name: str) -> str:
    return re.sub(r"-seed\d+$", "", name)


def _pools(systems: Sequence[System]) -> list[list[System]]:
    """Runs that differ in their seed alone. A copy of one seed is no second seed."""
    pools: dict[str | int, dict[int, System]] = {}
    for place, system in enumerate(systems):
        if not isinstance(system, Trained):
            pools[place] = {0: system}
            continue
        from vqar_trainer.runs.resolve import completed  # which imports torch

        stamp = system.run.finished_stamp()
        # Completed, since a seed may have been trained before one of today's settings existed.
        config = completed(stamp.settings, str(system.run.record))
        unseeded = {"seed": 0, "init_from": _without_seed(config.init_from or "")}
        key = fingerprint([config.defining_settings() | unseeded, stamp.inputs])
        pools.setdefault(place if config.seed in pools.get(key, {}) else key, {})[config.seed] = (
            system
        )
    return [list(pool.values()) for pool in pools.values()]


def compare(
    questions: QuestionSet, systems: list[Compared], baseline: str | None = None
) -> dict[str, Any]:
    base = _baseline(systems, baseline)
    names = [name for name in FIGURES if any(name in s.outcomes[0].values for s in systems)]
    absent = np.full(len(questions.table), np.nan)

    def of_one_seed(outcomes: Outcomes) -> Estimate:
        return bootstrap([outcomes.values.get(name, absent) for name in names], questions.clusters)

    estimates = [pooled([of_one_seed(each) for each in system.outcomes]) for system in systems]
    described = []
    for position, (system, estimate) in enumerate(zip(systems, estimates, strict=True)):
        figures: dict[str, dict[str, Any]] = {}
        gap = estimate.minus(estimates[base])
        for column, name in enumerate(names):
            if finite(estimate.values[column]) is None:
                continue
            figures[name] = {
                "value": float(estimate.values[column]),
                "interval": estimate.interval(column),
                "count": int(np.isfinite(system.outcomes[0].values[name]).sum()),
            }
            if position != base and (interval := gap.interval(column)):
                beyond = interval[0] > 0 or interval[1] < 0
                better = (gap.values[column] < 0) == FIGURES[name].lower_is_better
                verdict = ("better" if better else "worse") if beyond else "within noise"
                if (system if better else systems[base]).reason_not_to_rank():
                    verdict = "not ranked"
                figures[name]["difference"] = {
                    "value": float(gap.values[column]),
                    "interval": interval,
                    "beyond_noise": beyond,
                    "verdict": verdict,
                }
        described.append(
            {
                "name": system.name,
                "runs": [run.name for run in system.runs],
                "seeds": len(system.outcomes),
                "training_seconds": [run.stamp().summary["seconds"] for run in system.runs],
                "rule": questions.rule,
                "figures": figures,
                "notes": list({note: None for each in system.about for note in notes(each)}),
                "not_ranked": system.reason_not_to_rank(),
                "identity": system.about[0].get("identity"),
                **causes(questions, system.outcomes[0]),
            }
        )
    about = {
        "split": questions.split.name,
        "scoring": questions.scoring,
        "questions": int(questions.is_original.sum()),
    }
    return about | groups(questions) | {"baseline": systems[base].name, "systems": described}


def _baseline(systems: list[Compared], wanted: str | None) -> int:
    for position, system in enumerate(systems):
        if (wanted or "baseline") in (system.name, *(run.name for run in system.runs)):
            return position
    if wanted:
        raise VqarError(f"--baseline must be one of {', '.join(s.name for s in systems)}.")
    return next((n for n, system in enumerate(systems) if not system.reason_not_to_rank()), 0)
