"""The words that a question is put in for a generative model."""

# LLaVA-1.5's, which lmms-eval and VLMEvalKit use for VQA v2 and GQA.
SHORT_ANSWER_PROMPT = "{question}\nAnswer the question using a single word or phrase."


def fill(prompt: str, question: str) -> str:
    """Not `format`, since prompts hold other braces."""
    return prompt.replace("{question}", question)
