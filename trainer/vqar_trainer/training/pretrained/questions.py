"""The questions that a pretrained model trains on, each with its pictures and one answer."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.edits import read_edits
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import spelt_top_answer
from vqar_pipeline.vision.edits import Edit, Picture
from vqar_trainer.data.corpus import UNREADABLE, TrainingQuestions
from vqar_trainer.data.ragged import Ragged
from vqar_trainer.evaluation.questions import asks_of
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.systems.base import Ask
from vqar_trainer.systems.pictures import picture_key

Prepare = Callable[[Mapping[str, Picture]], set[str]]  # gives those that cannot be read
Teach = Callable[[Split, Sequence[Ask]], list[str]]  # blank where the model has no answer


def picture_of(split: Split, image_id: str, edit: Edit | None = None) -> tuple[str, Picture]:
    images = split.images
    if not images.folder:
        raise VqarError(f"The split {split.name} has no image files. Import it with --images DIR.")
    return picture_key(images.file_digests[image_id], edit), Picture.of(
        images.files, image_id, edit
    )


class PictureQuestions(TrainingQuestions):
    def __init__(
        self, data: Split, config: TrainConfig, with_edits: bool, prepare: Prepare, teach: Teach
    ) -> None:
        self._data, self._with_edits, self._prepare = data, with_edits, prepare
        self._teach = teach if config.self_taught else None
        held_out = data.other(config.held_out).images.file_digests if config.held_out else {}
        self._held_out = {*held_out.values()} - {None}
        self.answers, self._shown, self.self_taught = (
            list[str](),
            list[list[tuple[str, Picture]]](),
            0,
        )
        super().__init__(data.workspace, config.train_splits, None)

        self.pictures = list(dict(pair for own in self._shown for pair in own).items())
        places = {key: place for place, (key, _) in enumerate(self.pictures)}
        self._plain = np.array([places[own[0][0]] for own in self._shown])
        pairs = [(row, places[key]) for row, own in enumerate(self._shown) for key, _ in own[1:]]
        owners, edited = np.array(pairs, int).reshape(-1, 2).T
        self.edited = Ragged(owners, edited, len(self.table))

    def images(self) -> np.ndarray:
        return self._plain

    def _usable(self, name: str, table: pa.Table) -> np.ndarray:
        split, asks = self._data.other(name), asks_of(table)
        answers = [spelt_top_answer(given) or "" for given in table["answers"].to_pylist()]
        if not (any(answers) or self._teach):
            raise VqarError(
                f"The split {name} has no answers. Import it with --annotations, or use the "
                "recipe robust, which needs none."
            )
        plan = read_edits(split) if self._with_edits else {}
        kinds = [plan.get(kind, {}) for kind in ("masked", "swapped")]
        shown = [
            [picture_of(split, ask.image_id, edit) for edit in (None, *edits)]
            for ask in asks
            for edits in [[own[ask.question_id] for own in kinds if ask.question_id in own]]
        ]
        is_trained_on = np.array([own[0][0] not in self._held_out for own in shown])
        wanted = [row for row in is_trained_on.nonzero()[0] if answers[row] or self._teach]
        failed = self._prepare(dict(pair for row in wanted for pair in shown[row]))
        readable = np.array([own[0][0] not in failed for own in shown])
        if self._teach:
            groups = pc.index_in(
                pc.coalesce(table["rephrasing_of"], table["question_id"]), table["question_id"]
            ).to_pylist()
            lacking = [row for row in wanted if readable[row] and not answers[row]]
            originals = sorted({groups[row] for row in lacking})
            taught = dict(
                zip(originals, self._teach(split, [asks[r] for r in originals]), strict=True)
            )
            for row in lacking:
                answers[row] = taught[groups[row]]
                self.self_taught += bool(answers[row])
        answered = np.array([bool(answer) for answer in answers]) | ~is_trained_on | ~readable
        usable = is_trained_on & self._without(
            name, table, {"no answer": answered, UNREADABLE: readable}
        )
        if not usable.any():
            raise VqarError(f"Nothing of {name} is left to train on, beside what is held out.")
        for row in usable.nonzero()[0]:
            self.answers.append(answers[row])
            self._shown.append([pair for pair in shown[row] if pair[0] not in failed])
        return usable
