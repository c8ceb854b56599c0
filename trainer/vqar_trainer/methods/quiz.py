"""Extra questions that the detector's labels answer, which teach a model to match words to regions.

A small data set has too few questions for that, and its models come to answer from the words alone.
"""

from random import Random
from typing import Any

import numpy as np
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.language.grammar import recast
from vqar_pipeline.language.label_nouns import is_thing, may_be_same, noun
from vqar_pipeline.language.label_questions import ask_how_many, ask_whether
from vqar_pipeline.vision.boxes import iou
from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.inputs import Inputs, gather_regions
from vqar_trainer.methods.base import Lack, Method, MethodSettings
from vqar_trainer.methods.losses import answer_loss
from vqar_trainer.methods.step import Step
from vqar_trainer.models import VqaModel

# The chance of asking about a label of the image. Other labels are drawn by how common they are, so
# that the word does not give the answer away. People seldom ask for a count of nothing.
OWN_LABEL = {"whether": 0.4, "count": 0.8}
RECAST = 0.3
SAME_OBJECT = 0.7  # intersection over union
LIKELY = 0.5  # a region that scores this is too likely to be denied, or left out of a count


class Quiz(Method):
    class Settings(MethodSettings):
        share: float = Field(
            0.5, gt=0, le=1
        )  # of the rows, each of which brings one extra question
        # Steps from one quiz to the next. A pass of its own has a fixed cost, which this spreads.
        every: int = Field(1, ge=1)
        weight: float = Field(1.0, ge=0)
        min_score: float = Field(0.8, gt=0, le=1)

    compilable = True

    @classmethod
    def needs(cls, settings: Any) -> set[str]:
        return {"features", "overlap"}  # the index stands for features that have labels

    def __init__(self, name: str, settings: Settings, model: VqaModel, corpus: Corpus) -> None:
        super().__init__(name, settings, model, corpus)
        assert corpus.store
        self.store, images = corpus.store, np.unique(corpus.images)
        self.objects = sure_objects(self.store, images, settings.min_score)
        self.likely = sure_objects(self.store, images, min(settings.min_score, LIKELY))
        rows, regions = self.objects.nonzero()
        found = np.unique(np.column_stack([rows, self.store.labels[rows, regions]]), axis=0)
        # A label once for each image that has it, in the questions' order and not the store's.
        first_asked = np.unique(corpus.images, return_index=True)[1]
        self.common = found[first_asked[images.searchsorted(found[:, 0])].argsort(kind="stable"), 1]
        if not len(self.common):
            raise Lack(f"regions that score its `min_score`, {settings.min_score}", "Lower that.")
        if all(corpus.vocabulary.index(answer) is None for answer in ("yes", "no", "1", "2")):
            raise Lack("yes, no or numbers among the answers", "List them in a `vocabulary` file.")

    def ask(self, draw: Random) -> tuple[int, str, str]:
        """A training image, a question and its answer."""
        while not (asked := self._try_asking(draw)):
            pass
        image, text, answer = asked
        return image, recast(text, draw) if draw.random() < RECAST else text, answer

    def _try_asking(self, draw: Random) -> tuple[int, str, str] | None:
        """None where the labels leave the answer in doubt."""
        image = self.corpus.images[draw.randrange(self.corpus.size)]
        here, kind = self.store.labels[image, self.objects[image]], draw.choice(list(OWN_LABEL))
        labels = np.unique(here) if len(here) and draw.random() < OWN_LABEL[kind] else self.common
        label = labels[draw.randrange(len(labels))]
        names, likely = self.store.label_names, self.store.labels[image, self.likely[image]]
        count, thing = int((here == label).sum()), noun(names[label])
        at_most = sum(may_be_same(names[label], names[other]) for other in likely)
        if kind == "whether" and (count or not at_most):
            return image, ask_whether(thing, draw), "yes" if count else "no"
        if kind == "count" and count == at_most and thing.number == "singular":
            return image, ask_how_many(thing, draw), str(count)
        return None

    def losses(self, step: Step) -> dict[str, Tensor]:
        corpus = self.corpus
        chances, seeds = step.draw(self.name, "random", shape=(2,)).T
        due = step.number % self.settings.every == 0
        self.touched(step, chosen := chances < self.settings.share * due)
        asked = [
            (image, text, index)
            for image, text, answer in (self.ask(Random(seed)) for seed in seeds[chosen].tolist())
            if (index := corpus.vocabulary.index(answer)) is not None
        ]
        if not asked:
            return {"bce": step.logits.new_zeros(())}
        images, texts, answers = zip(*asked, strict=True)
        words = step.trainable.tokenize(texts)
        inputs = Inputs(*words, *gather_regions(self.store, np.array(images), corpus.read_features))
        logits = step.model(inputs.to(step.targets.device)).float()
        targets = F.one_hot(step.tensor(np.array(answers)), logits.shape[1]).float()
        return {"bce": self.settings.weight * step.mean(answer_loss(logits, targets))}


def sure_objects(store: FeatureStore, images: np.ndarray, min_score: float) -> np.ndarray:
    """(store's images, regions), for `images` only. Dumps often box one object twice."""
    named = np.array([is_thing(name) for name in store.label_names])
    objects = np.zeros_like(store.present)
    for image in images:
        labels, sure = (
            store.labels[image],
            store.present[image] & (store.scores[image] >= min_score),
        )
        (sure,) = (sure & named[labels]).nonzero()
        boxes, labels = store.boxes[image, sure], labels[sure]
        repeats = np.tril((iou(boxes, boxes) > SAME_OBJECT) & (labels[:, None] == labels), -1)
        objects[image, sure] = ~repeats.any(axis=1)
    return objects
