"""`vqar evaluate RUN --masked`: regions of the edited pictures, for a model that reads regions."""

from collections.abc import Sequence
from functools import partial

from vqar_pipeline.artifacts.edits import edited_features, plan_inputs, read_edits
from vqar_pipeline.artifacts.features import FeatureStore, feature_folder
from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.stages.edit_images import edit_images, stored_settings
from vqar_pipeline.stages.extraction import Job, extract
from vqar_pipeline.storage.shards import Draft
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.vision.detectors import load_detector, stored_detector
from vqar_pipeline.vision.edits import Kind, Picture
from vqar_pipeline.workspace import Workspace


def mask_objects(
    workspace: Workspace,
    split: str,
    force: bool = False,
    kinds: Sequence[Kind] = ("masked",),
    executor: Executor = "local",
) -> Stamp:
    """It plans the edits too, if the split has none."""
    opened = Split(workspace, split)
    stamp, config = Stamp(inputs=opened.require("features")), stored_detector(opened.store.stamp)
    if not plan_inputs(opened):
        edit_images(workspace, split, stored_settings(workspace, split), force, executor)
    plan, files = read_edits(opened), opened.images.files
    rows = read_originals(workspace, split).select(["question_id", "image_id"]).to_pylist()
    wanted = [
        (row["image_id"], edit)
        for row in rows
        for kind in kinds
        if (edit := plan.get(kind, {}).get(row["question_id"]))
    ]
    jobs = {edit.key: Job(edit.key, Picture.of(files, image, edit)) for image, edit in wanted}

    folder = feature_folder(workspace.masked_features(split))
    if replacing := folder.manifest() is not None and not edited_features(opened):
        folder = Draft(folder, lambda earlier: earlier.inputs == stamp.inputs)
    done = FeatureStore(folder.path) if folder.manifest() else ()
    if (pending := [job for job in jobs.values() if job.key not in done]) or replacing:
        extract(folder, stamp, partial(load_detector, config, files), pending, executor)
    return stamp.with_(summary={"questions": len(wanted), "images": len(jobs)})
