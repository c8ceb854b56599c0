"""A training method may edit the batch, and returns named losses."""

from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from vqar_pipeline.core.config import Config
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.vision.edits import Kind
from vqar_trainer.data.corpus import Corpus
from vqar_trainer.methods.step import Step
from vqar_trainer.models import VqaModel


class MethodSettings(Config):
    # The class, as a built-in name or `module:Class`, where the recipe's key is another name.
    use: str | None = None
    # Train without the method, and say so, if the data lacks the labels or answers that it needs.
    optional: bool = False


class Lack(Exception):
    """What a method needs and the data does not have. A method's `__init__` may raise it."""

    def __init__(self, need: str, advice: str) -> None:
        self.need, self.advice = need, advice

    def skip_or_stop(self, name: str, settings: MethodSettings) -> None:
        """Let training go on without an optional method, and stop it for any other."""
        if not settings.optional:
            raise VqarError(f"The method {name} needs {self.need}. {self.advice}")
        log(f"Training without {name}, which needs {self.need}.")


class Method(nn.Module):
    """Every method's `edit_features` runs first, then every `edit_latents`, then every `losses`."""

    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    # The kind of model that it works on.
    model_kind: ClassVar[type[nn.Module]] = VqaModel
    # For the method's own parameters. None is the run's rate.
    learning_rate: float | None = None
    # Whether it leaves all differentiating to the step, which compiled layers need.
    compilable: ClassVar[bool] = False
    # A mask of the training questions, if the run should leave the others out.
    only: np.ndarray | None = None
    # The kinds of edited picture that it shows a pretrained model, given that it needs `edits`.
    shows: ClassVar[tuple[Kind, ...]] = ("masked", "swapped")
    # Whether it reads `Corpus.frozen_tokens`, which cost an answer to every training question.
    asks_frozen: ClassVar[bool] = False

    def __init__(self, name: str, settings: Any, model: VqaModel, corpus: Corpus) -> None:
        super().__init__()
        self.name, self.settings, self.corpus = name, settings, corpus

    @classmethod
    def needs(cls, settings: Any) -> set[str]:
        """The artifacts it reads, of `rephrase`, `similar` and `overlap`."""
        return set()

    @classmethod
    def needs_for_pretrained(cls, settings: Any) -> set[str] | None:
        """Likewise, with `edits` too. None if it cannot work on a pretrained model."""
        return None

    @classmethod
    def batches(cls, settings: Any) -> set[str] | None:
        """The kinds of batches it can work on. None is any."""
        return None

    def edit_features(self, step: Step) -> None:
        """Change `step.inputs`."""

    def edit_latents(self, step: Step) -> None:
        """Change `step.question`, `step.regions`, their masks, or `step.targets`."""

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Weighted terms to add. Every process must return the same names on a step."""
        return {}

    def touched(self, step: Step, rows: Tensor | np.ndarray | None = None) -> None:
        """Record which rows the method acted on; by default, all."""
        step.measure(f"touched/{self.name}", np.ones(len(step.rows)) if rows is None else rows)
