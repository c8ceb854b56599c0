"""`edits/<split>.parquet`: the plan of each question's pixel edits, one row for each kind."""

import json
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from vqar_pipeline.artifacts.features import FeatureStore, feature_folder
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.storage.stamp import Stamp, read_table, write_table
from vqar_pipeline.vision.boxes import whole_pixels
from vqar_pipeline.vision.edits import Edit, Kind
from vqar_pipeline.workspace import Workspace

BOX = pa.list_(pa.int32())
SCHEMA = pa.schema(
    {
        "question_id": pa.string(),
        "image_id": pa.string(),
        "kind": pa.string(),
        "key": pa.string(),
        "label": pa.string(),
        "boxes": pa.list_(BOX),
        "spared": pa.list_(BOX),
        "donor": pa.string(),
        "donor_box": BOX,
        "seed": pa.int64(),
    }
)

Plan = dict[Kind, dict[str, Edit]]  # by kind and question


def write_edits(
    workspace: Workspace, split: str, edits: Sequence[tuple[str, str, Edit]], stamp: Stamp
) -> Stamp:
    rows = [{"question_id": q, "image_id": image, **edit._asdict()} for q, image, edit in edits]
    return write_table(workspace.edits(split), pa.Table.from_pylist(rows, SCHEMA), stamp)


def plan_inputs(split: Split) -> dict[str, str]:
    """The fingerprint of the split's plan. Empty if it has none that is current."""
    return split.available("edits" if split.workspace.edits(split.name).exists() else "masked")


def read_edits(split: Split) -> Plan:
    if not plan_inputs(split):
        return {}
    if not (path := split.workspace.edits(split.name)).exists():
        return {"masked": _from_first_release(split)}
    plan: Plan = defaultdict(dict)
    for row in read_table(path).to_pylist():
        row |= {name: tuple(map(tuple, row[name])) for name in ("boxes", "spared")}
        row["donor_box"] = row["donor_box"] and tuple(row["donor_box"])
        plan[row["kind"]][row["question_id"]] = Edit(*(row[name] for name in Edit._fields))
    return dict(plan)


def _from_first_release(split: Split) -> dict[str, Edit]:
    """0.1.0 wrote `masked/<split>.parquet`, and listed the spared regions at the end of the key."""
    questions = read_questions(split.workspace, split.name, ["question_id", "image_id"]).to_pylist()
    images, edits = {row["question_id"]: row["image_id"] for row in questions}, {}
    for row in read_table(split.workspace.masked(split.name)).to_pylist():
        boxes = split.store.boxes[split.store.row(images[row["question_id"]])]
        spared = tuple(map(whole_pixels, boxes[json.loads(row["key"].rpartition(" keeping ")[2])]))
        box = whole_pixels(row["box"])
        edits[row["question_id"]] = Edit("masked", row["key"], row["label"], (box,), spared)
    return edits


def edited_features(split: Split) -> FeatureStore | None:
    """`masked/<split>/`: edited pictures' regions, by key, if the split's detector made them."""
    folder = feature_folder(split.workspace.masked_features(split.name))
    made = folder.manifest()
    current = made and split.available("features").items() <= made.inputs.items()
    return FeatureStore(folder.path) if current else None
