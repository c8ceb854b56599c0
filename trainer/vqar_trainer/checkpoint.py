"""All that it takes to answer questions: a model, its tokenizer and its vocabulary."""

from dataclasses import dataclass

import torch
from tokenizers import Tokenizer

from vqar_pipeline.errors import VqarError
from vqar_pipeline.pretrained import hub_options, loading
from vqar_trainer.config import TrainConfig
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.models import Sizes, VqaModel
from vqar_trainer.registry import model_class


@dataclass
class Checkpoint:
    model: VqaModel
    sizes: Sizes
    tokenizer: Tokenizer
    vocabulary: Vocabulary


def build_model(config: TrainConfig, sizes: Sizes) -> VqaModel:
    kind = model_class(config.model)
    return kind(kind.Settings(**config.architecture), sizes)


def new_checkpoint(config: TrainConfig, vocabulary: Vocabulary, feature_size: int) -> Checkpoint:
    """An untrained model, with what it takes from the pretrained text encoder."""
    from transformers import AutoModel, AutoTokenizer

    name = config.architecture["text_encoder"]
    with loading(f"the text encoder {name}"):
        source, options = hub_options(name)
        bert = AutoModel.from_pretrained(source, dtype=torch.float32, **options)
        tokenizer = AutoTokenizer.from_pretrained(source, **options).backend_tokenizer
    if bert.config.model_type != "bert" or bert.config.hidden_act != "gelu":
        raise VqarError(f"{name} is not a BERT. `text_encoder` takes one, such as MiniLM.")
    tokenizer.no_padding()
    tokenizer.enable_truncation(config.architecture["max_tokens"])
    sizes = Sizes(
        feature_size=feature_size,
        answers=len(vocabulary),
        tokens=bert.config.vocab_size,
        text_width=bert.config.hidden_size,
        text_heads=bert.config.num_attention_heads,
        text_hidden=bert.config.intermediate_size,
    )
    torch.manual_seed(config.seed)
    model = build_model(config, sizes)
    model.load_pretrained(bert)
    return Checkpoint(model, sizes, tokenizer, vocabulary)
