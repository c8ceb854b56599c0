"""`vqar build-batches --mode similar`: for each question, like questions on other images."""

import random
from array import array
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.questions import lasting_keys, natural_order, read_questions
from vqar_pipeline.artifacts.similar import write_similar
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import Config, NameOrFolder
from vqar_pipeline.core.pretrained import at_revision, identity
from vqar_pipeline.core.progress import progress
from vqar_pipeline.language.encoder import DEFAULT_ENCODER, SentenceEncoder
from vqar_pipeline.language.neighbours import find_neighbours
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.storage.stamp import Stamp, current_stamp, with_revision
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace

# The questions that share a wording, and that wording's cosine with the one being served.
Pool = tuple[list[int], float]


class SimilarConfig(Config):
    encoder: NameOrFolder = DEFAULT_ENCODER
    threshold: float = Field(0.95, ge=-1, le=1)
    per_question: int = Field(10, ge=1, le=1000)
    exact: bool = False
    seed: int = Field(0, ge=0)


def build_similar(
    workspace: Workspace, split: str, config: SimilarConfig, force: bool = False
) -> Stamp:
    inputs = Split(workspace, split).require("questions")
    sources = {"encoder": identity(config.encoder)}
    stamp = Stamp(settings=config.plain(), inputs=inputs, sources=sources)
    stamp = with_revision(stamp, workspace.similar(split), config.encoder, force)
    if current := current_stamp(workspace.similar(split), stamp, force):
        return current
    with write_lock(workspace.similar(split)):
        return _build(workspace, split, config, stamp)


def _build(workspace: Workspace, split: str, config: SimilarConfig, stamp: Stamp) -> Stamp:
    from vqar_pipeline.core.device import precision_of

    places = ["image_id", "rephrasing_of", "question_id"]
    questions = read_questions(workspace, split, ["question", *places])
    questions = questions.take(natural_order(lasting_keys(workspace, split, questions)))
    texts = questions["question"].to_pylist()
    # With no images, only a question's own rephrasings are known to share one.
    images = pc.coalesce(*(questions[name] for name in places)).to_pylist()
    by_wording: dict[str, list[int]] = {}
    for row, text in enumerate(texts):
        by_wording.setdefault(wording_key(text), []).append(row)
    copies = list(by_wording.values())
    with progress(f"Encoding {split}", len(copies), "wordings") as advance:
        name = at_revision(config.encoder, stamp.revisions.get(config.encoder))
        encoder = SentenceEncoder(name, "float32" if config.exact else "auto")
        vectors = encoder.encode([texts[c[0]] for c in copies], advance)

    pairs, similarities = mine(vectors, copies, images, config)
    summary = {
        "questions": len(texts),
        "wordings": len(copies),
        "pairs": len(pairs),
        "precision": precision_of(encoder.model.dtype),
        "share_with_similar": len(np.unique(pairs[:, 0])) / len(texts),
    }
    stamp = stamp.with_(summary=summary)
    return write_similar(workspace, split, questions["question_id"], pairs, similarities, stamp)


def mine(
    vectors: np.ndarray, copies: list[list[int]], images: list[str], config: SimilarConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of questions and their cosines. `copies[i]` are the questions worded `vectors[i]`."""
    # A wording asked of one image only is no use to that image's questions: search past those.
    lone = Counter(images[rows[0]] for rows in copies if len({images[row] for row in rows}) == 1)
    depth = config.per_question + max(lone.values(), default=0)
    near, cosines = find_neighbours(
        vectors, config.threshold, depth, "exact" if config.exact else "auto"
    )
    starts = np.searchsorted(near[:, 0], np.arange(len(copies) + 1))

    draw = random.Random(config.seed)
    copies = [draw.sample(rows, len(rows)) for rows in copies]
    pairs, similarities = array("q"), array("f")
    for wording, rows in enumerate(copies):
        found = slice(starts[wording], starts[wording + 1])
        pools = [(copies[i], c) for i, c in zip(near[found, 1], cosines[found], strict=True)]
        pools.append((rows, 1.0))
        for row in rows:
            offered = _in_turns(pools, images, images[row], draw)
            for other, cosine in islice(offered, config.per_question):
                pairs.extend((row, other))
                similarities.append(cosine)
    found_pairs = np.array(pairs, np.int64).reshape(-1, 2)
    order = found_pairs[:, 0].argsort(kind="stable")
    return found_pairs[order], np.array(similarities, np.float32)[order]


def _in_turns(
    pools: list[Pool], images: list[str], own_image: str, draw: random.Random
) -> Iterator[tuple[int, float]]:
    """One question from each pool, then a second from each, so that wordings come before copies."""

    def members(rows: list[int], cosine: float) -> Iterator[tuple[int, float]]:
        start = draw.randrange(len(rows))
        for position in range(start - len(rows), start):
            if images[rows[position]] != own_image:
                yield rows[position], cosine

    waiting = deque(members(*pool) for pool in pools)
    while waiting:
        pool = waiting.popleft()
        if member := next(pool, None):
            yield member
            waiting.append(pool)
