"""A model that reads regions, as a system: one in training, or a finished run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqar_pipeline.artifacts.edits import edited_features
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.overlap import OverlapIndex
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.device import announce
from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.core.progress import progress
from vqar_pipeline.language.choices import lettered
from vqar_pipeline.vision.edits import Edit
from vqar_trainer.data.inputs import Inputs, Wordings, gather_regions
from vqar_trainer.data.references import References
from vqar_trainer.methods.self_critical import SelfCriticalSettings, influential_regions
from vqar_trainer.models.classifier import Classifier
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.base import Ask, RegionEdit
from vqar_trainer.systems.provenance import describe_run

BATCH_SIZE = 64


class RegionModel:
    """In float32, and in the same batches however many processes share them."""

    def __init__(
        self, classifier: Classifier, store: FeatureStore | None, processes: Processes, title: str
    ) -> None:
        """With no store, it is blind."""
        self.classifier, self.store, self.processes, self.title = (
            classifier,
            store,
            processes,
            title,
        )
        announce("Answering", processes.device)

    def answer(self, asks: Sequence[Ask], edits: Sequence[RegionEdit] = ()) -> list[str]:
        """To a question with options, it gives the likeliest of those that it knows."""
        vocabulary = self.classifier.vocabulary
        offered = {
            place: {
                index: n
                for n, each in enumerate(options)
                if (index := vocabulary.index(each)) is not None
            }
            for place, ask in enumerate(asks)
            if (options := ask.framing.choices)
        }

        def choose(places: np.ndarray, inputs: Inputs) -> Tensor:
            logits = self.classifier.model(inputs)
            for row, place in enumerate(places.tolist() if offered else ()):
                logits[row, list(offered.get(place, ()))] += (
                    logits[row].max() - logits[row].min() + 1
                )
            return logits.argmax(-1)

        chosen = self._each(asks, choose, edits).tolist()
        return [
            lettered(ask.framing.choices, offered[place][index])
            if index in offered.get(place, ())
            else vocabulary.answers[index]
            for place, (ask, index) in enumerate(zip(asks, chosen, strict=True))
        ]

    def is_misled(self, asks: Sequence[Ask], right: np.ndarray, cues: np.ndarray) -> np.ndarray:
        """Whether its answer is more sensitive than the right one to that one's strongest cue."""

        def compare(places: np.ndarray, inputs: Inputs) -> Tensor:
            shift, rows = (
                torch.zeros_like(inputs.features[..., :1], requires_grad=True),
                range(len(places)),
            )
            # cuDNN cannot differentiate a recurrent layer in evaluation mode.
            with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
                logits = self.classifier.model(replace(inputs, features=inputs.features + shift))
                to_right, to_wrong = (
                    torch.autograd.grad(logits[rows, each].sum(), shift, retain_graph=True)[0]
                    for each in (right[places], logits.argmax(-1).tolist())
                )
            to_right, to_wrong = (
                s[..., 0].cpu().expand(-1, cues.shape[1]) for s in (to_right, to_wrong)
            )
            strongest = to_right.masked_fill(torch.from_numpy(~cues[places]), -torch.inf).argmax(1)
            return (to_wrong > to_right)[rows, strongest]

        return self._each(asks, compare)

    @memory_advice("answering")
    @torch.no_grad()
    def _each(
        self,
        asks: Sequence[Ask],
        compute: Callable[[np.ndarray, Inputs], Tensor],
        edits: Sequence[RegionEdit] = (),
    ) -> np.ndarray:
        """A whole number for each ask."""
        processes, store = self.processes, self.store
        model = self.classifier.model.to(processes.device)
        was_training = model.training
        model.eval()
        wordings = Wordings([ask.question for ask in asks], self.classifier.tokenizer)
        keys = (ask.edit.key if ask.edit else ask.image_id for ask in asks)
        images = store.rows(keys) if store else np.zeros(len(asks))
        order = wordings.lengths.argsort(kind="stable")
        batches = [order[i : i + BATCH_SIZE] for i in range(0, len(order), BATCH_SIZE)]
        batches, computed = batches[processes.rank :: processes.count], []
        with progress(self.title, sum(map(len, batches)), "questions", lasting=False) as advance:
            for places in batches:
                inputs = Inputs(*wordings.take(places), *gather_regions(store, images[places]))
                for row, place in enumerate(places if edits and store else ()):
                    self._edit(inputs, row, edits[place])
                computed.append(
                    (places, compute(places, inputs.to(processes.device)).cpu().numpy())
                )
                advance(len(places))
        model.train(was_training)
        result = np.zeros(len(asks), int)
        for places, part in processes.collect(computed):
            result[places] = part
        return result

    def _edit(self, inputs: Inputs, row: int, edit: RegionEdit) -> None:
        if edit.donor and self.store:
            features = self.store.read_features(np.array(edit.donor[:1]))[0, edit.donor[1]]
            inputs.features[row, edit.regions] = torch.from_numpy(features)
        else:
            inputs.region_mask[row, edit.regions] = False


class RunSystem:
    def __init__(self, run: Run, split: Split) -> None:
        self.run, self.name, self.split, self.config = run, run.name, split, run.finished_config()
        self.store = None if self.config.blind else split.store
        if self.store:
            run.require_same_features(self.store)
            split.require("features")

    @cached_property
    def _classifier(self) -> Classifier:
        return self.run.classifier(self.config)

    def _on(self, store: FeatureStore | None) -> RegionModel:
        return RegionModel(
            self._classifier, self.store and store, Processes(), f"Asking {self.name}"
        )

    @cached_property
    def _edited(self) -> FeatureStore | None:
        return edited_features(self.split)

    def sees(self, edit: Edit) -> bool:
        """Its reliance is measured on regions."""
        return self._edited is not None and edit.key in self._edited and edit.kind != "removed"

    def answer(self, asks: Sequence[Ask]) -> list[str]:
        plain, edited = ([a for a in asks if bool(a.edit) == wanted] for wanted in (False, True))
        answers = {
            False: iter(self._on(self.store).answer(plain)),
            True: iter(self._on(self._edited).answer(edited) if edited else ()),
        }
        return [next(answers[bool(ask.edit)]) for ask in asks]

    def answer_on_regions(self, asks: Sequence[Ask], edits: Sequence[RegionEdit]) -> list[str]:
        return self._on(self.store).answer(asks, edits)

    def best_scores(self, references: References) -> np.ndarray:
        return self._classifier.vocabulary.best(references)[1]

    def false_sensitivity(
        self, asks: Sequence[Ask], references: References, wrong: np.ndarray, index: OverlapIndex
    ) -> np.ndarray:
        best, _ = self._classifier.vocabulary.best(references)
        cues = influential_regions(index, SelfCriticalSettings())
        values = np.where(cues.any(axis=1) & (best >= 0), 0.0, np.nan)
        (rows,) = (wrong & (values == 0)).nonzero()
        values[rows] = self._on(self.store).is_misled(
            [asks[r] for r in rows], best[rows], cues[rows]
        )
        return values

    def describe(self, asks: Sequence[Ask]) -> dict[str, Any]:
        images = [ask.image_id for ask in asks]
        unseen = int((self.store.counts_of(images) == 0).sum()) if self.store else 0
        return describe_run(self.run, self.split, asks, self.store) | {"without_image": unseen}
