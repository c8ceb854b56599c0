"""`vqar edit-images`: plan the pixel edits that should, and should not, change each answer."""

from collections import Counter, defaultdict
from random import Random
from typing import Any

from pydantic import Field

from vqar_pipeline.artifacts.edits import write_edits
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.overlap import score_floor
from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import Config, NameOrPath, parse
from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import top_answer
from vqar_pipeline.language.relatedness import LabelMatcher
from vqar_pipeline.language.scope import reaches_further
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.storage.stamp import Stamp, current_stamp, read_stamp
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.vision.detectors import DetectorConfig
from vqar_pipeline.vision.edit_planning import Scene, plan_edits
from vqar_pipeline.vision.edits import KINDS, Edit, Kind
from vqar_pipeline.workspace import Workspace

# Raise it with any change to what is planned.
VERSION = "1"
# On the hub, unlike torchvision's weights. At this size it takes a third of the time of its own.
DETECTOR, IMAGE_SIZE, REGIONS = "facebook/detr-resnet-50", 416, 48
DONORS = 24


class EditConfig(Config):
    # None is the workspace's own features if they have labels, and otherwise DETR.
    detector: NameOrPath | None = None
    seed: int = Field(0, ge=0)
    # Each kind costs a pass of the vision tower. The default stays out of the stamp.
    kinds: tuple[Kind, ...] = Field(KINDS, min_length=1, exclude_if=lambda own: own == KINDS)


def stored_settings(workspace: Workspace, split: str) -> EditConfig:
    path = workspace.edits(split)
    return parse(EditConfig, read_stamp(path).settings if path.exists() else {}, str(path))


def edit_images(
    workspace: Workspace,
    split: str,
    config: EditConfig,
    force: bool = False,
    executor: Executor = "local",
) -> Stamp:
    opened, floor = Split(workspace, split), score_floor(workspace, split)
    inputs = opened.require("questions")
    if not opened.images.folder:
        raise VqarError(f"The split {split} has no image files. Import it with --images DIR.")
    sources = {"images": opened.images.fingerprint(), "rules": VERSION, "score_floor": str(floor)}
    stamp = Stamp(settings=config.plain(), inputs=inputs, sources=sources)
    if current := current_stamp(workspace.edits(split), stamp, force):
        return current
    with write_lock(workspace.edits(split)):
        store = _regions(opened, config, executor)
        edits, left_out = _plan(opened, store, floor, config.seed)
        edits = [each for each in edits if each[2].kind in config.kinds]
        covered = {question for question, _, _ in edits}
        count = len(read_originals(workspace, split))
        summary: dict[str, Any] = {
            "questions": count,
            "share_edited": len(covered) / count,
            **{kind: sum(edit.kind == kind for _, _, edit in edits) for kind in KINDS},
            "pictures": len({edit.key for _, _, edit in edits}),
            "left_out": dict(left_out.most_common()),
            "detector": store.stamp.settings["detector"],
        }
        return write_edits(workspace, split, edits, stamp.with_(summary=summary))


def _regions(split: Split, config: EditConfig, executor: Executor) -> FeatureStore:
    """A dump's boxes may be in other pixels than the files'."""
    usable = not config.detector and split.available("features")
    if usable and split.store.label_names and not split.store.imported:
        return split.store
    detector = DetectorConfig(
        detector=config.detector or DETECTOR,
        image_size=None if config.detector else IMAGE_SIZE,
        regions=REGIONS,
    )
    store = split.workspace.edit_regions(fingerprint(detector.identity()))
    own = Workspace(split.workspace.root, store)
    extract_features(own, detector, True, executor, only=split.name)
    return Split(own, split.name).store


def _plan(
    split: Split, store: FeatureStore, floor: float, seed: int
) -> tuple[list[tuple[str, str, Edit]], Counter[str]]:
    matcher, digests = LabelMatcher(store.label_names), split.images.file_digests
    by_image = defaultdict(list)
    for row in read_originals(split.workspace, split.name).to_pylist():
        by_image[row["image_id"]].append(row)
    # By their contents, so that the order of rows and the names of files change nothing.
    readable = sorted(by_image.keys() - store.unreadable(by_image), key=lambda i: (digests[i], i))

    def scene(image_id: str) -> Scene:
        return Scene(image_id, digests[image_id] or "", store.regions(image_id), floor)

    edits, left_out = [], Counter[str]()
    for image_id, rows in by_image.items():
        if not (digests[image_id] and store.counts_of([image_id])[0]):
            left_out["unreadable image"] += len(rows)
            continue
        own, named = scene(image_id), {}
        for row in sorted(rows, key=lambda row: row["question"]):
            answer = top_answer(row["answers"]) or ""
            labels = {*matcher.match(row["question"], answer)}
            if not own.related(labels).any():
                left_out["names no detected object"] += 1
            elif reaches_further(row["question"], any(own.related(matcher.match(answer)))):
                left_out["may depend on the whole scene"] += 1
            else:
                named[row["question_id"]] = labels
        draw = Random(f"{seed} {own.digest}")
        donors = [scene(i) for i in draw.sample(readable, min(DONORS, len(readable))) if named]
        planned = plan_edits(own, named, donors, store.label_names, draw)
        left_out["no room for an edit"] += len(named) - len(planned)
        edits += [(question, image_id, edit) for question in planned for edit in planned[question]]
    return edits, +left_out
