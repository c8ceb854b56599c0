"""Generated files in the layouts and sizes of VQA v2's training split and LXMERT's features."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import stand_ins
from benchmarks.material import generated_questions
from benchmarks.workspaces import IMAGE_SIZE, random_regions

QUESTIONS, IMAGES, REGIONS, LABELS = 443_757, 82_783, 36, 1600
IMAGES_PER_DUMP = 10_000
# Encoding is slow, so features repeat. Boxes and labels do not.
DISTINCT_FEATURES = 64


def write_questions(folder: Path, share: float) -> None:
    count = round(QUESTIONS * share)
    table = generated_questions(count, round(IMAGES * share), answered=count)
    questions, annotations = table.drop_columns("answers").to_pylist(), []
    for row in table.to_pylist():
        people = [
            {"answer": answer, "answer_confidence": "yes", "answer_id": number}
            for number, answer in enumerate(row["answers"], 1)
        ]
        kind = {"Is": "yes/no", "Ar": "yes/no", "Ho": "number"}.get(row["question"][:2], "other")
        annotations.append(
            {
                "question_type": f"type {row['question_id'] % 65}",
                "multiple_choice_answer": row["answers"][0],
                "answers": people,
                "image_id": row["image_id"],
                "answer_type": kind,
                "question_id": row["question_id"],
            }
        )
    for name, rows in (("questions", questions), ("annotations", annotations)):
        (folder / f"{name}.json").write_text(json.dumps({name: rows}))

    # As with real round trips, most come back unchanged or fail the guard.
    forms = ["{}?", "{} on the left?", "{} in the picture?"]
    candidates = [
        {"question": text, "candidate": form.format(text[:-1])}
        for number, text in enumerate(table["question"].unique().to_pylist())
        for form in forms[: 2 + (number % 5 < 2)]
    ]
    pq.write_table(pa.Table.from_pylist(candidates), folder / "found.parquet")


def dumps(folder: Path, share: float) -> Iterator[str]:
    """The name of each part in turn. The next one overwrites it."""

    def cell(values: np.ndarray, dtype: str) -> bytes:
        return base64.b64encode(values.astype(dtype).tobytes())

    (folder / "objects_vocab.txt").write_text("\n".join(map(stand_ins.word, range(LABELS))))
    pool = [random_regions(number, REGIONS) for number in range(DISTINCT_FEATURES)]
    features, rng = [cell(each.features, "<f4") for each in pool], np.random.default_rng(0)
    images, path = range(round(IMAGES * share)), folder / "part.tsv"
    for start in range(0, len(images), IMAGES_PER_DUMP):
        with path.open("wb") as file:
            for image in images[start : start + IMAGES_PER_DUMP]:
                like = pool[image % len(pool)]
                labels = [cell(LABELS ** rng.random(REGIONS) - 1, "<i8"), cell(like.scores, "<f4")]
                head = b"%d\t%d\t%d" % (image, *IMAGE_SIZE[::-1])
                boxes = cell(like.boxes * rng.uniform(0.5, 1), "<f4")
                cells = [head, *labels * 2, b"%d" % REGIONS, boxes, features[image % len(pool)]]
                file.write(b"\t".join(cells) + b"\n")
        yield path.name
    path.unlink()
