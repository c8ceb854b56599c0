"""Small real Marian checkpoints, trained here."""

import itertools
import json

import sentencepiece
import torch
import yaml
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

NOUNS = ["cat", "dog", "car", "cup", "bus", "bed"]
# English, the pivot language, and the English that comes back.
PATTERNS = [
    ("What color is the {}?", "Ka lor {}?", "What is the color of the {}?"),
    ("Where is the {}?", "Vo {}?", "Where is the {} located?"),
    ("Is the {} on the left?", "Sinis {}?", "Is the {} on the right?"),
]
SENTENCES = [
    (english.format(noun), foreign.format(noun[::-1]), back.format(noun))
    for (english, foreign, back), noun in itertools.product(PATTERNS, NOUNS)
]


def train_marian(folder, pairs, tags=(), steps=250):
    folder.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=itertools.chain(*SENTENCES),
        model_prefix=str(folder / "pieces"),
        vocab_size=60,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "pieces.model"))
    words = ["</s>", "<unk>", *tags, *map(pieces.id_to_piece, range(3, len(pieces))), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({word: i for i, word in enumerate(words)}))
    tokenizer = MarianTokenizer(*(str(folder / n) for n in ("pieces.model",) * 2 + ("vocab.json",)))
    pad = len(words) - 1
    stack = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    config = MarianConfig(
        vocab_size=len(words),
        d_model=48,
        dropout=0.0,
        scale_embedding=True,
        activation_function="swish",
        pad_token_id=pad,
        decoder_start_token_id=pad,
        eos_token_id=0,
        forced_eos_token_id=0,
        **{
            f"{side}_{key}": value
            for side in ("encoder", "decoder")
            for key, value in stack.items()
        },
    )
    torch.manual_seed(0)
    model = MarianMTModel(config)
    sources, targets = zip(*pairs, strict=True)
    batch = tokenizer(list(sources), text_target=list(targets), padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == pad] = -100
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(steps):
        model(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        # As in the published models, decoding starts from a zero embedding.
        model.get_input_embeddings().weight.data[pad] = 0
    model.generation_config.bad_words_ids = [[pad]]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save(folder):
    """A folder with a two-target model out, a model back, and a file of two pivots."""
    tags = [">>aa<<", ">>bb<<"]
    train_marian(folder / "out", [(f"{t} {en}", xx) for en, xx, _ in SENTENCES for t in tags], tags)
    train_marian(folder / "back", [(xx, back) for _, xx, back in SENTENCES])
    train_marian(folder / "nonsense", [(xx, "Ka ka lor?") for _, xx, _ in SENTENCES])
    train_marian(folder / "looping", [(xx, "cat " * 70) for _, xx, _ in SENTENCES[:3]], steps=60)
    pivots = [
        {"name": t[2:4], "forward": {"model": "out", "prompt": f"{t} "}, "back": {"model": "back"}}
        for t in tags
    ]
    (folder / "pivots.yaml").write_text(yaml.safe_dump(pivots))
