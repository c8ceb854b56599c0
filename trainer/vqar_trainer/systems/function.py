"""A user's own function of a picture and a question."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from PIL import Image

from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.errors import VqarError


class Function:
    """Its replies are stored only under a `version`, since vqar cannot tell when it changes."""

    at_once, is_remote = 1, False

    def __init__(
        self,
        function: Callable[[Image.Image, str], str],
        name: str | None = None,
        version: str | None = None,
    ) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", type(function).__name__)
        self.identity: dict[str, Any] | None = None
        if version is not None:
            self.identity = {"function": self.name, "version": version}

    def load(self) -> "Function":
        return self

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        return map(work, items)

    def reply(self, picture: Image.Image, questions: Sequence[str]) -> Iterator[Reply]:
        for question in questions:
            text = self.function(picture.copy(), question)  # it may draw on the picture
            if not isinstance(text, str):
                raise VqarError(f"{self.name} must return its answer as text, not {text!r:.60}.")
            yield Reply(text)
