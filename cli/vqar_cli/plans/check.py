"""Finds a plan's mistakes before its first stage, not hours after."""

from vqar_cli.plans.plan import STAGES, NamedRun, Plan
from vqar_pipeline.artifacts.features import feature_folder
from vqar_pipeline.core.config import differences
from vqar_pipeline.core.files import require_file
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.pivots import resolve_pivots
from vqar_pipeline.readers.dumps import dump_files
from vqar_pipeline.storage.stamp import require_force
from vqar_pipeline.workspace import Workspace, checked_name
from vqar_trainer.runs.run import Run


def check_plan(workspace: Workspace, plan: Plan, runs: list[NamedRun], force: bool) -> None:
    _check_files(plan, runs)
    used = [*plan.evaluate, *(carving.split for carving in plan.carve)]
    used += plan.train_splits * any(getattr(plan, stage) for stage in STAGES[1:])
    used += [split for run in runs for split in (*run.evaluate, *run.reads)]
    carved = [name for carving in plan.carve for name in carving.names()]
    known = {*workspace.splits(), *map(checked_name, [*plan.splits, *carved])}
    if unknown := sorted(set(used) - known):
        raise VqarError(f"The plan uses the split {unknown[0]}, which is not under its `splits`.")
    if (plan.systems or plan.edits) and not plan.evaluate:
        raise VqarError(
            "The plan's `systems` and `edits` need splits to work on, under `evaluate`."
        )
    _check_stages(workspace, plan, runs)
    _check_runs(workspace, runs, force)


def _check_files(plan: Plan, runs: list[NamedRun]) -> None:
    files = [file for source in plan.splits.values() for file in source.files().values()]
    files += [run.config.vocabulary for run in runs if run.config.vocabulary]
    if plan.features:
        files += filter(None, (plan.features.boxes, plan.features.weights, plan.features.labels))
    if plan.rephrase and plan.rephrase.candidates:
        files.append(plan.rephrase.candidates)
    for file in files:
        require_file(file)
    for dump in plan.import_features:
        dump_files(dump.path)
    if plan.translate:
        resolve_pivots(plan.translate.pivots)


def _check_stages(workspace: Workspace, plan: Plan, runs: list[NamedRun]) -> None:
    """Whatever a run or a stage reads must be planned, or there already."""
    store = feature_folder(workspace.features).manifest()
    has_features = bool(plan.features or plan.import_features or store)
    labelled = bool(store and store.summary["label_names"])
    if plan.features:
        labelled = bool(plan.features.boxes or not plan.features.grid)
    needs = [(f"the run {r.name}", s, k) for r in runs for s in r.reads for k in sorted(r.reads[s])]
    needs += [("`overlap`", split, "features") for split in plan.train_splits if plan.overlap]
    needs += [("`masked`", split, "features") for split in plan.evaluate if plan.masked]
    for reader, split, kind in needs:
        if kind in ("questions", "features"):
            there = kind == "questions" or has_features
        else:
            path = getattr(workspace, kind)(split)
            # Features without labels have no index, and training says what it does without.
            there = getattr(plan, kind) or path.exists() or (kind == "overlap" and not labelled)
        if not there:
            raise VqarError(
                f"In the plan, {reader} needs the stage `{kind}` for {split}. Add `{kind}:` to it."
            )


def _check_runs(workspace: Workspace, runs: list[NamedRun], force: bool) -> None:
    from vqar_trainer.runs.resolve import completed

    earlier = set(workspace.runs())
    for planned in runs:
        run, parent = Run(workspace, planned.name), planned.config.init_from
        if parent and parent not in earlier:
            raise VqarError(f"The run {run.name} starts from {parent}. List that before it.")
        earlier.add(run.name)
        # An adapter's samples are not drawn yet, so its run checks this itself.
        if run.holds_work() and not (parent or run.is_adapter or run.draft().record.exists()):
            old = completed(run.stamp().settings, str(run.record))
            require_force(
                run.path,
                differences(old.defining_settings(), planned.config.defining_settings()),
                force,
            )
