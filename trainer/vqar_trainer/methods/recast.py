"""Some rows are asked in a wording recast by rule, drawn anew at every step."""

from random import Random
from typing import Any

from pydantic import Field

from vqar_pipeline.language.grammar import recast
from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.step import Step


class Recast(Method):
    class Settings(MethodSettings):
        share: float = Field(0.5, ge=0, le=1)

    compilable = True

    @classmethod
    def needs_for_pretrained(cls, settings: Any) -> set[str] | None:
        return set()

    def edit_features(self, step: Step) -> None:
        chances, seeds = step.draw(self.name, "random", shape=(2,)).T
        chosen = chances < self.settings.share
        self.touched(step, chosen)
        texts = self.corpus.texts.take(step.rows.wordings).to_pylist()
        for row in chosen.nonzero()[0]:
            texts[row] = recast(texts[row], Random(float(seeds[row])))
        step.trainable.reword(step, texts)
