"""The multimodal transformer of ConClaT and of the adversarial and mixup paper."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from vqar_pipeline.core.config import NameOrFolder
from vqar_pipeline.errors import VqarError
from vqar_trainer.models.base import (
    ModelSettings,
    RegionsByShift,
    Sizes,
    VqaModel,
    answer_layer,
    masked_mean,
)
from vqar_trainer.models.layers import BERT_EPSILON, Dropout, Packing, TransformerLayer


class MmtSettings(ModelSettings):
    text_encoder: NameOrFolder = "google-bert/bert-base-uncased"
    text_layers: int = Field(3, ge=0)
    train_word_embeddings: bool = True
    joint_layers: int = Field(6, ge=1)
    width: int = Field(768, ge=1)
    heads: int = Field(12, ge=1)
    hidden: int = Field(3072, ge=1)
    max_regions: int = Field(100, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    attention_dropout: float = Field(0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("`width` must be a multiple of `heads`")
        return self


class TextEncoder(nn.Module):
    """The first layers of a BERT."""

    def __init__(self, settings: MmtSettings, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.text_width
        self.words = nn.Embedding(sizes.tokens, width)
        self.words.requires_grad_(settings.train_word_embeddings)
        self.positions = nn.Parameter(torch.zeros(settings.max_tokens, width))
        self.norm = nn.LayerNorm(width, BERT_EPSILON)
        self.dropout = Dropout(settings.dropout)
        dropouts = (settings.dropout, settings.attention_dropout)
        self.layers: Any = nn.ModuleList(
            TransformerLayer(width, sizes.text_heads, sizes.text_hidden, *dropouts)
            for _ in range(settings.text_layers)
        )

    @torch.no_grad()
    def load_bert(self, bert: Any) -> None:
        if len(self.layers) > len(bert.encoder.layer):
            raise VqarError(f"`text_layers` can be at most {len(bert.encoder.layer)} here.")
        source = bert.embeddings
        self.words.load_state_dict(source.word_embeddings.state_dict())
        # A question is one segment, so that segment's embedding is folded into the positions.
        positions = source.position_embeddings.weight[: len(self.positions)]
        self.positions.copy_(positions + source.token_type_embeddings.weight[0])
        self.norm.load_state_dict(source.LayerNorm.state_dict())
        for ours, theirs in zip(self.layers, bert.encoder.layer, strict=False):
            ours.load_bert(theirs)

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        packing = Packing.of(mask)
        rows = self.dropout(self.norm(packing.pack(words + self.positions[: words.shape[1]])))
        for layer in self.layers:
            rows = layer(rows, packing)
        return packing.unpack(rows)


class Mmt(VqaModel):
    Settings: ClassVar[type[ModelSettings]] = MmtSettings

    def __init__(self, settings: MmtSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        self.latent_size, self.joint_size = sizes.text_width, width
        self.max_regions = settings.max_regions
        self.text = TextEncoder(settings, sizes)
        self.text_to_joint: nn.Module = nn.Identity()
        if sizes.text_width != width:
            self.text_to_joint = nn.Sequential(
                nn.Linear(sizes.text_width, width), nn.LayerNorm(width)
            )
        # Projected before the norm, which would otherwise zero the self-critical sensitivities.
        self.appearance: Any = nn.Sequential(
            nn.Linear(sizes.feature_size, width), nn.LayerNorm(width)
        )
        self.location = nn.Sequential(nn.Linear(5, width), nn.LayerNorm(width))
        self.dropout = Dropout(settings.dropout)
        dropouts = (settings.dropout, settings.attention_dropout)
        self.joint_layers = nn.ModuleList(
            TransformerLayer(width, settings.heads, settings.hidden, *dropouts)
            for _ in range(settings.joint_layers)
        )
        self.text_pooler = nn.Sequential(nn.Linear(width, width), nn.ReLU())
        self.image_pooler = nn.Sequential(nn.Linear(width, width), nn.ReLU())
        self.classifier = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.LayerNorm(2 * width),
            answer_layer(2 * width, sizes.answers),
        )

    def load_pretrained(self, bert: Any) -> None:
        self.text.load_bert(bert)

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return self.text.parameters()

    def repeated_layers(self) -> Iterable[nn.Module]:
        return [*self.text.layers, *self.joint_layers]

    def embed_words(self, tokens: Tensor) -> Tensor:
        return self.text.words(tokens)

    def encode_question(self, words: Tensor, mask: Tensor) -> Tensor:
        return self.text(words, mask)

    def encode_regions(
        self, features: Tensor, boxes: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._placed(self.appearance[0](features[:, : self.max_regions]), boxes, mask)

    def regions_by_shift(self, features: Tensor, boxes: Tensor, mask: Tensor) -> RegionsByShift:
        projected = self.appearance[0](features[:, : self.max_regions]).float()
        slope = self.appearance[0].weight.sum(1)
        return lambda shift: self._placed(
            projected + shift[:, : self.max_regions, None] * slope, boxes, mask
        )

    def _placed(self, projected: Tensor, boxes: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        boxes, mask = boxes[:, : self.max_regions], mask[:, : self.max_regions]
        # The first region is the whole image: the mean of the others, as they are after any edit.
        # The projection is linear, so the mean is taken after it, where there is less to add up.
        bias = self.appearance[0].bias.to(projected.dtype)
        mean = torch.where(mask.any(1, keepdim=True), masked_mean(projected, mask), bias)
        whole = boxes.new_ones(len(boxes), 1, 5)
        whole[..., :2] = 0
        regions = self.appearance[1](torch.cat([mean[:, None], projected], 1))
        regions = regions + self.location(torch.cat([whole, boxes], 1))
        return self.dropout(regions), torch.cat([mask.new_ones(len(mask), 1), mask], 1)

    def fuse(
        self, question: Tensor, token_mask: Tensor, regions: Tensor, region_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        states = torch.cat([self.text_to_joint(question), regions], 1)
        packing = Packing.of(torch.cat([token_mask, region_mask], 1))
        rows = packing.pack(states)
        *layers, last = self.joint_layers
        for layer in layers:
            rows = layer(rows, packing)
        # Only the first text token and the first image token are read.
        states = packing.unpack(rows)
        firsts = torch.stack([states[:, 0], states[:, question.shape[1]]], 1)
        text, image = last(rows, packing, firsts).unbind(1)
        joint = self.text_pooler(text) * self.image_pooler(image)
        return self.classifier(self.dropout(joint)), joint


class MmtSmallSettings(MmtSettings):
    text_encoder: NameOrFolder = "sentence-transformers/all-MiniLM-L6-v2"
    # On a CPU, updating the table would take as long as the rest of a step.
    train_word_embeddings: bool = False
    joint_layers: int = Field(2, ge=1)
    width: int = Field(256, ge=1)
    heads: int = Field(4, ge=1)
    hidden: int = Field(512, ge=1)
    attention_dropout: float = Field(0.0, ge=0, lt=1)


class MmtSmall(Mmt):
    Settings: ClassVar[type[ModelSettings]] = MmtSmallSettings
    training_defaults: ClassVar[dict[str, Any]] = {
        "batch_size": 64,
        "learning_rate": 5e-4,
        "epochs": 10,
    }
