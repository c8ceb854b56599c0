"""A model behind an OpenAI-compatible address."""

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.core.files import read_json
from vqar_pipeline.core.progress import notify
from vqar_pipeline.language.chat_server import ChatServer, checked_address
from vqar_pipeline.language.prompts import chat_prompt, fill
from vqar_trainer.systems.options import SystemOptions

# Larger pictures go as JPEG, since servers limit a request's size.
MOST_LOSSLESS_PIXELS = 1_500_000


class Server:
    is_remote = True

    def __init__(self, name: str, address: str, options: SystemOptions, title: str = "") -> None:
        self.model, self.name = name, title or name
        self.options, self.at_once = options, options.concurrency
        self.address = checked_address(address)
        self.prompt = options.prompt or chat_prompt(_family(name))
        self.identity: dict[str, Any] | None = {
            "model": name,
            "server": self.address,
            "prompt": self.prompt,
            # By default the server's own limit, which leaves room for reasoning.
            "max_new_tokens": options.max_new_tokens,
        }

    def load(self) -> "Client":
        notify(f"Connecting to {self.address}.")
        return Client(self)


def _family(name: str) -> str:
    """A server on this machine may know the model by its folder, whose name says nothing."""
    config = Path(name) / "config.json"
    return str(read_json(config).get("model_type", name)) if config.is_file() else name


class Client(ChatServer):
    def __init__(self, server: Server) -> None:
        options, self.prompt = server.options, server.prompt
        super().__init__(
            server.model, server.address, server.at_once, options.timeout, options.max_new_tokens
        )

    def reply(self, picture: Image.Image, questions: Sequence[str]) -> Iterator[Reply]:
        """One after the other, with the picture first, so that the server's cache serves them."""
        image = {"type": "image_url", "image_url": {"url": _data_url(picture)}}
        for question in questions:
            yield Reply(*self.ask([image, {"type": "text", "text": fill(self.prompt, question)}]))


def _data_url(picture: Image.Image) -> str:
    lossless = picture.width * picture.height <= MOST_LOSSLESS_PIXELS
    form, options = ("png", {"compress_level": 1}) if lossless else ("jpeg", {"quality": 95})
    picture.info.clear()  # or the file's metadata would go too
    picture.save(file := io.BytesIO(), form, **options)
    return f"data:image/{form};base64,{base64.b64encode(file.getvalue()).decode()}"
