"""A chat model behind an OpenAI-compatible address."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import openai

from vqar_pipeline.core.progress import notify
from vqar_pipeline.errors import VqarError, first_line

# The client's, after 429, 5xx and timeouts: about 15 seconds in all, or as the server asks.
RETRIES = 5
TRIES_WHEN_EMPTY = 3
CONNECT_SECONDS = 5


def checked_address(address: str) -> str:
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc or parts.query:  # where a secret would be stored
        raise VqarError(
            "A server's address looks like http://localhost:8000/v1, with no password or "
            "query. Its key comes from OPENAI_API_KEY."
        )
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"


class ChatServer:
    def __init__(
        self, model: str, address: str, at_once: int, timeout: float, limit: int | None = None
    ) -> None:
        self.address, self.at_once, self.timeout = address, at_once, timeout
        self._model, self._key = model, os.environ.get("OPENAI_API_KEY", "").strip()
        self._client = openai.OpenAI(
            base_url=address,
            api_key=self._key or "none",
            max_retries=RETRIES,
            timeout=openai.Timeout(timeout, connect=CONNECT_SECONDS),
        )
        self._settings: dict[str, Any] = {"temperature": 0} | (
            {"max_tokens": limit} if limit else {}
        )
        self._stopping = threading.Event()

    def models(self) -> set[str]:
        """Those that it lists, which not every server does."""
        with self._explained():
            try:
                return {model.id for model in self._client.models.list().data or ()}
            except openai.NotFoundError:
                return set()

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        pool = ThreadPoolExecutor(self.at_once)
        self._stopping.clear()
        try:
            yield from pool.map(work, items)
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)

    def ask(self, content: Any) -> tuple[str, bool]:
        """The reply to one message, and whether it was cut off."""
        if self._stopping.is_set():
            raise VqarError("Another request has failed.")
        with self._explained():
            return self._ask(content)

    def _ask(self, content: Any) -> tuple[str, bool]:
        reply = None
        for _ in range(TRIES_WHEN_EMPTY):
            choices = getattr(self._complete([{"role": "user", "content": content}]), "choices", ())
            if not choices or not choices[0].message:
                continue
            message = choices[0].message
            text = self._without_key(message.content or message.refusal or "")
            reply = text, choices[0].finish_reason == "length"
            if text.strip() or reply[1]:
                break
        if reply is None:
            raise self._failure("sent no answer, several times over")
        return reply

    def _complete(self, messages: Any) -> Any:
        settings = self._settings
        try:
            return self._client.chat.completions.create(
                model=self._model, messages=messages, **settings
            )
        except openai.BadRequestError as error:  # OpenAI's reasoning models refuse both
            if error.param not in settings.keys() & {"temperature", "max_tokens"}:
                raise
            self._settings = {key: value for key, value in settings.items() if key != error.param}
            if error.param == "max_tokens":
                self._settings["max_completion_tokens"] = settings["max_tokens"]
            else:
                notify(f"{self._model} refuses greedy decoding, so chance moves its answers too.")
        return self._complete(messages)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """`from None`, since the server's own words may hold the key."""
        try:
            yield
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            problem = "refuses the key in" if self._key else "needs a key. Put it in"
            raise self._failure(f"{problem} OPENAI_API_KEY ({error.status_code})") from None
        except openai.APITimeoutError:
            seconds = self.timeout
            advice = "If it is up but slow, raise --timeout or lower --concurrency"
            raise self._failure(f"did not answer in {seconds:g} seconds. {advice}") from None
        except openai.APIConnectionError:
            raise self._failure("cannot be reached. Check the address, and start it") from None
        except openai.RateLimitError:
            raise self._failure("goes on answering 429. Lower --concurrency, or wait") from None
        except openai.APIStatusError as error:
            said = self._without_key(first_line(error))[:300]
            raise self._failure(f"would not answer for {self._model}: {said}") from None
        except (openai.OpenAIError, ValueError, AttributeError):
            raise self._failure("does not answer as OpenAI's API does") from None

    def _failure(self, problem: str) -> VqarError:
        return VqarError(f"The server {self.address} {problem}. Any answers so far are stored.")

    def _without_key(self, text: str) -> str:
        # Local servers take placeholders such as "none", which may also be an answer.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
