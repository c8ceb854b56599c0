"""Any image-text-to-text model, with its own processor and chat template, decoding greedily."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from PIL import Image

from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.prompts import chat_prompt
from vqar_pipeline.language.replies import THINK, THOUGHT, is_thinking
from vqar_trainer.systems.hub import shared_prefix
from vqar_trainer.systems.hub.base import Loaded, Prompted, Settings
from vqar_trainer.systems.hub.visual_tokens import Encoded, TokenStore, encode, prepare_to_encode
from vqar_trainer.systems.options import SystemOptions

THINKING_LIMIT = 4096
# A step of decoding reads all the weights, however few rows it serves.
PICTURES_AT_ONCE, TOKENS_AT_ONCE = {"cpu": 8}, 4096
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
        if self.shares:
            self.together = PICTURES_AT_ONCE.get(model.device.type, 32)
            prepare_to_encode(model)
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

    def replies(self, prompted: Sequence[Prompted]) -> list[list[Reply]]:
        asked = [(self._seen(each), list(map(self.in_template, own))) for each, own in prompted]
        has_room = self.settings.max_new_tokens is None
        # By a template that cannot turn thinking off.
        if asked[0][1][0].rstrip().endswith(THINK):
            found = self._generate(asked, THINKING_LIMIT if has_room else self.limit)
            return [[each._replace(text=f"{THINK}{each.text}") for each in own] for own in found]
        found = self._generate(asked, self.limit)
        for (picture, texts), own in zip(asked, found, strict=True):
            thinkers = [n for n, r in enumerate(own) if r.cut_off and is_thinking(r.text or "")]
            if has_room and thinkers:
                (again,) = self._generate([(picture, [texts[n] for n in thinkers])], THINKING_LIMIT)
                for place, reply in zip(thinkers, again, strict=True):
                    own[place] = reply
        return found

    def _seen(self, picture: Image.Image | Encoded) -> Image.Image | Encoded:
        return (
            self.encode(picture)
            if self.picture_ends and isinstance(picture, Image.Image)
            else picture
        )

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
        if not self.shares:
            return None
        marks = set(self.tokenizer.convert_tokens_to_ids([*self.special]))
        common = shared_prefix.common_length(self.probes)
        image = self.tokenizer.convert_tokens_to_ids(str(self.processor.image_token))
        if image not in self.probes[0][:common]:
            return None
        # A special token never merges with what follows it.
        return 1 + max(place for place in range(common) if self.probes[0][place] in marks | {image})

    def encode(self, picture: Image.Image) -> Encoded:
        inputs = self.inputs_for(picture, self.in_template(self.prompt_for(PROBES[0])))
        suffix, image = self.probes[0][self.picture_ends :], self.model.config.image_token_id
        if not (prefix := shared_prefix.without_suffix(inputs, suffix, image)):
            raise VqarError("The model's processor changes the words that follow the picture.")
        return encode(self.model, prefix)

    def stored(self, key: str) -> Encoded | None:
        return self.store[key] if self.store and key in self.store else None

    def _generate(self, asked: Sequence[Prompted], limit: int) -> list[list[Reply]]:
        if self.picture_ends:
            found = self._together(asked, limit)
        else:
            found = [self._alone(each, text, limit) for each, texts in asked for text in texts]
        shown = [[token for token in tokens if token not in self._hidden] for tokens in found]
        with self.tokenizing:
            decoded = [self.tokenizer.decode(tokens).strip() for tokens in shown]
        cut_off = [len(tokens) >= limit and tokens[-1] not in self.ends for tokens in found]
        replies = map(Reply, decoded, cut_off)
        return [[next(replies) for _ in texts] for _, texts in asked]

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

    def _together(self, asked: Sequence[Prompted], limit: int) -> list[list[int]]:
        batches, size = [list[Any]()], 0
        for picture, texts in asked:
            words = [tokens[self.picture_ends :] for tokens in self.tokenize(texts)]
            picture, words = shared_prefix.with_common_words(self.model, picture, words)
            for place, own in enumerate(words):
                # A picture that fills a batch alone still serves many questions.
                is_full = size > TOKENS_AT_ONCE + len(picture.tokens) * (place > 0)
                if is_full:
                    batches.append([])
                    size = 0
                size += len(own) + len(picture.tokens) * (is_full or place == 0)
                batches[-1].append((picture, own))
        found = (shared_prefix.complete(self.model, rows, limit, self.ends) for rows in batches)
        return [tokens for batch in found for tokens in batch]
