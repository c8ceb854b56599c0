"""The stages of an audit, with defaults that need nothing but the Hugging Face hub."""

import re
from itertools import count

from vqar_pipeline.artifacts.questions import read_originals, read_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import parse
from vqar_pipeline.core.progress import log
from vqar_pipeline.language.english import not_english
from vqar_pipeline.stages.back_translate import TranslateConfig, back_translate
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase
from vqar_pipeline.stages.edit_images import EditConfig, edit_images, stored_settings
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.stages.mask_objects import mask_objects
from vqar_pipeline.stages.paraphrase import ParaphraseConfig, made_with, paraphrase
from vqar_pipeline.storage.stamp import read_stamp
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.vision.edits import KINDS
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.questions import asks_of
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.pictures import PictureSystem

# As on photographs of everyday things: the share of questions with edits, and each one's pictures.
EDITED, PICTURES_WHEN_EDITED = 0.5, 3.3
LONG_SECONDS = 1800


def import_split(workspace: Workspace, split: str | None, config: ImportConfig, force: bool) -> str:
    """Unless it is named, the split is named after the file, and never replaces another's."""
    if split is None:
        title = "-".join(filter(None, [config.questions.stem, config.part]))
        stem, wanted = "audit-" + re.sub(r"[^\w+-]+", "-", title)[:50], config.plain()
        split = next(
            name
            for name in (stem + f"-{number}" * (number > 1) for number in count(1))
            if not (path := workspace.questions(name)).exists()
            or dict.fromkeys(wanted) | read_stamp(path).settings == wanted
        )
    import_questions(workspace, split, config, force, needs_images=True)
    return split


def try_out(system: PictureSystem, split: Split, rephrase: bool, edits: bool) -> None:
    """Say how much there is to ask, and from the first answers how long that will take."""
    split.require("questions")
    asks = asks_of(read_questions(split.workspace, split.name))
    if not (jobs := system.pending(asks)):
        return
    originals = len(read_originals(split.workspace, split.name))
    generated = RephraseConfig().per_question * rephrase
    given = sum(len(job.questions) for job in jobs)
    most = given + originals * (generated + len(KINDS) * edits)
    log(f"{system.name} will get at most {most:,} {system.unit}.")
    seconds = system.try_out(asks)
    edited = EDITED * PICTURES_WHEN_EDITED * (len(split.images.ids) + originals) / 2 * edits
    pictures = len(system.pending(asks)) + edited
    advice = " --limit N takes a sample." * (seconds * pictures > LONG_SECONDS)
    if advice and "do_image_splitting" in getattr(system.model, "processor_keys", ()):
        advice += " --processor do_image_splitting=false encodes one tile of each picture."
    log(f"{system.name} will take about {system.time_for(pictures)}.{advice}")


def add_rephrasings(
    workspace: Workspace, name: str, pivots: str | None, force: bool, executor: Executor
) -> bool:
    """Whether there are any. What an earlier command made of the split keeps its settings."""
    split, path = Split(workspace, name), workspace.rephrase(name)
    selection = parse(RephraseConfig, read_stamp(path).settings if path.exists() else {}, str(path))
    if not selection.candidates:
        written, translated = (
            made_with(split.shards("paraphrases")),
            split.shards("translations").manifest(),
        )
        wordings = read_originals(workspace, name)["question"].unique().to_pylist()
        if written or len(not_english(wordings)) < len(wordings):
            config = parse(ParaphraseConfig, written.settings if written else {}, "Options")
            log(f"Rephrasings: by {config.writer} (`vqar paraphrase`).")
            paraphrase(workspace, name, config, force, executor)
        elif not (pivots or translated):
            log("Rephrasings: none, since the grammar knows only English.")
            return False
        if pivots or translated:
            settings = (translated.settings if translated else {}) | (
                {"pivots": pivots} if pivots else {}
            )
            back_translate(
                workspace, name, parse(TranslateConfig, settings, "Options"), force, executor
            )
    return build_rephrase(workspace, name, selection, force).summary["rephrasings"] > 0


def add_features(workspace: Workspace, name: str, run: Run, executor: Executor) -> None:
    if not (run.finished_config().blind or Split(workspace, name).available("features")):
        extract_features(workspace, run.detector(), executor=executor, only=name)


def add_edits(
    workspace: Workspace,
    name: str,
    detector: str | None,
    for_runs: bool,
    force: bool,
    executor: Executor,
) -> None:
    settings = stored_settings(workspace, name).plain()
    config = parse(EditConfig, settings | ({"detector": detector} if detector else {}), "Options")
    made = edit_images(workspace, name, config, force, executor).summary
    reasons = "; ".join(f"{why}, {n:,}" for why, n in made["left_out"].items())
    log(
        f"Edits: {made['share_edited']:.0%} of the questions have one, on objects that "
        f"{made['detector']} found (--detector)." + f" Left out: {reasons}." * bool(reasons)
    )
    split = Split(workspace, name)
    if for_runs and split.available("features") and not split.store.imported:
        mask_objects(workspace, name, force, ("masked", "swapped", "control"), executor)
