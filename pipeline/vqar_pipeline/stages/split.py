"""`vqar split`: two new splits from one, which stays as it is."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.questions import (
    ORIGIN,
    lasting_keys,
    questions_stamp,
    read_originals,
    read_questions,
    write_questions,
)
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import Config
from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import top_answer
from vqar_pipeline.language.words import tokens
from vqar_pipeline.storage.stamp import Stamp, current_stamp
from vqar_pipeline.storage.writing import atomic, write_lock
from vqar_pipeline.vision.image_names import ImageName
from vqar_pipeline.workspace import Workspace

DEFAULTS = {"images": ("fit", "dev", 0.1), "priors": ("cp-train", "cp-test", 0.3)}

TypeAndAnswer = tuple[str, str]
Group = TypeVar("Group", str, TypeAndAnswer)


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


def stored_settings(workspace: Workspace, options: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the carving that `options` point to, if it has been made."""
    naming = {key: options[key] for key in ("split", "mode", "rest", "held_out") if key in options}
    names = [options[key] for key in ("held_out", "rest") if key in options]
    for name in names or SplitConfig(**naming).names():
        stored = questions_stamp(workspace, name).settings if name in workspace.splits() else {}
        if "held_out" in stored and stored["mode"] == options.get("mode", stored["mode"]):
            return stored
    return {}


def carve(workspace: Workspace, config: SplitConfig, force: bool = False) -> dict[str, Any]:
    names = config.names()
    if len({config.split, *names}) < 3:
        raise VqarError("The source split, --rest and --held-out must have three different names.")
    share = config.share or DEFAULTS[config.mode][2]
    source = questions_stamp(workspace, config.split).summary
    stamp = Stamp(
        sources={"image_folder": source["image_folder"] or ""},
        settings=config.plain() | {"rest": names[0], "held_out": names[1], "share": share},
        inputs=Split(workspace, config.split).require("questions"),
    )
    current = [current_stamp(workspace.questions(name), stamp, force) for name in names]
    if current[0] and current[1]:
        return current[0].summary["carved"]
    with write_lock(workspace.questions(names[0])), write_lock(workspace.questions(names[1])):
        return _carve(workspace, config, source, stamp)


def _carve(
    workspace: Workspace, config: SplitConfig, source: dict[str, Any], stamp: Stamp
) -> dict[str, Any]:
    names, share = config.names(), stamp.settings["share"]
    table = read_questions(workspace, config.split)
    originals = table.filter(table["rephrasing_of"].is_null())
    # What was carved with these settings stays on its side, or test images would be trained on.
    earlier = {
        name == names[1]: read_originals(workspace, name)
        for name in names
        if name in workspace.splits()
        and questions_stamp(workspace, name).settings == stamp.settings
    }
    if config.mode == "images":
        groups = _pictures(workspace, config.split, originals)
        settled = {
            groups[unit]: side
            for side, part in earlier.items()
            for unit in _units(workspace, names[side], part)
            if unit in groups
        }
        pictures = [groups[unit] for unit in _units(workspace, config.split, originals)]
        held, shift = hold_out_groups(pictures, share, config.seed, settled), {}
    else:
        pairs = _types_and_answers(originals, config.split)
        sides = {
            p: side for side in earlier for p in _types_and_answers(earlier[side], names[side])
        }
        held = hold_out_priors(pairs, share, config.seed, sides)
        shift = {"shift": prior_shift(pairs, held)} if 0 < held.sum() < len(held) else {}
    if not 0 < held.sum() < len(held):
        raise VqarError(f"{config.split} is too small to hold out {share:.0%} by {config.mode}.")

    # Rephrasings go where their original goes.
    original = pc.coalesce(table["rephrasing_of"], table["question_id"])
    goes = pc.is_in(original, originals["question_id"].filter(held))
    carved = {"questions": dict(zip(names, (int((~held).sum()), int(held.sum())), strict=True))}
    origin = {key: source[key] for key in ORIGIN if key in source}
    stamp = stamp.with_(summary={"carved": carved | shift} | origin)
    with ExitStack() as together:  # a new part beside an old one could share images with it
        for name, rows in zip(names, (pc.invert(goes), goes), strict=True):
            path = together.enter_context(atomic(workspace.questions(name)))
            write_questions(path, table.filter(rows), stamp)
    return stamp.summary["carved"]


def _units(workspace: Workspace, split: str, originals: pa.Table) -> list[str]:
    """Each question's image, or the question itself where it has none."""
    if originals["image_id"].null_count:
        return lasting_keys(workspace, split, originals).to_pylist()
    return ["/".join(ImageName.of(name).key) for name in originals["image_id"].to_pylist()]


def _pictures(workspace: Workspace, split: str, originals: pa.Table) -> dict[str, str]:
    """For each unit, the one that stands for all the copies of its picture."""
    digests = Split(workspace, split).images.digests(None)
    images = zip(
        _units(workspace, split, originals), originals["image_id"].to_pylist(), strict=True
    )
    first: dict[str, str] = {}
    return {
        unit: first.setdefault(digests.get(image_id) or unit, unit)
        for unit, image_id in sorted(set(images))
    }


def _in_turn(sizes: Counter[Group], seed: int, settled: Mapping[Group, bool]) -> list[Group]:
    """The groups to decide on. Each one's turn follows from itself alone."""
    return sorted(sizes.keys() - settled.keys(), key=lambda group: fingerprint([seed, group]))


def hold_out_groups(
    groups: Sequence[str], share: float, seed: int, settled: Mapping[str, bool]
) -> np.ndarray:
    """Whole groups in random order, each taken if it brings the total nearer to the share."""
    sizes = Counter(groups)
    held = {group for group in sizes if settled.get(group)}
    room = share * len(groups) - sum(sizes[group] for group in held)
    for group in _in_turn(sizes, seed, settled):
        if sizes[group] < 2 * room:
            held.add(group)
            room -= sizes[group]
    return np.array([group in held for group in groups])


def hold_out_priors(
    pairs: list[TypeAndAnswer], share: float, seed: int, settled: Mapping[TypeAndAnswer, bool]
) -> np.ndarray:
    """As `hold_out_groups`, but training keeps every type, and a third of each answer's questions.

    Without that, the test would ask for words and answers that no model could have learnt.
    """
    sizes = Counter(pairs)
    answer_totals = Counter(answer for _, answer in pairs)
    answers_left, types_left = answer_totals.copy(), Counter(kind for kind, _ in pairs)
    held, room = set(), share * len(pairs)
    for pair in [*filter(settled.get, sizes), *_in_turn(sizes, seed, settled)]:
        (kind, answer), size = pair, sizes[pair]
        learnable = 3 * (answers_left[answer] - size) >= answer_totals[answer]
        if pair in settled or (size < 2 * room and learnable and types_left[kind] > size):
            held.add(pair)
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
    guesses = {
        kind: answer
        for (kind, answer), _ in sorted(train.items(), key=lambda item: (item[1], item[0]))
    }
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
    if not pc.max(pc.list_value_length(originals["answers"])).as_py():
        raise VqarError(f"Changing priors needs answers. Import {split} with --annotations.")
    pairs = []
    for row in originals.select(["question", "question_type", "answers"]).to_pylist():
        answer = top_answer(row["answers"]) or ""
        pairs.append((row["question_type"] or " ".join(tokens(row["question"])[:2]), answer))
    return pairs
