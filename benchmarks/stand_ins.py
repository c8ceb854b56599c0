"""Seeded random models of the published shapes, which cost what the trained ones cost."""

import json
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from vqar_pipeline.language.encoder import DEFAULT_ENCODER
from vqar_pipeline.language.words import tokens

BERT, DETR, MARIAN = "google-bert/bert-base-uncased", "facebook/detr-resnet-50", "marian"
# opus-mt-en-de's joint vocabulary, and the pieces of one language.
MARIAN_PIECES, MARIAN_SIDE = 58_101, 32_000
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aiou"]


@cache
def word(number: int) -> str:
    rest, last = divmod(number, len(SYLLABLES))
    return (word(rest - 1) if rest else "") + SYLLABLES[last]


def write_bert(folder: Path, texts: list[str], **shape: int) -> None:
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    config = BertConfig(**shape)
    words = [word for word, _ in Counter(tokens(" ".join(texts))).most_common(30_000)]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", *words]
    BertTokenizer(vocab={word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    model = BertModel(config)
    # Or these would outweigh the words, and every sentence would be like every other.
    model.embeddings.word_embeddings.weight.data *= 50
    model.save_pretrained(folder)


def write_detr(folder: Path, texts: list[str]) -> None:
    import torch
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    torch.manual_seed(0)
    backbone = ResNetConfig(out_features=["stage4"])
    model = DetrForObjectDetection(DetrConfig(backbone_config=backbone, num_labels=91))
    damp_residuals(model.model.backbone, ".layer.2.normalization.weight")
    model.save_pretrained(folder)
    DetrImageProcessor().save_pretrained(folder)


def damp_residuals(backbone: Any, suffix: str) -> None:
    """An untrained ResNet's activations double at each block, which a trained one's do not."""
    for name, values in backbone.state_dict().items():
        if name.endswith(suffix):
            values.mul_(0.2)


def write_marian(folder: Path, texts: list[str]) -> None:
    """Its end token outscores all others, so it stops as soon as a minimum length lets it."""
    import sentencepiece
    import torch
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    folder.mkdir()
    foreign = [f"{word(number)}x" for number in range(2 * MARIAN_SIDE)]
    sides = {"source": (texts[:20_000], "bpe", 8000), "target": (foreign, "word", MARIAN_SIDE)}
    pieces = {}
    for side, (sentences, kind, size) in sides.items():
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_prefix=str(folder / side),
            model_type=kind,
            vocab_size=size,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        trained = sentencepiece.SentencePieceProcessor(str(folder / f"{side}.model"))
        pieces[side] = list(map(trained.id_to_piece, range(3, len(trained))))
    joint = list(dict.fromkeys(["</s>", "<unk>", *pieces["target"], *pieces["source"]]))
    joint += [f"unused{number}" for number in range(MARIAN_PIECES - 1 - len(joint))]
    numbered = {piece: number for number, piece in enumerate([*joint, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(numbered))
    files = ("source.model", "target.model", "vocab.json")
    MarianTokenizer(*(str(folder / name) for name in files)).save_pretrained(folder)
    stack, pad = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}, MARIAN_PIECES - 1
    config = MarianConfig(
        vocab_size=MARIAN_PIECES,
        d_model=512,
        max_position_embeddings=512,
        scale_embedding=True,
        activation_function="swish",
        pad_token_id=pad,
        decoder_start_token_id=pad,
        **{f"{side}_{key}": stack[key] for side in ("encoder", "decoder") for key in stack},
    )
    torch.manual_seed(0)
    model = MarianMTModel(config)
    model.final_logits_bias[0] = -30
    model.final_logits_bias[0, : 2 + len(pieces["target"])] = 0  # words, which can be counted
    model.final_logits_bias[0, :2] = torch.tensor([20.0, -30.0])
    model.save_pretrained(folder)


WRITERS: dict[str, Callable[[Path, list[str]], None]] = {
    BERT: partial(write_bert, num_hidden_layers=3),
    DEFAULT_ENCODER: partial(
        write_bert, hidden_size=384, num_hidden_layers=6, intermediate_size=1536
    ),
    DETR: write_detr,
    MARIAN: write_marian,
}
