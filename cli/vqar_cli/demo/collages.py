"""A small VQA data set of collages, made from the sample photographs in scikit-image.

Every answer depends on the picture. Held-out questions come with three rephrasings whose sentence
patterns never occur in training.
"""

import json
import random
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import multimode
from typing import Any

from PIL import Image, ImageOps
from skimage import data

from vqar_pipeline.core.progress import progress
from vqar_pipeline.storage.writing import atomic, write_text

SIZE = 320
CELLS = [(0, 0), (1, 0), (0, 1), (1, 1)]
PLURALS = {"person": "people", "cat": "cats", "cup": "cups", "motorcycle": "motorcycles"}
# The wordings used in training and for held-out originals, then those of the rephrasings.
WORDINGS = {
    "yes/no": (
        ["Is there a {thing}?", "Is there a {thing} in the picture?", "Can you see a {thing}?"],
        ["Does the image contain a {thing}?", "Is a {thing} visible?", "Do you spot any {things}?"],
    ),
    "number": (
        ["How many {things} are there?", "How many {things} are in the picture?"],
        [
            "How many {things} can you see?",
            "What is the number of {things}?",
            "Count the {things}.",
        ],
    ),
    "other": (
        ["What appears most often?", "What is there most of?"],
        ["Which thing is the most common?", "There is most of what?", "Name the commonest object."],
    ),
}

Scene = dict[tuple[int, int], str]  # what is in each cell


def write_demo_split(folder: Path, split: str, images: int, rephrased: bool) -> dict[str, Path]:
    """Write a split in the official JSON layout, and return its files by role."""
    files = {role: folder / f"{split}_{role}.json" for role in ("questions", "annotations")}
    rows: list[dict[str, Any]] = []
    with progress(f"Making {split} collages", images, "images") as advance:
        for number in range(images):
            image_id = f"{split}-{number}"
            draw = random.Random(image_id)
            places = draw.sample(CELLS, draw.randint(2, 4))
            scene = {place: draw.choice(list(PLURALS)) for place in places}
            rows += _questions(image_id, scene, draw, rephrased)
            if not (path := folder / "images" / f"{image_id}.jpg").exists():
                with atomic(path) as partial:
                    _collage(scene, draw).save(partial, "JPEG", quality=90)
            advance(1)
    keys = {
        "questions": ("question_id", "image_id", "question", "rephrasing_of"),
        "annotations": ("question_id", "image_id", "answers", "answer_type"),
    }
    for role, path in files.items():
        entries = [{key: row[key] for key in keys[role] if key in row} for row in rows]
        write_text(path, json.dumps({role: entries}))
    return files | {"images": folder / "images"}


def _questions(
    image_id: str, scene: Scene, draw: random.Random, rephrased: bool
) -> Iterator[dict[str, Any]]:
    counts = Counter(scene.values())
    asked = [("yes/no", t, "yes" if counts[t] else "no") for t in draw.sample(list(PLURALS), 2)]
    asked += [("number", t, str(counts[t])) for t in draw.sample(list(PLURALS), 3)]
    if len(commonest := multimode(scene.values())) == 1:
        asked.append(("other", "", commonest[0]))
    for number, (kind, thing, answer) in enumerate(asked):
        usual, reworded = WORDINGS[kind]
        original = f"{image_id}-{number}"
        for version, wording in enumerate([draw.choice(usual), *reworded * rephrased]):
            yield {
                "question_id": f"{original}-{version}" if version else original,
                "image_id": image_id,
                "question": wording.format(thing=thing, things=PLURALS.get(thing)),
                "answers": [{"answer": answer}],
                "answer_type": kind,
                **({"rephrasing_of": original} if version else {}),
            }


@cache
def _photographs() -> dict[str, list[Image.Image]]:
    arrays = {
        "person": [data.astronaut(), data.camera()],
        "cat": [data.chelsea()],
        "cup": [data.coffee()],
        "motorcycle": [data.stereo_motorcycle()[0]],
        "ground": [data.grass(), data.gravel(), data.brick()],
    }
    return {name: [Image.fromarray(a).convert("RGB") for a in arrays[name]] for name in arrays}


def _collage(scene: Scene, draw: random.Random) -> Image.Image:
    ground = draw.choice(_photographs()["ground"]).convert("L").resize((SIZE, SIZE))
    light = (draw.randint(120, 255), draw.randint(120, 255), draw.randint(120, 255))
    collage = ImageOps.colorize(ground, "black", light)
    cell = SIZE // 2
    for (column, row), thing in scene.items():
        side = draw.randint(int(0.75 * cell), cell - 8)
        photo = ImageOps.contain(draw.choice(_photographs()[thing]), (side, side))
        photo = ImageOps.mirror(photo) if draw.random() < 0.5 else photo
        left = column * cell + draw.randint(0, cell - photo.width)
        collage.paste(photo, (left, row * cell + draw.randint(0, cell - photo.height)))
    return collage
