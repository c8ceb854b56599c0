"""`vqar audit --limit`: a seeded sample of a split, by whole images, as a split of its own."""

import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.questions import ORIGIN, read_questions, write_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.storage.stamp import Stamp, current_stamp
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace


def sample(workspace: Workspace, split: str, limit: int, seed: int = 0) -> str:
    """The name of a split with at most `limit` original questions, and all their rephrasings.

    A larger sample holds a smaller one, so raising the limit asks only about the new images.
    """
    source, table = Split(workspace, split), read_questions(workspace, split)
    originals = table.filter(table["rephrasing_of"].is_null())
    if len(originals) <= limit:
        return split
    name = f"{split[:70]}-sample{limit}" + f"-seed{seed}" * bool(seed)
    settings = {"split": split, "limit": limit, "seed": seed}
    origin = {key: value for key, value in source.stamp().summary.items() if key in ORIGIN}
    sources = {"image_folder": origin["image_folder"] or ""}
    stamp = Stamp(
        settings=settings, inputs=source.require("questions"), sources=sources, summary=origin
    )
    if current_stamp(workspace.questions(name), stamp, force=False):
        return name

    images = originals.group_by("image_id").aggregate([("question_id", "list")]).to_pylist()
    chosen: list[str] = []
    for image in sorted(images, key=lambda each: fingerprint([seed, each["image_id"]])):
        ids = sorted(image["question_id_list"])
        if len(chosen) + len(ids) > limit:
            chosen = chosen or ids[:limit]
            break
        chosen += ids
    groups = pc.coalesce(table["rephrasing_of"], table["question_id"])
    with write_lock(workspace.questions(name)):
        write_questions(
            workspace.questions(name), table.filter(pc.is_in(groups, pa.array(chosen))), stamp
        )
    return name
