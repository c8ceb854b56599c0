"""`vqar index-overlap`: the related, background and safely replaceable regions of each question."""

from pydantic import Field

from vqar_pipeline.artifacts.overlap import DEFAULT_MAX_OVERLAP, DEFAULT_SCORE_FLOOR, write_overlap
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.relevance import build_index
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import Config
from vqar_pipeline.core.progress import progress
from vqar_pipeline.storage.stamp import Stamp, current_stamp
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace


class OverlapConfig(Config):
    # A region whose best object score is under this is background.
    score_floor: float = Field(DEFAULT_SCORE_FLOOR, ge=0, le=1)


def index_overlap(
    workspace: Workspace, split: str, config: OverlapConfig, force: bool = False
) -> Stamp:
    opened = Split(workspace, split)
    stamp = Stamp(settings=config.plain(), inputs=opened.require("questions", "features"))
    if current := current_stamp(workspace.overlap(split), stamp, force):
        return current
    with write_lock(workspace.overlap(split)):
        store, questions = opened.store, read_questions(workspace, split)
        with progress(f"Indexing {split}", len(questions), "questions") as advance:
            index = build_index(store, questions, config.score_floor, advance)
        summary = {
            "questions": len(questions),
            "share_with_related": float(index.relatedness.any(axis=1).mean()),
            "share_with_replaceable": float(
                index.replaceable(DEFAULT_MAX_OVERLAP).any(axis=1).mean()
            ),
        }
        counts = store.counts_of(questions["image_id"].to_pylist())
        return write_overlap(
            workspace, split, questions, index, counts, stamp.with_(summary=summary)
        )
