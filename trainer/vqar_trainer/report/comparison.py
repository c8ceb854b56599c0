"""Runs and results files as systems: seeds pooled, and paired differences from a baseline."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vqar_pipeline.errors import VqarError
from vqar_pipeline.files import fingerprint
from vqar_trainer.evaluation.evaluate import caveats
from vqar_trainer.evaluation.intervals import Estimate, bootstrap, pooled
from vqar_trainer.evaluation.outcomes import Outcomes, run_outcomes
from vqar_trainer.evaluation.results import ResultsFile
from vqar_trainer.evaluation.scorer import Scorer
from vqar_trainer.evaluation.summary import LOWER_IS_BETTER, TITLES, finite, groups, notes
from vqar_trainer.processes import Processes
from vqar_trainer.resolve import completed
from vqar_trainer.runs import Run


@dataclass
class System:
    name: str
    outcomes: list[Outcomes]  # one for each seed
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def gather_systems(
    scorer: Scorer, runs: Sequence[Run], files: Sequence[ResultsFile]
) -> list[System]:
    systems = []
    for file in files:  # first, since a wrong file is found quickly
        answers, flags = file.answers(scorer)
        outcomes = [Outcomes(answers, scorer.marks(answers))]
        systems.append(System(file.path.stem, outcomes, notes=notes(flags)))
    processes = Processes()
    pools = [
        System(
            _without_seed(pool[0].name) if len(pool) > 1 else pool[0].name,
            [run_outcomes(run, scorer, processes) for run in pool],
            pool,
        )
        for pool in _pools(runs)
    ]
    taken: set[str] = set()
    for system in (systems := pools + systems):
        while system.name in taken:
            system.name += "'"
        taken.add(system.name)
    return systems


def _without_seed(name: str) -> str:
    return re.sub(r"-seed\d+$", "", name)


def _pools(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs that differ in their seed alone. A copy of one seed is no second seed."""
    pools: dict[str, dict[int, Run]] = {}
    for run in runs:
        stamp = run.finished_stamp()
        # Completed, since a seed may have been trained before one of today's settings existed.
        config = completed(stamp.settings, str(run.record))
        alike = config.essentials() | {
            "seed": 0,
            "init_from": _without_seed(config.init_from or ""),
        }
        key = fingerprint([alike, stamp.inputs])
        pools.setdefault(run.name if config.seed in pools.get(key, {}) else key, {})[
            config.seed
        ] = run
    return [list(pool.values()) for pool in pools.values()]


def compare(scorer: Scorer, systems: list[System], baseline: str | None = None) -> dict[str, Any]:
    base = _baseline(systems, baseline)
    names = [name for name in TITLES if any(name in s.outcomes[0].marks for s in systems)]
    absent = np.full(len(scorer.questions), np.nan)

    def of_one_seed(outcomes: Outcomes) -> Estimate:
        return bootstrap([outcomes.marks.get(name, absent) for name in names], scorer.clusters)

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
                "count": int(np.isfinite(system.outcomes[0].marks[name]).sum()),
            }
            if position != base and (interval := gap.interval(column)):
                beyond = interval[0] > 0 or interval[1] < 0
                better = (gap.values[column] < 0) == (name in LOWER_IS_BETTER)
                figures[name]["difference"] = {
                    "value": float(gap.values[column]),
                    "interval": interval,
                    "beyond_noise": beyond,
                    "verdict": ("better" if better else "worse") if beyond else "within noise",
                }
        flags = (note for run in system.runs for note in notes(caveats(run, scorer)))
        described.append(
            {
                "name": system.name,
                "runs": [run.name for run in system.runs],
                "seeds": len(system.outcomes),
                "training_seconds": [run.stamp().summary["seconds"] for run in system.runs],
                "figures": figures,
                "notes": list(dict.fromkeys([*system.notes, *flags])),
            }
        )
    about = {
        "split": scorer.split,
        "scoring": scorer.scoring,
        "questions": int(scorer.is_original.sum()),
    }
    return about | groups(scorer) | {"baseline": systems[base].name, "systems": described}


def _baseline(systems: list[System], wanted: str | None) -> int:
    for position, system in enumerate(systems):
        if (wanted or "baseline") in (system.name, *(run.name for run in system.runs)):
            return position
    if wanted:
        raise VqarError(f"--baseline must be one of {', '.join(s.name for s in systems)}.")
    return 0
