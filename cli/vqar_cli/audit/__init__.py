"""`vqar audit`: from raw files to a verdict and a page. It only joins the stages up."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vqar_cli.audit.preparing import (
    add_edits,
    add_features,
    add_rephrasings,
    import_split,
    try_out,
)
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import parse
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.import_questions import ImportConfig
from vqar_pipeline.stages.sample import sample
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.references import Scoring
from vqar_trainer.evaluation.evaluate import choose_questions, scores_of
from vqar_trainer.evaluation.outcomes import outcomes_of
from vqar_trainer.report.report import check_out, write_report
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.opening import Named, find_systems, open_systems
from vqar_trainer.systems.options import SystemOptions
from vqar_trainer.systems.pictures import PictureSystem


class Audit(NamedTuple):
    scores: list[dict[str, Any]]  # for each system, as `vqar evaluate --json` gives them
    comparison: dict[str, Any]  # as `vqar report --json` gives it
    page: Path


def audit(
    systems: Named | Sequence[Named],
    questions: Path | str | None = None,
    images: Path | str | None = None,
    *,
    split: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    pivots: str | None = None,
    rephrase: bool = False,
    detector: str | None = None,
    edits: bool = True,
    scoring: Scoring = "normalised",
    out: Path | str | None = None,
    workspace: Workspace | Path | str = Workspace.DEFAULT,
    executor: Executor = "local",
    force: bool = False,
    **options: Any,
) -> Audit:
    """`options` are those of `ImportConfig` and of `SystemOptions`."""
    workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
    source = {key: options.pop(key) for key in ImportConfig.model_fields if key in options}
    source = {key: value for key, value in (source | {"images": images}).items() if value}
    asking = parse(SystemOptions, options, "Options")
    if not (questions or (split and not source)):
        raise VqarError(
            "Give --questions FILE and --images DIR, or a --split that is already there."
        )
    if limit is not None and limit < 1:
        raise VqarError("--limit must be at least 1.")
    named: Any = systems if isinstance(systems, list | tuple) else [systems]
    found = find_systems(workspace, named, asking)
    runs = [each for each in found if isinstance(each, Run) and each.finished_stamp()]

    if questions:
        config = parse(ImportConfig, source | {"questions": questions}, "Options")
        split = import_split(workspace, split, config, force)
    name = sample(workspace, str(split), limit, seed) if limit else str(split)
    names = [each.stem if isinstance(each, Path) else each.name for each in found]
    page = Path(out) if out else workspace.root / "reports" / f"{name}-{_slug(names)}.html"
    imported = Split(workspace, str(split)).stamp().settings
    if str(page.with_suffix(".json").resolve()) in imported.values():
        raise VqarError(
            f"The report's JSON would replace {page.with_suffix('.json')}. Give another --out."
        )
    check_out(page, name, names, force or not out)

    # Each model answers a little first, so that a fault shows before the long work.
    first = Split(workspace, name)
    edits = edits and bool(first.images.folder)
    rephrase = rephrase or bool(pivots) or not first.has_own_rephrasings()
    others = [each for each in found if each not in runs]
    tried = open_systems(first, others, executor=executor, ask_again=asking.ask_again)
    for system in tried:
        if isinstance(system, PictureSystem):
            try_out(system, first, rephrase, edits)

    # A results file cannot answer rephrasings that are made after it.
    generated = False
    if rephrase and not any(isinstance(each, Path) for each in found):
        generated = add_rephrasings(workspace, name, pivots, force, executor)
    elif not rephrase:
        log("Rephrasings: the question file's own.")
    for run in runs:
        add_features(workspace, name, run, executor)
    if edits:
        add_edits(workspace, name, detector, bool(runs), force, executor)

    opened, ready = Split(workspace, name), iter(tried)
    asked = open_systems(opened, [each if each in runs else next(ready) for each in found])
    chosen = choose_questions(opened, asked, scoring, generated)
    if not edits:
        chosen.edits = {}
    outcomes = [outcomes_of(system, chosen) for system in asked]
    scores = [scores_of(s, chosen, own) for s, own in zip(asked, outcomes, strict=True)]
    comparison, page = write_report(
        workspace, asked, chosen, outcomes=outcomes, out=page, force=True
    )
    return Audit(scores, comparison or {}, page)


def _slug(names: Sequence[str]) -> str:
    return re.sub(r"[^\w-]+", "-", "-and-".join(Path(name).name for name in names))[:100]
