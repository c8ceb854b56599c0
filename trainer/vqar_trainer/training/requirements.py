"""What a run needs of the workspace, and whether its folder already holds it."""

from typing import Any

from vqar_pipeline.artifacts.split import KINDS, Split
from vqar_pipeline.core.config import differences
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.pretrained import identity
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.storage.stamp import Stamp, require_force
from vqar_trainer.data.samplers import NEEDS
from vqar_trainer.methods import Lack, Method
from vqar_trainer.models.adapter import is_pretrained
from vqar_trainer.recipes import BUILT_IN
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.runs.registry import method_class, model_class, model_settings
from vqar_trainer.runs.resolve import check_recipe, completed
from vqar_trainer.runs.run import Run


def methods_of(config: TrainConfig) -> list[tuple[str, type[Method], Any]]:
    kinds = {name: method_class(name, values) for name, values in config.methods.items()}
    return [(name, kind, kind.Settings(**config.methods[name])) for name, kind in kinds.items()]


def needs(config: TrainConfig) -> set[str]:
    """The kinds of artifact that a run reads of each training split."""
    kinds, pretrained = set(NEEDS[config.batches]), is_pretrained(config.model)
    others = ("blind", "vocabulary") if pretrained else ("held_out", "self_taught")
    if unfit := [name for name in others if getattr(config, name)]:
        raise VqarError(f"`{unfit[0]}` does not go with the model {config.model}.")
    for name, kind, settings in methods_of(config):
        if (fitting := kind.batches(settings)) and config.batches not in fitting:
            raise VqarError(
                f"The method {name} has nothing to work on in {config.batches} batches. "
                f"Set `batches` to {' or '.join(sorted(fitting))}."
            )
        if pretrained:
            if (own := kind.needs_for_pretrained(settings)) is None:
                raise VqarError(
                    f"The method {name}, as the recipe {config.recipe} sets it, does not work on a "
                    f"pretrained model. These recipes do: {', '.join(_for_pretrained(config))}."
                )
            kinds |= own
            continue
        if not issubclass(model_class(config.model), kind.model_kind):
            wanted = kind.model_kind.__name__
            raise VqarError(f"The method {name} needs a {wanted}, which {config.model} is not.")
        if config.blind and kind.needs(settings) & {"features", "overlap"}:
            raise VqarError(f"The method {name} works on the image, which `blind` hides. Drop one.")
        kinds |= kind.needs(settings)
    return kinds | {"questions"} | (set() if config.blind or pretrained else {"features"})


def _for_pretrained(config: TrainConfig) -> list[str]:
    recipes = (check_recipe(name, {"model": config.model}) for name in BUILT_IN)
    return [
        each.recipe
        for each in recipes
        if not each.blind
        and all(k.needs_for_pretrained(s) is not None for _, k, s in methods_of(each))
    ]


def with_supported_methods(config: TrainConfig, data: Split) -> TrainConfig:
    """The config without the optional methods whose overlap index these features cannot have."""
    indexed = {n: s for n, kind, s in methods_of(config) if "overlap" in kind.needs(s)}
    if config.blind or not indexed or is_pretrained(config.model):
        return config
    data.require("questions")
    if data.whole_store.label_names:
        return config
    others = [name for name in BUILT_IN if not _needs_labels(check_recipe(name, {}))]
    lack = Lack(
        f"the overlap index, and the features in {data.whole_store.path} have no labels",
        f"These recipes work without: {', '.join(others)}.",
    )
    for name, settings in indexed.items():
        lack.skip_or_stop(name, settings)
    kept = {name: values for name, values in config.methods.items() if name not in indexed}
    return config.model_copy(update={"methods": kept})


def _needs_labels(config: TrainConfig) -> bool:
    return any("overlap" in kind.needs(s) and not s.optional for _, kind, s in methods_of(config))


def run_stamp(run: Run, config: TrainConfig, data: Split) -> Stamp:
    """What the run would be made from. Raises if any of it is missing or stale."""
    kinds = sorted(needs(config), key=(*KINDS, "edits").index)
    inputs = {k: v for s in config.train_splits for k, v in data.other(s).require(*kinds).items()}
    if config.dev_split:
        inputs |= data.other(config.dev_split).require("questions", *{"features"} & set(kinds))
    if is_pretrained(config.model):
        sources = {f"images {s}": data.other(s).images.fingerprint() for s in config.train_splits}
        sources["model"] = identity(config.model)
        inputs |= data.other(config.held_out).require("questions") if config.held_out else {}
    else:
        features = {} if config.blind else data.whole_store.identity
        sources = {f"features {key}": value for key, value in features.items()}
    if config.vocabulary:
        sources["vocabulary"] = file_digest(config.vocabulary)
    if config.init_from:
        if config.init_from == run.name:
            raise VqarError("A run cannot start from itself. Give the new run another --name.")
        parent = Run(run.workspace, config.init_from)
        _require_same_shape(parent, config, data)
        sources["init_from"] = parent.finished_stamp().fingerprint
    return Stamp(settings=config.plain(), inputs=inputs, sources=sources)


def _require_same_shape(parent: Run, config: TrainConfig, data: Split) -> None:
    old = parent.finished_config()
    changes = differences(model_settings(old).shape(), model_settings(config).shape())
    changes += differences({"blind": old.blind}, {"blind": config.blind})
    if config.vocabulary and config.vocabulary != old.vocabulary:
        changes.append("its vocabulary is its own")
    if changes:
        raise VqarError(
            f"A run that starts from {parent.name} keeps its shape: {abridged(changes)}."
        )
    if not (config.blind or parent.is_adapter):
        parent.require_same_features(data.whole_store)


def changes_to(run: Run, stamp: Stamp, config: TrainConfig) -> list[str]:
    """How the work in the run's folder differs from what is asked."""
    old = run.stamp()
    changes = differences(
        completed(old.settings, str(run.record)).defining_settings(), config.defining_settings()
    )
    # An unfinished run may go on in another precision. A finished one is what it is.
    used = "/".join(old.summary.get("precisions", [old.settings.get("precision", "auto")]))
    if old.fingerprint and config.precision not in ("auto", used, old.settings.get("precision")):
        changes.append(f"precision was {used}, now {config.precision}")
    before, now = old.inputs | old.sources, stamp.inputs | stamp.sources
    return changes + [f"{n} has changed" for n in now if before.get(n, now[n]) != now[n]]


def where_to_train(run: Run, stamp: Stamp, config: TrainConfig, force: bool) -> tuple[Run, bool]:
    """The run or its draft, and whether that already holds the work that is asked for.

    Other work gives way only by force, and only once the draft is finished.
    """
    if not run.holds_work():
        return run, False
    changes = changes_to(run, stamp, config)
    if run.stamp().fingerprint and not changes:
        run.verify()
    if not changes:
        return run, True
    draft = run.draft()
    if draft.record.exists() and not changes_to(draft, stamp, config):
        return draft, draft.holds_work()
    require_force(run.path, changes, force, "Give another --name, or add --force to replace it.")
    return draft, False
