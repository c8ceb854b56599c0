"""`vqar train`: put a run together, and start or resume it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from vqar_pipeline.artifacts.images import shared_images
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.device import own_random_state, precision_of
from vqar_pipeline.core.files import read_names
from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.pretrained import at_revision, hub_options, revision
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.corpus import Corpus, TrainingQuestions
from vqar_trainer.data.samplers import Sampler, largest_group
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.evaluation.questions import QuestionSet, means
from vqar_trainer.methods.base import Lack
from vqar_trainer.models.adapter import is_pretrained
from vqar_trainer.models.classifier import Classifier, new_classifier
from vqar_trainer.models.trainable import Trainable
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.runs.registry import model_class, model_settings
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.region_model import RegionModel
from vqar_trainer.training.loop import fit
from vqar_trainer.training.objective import Objective
from vqar_trainer.training.recorder import Recorder
from vqar_trainer.training.requirements import (
    methods_of,
    needs,
    run_stamp,
    where_to_train,
    with_supported_methods,
)
from vqar_trainer.training.updater import Updater


@memory_advice("preparing to train")
@own_random_state()
def train(workspace: Workspace, name: str, config: TrainConfig, force: bool = False) -> Stamp:
    run, data, processes = (
        Run(workspace, name),
        Split(workspace, config.train_splits[0]),
        Processes(config.device),
    )
    asked, config = config, with_supported_methods(config, data)
    stamp = run_stamp(run, config, data).with_(settings=asked.plain())
    target, resuming = where_to_train(run, stamp, asked, force)
    finished = resuming and bool(target.stamp().fingerprint)
    if finished and target is run:
        log(f"{run.path} is up to date.")
        with suppress(OSError):  # which it left if it was killed as it finished
            run.state.unlink()
        return run.stamp()
    processes.wait()  # every process has looked at the folder before it changes
    with ExitStack() as locks:
        for folder in dict.fromkeys([run.path, target.path]) if processes.is_main else ():
            locks.enter_context(write_lock(folder, is_folder=True))
        if target is not run:
            log(f"The earlier {name} stays in place until this one is finished.")
        if not finished:
            _train(target, stamp, config, resuming, data)
        if processes.is_main and target is not run:
            run.adopt_draft()
    processes.wait()
    return run.stamp()


def _train(run: Run, stamp: Stamp, config: TrainConfig, resuming: bool, data: Split) -> None:
    workspace, processes = run.workspace, Processes(config.device)
    config, revisions = _at_revisions(
        workspace, config, run.stamp().revisions if resuming else None
    )
    stamp = stamp.with_(revisions=revisions)
    questions: TrainingQuestions
    trainable: Trainable
    pretrained = None
    if is_pretrained(config.model):
        from vqar_trainer.training.pretrained import Pretrained  # which imports transformers

        pretrained = Pretrained(config, data, processes)
        questions, trainable = pretrained.questions, pretrained.lora
    else:
        store = None if config.blind else data.whole_store
        questions = TrainingQuestions(workspace, config.train_splits, store)
        is_started = resuming and run.state.exists()
        trainable = (
            run.classifier(config, False) if is_started else starting_model(config, questions)
        )
    trained_on = questions.identified()
    if config.init_from:
        trained_on = pa.concat_tables([Run(workspace, config.init_from).trained_on(), trained_on])
    updater = assemble(config, questions, trainable, processes)
    validate = _validator(config, data, trained_on, pretrained or trainable, processes)
    log(_describe(updater))

    if processes.is_main and not resuming:
        run.start(stamp, trainable.files(), trained_on, questions.store)
    processes.wait()
    recorder = Recorder(run, updater, validate)
    try:
        fit(updater, recorder)
    finally:
        recorder.write_metrics()
    working = {method.name for method in updater.objective.methods}
    summary = recorder.summary() | {
        "questions": len(questions.table),
        "skipped_methods": [name for name in stamp.settings["methods"] if name not in working],
        "left_out": questions.left_out,
        **({"answers": len(trainable.vocabulary)} if trainable.vocabulary else {}),
        "precisions": recorder.history.precisions,
        "device": processes.device.type,
        "share_grouped": updater.sampler.share_grouped,
    }
    if processes.is_main:
        if pretrained:  # a kill while it is scored then costs no training
            recorder.save()
            summary |= pretrained.summary(run)
        run.finish(stamp.with_(summary=summary))


def _at_revisions(
    workspace: Workspace, config: TrainConfig, recorded: dict[str, str] | None
) -> tuple[TrainConfig, dict[str, str]]:
    """With each hub model held to one commit: the recorded one, or for a new run the latest."""
    revisions = dict(recorded or {})

    def held(settings: dict[str, Any], key: str) -> dict[str, Any]:
        if not isinstance(name := settings.get(key), str):
            return settings
        if recorded is None and (commit := revision(name)):
            revisions[name] = commit
        return settings | {key: at_revision(name, revisions.get(name))}

    changes: dict[str, Any] = {
        "methods": {k: held(v, "encoder") for k, v in config.methods.items()}
    }
    if is_pretrained(config.model):
        if config.init_from and recorded is None:  # an adapter fits only the weights that it met
            revisions |= (recorded := Run(workspace, config.init_from).stamp().revisions)
        changes |= held({"model": config.model}, "model")
    elif not config.init_from:
        changes["architecture"] = held(config.architecture, "text_encoder")
    return config.model_copy(update=changes), revisions


def starting_model(config: TrainConfig, questions: TrainingQuestions) -> Classifier:
    if config.init_from:
        return Run(questions.workspace, config.init_from).classifier(config)
    if config.vocabulary:
        vocabulary = Vocabulary(read_names(config.vocabulary)).distinct()
    else:
        limits = (config.min_answer_count, config.max_answers)
        vocabulary = Vocabulary.from_answers(questions.references, *limits)
    if not len(vocabulary):
        raise VqarError(f"{config.vocabulary} lists no answers.")
    kind, size = model_class(config.model), questions.store.feature_size if questions.store else 1
    return new_classifier(kind, model_settings(config), vocabulary, size, config.seed)


def assemble(
    config: TrainConfig, questions: TrainingQuestions, trainable: Trainable, processes: Processes
) -> Updater:
    corpus = Corpus(questions, needs(config), trainable.vocabulary)
    trainable.attach(corpus)
    least = largest_group(config.batches, config.group_size) * config.accumulate * processes.count
    if config.batch_size < least:
        raise VqarError(
            f"`batch_size` must be at least {least}, to give every process a whole group in "
            "every accumulated pass."
        )
    methods = {}
    for place, (name, kind, settings) in enumerate(methods_of(config)):
        torch.manual_seed(config.seed)
        try:
            methods[place] = kind(name, settings, trainable.model, corpus)
        except Lack as lack:
            lack.skip_or_stop(name, settings)
    masks = [method.only for method in methods.values() if method.only is not None]
    sampler = Sampler(
        corpus,
        config.batches,
        config.batch_size,
        config.group_size,
        config.seed,
        config.fill_groups,
        by_image=is_pretrained(config.model),
        only=np.logical_or.reduce(masks) if masks else None,
    )
    return Updater(Objective(trainable, methods), sampler, config, processes)


def _validator(
    config: TrainConfig,
    data: Split,
    trained_on: pa.Table,
    model: Any,
    processes: Processes,
) -> Callable[[], dict[str, Any]] | None:
    if not config.dev_split:
        return None
    split = data.other(config.dev_split)
    pretrained = is_pretrained(config.model)
    questions = QuestionSet(split, with_unanswered=pretrained and config.select == "last")
    store = None if config.blind or pretrained else split.store
    if seen := shared_images(trained_on, split.images.identified(questions.table, store)):
        raise VqarError(
            f"The dev split {split.name} shares {len(seen):,} images with the training data "
            f"({abridged(name for name, _ in seen)}). Carve a held-out one with `vqar split`."
        )
    if config.select == "cs_auc" and questions.largest_k < 4:
        raise VqarError(f"`select: cs_auc` needs three rephrasings to a question in {split.name}.")
    if pretrained:  # whose answers take long, so it is asked only to choose its weights
        return None if config.select == "last" else model.validate
    model = RegionModel(model, store, processes, "Validating")

    def validate() -> dict[str, Any]:
        with torch.compiler.set_stance("force_eager"):  # too little work to compile anew for
            return means(questions.score(model.answer(questions.asks)))

    return validate


def _describe(updater: Updater) -> str:
    config, corpus, processes = updater.config, updater.sampler.corpus, updater.processes
    precision = precision_of(updater.dtype)
    vocabulary = updater.objective.trainable.vocabulary
    answers = f"{len(vocabulary):,} answers, " if vocabulary else ""
    return (
        f"{config.recipe}: {hub_options(config.model)[0]} on {processes.count} x "
        f"{processes.device.type} in {precision}; {corpus.size:,} questions, {answers}"
        f"{updater.total_steps:,} steps of {config.batch_size} rows."
    )
