"""Greedy decoding of a picture's questions together, after one pass over the picture.

The questions follow the shared prefix in one sequence, with no padding. A mask lets each token see
the prefix and its own question, and positions count as if that question stood alone.
"""

from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, RepetitionPenaltyLogitsProcessor

from vqar_trainer.systems.hub.base import additive_mask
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
# Gemma's picture tokens see each other both ways, which its language model does not know alone.
NOT_ENCODED = {"gemma3"}
# Generation settings that greedy decoding ignores, or that `Prefix` honours.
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


def tree_mask(model: Any, visible: Tensor, behind: Tensor) -> Any:
    """`visible` are the keys of a query's own row and prefix, and `behind` how far back each is."""
    text, allowed = model.config.get_text_config(), visible & (behind >= 0)
    mask = additive_mask(allowed, model.dtype)
    if not (window := getattr(text, "sliding_window", None)):
        return mask
    near = additive_mask(allowed & (behind < window), model.dtype)
    is_mixed = getattr(text, "layer_types", None)
    return {"full_attention": mask, "sliding_attention": near} if is_mixed else near


class Prefix:
    def __init__(self, model: Any, given: dict[str, Any] | Encoded) -> None:
        self.model = model
        self.cache = DynamicCache()  # without the config, so that no layer drops old keys
        if isinstance(given, Encoded):
            self.tokens, (_, embeddings, positions) = given.tokens.tolist(), given
            model.get_decoder()(
                inputs_embeds=embeddings[None].to(model.device),
                position_ids=positions[..., None, :].to(model.device),
                cache=self.cache,
                use_cache=True,
            )
            # Qwen-VL gives a picture fewer positions than it has tokens.
            self.offset = int(positions.max()) + 1 - len(self.tokens)
        else:
            self.tokens = given["input_ids"][0].tolist()
            model(**given, cache=self.cache, use_cache=True, logits_to_keep=1)
            self.offset = 0 if is_stateless(model) else int(model.base_model.rope_deltas)

    def complete(
        self, suffixes: Sequence[list[int]], limit: int, ends: Container[int]
    ) -> list[list[int]]:
        """Each suffix's new tokens. A finished one leaves the batch."""
        rows = [self.tokens + suffix for suffix in suffixes]
        unread = dict(enumerate(suffixes))
        # For each key: its row, or -1 in the prefix, and its place in that row.
        owners, places = [-1] * len(self.tokens), list(range(len(self.tokens)))
        for _ in range(limit):
            last, tokens = [], list[int]()
            for row, new in unread.items():
                tokens += new
                owners += [row] * len(new)
                places += range(len(rows[row]) - len(new), len(rows[row]))
                last.append(len(tokens) - 1)
            logits = self._logits(*map(self._tensor, (tokens, owners, places, last)))
            for row, token in zip(
                unread, self._choose(logits, [rows[r] for r in unread]), strict=True
            ):
                rows[row].append(token)
            if not (unread := {row: rows[row][-1:] for row in unread if rows[row][-1] not in ends}):
                break
        self.cache.crop(len(self.tokens) - len(owners))
        return [row[len(self.tokens) + len(s) :] for row, s in zip(rows, suffixes, strict=True)]

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.model.device)

    def _logits(self, tokens: Tensor, owners: Tensor, places: Tensor, last: Tensor) -> Tensor:
        behind = places[-len(tokens) :, None] - places  # (queries, keys)
        visible = (owners[-len(tokens) :, None] == owners) | (owners < 0)
        return self.model(
            input_ids=tokens[None],
            position_ids=places[None, -len(tokens) :] + self.offset,
            attention_mask=tree_mask(self.model, visible, behind),
            cache=self.cache,
            use_cache=True,
            logits_to_keep=last,
        ).logits[0]

    def _choose(self, logits: Tensor, rows: list[list[int]]) -> list[int]:
        if (penalty := self.model.generation_config.repetition_penalty) not in (None, 1):
            penalise = RepetitionPenaltyLogitsProcessor(float(penalty))
            pairs = zip(rows, logits.float(), strict=True)
            logits = torch.cat([penalise(self._tensor([row]), each[None]) for row, each in pairs])
        return logits.argmax(-1).tolist()
