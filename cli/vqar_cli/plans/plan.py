"""A plan names the data, the stages to run and their settings, and the runs to compare."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, NonNegativeInt

from vqar_pipeline.core.config import Config, NameOrFile, NameOrFolder, merged, parse
from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.selection import FilterConfig
from vqar_pipeline.stages.back_translate import TranslateConfig
from vqar_pipeline.stages.build_rephrase import RephraseConfig
from vqar_pipeline.stages.build_similar import SimilarConfig
from vqar_pipeline.stages.edit_images import EditConfig
from vqar_pipeline.stages.import_features import DumpConfig
from vqar_pipeline.stages.import_questions import ImportConfig
from vqar_pipeline.stages.index_overlap import OverlapConfig
from vqar_pipeline.stages.paraphrase import ParaphraseConfig
from vqar_pipeline.stages.split import SplitConfig
from vqar_pipeline.vision.detectors import DetectorConfig
from vqar_pipeline.workspace import checked_name
from vqar_trainer.recipes import default_run_name, seeded_name
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.systems.options import SystemOptions

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
STAGES = ("features", "paraphrase", "translate", "rephrase", "similar", "overlap")


class PlannedRun(Config):
    """A recipe, with any training settings beside it."""

    model_config = ConfigDict(extra="allow")
    recipe: NameOrFile
    name: str | None = None
    seeds: list[NonNegativeInt] | None = Field(None, min_length=1)  # a run for each
    evaluate: list[str] | None = None  # in place of the plan's
    limit: NonNegativeInt | None = None  # of a pretrained model's training questions


class PlannedSystem(SystemOptions):
    """A pretrained or served model, with the options of how it is asked."""

    system: NameOrFolder


@dataclass
class NamedRun:
    name: str
    recipe: str
    options: dict[str, Any]
    evaluate: list[str]
    reads: dict[str, set[str]]  # by split, the kinds of artifact that must be built for it
    config: TrainConfig  # but for what it takes from a parent
    limit: int | None = None


class Plan(Config):
    splits: dict[str, ImportConfig] = {}
    carve: list[SplitConfig] = []
    features: DetectorConfig | None = None
    import_features: list[DumpConfig] = []
    # The splits to build batches and indexes for, and to train on unless a run names others.
    train_splits: list[str] = ["train"]
    paraphrase: ParaphraseConfig | None = None
    translate: TranslateConfig | None = None
    rephrase: RephraseConfig | None = None
    similar: SimilarConfig | None = None
    overlap: OverlapConfig | None = None
    training: dict[str, Any] = {}  # shared by the runs
    runs: list[PlannedRun] = []
    systems: list[PlannedSystem] = []  # scored and reported beside the runs
    edits: EditConfig | None = None  # for the splits under `evaluate`
    evaluate: list[str] = []  # each of these splits gets scores and a report
    masked: bool = False  # whether those include the flip rate on masked pixels

    def named_runs(self) -> list[NamedRun]:
        """Every run, with its recipe and settings checked."""
        from vqar_trainer.models.adapter import is_pretrained
        from vqar_trainer.runs.resolve import check_recipe
        from vqar_trainer.training.requirements import needs

        named: dict[str, NamedRun] = {}
        for run in self.runs:
            options = merged(
                {"train_splits": self.train_splits}, self.training, run.model_extra or {}
            )
            if run.seeds and "seed" in (run.model_extra or {}):
                raise VqarError(f"The plan gives {run.recipe} both `seed` and `seeds`. Drop one.")
            config = check_recipe(run.recipe, options)
            reads = {config.dev_split: set[str]()} if config.dev_split else {}
            # A pretrained model's run makes what it needs, of the sample that it trains on.
            kinds = needs(config) & {"questions"} if is_pretrained(config.model) else needs(config)
            reads |= dict.fromkeys(config.train_splits, kinds)
            parent = config.init_from
            for seed in run.seeds or [config.seed]:
                name, own = default_run_name(run.recipe, seed), dict[str, Any]()
                if run.name:
                    name = seeded_name(run.name, seed) if run.seeds else run.name
                if run.seeds:
                    own["seed"] = seed
                    # Seeds that all start from one parent would hide how much the parent varies.
                    if parent and seeded_name(parent, seed) in named:
                        own["init_from"] = seeded_name(parent, seed)
                if checked_name(name) in named:
                    raise VqarError(f"The plan has two runs named {name}. Give one a `name`.")
                splits = self.evaluate if run.evaluate is None else run.evaluate
                named[name] = NamedRun(
                    name,
                    run.recipe,
                    options | own,
                    splits,
                    reads,
                    config.model_copy(update=own),
                    run.limit,
                )
        return list(named.values())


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
        values = {k: {} if v is None and k in (*STAGES, "edits") else v for k, v in values.items()}
        for key, name in (("runs", "recipe"), ("systems", "system")):
            if isinstance(listed := values.get(key), list):
                values[key] = [{name: each} if isinstance(each, str) else each for each in listed]
    plan = parse(Plan, values, where, folder)
    changes: dict[str, Any] = {}
    if data:
        changes["splits"] = parse(Plan, {"splits": values.get("splits", {})}, where, data).splits
    if plan.rephrase and not (plan.paraphrase or plan.translate or plan.rephrase.candidates):
        changes["paraphrase"] = ParaphraseConfig()
    if plan.translate and plan.rephrase:  # translation stops early by the filter that selects
        selection = {key: getattr(plan.rephrase, key) for key in FilterConfig.model_fields}
        changes["translate"] = TranslateConfig(
            **selection | plan.translate.model_dump(exclude_unset=True)
        )
    return plan.model_copy(update=changes)
