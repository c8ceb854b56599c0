"""Any image-text-to-text model, with its own processor and chat template, decoding greedily."""

from functools import cached_property
from typing import Any

from PIL import Image

from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.prompts import chat_prompt
from vqar_pipeline.language.replies import THINK, THOUGHT, is_thinking
from vqar_trainer.systems.hub import shared_prefix
from vqar_trainer.systems.hub.base import Loaded, Settings, in_chunks
from vqar_trainer.systems.hub.visual_tokens import Encoded, TokenStore, encode
from vqar_trainer.systems.options import SystemOptions

THINKING_LIMIT = 4096
PROBES = ("Are cats grey?", "how many")
# For models without a chat template, the prompts in their makers' papers.
PUBLISHED_PROMPTS = {
    "blip-2": "Question: {question} Short answer:",
    "instructblip": "Question: {question} Short answer:",
    "paligemma": "<image>answer en {question}",
}


class Generator(Loaded):
    def __init__(self, model: Any, processor: Any, settings: Settings) -> None:
        super().__init__(model, processor, settings)
        self.shares = bool(processor.chat_template) and shared_prefix.serves(model)
        self.is_stateless = self.shares and shared_prefix.is_stateless(model)
        ends = model.generation_config.eos_token_id
        ends = self.tokenizer.eos_token_id if ends is None else ends
        self.ends: list[int] = ends if isinstance(ends, list) else [ends]
        self.store: TokenStore | None = None
        self._hidden = set(self.tokenizer.convert_tokens_to_ids([*self.special - {THINK, THOUGHT}]))

    @classmethod
    def settings_for(
        cls, name: str, config: Any, processor: Any, options: SystemOptions
    ) -> Settings:
        usual = chat_prompt if processor.chat_template else PUBLISHED_PROMPTS.get
        if not (prompt := options.prompt or usual(config.model_type)):
            raise VqarError(
                f"{name} has no chat template, so it may only caption images. If it does answer "
                'questions, give its whole prompt, as in --prompt "<image>Q: {question} A:".'
            )
        return Settings(prompt, options.max_new_tokens)

    def reply_to_prompts(self, picture: Image.Image | Encoded, prompts: list[str]) -> list[Reply]:
        texts = [self.in_template(prompt) for prompt in prompts]
        has_room = self.settings.max_new_tokens is None
        opened = texts[0].rstrip().endswith(THINK)  # by a template that cannot turn thinking off
        replies = self._generate(
            picture, texts, THINKING_LIMIT if has_room and opened else self.limit
        )
        if opened:
            return [reply._replace(text=f"{THINK}{reply.text}") for reply in replies]
        thinkers = [i for i, r in enumerate(replies) if r.cut_off and is_thinking(r.text or "")]
        if has_room and thinkers:
            again = self._generate(picture, [texts[i] for i in thinkers], THINKING_LIMIT)
            for place, reply in zip(thinkers, again, strict=True):
                replies[place] = reply
        return replies

    def in_template(self, prompt: str, answer: str | None = None) -> str:
        if not self.processor.chat_template:
            return prompt
        content = [{"type": "image"}, {"type": "text", "text": prompt}]
        thinking = (
            {"enable_thinking": False}
            if "enable_thinking" in str(self.processor.chat_template)
            else {}
        )
        chat = [{"role": "user", "content": content}]
        if answer is not None:
            chat.append({"role": "assistant", "content": [{"type": "text", "text": answer}]})
        return self.processor.apply_chat_template(
            chat, add_generation_prompt=answer is None, **thinking
        )

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        with self.tokenizing:
            return self.tokenizer(texts, add_special_tokens=False)["input_ids"]

    @cached_property
    def probes(self) -> list[list[int]]:
        """Two whole prompts, whose questions have neither their first nor last token in common."""
        return self.tokenize([self.in_template(self.prompt_for(text)) for text in PROBES])

    @cached_property
    def picture_ends(self) -> int | None:
        """The place in any prompt's tokens up to which `encode` serves. None where it cannot."""
        if not self.shares or self.model.config.model_type in shared_prefix.NOT_ENCODED:
            return None
        marks = set(self.tokenizer.convert_tokens_to_ids([*self.special]))
        common, image = shared_prefix.common_length(self.probes), self.model.config.image_token_id
        if image not in self.probes[0][:common]:
            return None
        # A special token never merges with what follows it.
        return 1 + max(place for place in range(common) if self.probes[0][place] in marks | {image})

    def encode(self, picture: Image.Image) -> Encoded:
        """Use inside `visual_tokens.encoding`."""
        inputs = self.inputs_for(picture, self.in_template(self.prompt_for(PROBES[0])))
        suffix, image = self.probes[0][self.picture_ends :], self.model.config.image_token_id
        if not (prefix := shared_prefix.without_suffix(inputs, suffix, image)):
            raise VqarError("The model's processor changes the words that follow the picture.")
        return encode(self.model, prefix)

    def stored(self, key: str) -> Encoded | None:
        return self.store[key] if self.store and key in self.store else None

    def _generate(self, picture: Any, texts: list[str], limit: int) -> list[Reply]:
        found = self._together(picture, texts, limit) if self.shares else None
        found = found or [self._alone(picture, text, limit) for text in texts]
        shown = [[token for token in tokens if token not in self._hidden] for tokens in found]
        with self.tokenizing:
            decoded = [self.tokenizer.decode(tokens).strip() for tokens in shown]
        cut_off = [len(tokens) >= limit and tokens[-1] not in self.ends for tokens in found]
        return list(map(Reply, decoded, cut_off))

    def inputs_for(self, picture: Image.Image, text: str) -> Any:
        start = self.tokenizer.bos_token  # which some templates write, and would get twice
        return self.process(
            picture,
            text,
            **{"add_special_tokens": False} if start and text.startswith(start) else {},
        )

    def _alone(self, picture: Image.Image, text: str, limit: int) -> list[int]:
        inputs = self.inputs_for(picture, text)
        found = self.model.generate(**inputs, max_new_tokens=limit, do_sample=False, num_beams=1)
        prompt, tokens = inputs["input_ids"][0].tolist(), found[0].tolist()
        # A model with an encoder does not repeat the prompt.
        return tokens[len(prompt) :] if tokens[: len(prompt)] == prompt else tokens

    def _together(self, picture: Any, texts: list[str], limit: int) -> list[list[int]] | None:
        """None if the template puts the picture after the question."""
        words = self.tokenize(texts)
        if isinstance(given := picture, Encoded):
            shared = self.picture_ends
        else:
            shared, inputs = shared_prefix.common_length(words), self.inputs_for(picture, texts[0])
            image = self.model.config.image_token_id
            if not (given := shared_prefix.without_suffix(inputs, words[0][shared:], image)):
                return None
        prefix, chunks = shared_prefix.Prefix(self.model, given), in_chunks(words)
        suffixes = ([text[shared:] for text in chunk] for chunk in chunks)
        return [tokens for each in suffixes for tokens in prefix.complete(each, limit, self.ends)]
