"""`vqar split`: two new splits from one, which stays as it is."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.answers import top_answer
from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.questions import questions_stamp, read_questions, write_questions
from vqar_pipeline.artifacts.stamp import Stamp, current_stamp
from vqar_pipeline.config import Config
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.words import tokens
from vqar_pipeline.workspace import Workspace
from vqar_pipeline.writing import sole_writer

DEFAULTS = {"images": ("fit", "dev", 0.1), "priors": ("cp-train", "cp-test", 0.3)}

TypeAndAnswer = tuple[str, str]


class SplitConfig(Config):
    split: str = "train"
    # `images` holds out whole images; `priors`, whole groups of one question type and answer.
    mode: Literal["images", "priors"] = "images"
    rest: str | None = None
    held_out: str | None = None
    share: float | None = Field(None, gt=0, lt=1)
    seed: int = Field(0, ge=0)

    def names(self) -> tuple[str, str]:
        rest, held_out, _ = DEFAULTS[self.mode]
        return self.rest or f"{self.split}-{rest}", self.held_out or f"{self.split}-{held_out}"


def carve(workspace: Workspace, config: SplitConfig, force: bool = False) -> dict[str, Any]:
    names = config.names()
    if len({config.split, *names}) < 3:
        raise VqarError("The source split, --rest and --held-out must have three different names.")
    share = config.share or DEFAULTS[config.mode][2]
    source = questions_stamp(workspace, config.split).summary
    stamp = Stamp(
        sources={"image_folder": source["image_folder"] or ""},
        settings=config.plain() | {"rest": names[0], "held_out": names[1], "share": share},
        inputs=Freshness(workspace).require([f"questions/{config.split}"]),
    )
    current = [current_stamp(workspace.questions(name), stamp, force) for name in names]
    if current[0] and current[1]:
        return current[0].summary["carved"]
    with sole_writer(workspace.questions(names[0])), sole_writer(workspace.questions(names[1])):
        return _carve(workspace, config, source, stamp)


def _carve(
    workspace: Workspace, config: SplitConfig, source: dict[str, Any], stamp: Stamp
) -> dict[str, Any]:
    names, share = config.names(), stamp.settings["share"]
    table = read_questions(workspace, config.split)
    originals = table.filter(table["rephrasing_of"].is_null())
    draw = random.Random(config.seed)
    if config.mode == "images":
        images = pc.coalesce(originals["image_id"], originals["question_id"]).to_pylist()
        held, shift = hold_out_groups(images, share, draw), {}
    else:
        pairs = _types_and_answers(originals, config.split)
        held = hold_out_priors(pairs, share, draw)
        shift = {"shift": prior_shift(pairs, held)} if 0 < held.sum() < len(held) else {}
    if not 0 < held.sum() < len(held):
        raise VqarError(f"{config.split} is too small to hold out {share:.0%} by {config.mode}.")

    # Rephrasings go where their original goes.
    original = pc.coalesce(table["rephrasing_of"], table["question_id"])
    goes = pc.is_in(original, originals["question_id"].filter(held))
    carved = {"questions": dict(zip(names, (int((~held).sum()), int(held.sum())), strict=True))}
    stamp = stamp.with_(summary={"carved": carved | shift, "licence": source["licence"]})
    for name, part in zip(names, (table.filter(pc.invert(goes)), table.filter(goes)), strict=True):
        write_questions(workspace, name, part, stamp, source["image_folder"], source["integer_ids"])
    return stamp.summary["carved"]


def hold_out_groups(keys: Sequence[Hashable], share: float, draw: random.Random) -> np.ndarray:
    """Whole groups in random order, each taken if it brings the total nearer to the share."""
    sizes = Counter(keys)
    held, room = set(), share * len(keys)
    for key in draw.sample(list(sizes), len(sizes)):
        if sizes[key] < 2 * room:
            held.add(key)
            room -= sizes[key]
    return np.array([key in held for key in keys])


def hold_out_priors(pairs: list[TypeAndAnswer], share: float, draw: random.Random) -> np.ndarray:
    """As `hold_out_groups`, but training keeps every type, and a third of each answer's questions.

    Without that, the test would ask for words and answers that no model could have learnt.
    """
    sizes = Counter(pairs)
    answer_totals = Counter(answer for _, answer in pairs)
    answers_left, types_left = answer_totals.copy(), Counter(kind for kind, _ in pairs)
    held, room = set(), share * len(pairs)
    for kind, answer in draw.sample(list(sizes), len(sizes)):
        size = sizes[kind, answer]
        learnable = 3 * (answers_left[answer] - size) >= answer_totals[answer]
        if size < 2 * room and learnable and types_left[kind] > size:
            held.add((kind, answer))
            room -= size
            answers_left[answer] -= size
            types_left[kind] -= size
    return np.array([pair in held for pair in pairs])


def prior_shift(pairs: list[TypeAndAnswer], held: np.ndarray) -> dict[str, float]:
    """In percent: how often each type's commonest training answer is right, on either side, and
    the total variation between the sides' answers over all types together."""
    train, test = (
        Counter(p for p, h in zip(pairs, held, strict=True) if h == side) for side in (0, 1)
    )
    guesses = {kind: answer for (kind, answer), _ in reversed(train.most_common())}
    gaps: defaultdict[str, float] = defaultdict(float)
    for sign, side in ((1, train), (-1, test)):
        for (_, answer), count in side.items():
            gaps[answer] += sign * count / side.total()
    return {
        "prior_accuracy_rest": 100 * sum(train[pair] for pair in guesses.items()) / train.total(),
        "prior_accuracy_held_out": 100 * sum(test[pair] for pair in guesses.items()) / test.total(),
        "answer_total_variation": 50 * sum(map(abs, gaps.values())),
    }


def _types_and_answers(originals: pa.Table, split: str) -> list[TypeAndAnswer]:
    pairs = []
    for row in originals.select(["question", "question_type", "answers"]).to_pylist():
        answer = top_answer(row["answers"]) or ""
        if not row["answers"]:
            raise VqarError(f"Changing priors needs answers. Import {split} with --annotations.")
        pairs.append((row["question_type"] or " ".join(tokens(row["question"])[:2]), answer))
    return pairs
