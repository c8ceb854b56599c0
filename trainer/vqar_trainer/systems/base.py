"""A system answers questions about images. Evaluation and reports know nothing else of it.

What only some systems can do is a further protocol.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from vqar_pipeline.artifacts.overlap import OverlapIndex
from vqar_pipeline.language.prompts import Framing
from vqar_pipeline.vision.edits import Edit
from vqar_trainer.data.references import References
from vqar_trainer.runs.run import Run


class Ask(NamedTuple):
    question_id: str
    question: str
    image_id: str
    edit: Edit | None = None
    framing: Framing = Framing()

    @property
    def text(self) -> str:
        """The question with its options, and whatever else came with it."""
        return self.framing.around(self.question) if any(self.framing) else self.question


@runtime_checkable
class System(Protocol):
    name: str

    def answer(self, asks: Sequence[Ask]) -> Sequence[str | None]:
        """Replies as the model gives them. None where the picture cannot be read."""


@runtime_checkable
class SeesEdits(Protocol):
    def sees(self, edit: Edit) -> bool:
        """Whether it can answer an ask that has this edit."""


@runtime_checkable
class Described(Protocol):
    def describe(self, asks: Sequence[Ask]) -> dict[str, Any]:
        """What it is, and what a reader of its scores on these questions must know."""


@runtime_checkable
class Trained(Protocol):
    """Its folder has its curves, and keeps its outcomes."""

    run: Run


class RegionEdit(NamedTuple):
    regions: np.ndarray
    # A row of the store, and those of its regions that take their place. Without, they are hidden.
    donor: tuple[int, np.ndarray] | None = None


@runtime_checkable
class SeesRegions(Protocol):
    def answer_on_regions(self, asks: Sequence[Ask], edits: Sequence[RegionEdit]) -> list[str]: ...

    def best_scores(self, references: References) -> np.ndarray:
        """For each question, that of the best answer that it could give."""

    def false_sensitivity(
        self, asks: Sequence[Ask], references: References, wrong: np.ndarray, index: OverlapIndex
    ) -> np.ndarray:
        """1 where a cue moves a wrong answer more than the right one. NaN without a cue."""
