"""`vqar run`: every stage of a plan, then its runs and their reports."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from vqar_cli.output import describe
from vqar_cli.plans.check import check_plan
from vqar_cli.plans.plan import STAGES, NamedRun, Plan
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import Config
from vqar_pipeline.stages.back_translate import back_translate
from vqar_pipeline.stages.build_rephrase import build_rephrase
from vqar_pipeline.stages.build_similar import build_similar
from vqar_pipeline.stages.edit_images import edit_images
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.stages.import_features import import_features
from vqar_pipeline.stages.import_questions import import_questions
from vqar_pipeline.stages.index_overlap import index_overlap
from vqar_pipeline.stages.mask_objects import mask_objects
from vqar_pipeline.stages.paraphrase import paraphrase
from vqar_pipeline.stages.split import carve
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.workspace import Workspace


def run_plan(
    workspace: Workspace, plan: Plan, force: bool = False, executor: Executor = "local"
) -> dict[str, Any]:
    from vqar_trainer.evaluation.evaluate import choose_questions, evaluate
    from vqar_trainer.report.report import write_report
    from vqar_trainer.systems.opening import find_systems, open_systems

    runs = plan.named_runs()
    check_plan(workspace, plan, runs, force)
    models = [
        (find_systems(workspace, [each.system], each), each.ask_again) for each in plan.systems
    ]
    stages = []
    for title, stage in _stages(workspace, plan, runs, executor):
        started = time.monotonic()
        result = stage(force=force)
        summary = result.summary if isinstance(result, Stamp) else result
        seconds = round(time.monotonic() - started, 1)
        stages.append(
            {"stage": title, "seconds": seconds, "made": describe(summary), "summary": summary}
        )
    scores, pages = [], {}
    wanted = [split for run in runs for split in run.evaluate] + plan.evaluate * bool(models)
    for name in dict.fromkeys(wanted):
        opened = Split(workspace, name)
        systems = open_systems(opened, [run.name for run in runs if name in run.evaluate])
        for found, again in models if name in plan.evaluate else []:
            is_first = name == plan.evaluate[0]
            systems += open_systems(opened, found, executor=executor, ask_again=again and is_first)
        questions = choose_questions(opened, systems)
        scores += [evaluate(system, questions) for system in systems]
        comparison, page = write_report(workspace, systems, questions)
        pages[str(page)] = comparison
    return {"stages": stages, "scores": scores, "reports": pages}


def _wanted(plan: Plan, runs: list[NamedRun]) -> dict[str, set[str]]:
    """By split, the stages to run: all for the plan's own, and for others what their runs read."""
    wanted = defaultdict(set, {split: set(STAGES) for split in plan.train_splits})
    for run in runs:
        for split, kinds in run.reads.items():
            wanted[split] |= kinds
    return wanted


def _stages(
    workspace: Workspace, plan: Plan, runs: list[NamedRun], executor: Executor
) -> Iterator[tuple[str, Callable[..., Any]]]:
    for split, source in plan.splits.items():
        yield f"import-questions {split}", partial(import_questions, workspace, split, source)
    for carving in plan.carve:
        yield f"split {carving.split}", partial(carve, workspace, carving)
    for dump in plan.import_features:
        yield "import-features", partial(import_features, workspace, dump)
    if plan.features:
        extract = partial(extract_features, workspace, plan.features, executor=executor)
        yield "extract-features", extract
    translate = partial(back_translate, executor=executor)
    per_split: list[tuple[str, str, Callable[..., Any], Config | None]] = [
        ("rephrase", "paraphrase", partial(paraphrase, executor=executor), plan.paraphrase),
        ("rephrase", "back-translate", translate, plan.translate),
        ("rephrase", "build-batches rephrase", build_rephrase, plan.rephrase),
        ("similar", "build-batches similar", build_similar, plan.similar),
        ("overlap", "index-overlap", index_overlap, plan.overlap),
    ]
    for split, kinds in _wanted(plan, runs).items():
        for kind, title, stage, config in per_split:
            if config and kind in kinds:
                yield f"{title} {split}", partial(stage, workspace, split, config)
    if plan.edits:
        for split in plan.evaluate:
            edit = partial(edit_images, workspace, split, plan.edits, executor=executor)
            yield f"edit-images {split}", edit
    for split in plan.evaluate if plan.masked else []:
        yield f"mask objects {split}", partial(mask_objects, workspace, split)
    for run in runs:
        yield f"train {run.name}", partial(_train, workspace, run, executor)


def _train(workspace: Workspace, run: NamedRun, executor: Executor, force: bool) -> Stamp:
    from vqar_cli.mend import prepare_and_train
    from vqar_trainer.runs.resolve import resolve

    config = resolve(workspace, run.recipe, run.options)
    return prepare_and_train(workspace, run.name, config, run.limit, force, executor)
