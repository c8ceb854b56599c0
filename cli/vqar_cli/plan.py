"""`vqar run`: a plan names the data, the stages to run and their settings."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from vqar_cli.output import describe
from vqar_pipeline.artifacts.stamp import Stamp
from vqar_pipeline.config import Config, NameOrFile, merged, parse
from vqar_pipeline.detectors import DetectorConfig
from vqar_pipeline.errors import VqarError
from vqar_pipeline.files import read_yaml, require_file
from vqar_pipeline.language.pivots import resolve_pivots
from vqar_pipeline.language.sieve import SieveConfig
from vqar_pipeline.stages.back_translate import TranslateConfig, back_translate
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase
from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.stages.import_features import DumpConfig, import_features
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.stages.index_overlap import OverlapConfig, index_overlap
from vqar_pipeline.stages.mask_objects import mask_objects
from vqar_pipeline.stages.split import SplitConfig, carve
from vqar_pipeline.workers import Executor
from vqar_pipeline.workspace import Workspace, checked_name
from vqar_trainer.recipes import default_run_name

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("plans").glob("*.yaml"))}
STAGES = ("features", "translate", "rephrase", "similar", "overlap")


class PlannedRun(Config):
    """A recipe, with any training settings beside it."""

    model_config = ConfigDict(extra="allow")
    recipe: NameOrFile
    name: str | None = None


class Plan(Config):
    splits: dict[str, ImportConfig] = {}
    carve: list[SplitConfig] = []
    features: DetectorConfig | None = None
    import_features: list[DumpConfig] = []
    # The splits to build batches and indexes for, and to train on unless a run names others.
    train_splits: list[str] = ["train"]
    translate: TranslateConfig | None = None
    rephrase: RephraseConfig | None = None
    similar: SimilarConfig | None = None
    overlap: OverlapConfig | None = None
    training: dict[str, Any] = {}  # shared by the runs
    runs: list[PlannedRun] = []
    evaluate: list[str] = []  # each of these splits gets scores and a report
    masked: bool = False  # whether those include the flip rate on masked pixels

    def named_runs(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """Each run's recipe and options."""
        named = {}
        for run in self.runs:
            options = merged(
                {"train_splits": self.train_splits}, self.training, run.model_extra or {}
            )
            name = checked_name(run.name or default_run_name(run.recipe, options.get("seed", 0)))
            if name in named:
                raise VqarError(f"The plan has two runs named {name}. Give one a `name`.")
            named[name] = run.recipe, options
        return named


def read_plan(plan: str, data: Path | None = None) -> Plan:
    path = BUILT_IN.get(plan, Path(plan))
    if not path.is_file():
        raise VqarError(f"{plan} is not a file, nor one of the plans: {', '.join(BUILT_IN)}.")
    if plan in BUILT_IN and data is None:
        raise VqarError(
            f"The plan {plan} needs --data DIR. {path} shows the files it expects there."
        )
    return parse_plan(read_yaml(path), str(path), path.parent, data)


def parse_plan(values: Any, where: str, folder: Path, data: Path | None = None) -> Plan:
    """Paths are relative to `folder`; those of the splits to `data`, if it is given."""
    if isinstance(values, dict):
        # A bare `overlap:` asks for that stage with its defaults.
        values = {k: {} if v is None and k in STAGES else v for k, v in values.items()}
        if isinstance(runs := values.get("runs"), list):
            values["runs"] = [{"recipe": run} if isinstance(run, str) else run for run in runs]
    plan = parse(Plan, values, where, folder)
    changes: dict[str, Any] = {}
    if data:
        changes["splits"] = parse(Plan, {"splits": values.get("splits", {})}, where, data).splits
    if plan.translate and plan.rephrase:  # translation stops early by the filter that selects
        sieve = {key: getattr(plan.rephrase, key) for key in SieveConfig.model_fields}
        changes["translate"] = TranslateConfig(
            **sieve | plan.translate.model_dump(exclude_unset=True)
        )
    return plan.model_copy(update=changes)


def run_plan(
    workspace: Workspace, plan: Plan, force: bool = False, executor: Executor = "local"
) -> dict[str, Any]:
    from vqar_trainer.evaluation.evaluate import evaluate_run
    from vqar_trainer.report.report import write_report

    _check(workspace, plan)
    stages = []
    for title, stage in _stages(workspace, plan, executor):
        started = time.monotonic()
        result = stage(force=force)
        summary = result.summary if isinstance(result, Stamp) else result
        seconds = round(time.monotonic() - started, 1)
        stages.append(
            {"stage": title, "seconds": seconds, "made": describe(summary), "summary": summary}
        )
    names = list(plan.named_runs())
    scores = [evaluate_run(workspace, name, split) for split in plan.evaluate for name in names]
    reports = (write_report(workspace, names, split=split) for split in plan.evaluate if names)
    pages = {str(page): comparison for comparison, page in reports}
    return {"stages": stages, "scores": scores, "reports": pages}


def _stages(
    workspace: Workspace, plan: Plan, executor: Executor
) -> Iterator[tuple[str, Callable[..., Any]]]:
    for split, source in plan.splits.items():
        yield f"import-questions {split}", partial(import_questions, workspace, split, source)
    for carving in plan.carve:
        yield f"split {carving.split}", partial(carve, workspace, carving)
    for dump in plan.import_features:
        yield "import-features", partial(import_features, workspace, dump)
    if plan.features:
        yield (
            "extract-features",
            partial(extract_features, workspace, plan.features, executor=executor),
        )
    per_split: dict[str, tuple[Callable[..., Any], Config | None]] = {
        "back-translate": (partial(back_translate, executor=executor), plan.translate),
        "build-batches rephrase": (build_rephrase, plan.rephrase),
        "build-batches similar": (build_similar, plan.similar),
        "index-overlap": (index_overlap, plan.overlap),
    }
    for split in plan.train_splits:
        for title, (stage, config) in per_split.items():
            if config:
                yield f"{title} {split}", partial(stage, workspace, split, config)
    for split in plan.evaluate if plan.masked else []:
        yield f"mask objects {split}", partial(mask_objects, workspace, split)
    for name, (recipe, options) in plan.named_runs().items():
        yield f"train {name}", partial(_train, workspace, name, recipe, options)


def _train(
    workspace: Workspace, name: str, recipe: str, options: dict[str, Any], force: bool
) -> Stamp:
    from vqar_trainer.resolve import resolve
    from vqar_trainer.train import train

    return train(workspace, name, resolve(workspace, recipe, options), force)


def _check(workspace: Workspace, plan: Plan) -> None:
    """Find the plan's mistakes before its first stage, not hours after."""
    from vqar_trainer.requirements import needs
    from vqar_trainer.resolve import check_recipe

    for source in plan.splits.values():
        for file in source.files().values():
            require_file(file)
    if plan.translate:
        resolve_pivots(plan.translate.pivots)
    used = [*plan.evaluate, *(carving.split for carving in plan.carve)]
    used += plan.train_splits * any(getattr(plan, stage) for stage in STAGES[1:])
    for recipe, options in plan.named_runs().values():
        config = check_recipe(recipe, options)
        needs(config)
        used += [*config.train_splits, *filter(None, [config.dev_split])]
    carved = [name for carving in plan.carve for name in carving.names()]
    known = {*workspace.splits(), *map(checked_name, [*plan.splits, *carved])}
    if unknown := sorted(set(used) - known):
        raise VqarError(f"The plan uses the split {unknown[0]}, which is not under its `splits`.")
