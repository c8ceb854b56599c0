"""How a pretrained or served model is asked."""

from typing import Any, Literal

from pydantic import Field, field_validator

from vqar_pipeline.core.config import Config


class SystemOptions(Config):
    # None is the prompt that suits the model.
    prompt: str | None = None
    max_new_tokens: int | None = Field(None, ge=1)
    processor: dict[str, Any] = {}
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    trust_remote_code: bool = False
    server: str | None = None
    concurrency: int = Field(8, ge=1, le=1024)
    timeout: float = Field(120, gt=0)
    ask_again: bool = False

    @field_validator("prompt")
    @classmethod
    def _has_the_question(cls, prompt: str | None) -> str | None:
        if prompt is not None and "{question}" not in prompt:
            raise ValueError("it must hold {question}")
        return prompt and prompt.replace("\\n", "\n")  # a shell passes the two characters
