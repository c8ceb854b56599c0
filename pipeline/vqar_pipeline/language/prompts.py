"""The words that a question is put in for a generative model."""

# LLaVA-1.5's, which lmms-eval and VLMEvalKit use for VQA v2 and GQA.
SHORT_ANSWER_PROMPT = "{question}\nAnswer the question using a single word or phrase."
# Their makers' own. Given the other, SmolVLM answers "Is the woman blonde?" with "Blonde."
BRIEF_PROMPT, BRIEF_FAMILIES = "{question}\nGive a very brief answer.", ("smolvlm", "idefics")


def chat_prompt(model: str) -> str:
    """For a chat model, by its type or by the name that a server knows it under."""
    is_brief = any(family in model.lower() for family in BRIEF_FAMILIES)
    return BRIEF_PROMPT if is_brief else SHORT_ANSWER_PROMPT


def fill(prompt: str, question: str) -> str:
    """Not `format`, since prompts hold other braces."""
    return prompt.replace("{question}", question)
