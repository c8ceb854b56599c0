"""What a run needs of the workspace, and whether its folder already holds it."""

from typing import Any

from vqar_pipeline.artifacts.freshness import KINDS, Freshness
from vqar_pipeline.artifacts.stamp import Stamp, require_force
from vqar_pipeline.config import differences
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.files import file_digest
from vqar_trainer.config import TrainConfig
from vqar_trainer.data.samplers import NEEDS
from vqar_trainer.evaluation.answering import require_same_detector
from vqar_trainer.methods import Lack, Method
from vqar_trainer.recipes import BUILT_IN
from vqar_trainer.registry import method_class
from vqar_trainer.resolve import check_recipe, completed
from vqar_trainer.runs import Run


def methods_of(config: TrainConfig) -> list[tuple[str, type[Method], Any]]:
    kinds = {name: method_class(name, values) for name, values in config.methods.items()}
    return [(name, kind, kind.Settings(**config.methods[name])) for name, kind in kinds.items()]


def needs(config: TrainConfig) -> set[str]:
    """The kinds of artifact that a run reads of each training split."""
    kinds = set(NEEDS[config.batches])
    for name, kind, settings in methods_of(config):
        if (fitting := kind.batches(settings)) and config.batches not in fitting:
            raise VqarError(
                f"The method {name} has nothing to work on in {config.batches} batches. "
                f"Set `batches` to {' or '.join(sorted(fitting))}."
            )
        if config.blind and kind.needs(settings) & {"features", "overlap"}:
            raise VqarError(f"The method {name} works on the image, which `blind` hides. Drop one.")
        kinds |= kind.needs(settings)
    return kinds | {"questions"} | (set() if config.blind else {"features"})


def workable(config: TrainConfig, freshness: Freshness) -> TrainConfig:
    """The config without the optional methods whose overlap index these features cannot have."""
    indexed = {n: s for n, kind, s in methods_of(config) if "overlap" in kind.needs(s)}
    if config.blind or not indexed:
        return config
    freshness.require(f"questions/{split}" for split in config.train_splits)
    if freshness.store.label_names:
        return config
    others = [name for name in BUILT_IN if not _needs_labels(check_recipe(name, {}))]
    lack = Lack(
        f"the overlap index, and the features in {freshness.store.path} have no labels",
        f"These recipes work without: {', '.join(others)}.",
    )
    for name, settings in indexed.items():
        lack.excuse(name, settings)
    kept = {name: values for name, values in config.methods.items() if name not in indexed}
    return config.model_copy(update={"methods": kept})


def _needs_labels(config: TrainConfig) -> bool:
    return any("overlap" in kind.needs(s) and not s.optional for _, kind, s in methods_of(config))


def run_stamp(run: Run, config: TrainConfig, freshness: Freshness) -> Stamp:
    """What the run would be made from. Raises if any of it is missing or stale."""
    kinds = sorted(needs(config), key=KINDS.index)
    names = [f"{kind}/{split}" for split in config.train_splits for kind in kinds]
    if config.dev_split:
        names += [
            f"{kind}/{config.dev_split}" for kind in kinds if kind in ("questions", "features")
        ]
    inputs = freshness.require(names)
    sources = (
        {} if config.blind else {f"features {k}": v for k, v in freshness.store.identity.items()}
    )
    if config.vocabulary:
        sources["vocabulary"] = file_digest(config.vocabulary)
    if config.init_from:
        if config.init_from == run.name:
            raise VqarError("A run cannot start from itself. Give the new run another --name.")
        parent = Run(run.workspace, config.init_from)
        _require_same_shape(parent, config, freshness)
        sources["init_from"] = parent.finished_stamp().fingerprint
    return Stamp(settings=config.plain(), inputs=inputs, sources=sources)


def _require_same_shape(parent: Run, config: TrainConfig, freshness: Freshness) -> None:
    old = parent.finished_config()
    changes = differences(old.architecture, config.architecture)
    changes = [change for change in changes if "dropout" not in change.split()[0]]
    changes += differences({"blind": old.blind}, {"blind": config.blind})
    if config.vocabulary and config.vocabulary != old.vocabulary:
        changes.append("its vocabulary is its own")
    if changes:
        raise VqarError(f"A run that starts from {parent.name} keeps its shape: {some(changes)}.")
    if not config.blind:
        require_same_detector(parent, freshness.store)


def continues(run: Run, stamp: Stamp, config: TrainConfig, force: bool) -> bool:
    """Whether the folder holds this very run. Another one's work gives way only by force."""
    if not run.record.exists() or not (run.state.exists() or run.weights.exists()):
        return False
    old = run.stamp()
    changes = differences(
        completed(old.settings, str(run.record)).essentials(), config.essentials()
    )
    before, now = old.inputs | old.sources, stamp.inputs | stamp.sources
    changes += [f"{name} has changed" for name in now if before.get(name, now[name]) != now[name]]
    require_force(run.path, changes, force, "Give another --name, or add --force to replace it.")
    return not changes
