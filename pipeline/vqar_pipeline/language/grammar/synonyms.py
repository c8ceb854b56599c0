"""Swaps words for synonyms, where their place in the sentence shows their sense."""

import re
from pathlib import Path
from random import Random

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.grammar.parser import Phrase, Reading

SYNONYMS = {
    group: {word: others.split(", ") for word, others in entries.items()}
    for group, entries in read_yaml(Path(__file__).with_name("synonyms.yaml")).items()
}
# The words themselves are asked about, or are offered as answers.
VERBATIM = re.compile(r"\b(or|vs|versus|says?|reads?|words?|letters?|spell\w*|written|text)\b|/")
NOT_A_PLACE = {"age", "weather", "influence", "limit", "size", "knee", "average"}
PARTS = ("asked", "auxiliary", "subject", "before", "after")


def with_synonyms(reading: Reading, draw: Random, share: float = 1) -> Reading:
    """Not where the question has the synonym too, since it then tells the two apart."""
    words = [word for name in PARTS for word in getattr(reading, name).words]
    text = " ".join(words).lower()
    offers_answers = reading.choices or VERBATIM.search(text)
    chosen, swapped = dict[str, str](), dict[str, Phrase]()
    for name in PARTS:
        phrase = getattr(reading, name)
        new = list(phrase.words)
        for place, word in enumerate(phrase.words):
            others = _synonyms(phrase, place)
            is_safe = not offers_answers or " or " in word or word in ("photo", "picture", "image")
            if others and is_safe and not {*others} & {*words} and draw.random() < share:
                new[place] = chosen.setdefault(word, draw.choice(others))
                if place and new[place - 1] in ("a", "an"):
                    new[place - 1] = "an" if new[place][0] in "aeiou" else "a"
        swapped[name] = phrase._replace(words=tuple(new))
    return reading.with_parts(swapped)


def _synonyms(phrase: Phrase, place: int) -> list[str] | None:
    word, tag = phrase.words[place], phrase.tags[place]
    earlier, later = phrase.part(0, place), phrase.part(place + 1)
    if tag in ("what", "which"):
        is_free = later.words[:1] in [(w,) for w in ("color", "kind", "type", "sport", "animal")]
        return [{"what": "which", "which": "what"}[tag]] if is_free else None
    if word == "look" and not later.like("ADJ( AND ADJ)?"):  # "look at", "look up"
        return None
    if word == "large" and later.words[:1] in [("bowel",), ("intestine",), ("cell",)]:
        return None
    if word in ("piece", "pieces", "item", "items") and later.like("of .*"):
        return SYNONYMS["kinds"][word] if later.words[1] in ("furniture", "clothing") else None
    if tag in ("N", "NS"):
        if later.like("of .*"):
            return SYNONYMS["kinds"].get(word)
        in_compound = earlier.like(".*(N|NS|ING)") or later.like("((ADJ|ING|ED) )?NS?( .*)?")
        return None if in_compound else SYNONYMS["nouns"].get(word)
    if tag == "POSSESSIVE" and not earlier.like(".*(N|NS|ING)"):
        return [f"{other}'s" for other in SYNONYMS["nouns"].get(word.removesuffix("'s"), [])]
    if tag == "PREP" and (not later.like("(DET|DEM) .*") or NOT_A_PLACE & {*later.words[:3]}):
        return None
    return SYNONYMS.get(tag, {}).get(word)
