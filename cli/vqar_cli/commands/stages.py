"""The commands that make features, batches and indexes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from vqar_cli.commands.base import Output, summaries_of, summary_of
from vqar_cli.options import (
    Encoder,
    ExecutorName,
    Force,
    Guard,
    Seed,
    Space,
    SplitName,
    given,
    settings,
)
from vqar_pipeline.errors import VqarError

if TYPE_CHECKING:
    from vqar_pipeline.storage.stamp import Stamp


def _stamp_of(table: Path) -> "Stamp | None":
    from vqar_pipeline.storage.stamp import read_stamp

    return read_stamp(table) if table.exists() else None


def extract_features(
    workspace: Space,
    context: Context,
    detector: Annotated[
        str | None,
        Option(
            help="A torchvision Faster R-CNN (default fasterrcnn_resnet50_fpn), a detectron2 "
            "config or model-zoo name, or a transformers detector such as facebook/detr-resnet-50. "
            "With --boxes or --grid, a backbone (default microsoft/resnet-50)."
        ),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="FILE", help="Your own Faster R-CNN checkpoint.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="Its class names, if not COCO's.")
    ] = None,
    boxes: Annotated[
        str | None, Option(metavar="FILE", help="Your own boxes, in COCO's layout.")
    ] = None,
    grid: Annotated[int | None, Option(help="N by N cells, in place of detections.")] = None,
    regions: Annotated[int | None, Option(help="Regions to an image (default 36).")] = None,
    image_size: Annotated[int | None, Option(help="Pixels on the short side.")] = None,
    precision: Annotated[str | None, Option(help="auto, float32 or bfloat16.")] = None,
    executor: ExecutorName = "local",
    force: Force = False,
) -> Output:
    """Detect regions in every split's images. With no options, extend the existing store."""
    from vqar_pipeline.artifacts.features import feature_folder
    from vqar_pipeline.stages import extract_features as stage

    options = given(**{key: context.params[key] for key in stage.DetectorConfig.model_fields})
    old = feature_folder(workspace.features).manifest()
    if old and old.summary.get("imported") and not options:
        raise VqarError(
            f"{workspace.features} was imported. Extend it with `vqar import-features`."
        )
    # The store's settings carry over only while the source of regions stays the same.
    asked = settings(stage.DetectorConfig, [], options).plain()
    if old and any(old.settings.get(k) != asked[k] for k in options.keys() & {"detector", "grid"}):
        old = None
    if old and boxes is not None and bool(boxes) != bool(old.settings.get("boxes")):
        old = None
    config = settings(stage.DetectorConfig, [old], options)
    result = stage.extract_features(workspace, config, force, executor)
    return summary_of(workspace.features, result)


def paraphrase(
    workspace: Space,
    context: Context,
    split: SplitName = "train",
    writer: Annotated[
        str | None,
        Option(
            "--with", help="grammar (the default), or a chat model's hub id, folder or served name."
        ),
    ] = None,
    chooser: Annotated[
        str | None,
        Option(help='The language model that chooses among the grammar\'s readings; "" for none.'),
    ] = None,
    seed: Seed = None,
    count: Annotated[int | None, Option(help="Candidates from a chat model (default 6).")] = None,
    server: Annotated[
        str | None,
        Option(metavar="URL", help="An OpenAI-compatible address. The key is OPENAI_API_KEY."),
    ] = None,
    concurrency: Annotated[int | None, Option(help="Requests at once (default 8).")] = None,
    timeout: Annotated[float | None, Option(help="Seconds for a request (default 120).")] = None,
    executor: ExecutorName = "local",
    force: Force = False,
) -> Output:
    """Write other wordings of each question."""
    from vqar_pipeline.artifacts.paraphrases import paraphrase_folder
    from vqar_pipeline.stages import paraphrase as stage

    old = stage.made_with(paraphrase_folder(workspace, split))
    # Another writer takes nothing over, least of all a server's address.
    earlier = [old] if old and writer in (None, old.settings["writer"]) else []
    config = settings(stage.ParaphraseConfig, earlier, context.params)
    stamp = stage.paraphrase(workspace, split, config, force, executor)
    return summary_of(workspace.paraphrases(split), stamp.summary)


