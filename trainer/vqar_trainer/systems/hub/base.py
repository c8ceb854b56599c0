"""What the kinds of transformers model share."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image

from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.core.device import parallel_map
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.language.prompts import fill
from vqar_trainer.systems.options import SystemOptions

SHORT_LIMIT = 32
# Of one picture's questions. Attention between them is masked, but still computed.
QUESTIONS_AT_ONCE = 32
Prompted = tuple[Any, list[str]]  # a picture and its prompts


class Settings(NamedTuple):
    prompt: str
    max_new_tokens: int | None  # None is short, unless the model thinks first
    processor: dict[str, Any] = {}


class Loaded(ABC):
    # Whether a call leaves nothing behind in the model, so that each core can take a picture.
    is_stateless = False
    together = 1  # the pictures that are best given to it in one call

    def __init__(self, model: Any, processor: Any, settings: Settings) -> None:
        self.model, self.processor, self.settings = model, processor, settings
        self.tokenizer, self.limit = processor.tokenizer, settings.max_new_tokens or SHORT_LIMIT
        added = self.tokenizer.added_tokens_decoder.values()
        self.special = {t.content for t in added if t.special} | {
            *self.tokenizer.all_special_tokens
        }
        marks = {*self.special, str(getattr(processor, "image_token", "<image>"))}
        self._marks = re.compile("|".join(map(re.escape, sorted(marks, key=len, reverse=True))))
        self.tokenizing = threading.Lock()  # a call may change the tokenizer's settings

    @classmethod
    def settings_for(
        cls, name: str, config: Any, processor: Any, options: SystemOptions
    ) -> Settings:
        return Settings(options.prompt or "{question}", options.max_new_tokens)

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        spread = self.is_stateless and self.model.device.type == "cpu"
        return parallel_map(work, items) if spread else map(work, items)

    def reply(self, picture: Any, questions: Sequence[str]) -> list[Reply]:
        return self.reply_to_many([(picture, questions)])[0]

    @torch.inference_mode()
    def reply_to_many(self, asked: Sequence[tuple[Any, Sequence[str]]]) -> list[list[Reply]]:
        return self.replies([(each, list(map(self.prompt_for, own))) for each, own in asked])

    def prompt_for(self, question: str) -> str:
        return fill(self.settings.prompt, question, self.without_marks)

    def without_marks(self, text: str) -> str:
        """In a user's text, "<image>" or an end token would steer the model."""
        return self._marks.sub(" ", text).strip()

    @abstractmethod
    def replies(self, prompted: Sequence[Prompted]) -> list[list[Reply]]: ...

    def process(self, picture: Image.Image, text: Any, **options: Any) -> Any:
        try:
            with self.tokenizing:
                inputs = self.processor(
                    images=picture,
                    text=text,
                    return_tensors="pt",
                    **self.settings.processor | options,
                )
        except Exception as error:  # processors and their validators raise many kinds
            raise VqarError(
                f"The model's processor fails on a picture of {picture.width} by {picture.height}: "
                f"{first_line(error)} Check --processor and --prompt."
            ) from error
        return inputs.to(self.model.device, self.model.dtype)


class PictureByPicture(Loaded):
    """A model that shares no work between pictures."""

    def replies(self, prompted: Sequence[Prompted]) -> list[list[Reply]]:
        return [self.replies_about(picture, prompts) for picture, prompts in prompted]

    @abstractmethod
    def replies_about(self, picture: Image.Image, prompts: list[str]) -> list[Reply]: ...


def in_chunks(items: Sequence[Any]) -> list[Sequence[Any]]:
    return [items[i : i + QUESTIONS_AT_ONCE] for i in range(0, len(items), QUESTIONS_AT_ONCE)]


def additive_mask(allowed: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """From (queries, keys), or a batch of those, to the 4D form that every model takes as it is."""
    blocked = torch.zeros_like(allowed, dtype=dtype).masked_fill(~allowed, torch.finfo(dtype).min)
    return blocked.reshape(-1, 1, *allowed.shape[-2:])
