"""Mixup replacement: some regions get the features of a similar question's image.

A model that sees pixels is shown the question's edited pictures in place of that.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from vqar_pipeline.artifacts.overlap import DEFAULT_MAX_OVERLAP
from vqar_pipeline.core.device import to_device
from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.draws import Draws
from vqar_trainer.methods.base import Lack, Method, MethodSettings
from vqar_trainer.methods.step import Step
from vqar_trainer.models import VqaModel


class ReplacementSettings(MethodSettings):
    # `unrelated` takes in objects too, and its donor is any training image.
    regions: Literal["background", "random", "unrelated"] = "background"
    # The chance that each eligible region is replaced.
    share: float = Field(0.5, ge=0, le=1)
    # Each row's chance is drawn evenly from `share` plus or minus this.
    spread: float = Field(0.0, ge=0, le=1)
    # The chance that a row's chosen regions are hidden, and not replaced.
    drop: float = Field(0.0, ge=0, le=1)
    max_overlap: float = Field(DEFAULT_MAX_OVERLAP, ge=0, le=1)


class Replacement(Method):
    Settings: ClassVar[type[MethodSettings]] = ReplacementSettings
    compilable = True

    @classmethod
    def needs(cls, settings: ReplacementSettings) -> set[str]:
        others = {"background": {"similar", "overlap"}, "random": {"similar"}}
        return {"features"} | others.get(settings.regions, {"overlap"})

    @classmethod
    def needs_for_pretrained(cls, settings: ReplacementSettings) -> set[str] | None:
        return None if settings.regions == "random" else {"edits"}

    def __init__(
        self, name: str, settings: ReplacementSettings, model: VqaModel, corpus: Corpus
    ) -> None:
        super().__init__(name, settings, model, corpus)
        self.replacer = Replacer(name, settings, corpus) if corpus.store else None
        if not self.replacer and not len(corpus.edited.values):
            raise Lack(
                "edited pictures, and no question has a safe edit",
                "Drop it, or give `vqar edit-images` a --detector that knows your objects.",
            )

    def _edit_pictures(self, step: Step) -> None:
        """A group's rows take the same edit, since each picture costs a pass over its tokens."""
        rows, (chance, which) = step.rows, step.draw(self.name, "random", shape=(2,)).T
        edited = self.corpus.edited.pick(rows.questions, which[rows.bounds[rows.groups]])
        chosen = (chance < self.settings.share) & (edited >= 0)
        step.inputs.pictures = np.where(chosen, edited, step.inputs.pictures)
        self.touched(step, chosen)

    def edit_features(self, step: Step) -> None:
        if not self.replacer:
            return self._edit_pictures(step)
        replaced, dropped = self.replacer.apply(step, step.inputs.features)
        step.inputs.region_mask = step.inputs.region_mask & step.tensor(~dropped)
        self.touched(step, (replaced | dropped).sum(axis=1) > 0)


class Replacer:
    """The edit itself, which needs no model."""

    def __init__(self, name: str, settings: ReplacementSettings, corpus: Corpus) -> None:
        assert corpus.store
        self.name, self.settings, self.corpus = name, settings, corpus
        self.store = store = corpus.store
        if settings.regions == "background":
            self.eligible = corpus.overlap.replaceable(settings.max_overlap)
        elif settings.regions == "unrelated":
            unrelated = corpus.overlap.unrelated(settings.max_overlap)
            self.eligible = unrelated & store.present[corpus.images]
        else:
            self.eligible = store.present[corpus.images]

    def donors(self, step: Draws) -> np.ndarray:
        """A question on another image: a partner in the group, else a mined neighbour, else -1."""
        questions, images = step.rows.questions, self.corpus.images
        if self.settings.regions == "unrelated":
            anyone = (step.draw(f"{self.name}/donor", "random") * len(images)).astype(int)
            return np.where(images[anyone] != images[questions], anyone, -1)
        partners = questions[step.partners(f"{self.name}/partner")]
        mined = self.corpus.neighbours.pick(questions, step.draw(f"{self.name}/donor", "random"))
        return np.where(images[partners] != images[questions], partners, mined)

    def apply(self, step: Draws, features: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Overwrite some of `features` in place. Returns masks of those, and of regions to hide."""
        questions, donors = step.rows.questions, self.donors(step)
        donor_images = self.corpus.images[donors]
        whole = self.settings.regions == "unrelated"
        offered = self.store.present[donor_images] if whole else self.eligible[donors]
        offered = offered & (donors >= 0)[:, None]
        if self.settings.regions != "random":
            offered &= ~self.corpus.overlap.names(questions, self.store.labels[donor_images])
        chance, order = step.draw(self.name, "random", shape=(2, offered.shape[1])).swapaxes(0, 1)
        offset = 2 * step.draw(f"{self.name}/share", "random", shape=(1,)) - 1
        share = self.settings.share + self.settings.spread * offset
        chosen = self.eligible[questions] & (chance < share)
        dropping = step.draw(f"{self.name}/drop", "random", shape=(1,)) < self.settings.drop
        replaced = chosen & ~dropping & offered.any(axis=1, keepdims=True)

        # Deal out the donor's regions in random order, starting again if they run out.
        deck = np.argsort(np.where(offered, order, np.inf), axis=1)
        rows, regions = replaced.nonzero()
        turn = (replaced.cumsum(axis=1) - 1)[rows, regions] % offered.sum(axis=1)[rows]
        images, image_of_row = np.unique(donor_images[rows], return_inverse=True)
        given = self.corpus.read_features(images)
        places = (image_of_row, deck[rows, turn])
        given = to_device(
            given[tuple(to_device(each, given.device) for each in places)], features.device
        )
        features[to_device(rows, given.device), to_device(regions, given.device)] = given.to(
            features.dtype
        )
        return replaced, chosen & dropping
