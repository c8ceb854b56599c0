"""How a model's answers depend on the image: flips, reliance and false sensitivity."""

import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.questions import natural_order
from vqar_pipeline.relevance import build_index
from vqar_trainer.data.inputs import Inputs
from vqar_trainer.evaluation.answering import Answerer
from vqar_trainer.evaluation.scorer import Marks, Scorer, spread
from vqar_trainer.methods.self_critical import SelfCriticalSettings, influential_regions

DONOR_TRIES = 20


class VisualProbes:
    """Edits follow from the question and the split's images, so every model meets the same ones."""

    def __init__(
        self, scorer: Scorer, answerer: Answerer, store: FeatureStore, score_floor: float
    ) -> None:
        self.scorer, self.answerer, self.store = scorer, answerer, store
        self.ids = scorer.keys.to_pylist()
        self.images = store.rows(scorer.questions["image_id"].to_pylist())
        names = scorer.questions["image_id"].unique()
        self.donors = store.rows(names.take(natural_order(names)).to_pylist())
        self.index = build_index(store, scorer.questions, score_floor)
        self.related = self.index.relatedness > 0
        self.unrelated = self.index.unrelated() & store.present[self.images]
        self.covered = scorer.is_original & self.unrelated.any(axis=1)

    def marks(self, chosen: np.ndarray) -> Marks:
        """`chosen` are the model's answers to the unedited images, as vocabulary indices."""
        answerer, covered = self.answerer, self.covered
        rows = covered.nonzero()[0]
        flips = [answerer.choose(rows, edit) != chosen[rows] for edit in (self._drop, self._swap)]
        right = self.scorer.scores(answerer.words(chosen)) > 0
        without = chosen.copy()
        without[covered & right] = answerer.choose(
            (covered & right).nonzero()[0], self._hide_related
        )
        turned_wrong = self.scorer.scores(answerer.words(without)) == 0
        return {
            "flip_rate": spread(np.mean(flips, axis=0), covered),
            "reliance": spread(turned_wrong[covered & right], covered & right),
            "false_sensitivity_rate": self._false_sensitivity(chosen, right),
        }

    def _half(self, row: int) -> tuple[np.ndarray, np.random.Generator]:
        rng = np.random.default_rng(zlib.crc32(self.ids[row].encode()))
        regions = self.unrelated[row].nonzero()[0]
        return rng.permutation(regions)[: -(-len(regions) // 2)], rng

    def _drop(self, rows: np.ndarray, inputs: Inputs) -> None:
        for position, row in enumerate(rows):
            inputs.region_mask[position, self._half(row)[0]] = False

    def _swap(self, rows: np.ndarray, inputs: Inputs) -> None:
        """For regions of another image that the question does not name; failing any, drop."""
        store = self.store
        for position, row in enumerate(rows):
            regions, rng = self._half(row)
            donors = rng.choice(self.donors, DONOR_TRIES)
            offered = store.present[donors] & (donors != self.images[row])[:, None]
            offered &= ~self.index.names(np.full(DONOR_TRIES, row), store.labels[donors])
            if not offered.any():
                inputs.region_mask[position, regions] = False
                continue
            first = offered.any(axis=1).argmax()
            given = np.resize(rng.permutation(offered[first].nonzero()[0]), len(regions))
            features = store.read_features(donors[[first]])[0, given]
            inputs.features[position, regions] = torch.from_numpy(features)

    def _hide_related(self, rows: np.ndarray, inputs: Inputs) -> None:
        inputs.region_mask &= torch.from_numpy(~self.related[rows])

    def _false_sensitivity(self, chosen: np.ndarray, right: np.ndarray) -> np.ndarray:
        best, _ = self.answerer.checkpoint.vocabulary.best(self.scorer.references)
        cues = influential_regions(self.index, SelfCriticalSettings())
        covered = self.scorer.is_original & cues.any(axis=1) & (best >= 0)

        def misled(rows: np.ndarray, inputs: Inputs) -> Tensor:
            shift = torch.zeros_like(inputs.features[..., :1], requires_grad=True)
            # cuDNN cannot differentiate a recurrent layer in evaluation mode.
            with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
                shifted = replace(inputs, features=inputs.features + shift)
                logits = self.answerer.checkpoint.model(shifted)
                totals = [logits[range(len(rows)), each[rows]].sum() for each in (best, chosen)]
                to_right, to_wrong = (
                    torch.autograd.grad(total, shift, retain_graph=True)[0] for total in totals
                )
            to_right, to_wrong = (
                s[..., 0].cpu().expand(-1, cues.shape[1]) for s in (to_right, to_wrong)
            )
            strongest = to_right.masked_fill(torch.from_numpy(~cues[rows]), -torch.inf).argmax(1)
            return (to_wrong > to_right)[range(len(rows)), strongest]

        marks = np.zeros(len(chosen))
        marks[covered & ~right] = self.answerer.each((covered & ~right).nonzero()[0], misled)
        return spread(marks[covered], covered)


def masked_flips(
    scorer: Scorer,
    answerer: Answerer,
    chosen: np.ndarray,
    masked: pa.Table,
    store: FeatureStore | None,
) -> np.ndarray:
    """Whether the answer changes when an unrelated object is painted over."""
    masked = masked.filter(pc.is_in(masked["question_id"], scorer.questions["question_id"]))
    rows = pc.index_in(masked["question_id"], scorer.questions["question_id"]).to_numpy()
    images = np.zeros(len(chosen), int)
    if store:
        images[rows] = store.rows(masked["key"].to_pylist())
    marks = np.full(len(chosen), np.nan)
    marks[rows] = answerer.looking_at(store, images).choose(rows) != chosen[rows]
    return marks
