"""Any image-text-to-text model, with its own processor and chat template, decoding greedily."""

from typing import Any

from PIL import Image

from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.prompts import chat_prompt
from vqar_pipeline.language.replies import THINK, THOUGHT, is_thinking
from vqar_trainer.systems.hub import shared_prefix
from vqar_trainer.systems.hub.base import Loaded, Settings, in_chunks
from vqar_trainer.systems.options import SystemOptions

THINKING_LIMIT = 4096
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
        self._ends = set(ends if isinstance(ends, list) else [ends])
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

    def reply_to_prompts(self, picture: Image.Image, prompts: list[str]) -> list[Reply]:
        texts = [self._in_template(prompt) for prompt in prompts]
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

    def _in_template(self, prompt: str) -> str:
        if not self.processor.chat_template:
            return prompt
        content = [{"type": "image"}, {"type": "text", "text": prompt}]
        thinking = (
            {"enable_thinking": False}
            if "enable_thinking" in str(self.processor.chat_template)
            else {}
        )
        return self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, **thinking
        )

    def _generate(self, picture: Image.Image, texts: list[str], limit: int) -> list[Reply]:
        found = self._together(picture, texts, limit) if self.shares else None
        found = found or [self._alone(picture, text, limit) for text in texts]
        shown = [[token for token in tokens if token not in self._hidden] for tokens in found]
        with self.tokenizing:
            decoded = [self.tokenizer.decode(tokens).strip() for tokens in shown]
        cut_off = [len(tokens) >= limit and tokens[-1] not in self._ends for tokens in found]
        return list(map(Reply, decoded, cut_off))

    def _inputs(self, picture: Image.Image, text: str) -> Any:
        start = self.tokenizer.bos_token  # which some templates write, and would get twice
        return self.process(
            picture,
            text,
            **{"add_special_tokens": False} if start and text.startswith(start) else {},
        )

    def _alone(self, picture: Image.Image, text: str, limit: int) -> list[int]:
        inputs = self._inputs(picture, text)
        found = self.model.generate(**inputs, max_new_tokens=limit, do_sample=False, num_beams=1)
        prompt, tokens = inputs["input_ids"][0].tolist(), found[0].tolist()
        # A model with an encoder does not repeat the prompt.
        return tokens[len(prompt) :] if tokens[: len(prompt)] == prompt else tokens

    def _together(
        self, picture: Image.Image, texts: list[str], limit: int
    ) -> list[list[int]] | None:
        """None if the template puts the picture after the question."""
        inputs = self._inputs(picture, texts[0])
        with self.tokenizing:
            words = self.tokenizer(texts, add_special_tokens=False)["input_ids"]
        if not (parts := shared_prefix.divide(inputs, words, self.model.config.image_token_id)):
            return None
        prefix = shared_prefix.Prefix(self.model, parts[0])
        return [
            t for chunk in in_chunks(parts[1]) for t in prefix.complete(chunk, limit, self._ends)
        ]
