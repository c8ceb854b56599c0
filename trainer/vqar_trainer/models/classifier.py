"""A `VqaModel` with its tokenizer and vocabulary: all that it takes to train it, or to answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor

from vqar_pipeline.core.device import to_device
from vqar_pipeline.core.pretrained import hub_options, loading
from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.writing import json_text
from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.inputs import Inputs, Wordings, gather_regions
from vqar_trainer.data.samplers import Rows
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.models.base import ModelSettings, Sizes, VqaModel
from vqar_trainer.models.trainable import Pass


@dataclass
class Classifier:
    model: VqaModel
    sizes: Sizes
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    corpus: Corpus = field(init=False)
    wordings: Wordings = field(init=False)

    loss_name: ClassVar[str] = "bce"

    @property
    def max_tokens(self) -> int:
        return self.wordings.tokens.shape[1]

    def files(self) -> dict[str, str]:
        described = {"vocabulary.json": self.vocabulary.answers, "sizes.json": self.sizes.plain()}
        texts = {name: json_text(value) for name, value in described.items()}
        return texts | {"tokenizer.json": self.tokenizer.to_str()}

    def attach(self, corpus: Corpus) -> None:
        self.corpus, self.wordings = corpus, Wordings(corpus.texts.to_pylist(), self.tokenizer)
        _, first, alike = np.unique(self.wordings.tokens, True, True, axis=0)
        corpus.merge_wordings(first[alike.ravel()])  # those that the tokenizer cannot tell apart

    def tokenize(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        return Wordings(list(texts), self.tokenizer).take(np.arange(len(texts)))

    def collate(self, rows: Rows, device: torch.device) -> tuple[Inputs, Tensor]:
        corpus = self.corpus
        regions = gather_regions(corpus.store, corpus.images[rows.questions], corpus.read_features)
        inputs = Inputs(*self.wordings.take(rows.wordings), *regions)
        return inputs.sent(device), to_device(corpus.targets(rows.questions), device)

    def reword(self, batch: Pass, texts: list[str]) -> None:
        tokens = (to_device(each, batch.targets.device) for each in self.tokenize(texts))
        batch.inputs.tokens, batch.inputs.token_mask = tokens

    def encode(self, batch: Pass) -> None:
        model, inputs = self.model, batch.inputs
        batch.token_mask = inputs.token_mask
        question = model.encode_question(model.embed_words(inputs.tokens), inputs.token_mask)
        batch.question = question * inputs.token_mask[..., None]
        batch.regions, batch.region_mask = model.encode_regions(
            inputs.features, inputs.boxes, inputs.region_mask
        )

    def score(self, batch: Pass) -> Tensor:
        logits, batch.joint = self.model.fuse(
            batch.question, batch.token_mask, batch.regions, batch.region_mask
        )
        batch.logits = logits.float()
        return self.loss(batch, batch.logits)

    def logits_for(self, batch: Pass, question: Tensor, token_mask: Tensor) -> Tensor:
        return self.model.fuse(question, token_mask, batch.regions, batch.region_mask)[0].float()

    def loss(self, batch: Pass, logits: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, batch.targets, reduction="none").sum(-1)


def new_classifier(
    kind: type[VqaModel],
    settings: ModelSettings,
    vocabulary: Vocabulary,
    feature_size: int,
    seed: int,
) -> Classifier:
    """An untrained model, with what it takes from the pretrained text encoder."""
    from transformers import AutoModel, AutoTokenizer

    name = settings.text_encoder
    with loading(f"the text encoder {name}"):
        source, options = hub_options(name)
        bert = AutoModel.from_pretrained(source, dtype=torch.float32, **options)
        tokenizer = AutoTokenizer.from_pretrained(source, **options).backend_tokenizer
    if bert.config.model_type != "bert" or bert.config.hidden_act != "gelu":
        raise VqarError(f"{name} is not a BERT. `text_encoder` takes one, such as MiniLM.")
    tokenizer.no_padding()
    tokenizer.enable_truncation(settings.max_tokens)
    sizes = Sizes(
        feature_size=feature_size,
        answers=len(vocabulary),
        tokens=bert.config.vocab_size,
        text_width=bert.config.hidden_size,
        text_heads=bert.config.num_attention_heads,
        text_hidden=bert.config.intermediate_size,
    )
    torch.manual_seed(seed)
    model = kind(settings, sizes)
    model.load_pretrained(bert)
    return Classifier(model, sizes, tokenizer, vocabulary)
