"""The commands that bring data in and take it out."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from vqar_cli.commands.base import Output, summaries_of, summary_of
from vqar_cli.options import Asking, Force, Importing, Seed, Space, SplitName, given, settings
from vqar_cli.output import say
from vqar_pipeline.errors import VqarError


def download(
    workspace: Space,
    name: Annotated[str, Argument(help="vqa-v2, vqa-cp-v2 or gqa.")],
    split: Annotated[list[str] | None, Option(help="Only this split. Repeatable.")] = None,
    images: Annotated[bool, Option("--images/--no-images", help="Fetch the images too.")] = True,
    into: Annotated[Path | None, Option(help="Where to keep the files.")] = None,
    mirror: Annotated[
        str | None, Option(help="The address of a folder with the same files.")
    ] = None,
    force: Force = False,
) -> Output:
    """Fetch a standard data set, resumably, and import it."""
    from vqar_pipeline.stages import download as stage

    stamps = stage.download(workspace, name, split, images, into, mirror, force)
    return summaries_of(workspace.questions, stamps)


def import_questions(
    workspace: Space,
    file: Annotated[
        Path,
        Argument(help="JSON, JSON Lines, CSV, TSV, Excel, Parquet, a hub data set or its folder."),
    ],
    options: Importing,
    split: SplitName = "train",
    force: Force = False,
) -> Output:
    """Import a file of questions as a split."""
    from vqar_pipeline.stages import import_questions as stage

    config = settings(stage.ImportConfig, [], options | {"questions": file})
    stamp = stage.import_questions(workspace, split, config, force)
    return summary_of(workspace.questions(split), stamp.summary)


def import_features(
    workspace: Space,
    path: Annotated[Path, Argument(help="A TSV file, or a folder of TSV or npz files.")],
    labels: Annotated[Path | None, Option(help="The class list of an LXMERT TSV.")] = None,
    detector: Annotated[str | None, Option(help="A name for the detector that made them.")] = None,
    force: Force = False,
) -> Output:
    """Import a published feature dump."""
    from vqar_pipeline.stages import import_features as stage

    config = stage.DumpConfig(path=path, labels=labels, detector=detector)
    return summary_of(workspace.features, stage.import_features(workspace, config, force))


def split(
    workspace: Space,
    split: Annotated[str | None, Option(help="The split to carve (default train).")] = None,
    mode: Annotated[
        Literal["images", "priors"] | None,
        Option(help="Hold out whole images (default), or groups of one question type and answer."),
    ] = None,
    share: Annotated[float | None, Option(help="To hold out: 0.1, or 0.3 for priors.")] = None,
    rest: Annotated[str | None, Option(help="The name of the part to train on.")] = None,
    held_out: Annotated[str | None, Option(help="The name of the other part.")] = None,
    seed: Seed = None,
    force: Force = False,
) -> Output:
    """Carve a development split, or a changing-priors split."""
    from vqar_pipeline.stages.split import SplitConfig, carve, stored_settings

    options = given(split=split, mode=mode, share=share, rest=rest, held_out=held_out, seed=seed)
    result = carve(
        workspace, settings(SplitConfig, [], stored_settings(workspace, options) | options), force
    )
    return Output(result, _print_carved)


def _print_carved(result: dict[str, Any]) -> None:
    for name, count in result["questions"].items():
        say(f"{name}: {count:,} original questions")
    if shift := result.get("shift"):
        say(
            f"Each question type's commonest training answer is right for "
            f"{shift['prior_accuracy_rest']:.1f}% of the rest and "
            f"{shift['prior_accuracy_held_out']:.1f}% of the held-out part. Over all types, their "
            f"answers differ by a total variation of {shift['answer_total_variation']:.1f}%."
        )


def export(
    workspace: Space,
    out: Annotated[Path, Option(help="A folder, or the main file's name.")],
    options: Asking,
    system: Annotated[
        str | None, Argument(help="For evalai, the system that answers. For merged, the run.")
    ] = None,
    split: SplitName = "train",
    form: Annotated[
        Literal["parquet", "vqa-json", "trl", "sharegpt", "evalai", "merged"] | None,
        Option("--format", help="By default parquet, or evalai for a system."),
    ] = None,
    images: Annotated[
        bool, Option("--with-images", help="Copy the pictures too, as trl and sharegpt always do.")
    ] = False,
    force: Force = False,
) -> Output:
    """Export a split for other tools, a system's answers, or a run's merged model."""
    if system and form in (None, "evalai"):
        from vqar_pipeline.artifacts.split import Split
        from vqar_trainer.evaluation.evaluate import export_answers
        from vqar_trainer.systems.opening import find_systems, open_systems

        opened = Split(workspace, split)
        (answering,) = open_systems(
            opened, find_systems(workspace, [system], options), ask_again=options.ask_again
        )
        summary = {"answers": export_answers(answering, opened, out, force)}
    elif system and form == "merged":
        from vqar_trainer.systems.merging import export_merged
        from vqar_trainer.systems.opening import find_systems

        # In bfloat16 most of a small update would be rounded away.
        exact = {"precision": "float32", "device": "cpu"} if options.precision == "auto" else {}
        (found,) = find_systems(workspace, [system], options.model_copy(update=exact))
        summary = export_merged(found, out, force)
    elif not system and form not in ("evalai", "merged"):
        from vqar_pipeline.stages import export as stage

        summary = stage.export(
            workspace, split, form or "parquet", out, force, images, options.prompt
        )
    else:
        raise VqarError(
            "A system goes with --format evalai or merged, and the other formats take none."
        )
    return summary_of(out, summary)
