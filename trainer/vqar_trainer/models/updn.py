"""Bottom-up top-down attention, the model of the self-critical paper."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from vqar_trainer.models.base import ModelSettings, RegionsByShift, Sizes, VqaModel, answer_layer
from vqar_trainer.models.layers import Dropout


class UpDnSettings(ModelSettings):
    width: int = Field(512, ge=1)
    train_word_embeddings: bool = False
    dropout: float = Field(0.2, ge=0, lt=1)


class UpDn(VqaModel):
    Settings: ClassVar[type[ModelSettings]] = UpDnSettings
    training_defaults: ClassVar[dict[str, Any]] = {"batch_size": 128, "learning_rate": 1e-3}

    def __init__(self, settings: UpDnSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = self.latent_size = self.joint_size = settings.width

        def dense(inputs: int, outputs: int = width) -> nn.Module:
            return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())

        self.words = nn.Embedding(sizes.tokens, sizes.text_width)
        self.words.requires_grad_(settings.train_word_embeddings)
        # BERT's table is scaled to be read through a norm.
        self.word_norm = nn.LayerNorm(sizes.text_width)
        self.gru = nn.GRU(sizes.text_width, width, batch_first=True)
        self.appearance: Any = dense(sizes.feature_size + 5)
        self.attend_regions, self.attend_question = dense(width), dense(width)
        self.attention = nn.Linear(width, 1)
        self.question_out, self.image_out = dense(width), dense(width)
        self.dropout = Dropout(settings.dropout)
        self.classifier = nn.Sequential(
            dense(width, 2 * width), self.dropout, answer_layer(2 * width, sizes.answers)
        )

    def load_pretrained(self, bert: Any) -> None:
        self.words.load_state_dict(bert.embeddings.word_embeddings.state_dict())

    def embed_words(self, tokens: Tensor) -> Tensor:
        return self.words(tokens)

    def encode_question(self, words: Tensor, mask: Tensor) -> Tensor:
        return self.gru(self.word_norm(words))[0]

    def encode_regions(
        self, features: Tensor, boxes: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._project(features, boxes).relu() * mask[..., None], mask

    def regions_by_shift(self, features: Tensor, boxes: Tensor, mask: Tensor) -> RegionsByShift:
        projected = self._project(features, boxes).float()
        slope = self.appearance[0].weight[:, :-5].sum(1)
        return lambda shift: ((projected + shift[..., None] * slope).relu() * mask[..., None], mask)

    def _project(self, features: Tensor, boxes: Tensor) -> Tensor:
        """One layer over both, in two products: joining them would copy the features."""
        layer = self.appearance[0]
        of_features, of_boxes = layer.weight.split([features.shape[-1], 5], 1)
        return F.linear(features, of_features) + F.linear(boxes, of_boxes, layer.bias)

    def fuse(
        self, question: Tensor, token_mask: Tensor, regions: Tensor, region_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        last = question[torch.arange(len(question), device=question.device), token_mask.sum(1) - 1]
        matches = self.attend_regions(regions) * self.dropout(self.attend_question(last))[:, None]
        # Finite, so that an image with no regions attends to zeros and not to NaN.
        scores = self.attention(matches).masked_fill(~region_mask[..., None], -1e4)
        image = (scores.softmax(1) * regions).sum(1)
        joint = self.question_out(last) * self.image_out(image)
        return self.classifier(joint), joint
