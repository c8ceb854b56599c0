"""The commands that prepare data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from vqar_cli.options import (
    DEFAULT_WORKSPACE,
    Encoder,
    Features,
    Force,
    Guard,
    Json,
    Split,
    WorkspacePath,
    given,
    settings,
)
from vqar_cli.output import print_json, print_summary, say
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace

if TYPE_CHECKING:
    from vqar_pipeline.artifacts.stamp import Stamp

Seed = Annotated[int | None, Option(help="Fixes the random draw.")]


def _stamp_of(table: Path) -> "Stamp | None":
    from vqar_pipeline.artifacts.stamp import read_stamp

    return read_stamp(table) if table.exists() else None


def import_questions(
    file: Annotated[Path, Argument(help="Questions in the official VQA JSON layout.")],
    split: Split = "train",
    annotations: Annotated[Path | None, Option(help="The file of their answers.")] = None,
    images: Annotated[Path | None, Option(help="The folder of their images.")] = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Import VQA or VQA-Rephrasings questions as a split."""
    from vqar_pipeline.stages import import_questions as stage

    space = Workspace(workspace, features)
    config = stage.ImportConfig(questions=file, annotations=annotations, images=images)
    stamp = stage.import_questions(space, split, config, force)
    print_summary(space.questions(split), stamp.summary, as_json)


def split(
    split: Split = "train",
    mode: Annotated[
        Literal["images", "priors"],
        Option(help="Hold out whole images, or whole groups of one question type and answer."),
    ] = "images",
    share: Annotated[float | None, Option(help="To hold out: 0.1, or 0.3 for priors.")] = None,
    rest: Annotated[str | None, Option(help="The name of the part to train on.")] = None,
    held_out: Annotated[str | None, Option(help="The name of the other part.")] = None,
    seed: Seed = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Carve a development split, or a changing-priors split."""
    from vqar_pipeline.stages.split import SplitConfig, carve

    options = given(split=split, mode=mode, share=share, rest=rest, held_out=held_out, seed=seed)
    result = carve(Workspace(workspace, features), settings(SplitConfig, [], options), force)
    if as_json:
        return print_json(result)
    for name, count in result["questions"].items():
        say(f"{name}: {count:,} original questions")
    if shift := result.get("shift"):
        say(
            f"Each question type's commonest training answer is right for "
            f"{shift['prior_accuracy_rest']:.1f}% of the rest and "
            f"{shift['prior_accuracy_held_out']:.1f}% of the held-out part. Over all types, their "
            f"answers differ by a total variation of {shift['answer_total_variation']:.1f}%."
        )


def extract_features(
    detector: Annotated[
        str | None,
        Option(
            help="A torchvision Faster R-CNN (default fasterrcnn_resnet50_fpn), or a transformers "
            "detector such as facebook/detr-resnet-50."
        ),
    ] = None,
    weights: Annotated[Path | None, Option(help="Your own Faster R-CNN state dict.")] = None,
    labels: Annotated[Path | None, Option(help="Its class names, if not COCO's.")] = None,
    regions: Annotated[int | None, Option(help="Regions to an image (default 36).")] = None,
    image_size: Annotated[int | None, Option(help="Pixels on the short side.")] = None,
    precision: Annotated[str | None, Option(help="auto, float32 or bfloat16.")] = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Detect regions in every split's images. With no options, extend the existing store."""
    from vqar_pipeline.artifacts.features import feature_folder
    from vqar_pipeline.stages import extract_features as stage

    space = Workspace(workspace, features)
    options = given(
        detector=detector,
        weights=weights,
        labels=labels,
        regions=regions,
        image_size=image_size,
        precision=precision,
    )
    old = feature_folder(space.features).manifest()
    if old and detector not in (None, old.settings["detector"]):
        options = {"weights": None, "labels": None} | options  # those were the other detector's
    result = stage.extract_features(space, settings(stage.DetectorConfig, [old], options), force)
    print_summary(space.features, result, as_json)


def back_translate(
    split: Split = "train",
    pivots: Annotated[
        str | None,
        Option(help="A set (default marian; also t5), names such as de,fr, or a YAML file."),
    ] = None,
    beams: Annotated[int | None, Option(help="Candidates from each pivot (default 3).")] = None,
    all_pivots: Annotated[
        bool | None, Option("--all-pivots/--stop-early", help="Go on when a question has enough.")
    ] = None,
    per_question: Annotated[int | None, Option(help="How many are enough (default 3).")] = None,
    threshold: Annotated[float | None, Option(help="The least cosine that counts.")] = None,
    encoder: Encoder = None,
    guard: Guard = None,
    precision: Annotated[str | None, Option(help="int8 (default) or float32.")] = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Translate each question into other languages and back."""
    from vqar_pipeline.artifacts.translations import translation_folder
    from vqar_pipeline.stages import back_translate as stage

    space = Workspace(workspace, features)
    options = given(
        pivots=pivots,
        beams=beams,
        all_pivots=all_pivots,
        per_question=per_question,
        threshold=threshold,
        encoder=encoder,
        guard=guard,
        precision=precision,
    )
    config = settings(stage.TranslateConfig, [translation_folder(space, split).manifest()], options)
    stamp = stage.back_translate(space, split, config, force)
    print_summary(space.translations(split), stamp.summary, as_json)


def build_batches(
    mode: Annotated[
        Literal["rephrase", "similar"],
        Option(help="Select back-translations, or mine similar questions on other images."),
    ],
    split: Split = "train",
    threshold: Annotated[
        float | None, Option(help="The least cosine (default 0.9 to rephrase, 0.95 for similar).")
    ] = None,
    per_question: Annotated[
        int | None, Option(help="The most to keep (default 3 to rephrase, 10 for similar).")
    ] = None,
    exact: Annotated[
        bool | None, Option("--exact/--approximate", help="Compare every pair when mining.")
    ] = None,
    encoder: Encoder = None,
    guard: Guard = None,
    seed: Seed = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Build Rephrase or Similar batches."""
    space = Workspace(workspace, features)
    if (exact if mode == "rephrase" else guard) is not None:
        raise VqarError("--exact goes with --mode similar, and --guard with --mode rephrase.")
    options = given(
        threshold=threshold,
        per_question=per_question,
        exact=exact,
        encoder=encoder,
        guard=guard,
        seed=seed,
    )
    if mode == "rephrase":
        from vqar_pipeline.artifacts.translations import translation_folder
        from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase

        path = space.rephrase(split)
        earlier = [translation_folder(space, split).manifest(), _stamp_of(path)]
        stamp = build_rephrase(space, split, settings(RephraseConfig, earlier, options), force)
    else:
        from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar

        path = space.similar(split)
        config = settings(SimilarConfig, [_stamp_of(path)], options)
        stamp = build_similar(space, split, config, force)
    print_summary(path, stamp.summary, as_json)


def index_overlap(
    split: Annotated[str | None, Option(help="One split; by default, all with images.")] = None,
    score_floor: Annotated[
        float | None, Option(help="A region scoring under this is background (default 0.2).")
    ] = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Mark each question's related and background regions."""
    from vqar_pipeline.artifacts.questions import splits_with_images
    from vqar_pipeline.stages import index_overlap as stage

    space = Workspace(workspace, features)
    summaries = {}
    for name in [split] if split else splits_with_images(space):
        earlier = [_stamp_of(space.overlap(name))]
        config = settings(stage.OverlapConfig, earlier, given(score_floor=score_floor))
        summaries[name] = stage.index_overlap(space, name, config, force).summary
        if not as_json:
            print_summary(space.overlap(name), summaries[name], as_json)
    if as_json:
        print_json(summaries)
