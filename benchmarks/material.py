"""What the benchmarks work on: real data and models where they are at hand, else stand-ins."""

import json
import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from skimage import data as samples

from benchmarks import stand_ins

ANSWERS = 3129
# Those of vqa-questions.parquet.
QUESTIONS, WORDINGS, ANSWERED, PHOTOS = 234_922, 116_019, 113_410, 32
OPENINGS = ["What is the", "Is the", "How many", "What color is the", "Are the", "Where is the"]


@dataclass
class Material:
    scratch: Path
    data: Path | None
    downloads: bool
    # The share of the usual amount of work.
    share: float = 1.0

    def amount(self, usual: int, least: int = 1) -> int:
        return max(round(usual * self.share), least)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def questions(self) -> pa.Table:
        """`question_id`, `image_id`, `question` and `answers`. Answered ones come first."""
        if self.data:
            table = pq.read_table(self.data / "vqa-questions.parquet")
        else:
            table = generated_questions(self.amount(QUESTIONS, 4096))
        return table.slice(0, self.amount(len(table), 4096))

    @cached_property
    def answered(self) -> pa.Table:
        return self.questions.filter([bool(a) for a in self.questions["answers"].to_pylist()])

    @cached_property
    def answers(self) -> list[str]:
        if self.data:
            return json.loads((self.data / "answers-3129.json").read_text())
        return [stand_ins.word(number) for number in range(ANSWERS)]

    @cached_property
    def photos(self) -> list[Path]:
        if self.data:
            return sorted((self.data / "coco-full-size").glob("*.jpg"))
        pictures = [samples.astronaut(), samples.chelsea(), samples.coffee(), samples.rocket()]
        paths = [self.scratch / f"{number}.jpg" for number in range(PHOTOS)]
        for number, path in enumerate(paths):
            picture = Image.fromarray(pictures[number % len(pictures)]).rotate(number)
            picture.resize((640, 480 - 53 * (number % 2))).save(path)
        return paths

    def model(self, name: str) -> str:
        """The hub model, or with no downloads a seeded random one of its shape."""
        if self.downloads:
            return name
        folder = self.scratch / name.replace("/", "-")
        if not folder.exists():
            stand_ins.WRITERS[name](folder, self.questions["question"].to_pylist())
        return str(folder)


def generated_questions(
    count: int, images: int | None = None, answered: int = ANSWERED
) -> pa.Table:
    """Made-up words, with about the lengths, repeats and agreement of VQA's."""
    draw = random.Random(0)

    def common(limit: int) -> str:
        return stand_ins.word(int(limit ** draw.random()) - 1)

    wordings = [
        f"{draw.choice(OPENINGS)} {' '.join(common(9000) for _ in range(words))}?"
        for words in (
            1 + int(draw.gammavariate(2.5, 1.2)) for _ in range(count * WORDINGS // QUESTIONS)
        )
    ]
    wordings += [
        wordings[int(len(wordings) ** draw.random()) - 1] for _ in range(count - len(wordings))
    ]
    draw.shuffle(wordings)
    answers = []
    for _ in range(min(count, answered)):
        top = common(ANSWERS)
        answers.append([top if draw.random() < 0.7 else common(ANSWERS) for _ in range(10)])
    return pa.table(
        {
            "question_id": range(count),
            "image_id": [row * (images or count // 5) // count for row in range(count)],
            "question": wordings,
            "answers": answers + [[]] * (count - len(answers)),
        }
    )
