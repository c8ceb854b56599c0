"""Whether a question is in English, which the rules and the built-in pivots assume."""

import re
from collections.abc import Sequence
from functools import lru_cache

from py3langid import rank  # type: ignore[import-untyped]

from vqar_pipeline.language.words import QUOTATION

# Not "is", "was", "do", "of", "or" and the like, which are as common in other languages.
MARKERS = re.compile(
    r"\b(what|which|who|whose|where|when|why|how|the|this|that|these|those|there|it|they|their"
    r"|she|his|does|did|were|many|any|with|you|could|would|should|from)\b(?![-'\u2019](?!s\b))"
)
# In log-likelihood. A terse question in medical Latin leans a little to Italian or French.
MARGIN = 15


@lru_cache(maxsize=65_536)
def is_english(text: str, margin: float = MARGIN) -> bool:
    """In doubt, it is. What a question quotes may be in any language."""
    text = QUOTATION.sub(" ", text).lower()
    if MARKERS.search(text):
        return True
    # Its model takes a second to load, on first use. Few English questions get this far.
    scores = dict(rank(text))
    return max(scores.values()) - scores["en"] <= margin


def not_english(texts: Sequence[str]) -> list[str]:
    """Where most of them are in another language, those in doubt are too."""
    found = [text for text in texts if not is_english(text)]
    if 2 * len(found) > len(texts):
        return [text for text in texts if not is_english(text, margin=0)]
    return found
