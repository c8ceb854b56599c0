"""`vqar train` for a pretrained model: the stages that its recipe needs, and then the training."""

from pathlib import Path
from typing import Any

from vqar_cli.audit.preparing import add_edits, add_rephrasings
from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import parse
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar
from vqar_pipeline.stages.sample import sample
from vqar_pipeline.storage.stamp import Stamp, read_stamp
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.workspace import Workspace
from vqar_trainer.models.adapter import is_pretrained
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.runs.resolve import resolve_run
from vqar_trainer.runs.run import Run
from vqar_trainer.training.requirements import needs
from vqar_trainer.training.train import train

# Questions. More would keep a CPU busy for hours.
LIMIT_ON_A_CPU = 2000
HELD_OUT, HELD_OUT_SHARE = 200, 0.15


def mend(
    model: str,
    recipe: str | None = None,
    *,
    name: str | None = None,
    limit: int | None = None,
    processor: dict[str, Any] | None = None,
    workspace: Workspace | Path | str = Workspace.DEFAULT,
    force: bool = False,
    **settings: Any,
) -> Run:
    """`settings` are those of `TrainConfig`."""
    workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
    if processor:
        settings["architecture"] = settings.get("architecture", {}) | {"processor": processor}
    name, config = resolve_run(workspace, name, recipe, settings | {"model": str(model)})
    prepare_and_train(workspace, name, config, limit, force)
    return Run(workspace, name)


def prepare_and_train(
    workspace: Workspace,
    name: str,
    config: TrainConfig,
    limit: int | None = None,
    force: bool = False,
    executor: Executor = "local",
) -> Stamp:
    if not is_pretrained(config.model):
        if limit is not None:
            raise VqarError("--limit goes with a pretrained model.")
        return train(workspace, name, config, force)
    from vqar_trainer.training.pretrained import checked_model

    if limit is not None and limit < 0:
        raise VqarError("--limit must be a number of questions, or 0 for all.")
    kinds, processes = needs(config), Processes(config.device)
    checked_model(config, Split(workspace, config.train_splits[0]))
    prepared = []
    if processes.is_main:
        on_cpu = processes.device.type == "cpu"
        prepared.append(config := _with_samples(workspace, config, limit, on_cpu))
        for split in config.train_splits:
            _add(workspace, split, kinds, executor)
        if split := config.dev_split or config.held_out or "":
            own = Split(workspace, split).has_own_rephrasings()
            _add(workspace, split, kinds & {"edits"} | (set() if own else {"rephrase"}), executor)
    return train(workspace, name, processes.collect(prepared)[0], force)


def _with_samples(
    workspace: Workspace, config: TrainConfig, limit: int | None, on_cpu: bool
) -> TrainConfig:
    """The held-out sample is the start of the trained one, which is larger by as much."""
    stamps = [Split(workspace, split).stamp() for split in config.train_splits]
    if limit is None and (config.held_out or any("limit" in each.settings for each in stamps)):
        for stamp in [
            *stamps,
            *([Split(workspace, config.held_out).stamp()] if config.held_out else []),
        ]:
            if "limit" in stamp.settings:  # drawn for this run before, and perhaps stale by now
                sample(workspace, **stamp.settings)
        return config
    sources = [
        stamp.settings["split"] if "limit" in stamp.settings else split
        for split, stamp in zip(config.train_splits, stamps, strict=True)
    ]
    counts, held_out, set_aside = [len(read_originals(workspace, s)) for s in sources], None, 0
    if config.held_out and "limit" not in Split(workspace, config.held_out).stamp().settings:
        held_out = config.held_out  # the user's own
    elif not config.dev_split and (set_aside := min(HELD_OUT, int(HELD_OUT_SHARE * counts[0]))):
        held_out = sample(workspace, sources[0], set_aside)
    if limit is None and on_cpu and sum(counts) > LIMIT_ON_A_CPU + set_aside:
        log(f"Training on {LIMIT_ON_A_CPU:,} of {sum(counts):,} questions. --limit 0 takes all.")
        limit = LIMIT_ON_A_CPU
    if limit:
        shares = [max(limit * count // sum(counts), 1) for count in counts]
        shares[0] += set_aside
        sources = [sample(workspace, *each) for each in zip(sources, shares, strict=True)]
    return config.model_copy(update={"train_splits": sources, "held_out": held_out})


def _add(workspace: Workspace, split: str, kinds: set[str], executor: Executor) -> None:
    """What is there and current stays as it is."""
    opened = Split(workspace, split)
    opened.require("questions")
    if not opened.images.folder:
        raise VqarError(f"The split {split} has no image files. Import it with --images DIR.")
    missing = {kind for kind in kinds if not opened.available(kind)}
    if "rephrase" in missing:
        add_rephrasings(workspace, split, None, False, executor)
    if "similar" in missing:
        path = workspace.similar(split)
        settings = read_stamp(path).settings if path.exists() else {}
        build_similar(workspace, split, parse(SimilarConfig, settings, str(path)))
    if "edits" in missing:
        add_edits(workspace, split, None, False, False, executor)
