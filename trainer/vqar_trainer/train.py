"""`vqar train`: check the artifacts, put a run together, and start or resume it."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from vqar_pipeline.artifacts.freshness import KINDS, Freshness
from vqar_pipeline.artifacts.stamp import Stamp, require_force
from vqar_pipeline.config import differences
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.files import file_digest, read_names, sole_writer
from vqar_pipeline.progress import log
from vqar_pipeline.workspace import Workspace
from vqar_trainer.checkpoint import Checkpoint, new_checkpoint
from vqar_trainer.config import TrainConfig
from vqar_trainer.data.corpus import Corpus, TrainingQuestions
from vqar_trainer.data.samplers import NEEDS, Sampler, largest_group
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.evaluation.answering import Answerer, require_same_detector
from vqar_trainer.evaluation.scorer import Scorer, means
from vqar_trainer.loop import fit
from vqar_trainer.methods import Method
from vqar_trainer.objective import Objective
from vqar_trainer.processes import Processes
from vqar_trainer.recipes import BUILT_IN
from vqar_trainer.recorder import Recorder
from vqar_trainer.registry import method_class
from vqar_trainer.resolve import check_recipe, completed
from vqar_trainer.runs import Run
from vqar_trainer.updater import Updater


def train(workspace: Workspace, name: str, config: TrainConfig, force: bool = False) -> Stamp:
    run, freshness, processes = Run(workspace, name), Freshness(workspace), Processes(config.device)
    asked, (config, skipped) = config, _workable(config, freshness)
    stamp = _stamp(run, config, freshness).with_(settings=asked.plain())
    resuming = _continues(run, stamp, asked, force)
    if resuming and run.stamp().fingerprint:
        log(f"{run.path} is up to date.")
        return run.stamp()

    questions = TrainingQuestions(
        workspace, config.train_splits, None if config.blind else freshness.store
    )
    trained_on = questions.table.select(["image_id", "question"])
    if config.init_from:
        trained_on = pa.concat_tables([Run(workspace, config.init_from).trained_on(), trained_on])
    if resuming and run.state.exists():
        checkpoint = run.checkpoint(config, with_weights=False)
    else:
        checkpoint = starting_checkpoint(config, questions)
    updater = assemble(config, questions, checkpoint, processes)
    validate = _validator(config, questions, trained_on, checkpoint, processes)
    log(_describe(updater))

    with ExitStack() as stack:
        processes.wait()  # every process has looked at the folder before it changes
        if processes.is_main:
            stack.enter_context(sole_writer(run.path))
            if not resuming:
                run.start(stamp, checkpoint, trained_on, questions.store)
        processes.wait()
        with closing(Recorder(run, updater, validate)) as recorder:
            fit(updater, recorder)
        summary = recorder.summary() | {
            "questions": len(questions.table),
            "skipped_methods": skipped,
            "left_out": questions.left_out,
            "answers": len(checkpoint.vocabulary),
            "share_grouped": updater.sampler.share_grouped,
        }
        if processes.is_main:
            run.finish(stamp.with_(summary=summary))
        processes.wait()
    return run.stamp()


def needs(config: TrainConfig) -> set[str]:
    """The kinds of artifact that a run reads of each training split."""
    kinds = set(NEEDS[config.batches])
    for name, kind, settings in _methods(config):
        if (workable := kind.batches(settings)) and config.batches not in workable:
            raise VqarError(
                f"The method {name} has nothing to work on in {config.batches} batches. "
                f"Set `batches` to {' or '.join(sorted(workable))}."
            )
        if config.blind and kind.needs(settings) & {"features", "overlap"}:
            raise VqarError(f"The method {name} works on the image, which `blind` hides. Drop one.")
        kinds |= kind.needs(settings)
    return kinds | {"questions"} | (set() if config.blind else {"features"})


def starting_checkpoint(config: TrainConfig, questions: TrainingQuestions) -> Checkpoint:
    if config.init_from:
        return Run(questions.workspace, config.init_from).checkpoint(config)
    if config.vocabulary:
        vocabulary = Vocabulary(read_names(config.vocabulary))
    else:
        limits = (config.min_answer_count, config.max_answers)
        vocabulary = Vocabulary.from_answers(questions.answers(), *limits)
    if not len(vocabulary):
        raise VqarError(f"{config.vocabulary} lists no answers.")
    return new_checkpoint(
        config, vocabulary, questions.store.feature_size if questions.store else 1
    )


def assemble(
    config: TrainConfig, questions: TrainingQuestions, checkpoint: Checkpoint, processes: Processes
) -> Updater:
    corpus = Corpus(questions, needs(config), checkpoint.vocabulary, checkpoint.tokenizer)
    least = largest_group(config.batches, config.group_size) * config.accumulate * processes.count
    if config.batch_size < least:
        raise VqarError(
            f"`batch_size` must be at least {least}, to give every process a whole group in "
            "every accumulated pass."
        )
    sampler = Sampler(
        corpus,
        config.batches,
        config.batch_size,
        config.group_size,
        config.seed,
        config.fill_groups,
    )
    methods = []
    for name, kind, settings in _methods(config):
        torch.manual_seed(config.seed)
        methods.append(kind(name, settings, checkpoint.model, corpus))
    return Updater(Objective(checkpoint.model, methods), sampler, config, processes)


def _workable(config: TrainConfig, freshness: Freshness) -> tuple[TrainConfig, list[str]]:
    """The config without the optional methods that the features cannot serve, and their names."""
    indexed = {n: s for n, kind, s in _methods(config) if "overlap" in kind.needs(s)}
    if config.blind or not indexed:
        return config, []
    freshness.require(f"questions/{split}" for split in config.train_splits)
    if freshness.store.label_names:
        return config, []
    cause = f"the features in {freshness.store.path} have no labels"
    if essential := [name for name, settings in indexed.items() if not settings.optional]:
        workable = [name for name in BUILT_IN if not _needs_labels(check_recipe(name, {}))]
        raise VqarError(
            f"The method {essential[0]} needs the overlap index, and {cause}. "
            f"These recipes work without: {', '.join(workable)}."
        )
    log(f"Training without {some(indexed)}, because {cause}.")
    kept = {name: values for name, values in config.methods.items() if name not in indexed}
    return config.model_copy(update={"methods": kept}), list(indexed)


def _needs_labels(config: TrainConfig) -> bool:
    return any("overlap" in kind.needs(s) and not s.optional for _, kind, s in _methods(config))


def _methods(config: TrainConfig) -> list[tuple[str, type[Method], Any]]:
    kinds = {name: method_class(name, values) for name, values in config.methods.items()}
    return [(name, kind, kind.Settings(**config.methods[name])) for name, kind in kinds.items()]


def _stamp(run: Run, config: TrainConfig, freshness: Freshness) -> Stamp:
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


def _continues(run: Run, stamp: Stamp, config: TrainConfig, force: bool) -> bool:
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


def _validator(
    config: TrainConfig,
    questions: TrainingQuestions,
    trained_on: pa.Table,
    checkpoint: Checkpoint,
    processes: Processes,
) -> Callable[[], dict[str, Any]] | None:
    if not (split := config.dev_split):
        return None
    scorer = Scorer(questions.workspace, split)
    images = scorer.questions["image_id"].unique()
    if seen := images.filter(pc.is_in(images, trained_on["image_id"].unique())).to_pylist():
        raise VqarError(
            f"The dev split {split} shares {len(seen):,} images with the training data "
            f"({some(seen)}). Carve a held-out one with `vqar split`."
        )
    if config.select == "cs_auc" and scorer.largest_k < 4:
        raise VqarError(f"`select: cs_auc` needs three rephrasings to a question in {split}.")
    answerer = Answerer(checkpoint, scorer.questions, questions.store, processes, "Validating")
    rows = np.arange(len(scorer.questions))
    return lambda: means(scorer.marks(answerer.words(answerer.choose(rows))))


def _describe(updater: Updater) -> str:
    config, corpus, processes = updater.config, updater.sampler.corpus, updater.processes
    precision = str(updater.dtype).removeprefix("torch.")
    return (
        f"{config.recipe}: {config.model} on {processes.count} x {processes.device.type} in "
        f"{precision}; {corpus.size:,} questions, {len(corpus.vocabulary):,} answers, "
        f"{updater.total_steps:,} steps of {config.batch_size} rows."
    )
