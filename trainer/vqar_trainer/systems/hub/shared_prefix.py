"""Greedy decoding of many pictures' questions together, with one pass over each picture."""

from collections.abc import Container, Sequence
from typing import Any

import torch
from transformers import RepetitionPenaltyLogitsProcessor

from vqar_trainer.systems.hub.forest import Forest
from vqar_trainer.systems.hub.visual_tokens import Encoded

# With their language models: those that the tests compare with plain `generate`.
FAMILIES = {
    ("idefics3", "llama"),
    ("smolvlm", "llama"),
    ("llava", "llama"),
    ("llava", "mistral"),
    ("llava", "qwen2"),
    ("qwen2_5_vl", "qwen2_5_vl_text"),
    ("gemma3", "gemma3_text"),
}
# Generation settings that greedy decoding ignores, or that `complete` honours.
KNOWN_SETTINGS = """
    bos_token_id eos_token_id pad_token_id do_sample temperature top_k top_p min_p max_length
    max_new_tokens repetition_penalty use_cache cache_implementation num_beams output_attentions
    output_hidden_states transformers_version _from_model_config
    """.split()


def serves(model: Any) -> bool:
    text = model.config.get_text_config()
    stretches = (text.rope_parameters or {}).get("rope_type") in ("dynamic", "longrope")
    unknown = model.generation_config.to_diff_dict().keys() - set(KNOWN_SETTINGS)
    return (model.config.model_type, text.model_type) in FAMILIES and not (stretches or unknown)


def is_stateless(model: Any) -> bool:
    return not hasattr(model.base_model, "rope_deltas")


def common_length(texts: Sequence[list[int]]) -> int:
    """Of their first tokens, leaving each at least one."""
    most = min(map(len, texts)) - 1
    return next((i for i in range(most) if any(text[i] != texts[0][i] for text in texts)), most)


def without_suffix(inputs: Any, suffix: list[int], image_token: int) -> dict[str, Any] | None:
    """`inputs` are a text's with the picture, and `suffix` ends that text tokenized without it."""
    whole = inputs["input_ids"][0].tolist()
    length = len(whole) - len(suffix)
    if whole[length:] != suffix or image_token not in whole[:length] or image_token in suffix:
        return None
    per_token = inputs["input_ids"].shape
    return {k: v[:, :length] if v.shape == per_token else v for k, v in inputs.items()}


def with_common_words(
    model: Any, picture: Encoded, texts: Sequence[list[int]]
) -> tuple[Encoded, list[list[int]]]:
    """The words that start all of a picture's texts are read once too."""
    if len(texts) < 2 or not (count := common_length(texts)):
        return picture, list(texts)
    tokens, own = torch.tensor(texts[0][:count]), picture.positions
    embeddings = model.get_input_embeddings()(tokens.to(model.device)).to(picture.embeddings)
    positions = (own.max() + 1 + torch.arange(count)).expand(*own.shape[:-1], -1)
    longer = Encoded(
        torch.cat([picture.tokens, tokens]),
        torch.cat([picture.embeddings, embeddings]),
        torch.cat([own, positions], -1),
    )
    return longer, [text[count:] for text in texts]


def complete(
    model: Any, rows: Sequence[tuple[Encoded, list[int]]], limit: int, ends: Container[int]
) -> list[list[int]]:
    """The new tokens of each picture and text. A finished row leaves the batch."""
    forest = Forest(model, [picture for picture, _ in rows], remembers=True)
    unread, found = dict(enumerate(text for _, text in rows)), [list[int]() for _ in rows]
    penalty = model.generation_config.repetition_penalty or 1
    for _ in range(limit):
        tokens = torch.tensor([token for new in unread.values() for token in new])
        embedded = model.get_input_embeddings()(tokens.to(model.device))
        parts = dict(zip(unread, embedded.split(list(map(len, unread.values()))), strict=True))
        logits = model.get_output_embeddings()(forest.extend(parts, dict.fromkeys(unread, 1)))
        if penalty != 1:
            penalise, logits = RepetitionPenaltyLogitsProcessor(float(penalty)), logits.float()
            for place, row in enumerate(unread):
                said = [*rows[row][0].tokens.tolist(), *rows[row][1], *found[row]]
                logits[place] = penalise(torch.tensor([said]).to(model.device), logits[place, None])
        for row, token in zip(unread, logits.argmax(-1).tolist(), strict=True):
            found[row].append(token)
        if not (unread := {row: found[row][-1:] for row in unread if found[row][-1] not in ends}):
            break
    return found
