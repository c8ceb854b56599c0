"""The words that a question is put in for a generative model."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from vqar_pipeline.language.choices import lettered

# LLaVA-1.5's, which lmms-eval and VLMEvalKit use for VQA v2 and GQA.
SHORT_ANSWER_PROMPT = "{question}\nAnswer the question using a single word or phrase."
CHOOSE = "Answer with the option's letter from the given choices directly."
# Their makers' own. Given the other, SmolVLM answers "Is the woman blonde?" with "Blonde."
BRIEF_PROMPT, BRIEF_FAMILIES = "{question}\nGive a very brief answer.", ("smolvlm", "idefics")


def chat_prompt(model: str) -> str:
    """For a chat model, by its type or by the name that a server knows it under."""
    is_brief = any(family in model.lower() for family in BRIEF_FAMILIES)
    return BRIEF_PROMPT if is_brief else SHORT_ANSWER_PROMPT


class Instructed(str):
    """A question that ends in an instruction of its own. `bare` is all but that."""

    bare: str


class Framing(NamedTuple):
    """What is put to a model with a question, and is never rephrased."""

    choices: tuple[str, ...] = ()
    context: str | None = None
    instruction: str | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Framing":
        return cls(tuple(row.get("choices") or ()), row.get("context"), row.get("instruction"))

    def around(self, question: str) -> str:
        options = (lettered(self.choices, n) for n, option in enumerate(self.choices) if option)
        bare = "\n".join(filter(None, [self.context, question, *options]))
        if not (instruction := self.instruction or CHOOSE * bool(self.choices)):
            return bare
        text = Instructed(f"{bare}\n{instruction}")
        text.bare = bare
        return text


def fill(prompt: str, question: str, clean: Callable[[str], str] = str) -> str:
    """A model gets one instruction: the question's replaces vqar's, and yields to the user's."""
    if isinstance(question, Instructed):
        if prompt in (SHORT_ANSWER_PROMPT, BRIEF_PROMPT):
            return clean(str(question))
        question = question.bare
    return prompt.replace("{question}", clean(question))  # not `format`: prompts hold other braces
