"""BLIP's question-answering class, with one pass of the vision tower for a picture."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vqar_pipeline.artifacts.answers import Reply
from vqar_trainer.systems.hub.base import PictureByPicture, Settings, additive_mask, in_chunks


class Blip(PictureByPicture):
    is_stateless = True

    def __init__(self, model: Any, processor: Any, settings: Settings) -> None:
        super().__init__(model, processor, settings)
        for layer in model.text_decoder.bert.encoder.layer:
            layer.crossattention.self.register_forward_pre_hook(_mask_padding, with_kwargs=True)

    def replies_about(self, picture: Image.Image, prompts: list[str]) -> list[Reply]:
        patches = self.model.vision_model(self.process(picture, None)["pixel_values"])[0]
        longest = self.model.config.text_config.max_position_embeddings
        with self.tokenizing:
            questions = self.tokenizer(prompts, truncation=True, max_length=longest)["input_ids"]
        return [
            r for chunk in in_chunks(questions) for r in self._decode(self._encode(patches, chunk))
        ]

    def _encode(self, patches: Tensor, questions: Sequence[list[int]]) -> list[Tensor]:
        """In one sequence, so that each layer projects the patches to keys and values once."""
        lengths, device = [len(tokens) for tokens in questions], patches.device
        owners = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths)).to(device)
        encoded = self.model.text_encoder(
            input_ids=torch.tensor([[t for tokens in questions for t in tokens]], device=device),
            position_ids=torch.cat([torch.arange(n) for n in lengths])[None].to(device),
            attention_mask=additive_mask(owners[:, None] == owners, patches.dtype),
            encoder_hidden_states=patches,
        )
        return list(encoded.last_hidden_state[0].split(lengths))

    def _decode(self, questions: list[Tensor]) -> list[Reply]:
        config, device = self.model.config.text_config, questions[0].device
        found = self.model.text_decoder.generate(
            input_ids=torch.full((len(questions), 1), config.bos_token_id, device=device),
            encoder_hidden_states=pad_sequence(questions, batch_first=True),
            eos_token_id=config.sep_token_id,
            pad_token_id=config.pad_token_id,
            max_new_tokens=self.limit,
            do_sample=False,
        )[:, 1:].tolist()
        with self.tokenizing:
            texts = self.tokenizer.batch_decode(found, skip_special_tokens=True)
        ended = [config.sep_token_id in tokens for tokens in found]
        return [Reply(text.strip(), not end) for text, end in zip(texts, ended, strict=True)]


def _mask_padding(_: Any, args: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """transformers drops any mask that it is given for cross-attention. Padding is all zeros."""
    questions = options["encoder_hidden_states"]
    mask = additive_mask(questions.any(-1), questions.dtype)[0, 0, :, None, None]
    return args, options | {"encoder_attention_mask": mask}
