"""From a recipe and a user's options to a run's full settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vqar_pipeline.core.config import merged, parse
from vqar_pipeline.core.device import best_device
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace
from vqar_trainer.models import BUILT_IN as MODELS
from vqar_trainer.models.adapter import is_pretrained
from vqar_trainer.recipes import DEFAULT_RECIPE, default_run_name, read_recipe
from vqar_trainer.runs.config import PAPER_SCHEDULE, TrainConfig
from vqar_trainer.runs.registry import method_class, model_class
from vqar_trainer.runs.run import Run

DEFAULT_MIN_STEPS, PRETRAINED_MIN_STEPS = 1000, 20


def resolve_run(
    workspace: Workspace, name: str | None, recipe: str | None, options: Mapping[str, Any]
) -> tuple[str, TrainConfig]:
    """A run's name and settings. The name of an existing run, with no recipe, means that run."""
    if name and not recipe and (run := Run(workspace, name)).record.exists():
        run = run.draft() if run.draft().record.exists() else run
        settings = merged(run.stamp().settings, _method_mapping(_with_folder(options)))
        return name, completed(settings, f"Run {name}")
    config = resolve(workspace, recipe or DEFAULT_RECIPE, options)
    return name or default_run_name(recipe or DEFAULT_RECIPE, config.seed), config


def resolve(workspace: Workspace, recipe: str, options: Mapping[str, Any]) -> TrainConfig:
    """Options win over the recipe, and the recipe over the model's own defaults."""
    given = _given(recipe, options)
    if given.get("init_from"):
        parent = Run(workspace, str(given["init_from"])).finished_config()
        if given.get("model", parent.model) != parent.model:
            raise VqarError(
                f"The run {given['init_from']} is a {parent.model}, not a {given['model']}. "
                "Leave out --model, or name another run with --init-from."
            )
        inherited = {"model": parent.model, "architecture": parent.architecture}
        given = merged(inherited, _given(recipe, {**options, "model": parent.model}))
    return _with_defaults(given, recipe)


def check_recipe(recipe: str, options: Mapping[str, Any]) -> TrainConfig:
    """As `resolve`, for a run whose parent may be yet to come."""
    return _with_defaults(_given(recipe, options), recipe)


def _given(recipe: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """For a pretrained model, the keys under the recipe's `pretrained` replace the others."""
    settings, options = read_recipe(recipe), _with_folder(options)
    own = settings.pop("pretrained", None) or {}
    if not isinstance(own, Mapping):
        raise VqarError(f"In {recipe}, `pretrained` must hold `key: value` settings.")
    if is_pretrained(str(options.get("model") or settings.get("model"))):
        settings |= own
    return merged(_method_mapping(settings), _method_mapping(options))


def _with_folder(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """A model's folder by its whole path, so that the run means the same from anywhere."""
    model = str(options.get("model"))
    is_folder = model not in MODELS and (Path(model) / "config.json").is_file()
    return {**options, "model": str(Path(model).resolve())} if is_folder else options


def _with_defaults(given: Mapping[str, Any], recipe: str) -> TrainConfig:
    on_gpu = (
        given.get("device") != "cpu" and not given.get("model") and best_device().type == "cuda"
    )
    model = str(given.get("model") or ("mmt" if on_gpu else "mmt-small"))
    paper = PAPER_SCHEDULE if given.get("schedule") == "paper" else {}
    # Unless told how long to train, a small data set gets more epochs.
    least = {"min_steps": PRETRAINED_MIN_STEPS if is_pretrained(model) else DEFAULT_MIN_STEPS}
    length = {} if paper or given.keys() & {"epochs", "steps"} else least
    layers = (length, model_class(model).training_defaults, paper, given, {"model": model})
    return completed(merged(*layers), f"Recipe {recipe}")


def completed(settings: Mapping[str, Any], where: str) -> TrainConfig:
    """Validate, and spell out every default of the model and the methods."""
    settings = dict(settings)
    if isinstance(methods := settings.get("methods"), Mapping):
        settings["methods"] = {k: v or {} for k, v in methods.items() if v is not False}
    config = parse(TrainConfig, settings, where)
    architecture = parse(model_class(config.model).Settings, config.architecture, config.model)
    methods = {
        name: parse(method_class(name, values).Settings, values, f"Method {name}").plain()
        for name, values in config.methods.items()
    }
    return config.model_copy(update={"architecture": architecture.plain(), "methods": methods})


def _method_mapping(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """`methods: [a, b]` and `a: true` both mean a method with its defaults."""
    methods = settings.get("methods") or {}
    if isinstance(methods, list) and all(isinstance(name, str) for name in methods):
        methods = dict.fromkeys(methods)
    if isinstance(methods, Mapping):
        methods = {k: {} if v is None or v is True else v for k, v in methods.items()}
    return {**settings, "methods": methods}
