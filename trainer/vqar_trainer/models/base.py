"""The four steps of a model. Methods use only these, so every method works with every model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from vqar_pipeline.core.config import Config, NameOrFolder
from vqar_trainer.data.inputs import Inputs

RegionsByShift = Callable[[Tensor], tuple[Tensor, Tensor]]


class ModelSettings(Config):
    # A BERT-style checkpoint. It gives the tokenizer, and whatever weights the model takes over.
    text_encoder: NameOrFolder = "sentence-transformers/all-MiniLM-L6-v2"
    max_tokens: int = Field(32, ge=3, le=512)

    def shape(self) -> dict[str, Any]:
        """What a run must share with the run that it starts from."""
        return self.model_dump(exclude={key for key in type(self).model_fields if "dropout" in key})


class Sizes(Config):
    """What the data and the text encoder dictate."""

    feature_size: int
    answers: int
    tokens: int
    text_width: int
    text_heads: int
    text_hidden: int


class VqaModel(nn.Module, ABC):
    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    # Training settings that suit the model. A recipe or an option overrides them.
    training_defaults: ClassVar[dict[str, Any]] = {}

    latent_size: int  # of what `encode_question` returns
    joint_size: int  # of the joint vector that `fuse` returns

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__()

    def load_pretrained(self, bert: Any) -> None:
        """Take weights from the text encoder, a transformers `BertModel`, as a new run starts."""

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """Those that learn at `pretrained_rate` times the learning rate."""
        return []

    def repeated_layers(self) -> Iterable[nn.Module]:
        """Those that are worth compiling."""
        return []

    @abstractmethod
    def embed_words(self, tokens: Tensor) -> Tensor:
        """(batch, tokens) to (batch, tokens, width)."""

    @abstractmethod
    def encode_question(self, words: Tensor, mask: Tensor) -> Tensor:
        """The token latents: (batch, tokens, latent size)."""

    @abstractmethod
    def encode_regions(
        self, features: Tensor, boxes: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The encoded regions and their mask. A model may add regions of its own."""

    @abstractmethod
    def fuse(
        self, question: Tensor, token_mask: Tensor, regions: Tensor, region_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The answer logits and the joint vector."""

    def regions_by_shift(self, features: Tensor, boxes: Tensor, mask: Tensor) -> RegionsByShift:
        """`encode_regions` as a function of (batch, regions) numbers added to all channels.

        A model that starts with a projection can shift after it, and keep it out of derivatives.
        """
        return lambda shift: self.encode_regions(features + shift[..., None], boxes, mask)

    def forward(self, inputs: Inputs) -> Tensor:
        question = self.encode_question(self.embed_words(inputs.tokens), inputs.token_mask)
        regions = self.encode_regions(inputs.features, inputs.boxes, inputs.region_mask)
        return self.fuse(question, inputs.token_mask, *regions)[0]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Over the second axis. A row with nothing in it gives zeros."""
    return (values * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def answer_layer(width: int, answers: int) -> nn.Linear:
    """Starts out expecting about one right answer, not half of them."""
    layer = nn.Linear(width, answers)
    nn.init.constant_(layer.bias, -math.log(answers))
    return layer
