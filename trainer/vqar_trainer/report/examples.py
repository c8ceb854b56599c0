"""Single questions on which a system is unsteady: for the page, and as a CSV."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vqar_pipeline.artifacts.overlap import score_floor
from vqar_pipeline.language.answers import spelt_top_answer
from vqar_pipeline.vision.boxes import whole_pixels
from vqar_pipeline.vision.edits import Edit
from vqar_trainer.evaluation.outcomes import FLIP_RATES, HIDDEN_REGIONS, REORDERED
from vqar_trainer.evaluation.questions import QuestionSet
from vqar_trainer.evaluation.region_edits import RegionEdits
from vqar_trainer.evaluation.scoring import answer_in
from vqar_trainer.report.causes import edit_in_words
from vqar_trainer.report.comparison import Compared
from vqar_trainer.report.pictures import LARGE, Thumbnails
from vqar_trainer.report.samples import sample

MAX_GROUPS, MAX_FLIPS, MAX_WORDINGS = 300, 100, 8
COLUMNS = "system question_id image_id question true_answer answer change rephrasing new_answer"
IN_WORDS = {
    HIDDEN_REGIONS: "hiding half of the unrelated regions",
    REORDERED: "reordering the options",
}


class Examples:
    """Of each system's first seed."""

    def __init__(
        self, questions: QuestionSet, systems: Sequence[Compared], uris: list[str]
    ) -> None:
        self.questions, self.names = questions, [system.name for system in systems]
        self.outcomes = [system.outcomes[0] for system in systems]
        self.thumbnail = Thumbnails(questions.split, uris)
        self.apart = [questions.differs_from_original(each.answers) for each in self.outcomes]
        self._scores: dict[object, np.ndarray] = {}
        # By row and kind of edit, the systems whose answer it changes.
        self.flipped = defaultdict[tuple[int, str], list[int]](list)
        for place, each in enumerate(self.outcomes):
            for kind in (
                kind for kind in (*FLIP_RATES, HIDDEN_REGIONS, REORDERED) if kind in each.edited
            ):
                for row in (questions.flips(each.answers, each.edited[kind]) == 1).nonzero()[0]:
                    self.flipped[int(row), kind].append(place)

    def contradictions(self) -> dict[str, Any]:
        groups = self.questions.group
        split_by = [set(groups[apart].tolist()) for apart in self.apart]
        found, shown = sorted(set().union(*split_by)), []
        for group in (found[position] for position in sample(len(found), MAX_GROUPS)):
            members = [group, *(row for row in (groups == group).nonzero()[0] if row != group)]
            wordings = [
                (self.questions.asks[row].question, [self._said(n, row) for n in self._places])
                for row in members[:MAX_WORDINGS]
            ]
            image = self.thumbnail(self.questions.asks[group].image_id)
            systems = [n for n, own in enumerate(split_by) if group in own]
            shown.append(self._about(group, systems) | {"image": image, "wordings": wordings})
        return {"total": len(found), "shown": shown}

    def flips(self) -> dict[str, Any]:
        """Edits of pixels come first, and the control last."""
        found, shown = sorted(self.flipped), []
        chosen = [found[position] for position in sample(len(found), MAX_FLIPS)]
        for row, kind in sorted(
            chosen, key=lambda each: (each[1] == "control", each[1] == HIDDEN_REGIONS)
        ):
            ask, systems = self.questions.asks[row], self.flipped[row, kind]
            edits = (None, None if kind == REORDERED else self._edit(row, kind))
            about = {
                "question": ask.question,
                "change": self._change(row, kind),
                "pictures": [self.thumbnail(ask.image_id, edit, LARGE) for edit in edits],
                "answers": [
                    [(self.names[n], self._said(n, row, k)) for n in systems] for k in (None, kind)
                ],
            }
            shown.append(self._about(row, systems) | about)
        return {"total": len(found), "shown": shown}

    def as_csv(self) -> str:
        """Every change of answer, one to a row. The mark tells Excel that it is UTF-8."""
        writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow(COLUMNS.split())
        writer.writerows(map(_as_text, row) for row in self._changes())
        return "\ufeff" + text.getvalue()

    def _changes(self) -> Iterator[list[str | None]]:
        asks, groups = self.questions.asks, self.questions.group

        def start(place: int, row: int) -> list[str | None]:
            ask, answer = asks[row], self.outcomes[place].answers[row]
            return [
                self.names[place],
                ask.question_id,
                ask.image_id,
                ask.question,
                self._truth(row),
                answer,
            ]

        for place, apart in enumerate(self.apart):
            for row in (apart & ~self.questions.is_original).nonzero()[0]:
                reply = self.outcomes[place].answers[row]
                yield [*start(place, groups[row]), "rewording", asks[row].question, reply]
        for (row, kind), places in sorted(self.flipped.items()):
            for place in places:
                reply = self.outcomes[place].edited[kind][row]
                yield [*start(place, row), self._change(row, kind), "", reply]

    @property
    def _places(self) -> range:
        return range(len(self.names))

    def _about(self, row: int, systems: list[int]) -> dict[str, Any]:
        kind = self.questions.table["answer_type"][row].as_py() or ""
        return {"truth": self._truth(row), "type": kind, "systems": systems}

    def _truth(self, row: int) -> str | None:
        return spelt_top_answer(self.questions.table["answers"][row].as_py())

    def _said(self, place: int, row: int, kind: str | None = None) -> tuple[str, str]:
        """The reply, and whether it is right or wrong, if that is known."""
        outcomes = self.outcomes[place]
        replies = outcomes.edited[kind] if kind else outcomes.answers
        shown, ask = replies[row] or "", self.questions.asks[row]
        if ask.framing.choices and (option := answer_in(shown, ask)) not in shown:
            shown += f" ({option})"
        if not self.questions.is_scored[row] or replies[row] is None:
            return shown, ""
        if (place, kind) not in self._scores:
            self._scores[place, kind] = self.questions.vqa_scores(replies)
        return shown, "right" if self._scores[place, kind][row] else "wrong"

    @cached_property
    def _regions(self) -> RegionEdits:
        split = self.questions.split
        return RegionEdits(self.questions, score_floor(split.workspace, split.name))

    def _edit(self, row: int, kind: Any) -> Edit:
        if kind == HIDDEN_REGIONS:
            return Edit("masked", boxes=tuple(map(whole_pixels, self._regions.hidden(row))))
        return self.questions.edits[kind][self.questions.asks[row].question_id]

    def _change(self, row: int, kind: str) -> str:
        return IN_WORDS.get(kind) or edit_in_words(self._edit(row, kind))


def _as_text(cell: str | None) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * bool(re.match(r"\s*(?![-+]?\d+(\.\d+)?$)[-+=@]", cell or "")) + (cell or "")
