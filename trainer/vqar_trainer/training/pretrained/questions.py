"""The questions that a pretrained model trains on, each with its pictures and one answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.edits import read_edits
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.progress import notify
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import spelt_top_answer
from vqar_pipeline.language.choices import letter_of
from vqar_pipeline.language.prompts import Framing
from vqar_pipeline.vision.edits import KINDS, Box, Edit, Picture
from vqar_trainer.data.corpus import UNREADABLE, TrainingQuestions
from vqar_trainer.data.ragged import Ragged
from vqar_trainer.evaluation.questions import asks_of
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.systems.base import Ask
from vqar_trainer.systems.pictures import picture_key
from vqar_trainer.training.requirements import methods_of

Prepare = Callable[[Mapping[str, Picture]], set[str]]  # gives those that cannot be read
AskFrozen = Callable[[Split, Sequence[Ask]], list[str]]  # blank where the model has no answer
ASKED_FOR_MANNER = 12
LABEL = re.compile(r"\w\w+: ")


def picture_of(split: Split, image_id: str, edit: Edit | None = None) -> tuple[str, Picture]:
    images = split.images
    if not images.folder:
        raise VqarError(f"The split {split.name} has no image files. Import it with --images DIR.")
    return picture_key(images.file_digests[image_id], edit), Picture.of(
        images.files, image_id, edit
    )


class PictureQuestions(TrainingQuestions):
    def __init__(self, data: Split, config: TrainConfig, prepare: Prepare, ask: AskFrozen) -> None:
        self._data, self._prepare = data, prepare
        self._editing = [
            kind
            for _, kind, s in methods_of(config)
            if "edits" in (kind.needs_for_pretrained(s) or ())
        ]
        self._ask, self._teach = ask, config.self_taught
        held_out = data.other(config.held_out).images.file_digests if config.held_out else {}
        self._held_out = {*held_out.values()} - {None}
        self.answers, self.self_taught = list[str](), 0
        self.framings, self.frozen = list[Framing](), list[str]()
        self._asks_frozen = any(kind.asks_frozen for _, kind, _ in methods_of(config))
        self.related: list[tuple[Box, ...]] = []  # where the things that each one names are
        self._shown: list[list[tuple[str, Picture]]] = []  # each question's picture, then its edits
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
        plan = read_edits(split) if self._editing else {}
        kinds = [plan.get(k, {}) for k in KINDS if any(k in each.shows for each in self._editing)]
        shown = [
            [picture_of(split, ask.image_id, edit) for edit in (None, *edits)]
            for ask in asks
            for edits in [[own[ask.question_id] for own in kinds if ask.question_id in own]]
        ]
        is_trained_on = np.array([own[0][0] not in self._held_out for own in shown])
        wanted = [row for row in is_trained_on.nonzero()[0].tolist() if answers[row] or self._teach]
        failed = self._prepare(dict(pair for row in wanted for pair in shown[row]))
        readable = np.array([own[0][0] not in failed for own in shown])
        seen = [row for row in wanted if readable[row]]
        given = [row for row in seen if answers[row]]
        self._put_in_its_manner(
            split, asks, answers, [r for r in given if not asks[r].framing.choices]
        )
        self._give_letters(split, asks, answers, [r for r in given if asks[r].framing.choices])
        if unanswered := [row for row in seen if not answers[row]]:
            count = len(unanswered)
            notify(f"Questions without an answer are taught the frozen model's own: {count:,}.")
        frozen = self._frozen_replies(split, table, seen if self._asks_frozen else unanswered)
        for row in unanswered:
            answers[row] = frozen[row]
            self.self_taught += bool(answers[row])
        answered = np.array([bool(answer) for answer in answers]) | ~is_trained_on | ~readable
        usable = is_trained_on & self._without(
            name, table, {"no answer": answered, UNREADABLE: readable}
        )
        if not usable.any():
            raise VqarError(f"Nothing of {name} is left to train on, beside what is held out.")
        for row in usable.nonzero()[0]:
            self.answers.append(answers[row])
            self.frozen.append(frozen.get(row, ""))
            self.framings.append(asks[row].framing)
            removal = plan.get("removed", {}).get(asks[row].question_id)
            self.related.append(removal.boxes if removal else ())
            self._shown.append([pair for pair in shown[row] if pair[0] not in failed])
        return usable

    def _put_in_its_manner(
        self, split: Split, asks: list[Ask], answers: list[str], rows: list[int]
    ) -> None:
        """ "Yes." for "yes", if the model writes so. Learning another manner costs it answers."""
        replies = [
            text for text in self._ask(split, [asks[r] for r in rows[:ASKED_FOR_MANNER]]) if text
        ]
        worded = [text for text in replies if text[0].isalpha()]
        has_capital = 2 * sum(text[0].isupper() for text in worded) > len(worded)
        has_stop = 2 * sum(text.endswith(".") for text in replies) > len(replies)
        for row in rows:
            answer = answers[row]
            answer = answer[0].upper() + answer[1:] if has_capital and answer.islower() else answer
            answers[row] = answer + "." * (has_stop and answer[-1].isalnum())

    def _give_letters(
        self, split: Split, asks: list[Ask], answers: list[str], rows: list[int]
    ) -> None:
        """In its manner too, which may be "Answer: B"."""
        replies = self._ask(split, [asks[row] for row in rows[:ASKED_FOR_MANNER]])
        label = mode([found[0] if (found := LABEL.match(text)) else "" for text in replies] or [""])
        for row in rows:
            answers[row] = label + letter_of(answers[row], asks[row].framing.choices)

    def _frozen_replies(self, split: Split, table: pa.Table, rows: list[int]) -> dict[int, str]:
        """To each one's original."""
        ids, asks = table["question_id"], asks_of(table)
        groups = pc.index_in(pc.coalesce(table["rephrasing_of"], ids), ids).to_pylist()
        originals = sorted({groups[row] for row in rows})
        said = dict(zip(originals, self._ask(split, [asks[r] for r in originals]), strict=True))
        return {row: said[groups[row]] for row in rows}