def back_translate(
    workspace: Space,
    context: Context,
    split: SplitName = "train",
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
    executor: ExecutorName = "local",
    force: Force = False,
) -> Output:
    """Translate each question into other languages and back."""
    from vqar_pipeline.artifacts.translations import translation_folder
    from vqar_pipeline.stages import back_translate as stage

    earlier = [translation_folder(workspace, split).manifest()]
    config = settings(stage.TranslateConfig, earlier, context.params)
    stamp = stage.back_translate(workspace, split, config, force, executor)
    return summary_of(workspace.translations(split), stamp.summary)


def build_batches(
    workspace: Space,
    context: Context,
    mode: Annotated[
        Literal["rephrase", "similar"],
        Option(help="Select rephrasings, or mine similar questions on other images."),
    ],
    split: SplitName = "train",
    threshold: Annotated[
        float | None,
        Option(help="The least cosine (default 0.95 for similar; 0.4 behind the guard, else 0.9)."),
    ] = None,
    per_question: Annotated[
        int | None,
        Option(help="The most to keep (default 3 to rephrase, where 0 is all; 10 for similar)."),
    ] = None,
    exact: Annotated[
        bool | None, Option("--exact/--approximate", help="Compare every pair when mining.")
    ] = None,
    candidates: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A file of `question` and `candidate`, in place of the workspace's. "
            '--candidates "" goes back to those.',
        ),
    ] = None,
    encoder: Encoder = None,
    guard: Guard = None,
    entailment: Annotated[
        str | None,
        Option(help='The guard\'s NLI model (default facebook/bart-large-mnli); "" for none.'),
    ] = None,
    confidence: Annotated[
        float | None, Option(help="How sure that model must be, both ways (default 0.9).")
    ] = None,
    seed: Seed = None,
    force: Force = False,
) -> Output:
    """Build Rephrase or Similar batches."""
    sifting = given(guard=guard, file=candidates, model=entailment, confidence=confidence)
    if given(exact=exact) if mode == "rephrase" else sifting:
        raise VqarError(
            "--exact goes with --mode similar. --guard, --entailment, --confidence and "
            "--candidates go with rephrase."
        )
    options = context.params
    if mode == "rephrase":
        from vqar_pipeline.artifacts.translations import translation_folder
        from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase

        path = workspace.rephrase(split)
        earlier = [translation_folder(workspace, split).manifest(), _stamp_of(path)]
        stamp = build_rephrase(workspace, split, settings(RephraseConfig, earlier, options), force)
    else:
        from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar

        path = workspace.similar(split)
        config = settings(SimilarConfig, [_stamp_of(path)], options)
        stamp = build_similar(workspace, split, config, force)
    return summary_of(path, stamp.summary)


def index_overlap(
    workspace: Space,
    split: Annotated[str | None, Option(help="One split; by default, all with images.")] = None,
    score_floor: Annotated[
        float | None, Option(help="A region scoring under this is background (default 0.2).")
    ] = None,
    force: Force = False,
) -> Output:
    """Mark each question's related and background regions."""
    from vqar_pipeline.artifacts.questions import splits_with_images
    from vqar_pipeline.stages import index_overlap as stage

    stamps = {}
    for name in [split] if split else splits_with_images(workspace, as_files=False):
        earlier = [_stamp_of(workspace.overlap(name))]
        config = settings(stage.OverlapConfig, earlier, {"score_floor": score_floor})
        stamps[name] = stage.index_overlap(workspace, name, config, force)
    return summaries_of(workspace.overlap, stamps)


def edit_images(
    workspace: Space,
    split: Annotated[str | None, Option(help="One split; by default, all with images.")] = None,
    detector: Annotated[
        str | None,
        Option(help="Finds the objects. By default the workspace's features, or else DETR."),
    ] = None,
    kind: Annotated[
        list[str] | None, Option(help="masked, swapped, control or removed; by default, all.")
    ] = None,
    seed: Seed = None,
    executor: ExecutorName = "local",
    force: Force = False,
) -> Output:
    """Plan edits to each question's picture that should, and should not, change its answer."""
    from vqar_pipeline.artifacts.questions import splits_with_images
    from vqar_pipeline.stages import edit_images as stage

    stamps = {}
    for name in [split] if split else splits_with_images(workspace):
        earlier = [_stamp_of(workspace.edits(name))]
        given = {"detector": detector, "kinds": kind or None, "seed": seed}
        config = settings(stage.EditConfig, earlier, given)
        stamps[name] = stage.edit_images(workspace, name, config, force, executor)
    return summaries_of(workspace.edits, stamps)
