"""A pivot's two models, and the check that they make sense."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from vqar_pipeline.language.pivots import Pivot
from vqar_pipeline.language.words import stems

if TYPE_CHECKING:
    from vqar_pipeline.language.translator import Translator

PROBES = [
    "What color is the car?",
    "How many people are in the room?",
    "Is the dog on the table?",
    "Where is the woman sitting?",
    "Is it raining? What is the man holding?",
]
# Not after a short word, which may be "Mr." or "St.".
SENTENCE_END = re.compile(r"(?:(?<=[?!])|(?<=[a-z]{3}\.))\s+(?=[A-Z])")


class RoundTrip:
    def __init__(self, pivot: Pivot, load: Callable[[str], "Translator"], beams: int) -> None:
        self.pivot, self.beams = pivot, beams
        self.forward, self.back = load(pivot.forward.model), load(pivot.back.model)

    def __call__(self, texts: Sequence[str]) -> list[list[str]]:
        """Each text's candidates. Sentences travel alone, since models drop a second one."""
        parts = [SENTENCE_END.split(text) for text in texts]
        sentences = list(dict.fromkeys(sentence for each in parts for sentence in each))
        foreign = self.forward.translate(sentences, self.pivot.forward.prompt)
        distinct = list(dict.fromkeys(text for found in foreign for text in found))
        returned = self.back.translate(distinct, self.pivot.back.prompt, self.beams, self.beams)
        english = dict(zip(distinct, returned, strict=True))
        beams = {s: english[f[0]] if f else [] for s, f in zip(sentences, foreign, strict=True)}
        return [[" ".join(b) for b in zip(*map(beams.get, each), strict=False)] for each in parts]

    def fault(self, samples: Sequence[str]) -> str | None:
        """What is wrong with the models, if they fail on both the probes and the user's samples."""
        for texts in (samples, PROBES):
            found = [
                (text, next(iter(back), "")) for text, back in zip(texts, self(texts), strict=True)
            ]
            failed = [pair for pair in found if not _resembles(*pair)]
            if 2 * len(failed) < len(texts):
                return None
        text, back = failed[0]
        return (
            f"{text!r} came back as {back!r}" if back else f"{text!r} got no finished translation"
        )


def _resembles(text: str, back: str) -> bool:
    before, after = stems(text), stems(back)
    shared = len(set(before) & set(after))
    return 2 * shared >= len(set(before)) and len(after) <= 2 * len(before)
