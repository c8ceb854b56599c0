"""`vqar evaluate --masked`: paint over an object that is not asked about, and extract again."""

import random
from functools import partial

from vqar_pipeline.artifacts.features import FeatureStore, feature_folder
from vqar_pipeline.artifacts.masked import write_masked
from vqar_pipeline.artifacts.overlap import DEFAULT_SCORE_FLOOR, score_floor
from vqar_pipeline.artifacts.questions import lasting_keys, read_originals
from vqar_pipeline.artifacts.relevance import build_index
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.extraction import Job, extract
from vqar_pipeline.storage.shards import Draft
from vqar_pipeline.storage.stamp import Stamp, current_stamp
from vqar_pipeline.vision.detectors import load_detector, stored_detector
from vqar_pipeline.vision.edits import paint_over
from vqar_pipeline.workspace import Workspace


def mask_objects(workspace: Workspace, split: str, force: bool = False) -> Stamp:
    opened, floor = Split(workspace, split), score_floor(workspace, split)
    stamp = Stamp(
        inputs=opened.require("questions", "features"),
        sources={} if floor == DEFAULT_SCORE_FLOOR else {"score_floor": str(floor)},
    )
    if current := current_stamp(workspace.masked(split), stamp, force):
        return current

    store, questions = opened.store, read_originals(workspace, split)
    config, files = stored_detector(store.stamp), opened.images.files
    index = build_index(store, questions, floor)
    seeds = lasting_keys(workspace, split, questions).to_pylist()
    ids, image_ids = questions["question_id"].to_pylist(), questions["image_id"].to_pylist()
    images = store.rows(image_ids)
    maskable = index.unrelated() & store.present[images] & ~index.background
    rows, jobs = [], {}
    for position in maskable.any(axis=1).nonzero()[0]:
        image_id, boxes = image_ids[position], store.boxes[images[position]]
        if files[image_id] is None:
            raise VqarError(f"Image {image_id} has no file to mask. Import {split} with --images.")
        region = random.Random(seeds[position]).choice(maskable[position].nonzero()[0].tolist())
        related = index.relatedness[position].nonzero()[0]
        key = f"{image_id} without {region} keeping {related.tolist()}"
        edit = partial(paint_over, box=boxes[region], spared=boxes[related])
        jobs[key] = Job(key, files[image_id], edit)
        label = store.label_names[store.labels[images[position], region]]
        rows.append(
            {"question_id": ids[position], "key": key, "label": label, "box": boxes[region]}
        )

    folder = feature_folder(workspace.masked_features(split))
    old = folder.manifest()
    if replacing := old is not None and old.inputs != stamp.inputs:
        folder = Draft(folder, lambda earlier: earlier.inputs == stamp.inputs)
    done = FeatureStore(folder.path) if folder.manifest() else ()
    if (pending := [job for job in jobs.values() if job.key not in done]) or replacing:
        extract(folder, stamp, partial(load_detector, config, files), pending)
    summary = {"questions": len(rows), "images": len(jobs)}
    return write_masked(workspace, split, rows, stamp.with_(summary=summary))
