"""Pictures of two coloured blocks, with their true boxes in the workspace's feature store."""

import json

import numpy as np
from PIL import Image, ImageDraw

from tests import toy
from vqar_pipeline.artifacts import features
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.storage.sources import Source
from vqar_pipeline.storage.stamp import Stamp

PAINT = {"red": (255, 0, 0), "green": (0, 160, 0), "blue": (0, 0, 255), "white": (255, 255, 255)}
# The cat is always at the first, and the other thing at the second.
BOXES = np.array([[4, 4, 28, 28], [60, 40, 90, 70]], np.float32)
OTHERS = ["dog", "car", "cup"]


def write(folder, count=8, answers=True, rephrased=True):
    """The options of an audit of them."""
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(count):
        image, colour = Image.new("RGB", (96, 80), (90, 90 + number, 90)), toy.COLOURS[number % 4]
        for box, paint in zip(BOXES.tolist(), (PAINT[colour], (250, 250, 0)), strict=True):
            ImageDraw.Draw(image).rectangle([box[0], box[1], box[2] - 1, box[3] - 1], paint)
        image.save(folder / "photos" / f"{number}.png")
        rows += [
            {
                "question_id": f"{number}-{n}",
                "image": f"{number}.png",
                "question": text.format("cat"),
            }
            | ({"answer": colour} if answers else {})
            | ({"rephrasing_of": f"{number}-0"} if n else {})
            for n, text in enumerate(toy.WORDINGS[: 4 if rephrased else 1])
        ]
    (folder / "q.json").write_text(json.dumps(rows))
    return {"questions": folder / "q.json", "images": folder / "photos"}


def add(workspace, split="dev", **options):
    files = write(workspace.root.parent, **options)
    import_questions(workspace, split, ImportConfig(**files))
    stamp = Stamp(
        settings={"detector": "toy", "regions": 2},
        sources={"detector": "toy"},
        summary={"feature_size": 1, "label_names": toy.LABELS},
    )
    images = []
    for path in sorted(files["images"].iterdir()):
        labels = np.array([0, toy.LABELS.index(OTHERS[int(path.stem) % 3])])
        regions = features.Regions(
            (96, 80), np.ones((2, 1)), BOXES, labels, np.ones(2), np.zeros(2)
        )
        images.append(features.Extracted(path.name, Source.of(path), regions))
    features.feature_folder(workspace.features).write_manifest(stamp)
    features.write_shard(workspace.features / "000000.h5", images, stamp)
    return files


def honest(picture, question):
    """Looks at the cat, and at nothing else."""
    return next((name for name in PAINT if PAINT[name] == picture.getpixel((16, 16))), "grey")


def distracted(picture, question):
    """Right only while the other thing is there, and the question starts with "What"."""
    steady = picture.getpixel((75, 55)) == (250, 250, 0) and question.startswith("What")
    return honest(picture, question) if steady else "black"
