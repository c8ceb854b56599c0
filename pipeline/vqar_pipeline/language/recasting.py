"""Recasts a question by rule: another order, frame or synonym, with the same answer.

Round trips mostly change a word, while people also reorder and reframe. The rules know no grammar
beyond word lists, so the results are for training on, not for reading.
"""

import re
from random import Random

from vqar_pipeline.files import read_yaml
from vqar_pipeline.language.meaning import WORD_LISTS

AUXILIARY = "is|are|was|were|do|does|did|has|have|can|could|would|will|should"
OPEN = re.compile(rf"((?:what|which|who|whose|where|when|why|how)\b.*?) ({AUXILIARY}) (.+)")
CLOSED = re.compile(rf"({AUXILIARY}) (.+)")
DETERMINERS = {"the", "a", "an", "any", "his", "her", "their", "both", "all"}
PICTURES = ["picture", "photo", "image", "scene", "shot"]
COUNTING = ["count the", "what is the number of", "what number of", "give the total of"]
EXISTING = ["can you see {}", "does the {picture} show {}", "is {} visible", "is {} present"]
ASKING_OPEN = ["can you tell me", "do you know", "tell me", "would you say", "please say"]
ASKING_CLOSED = [
    "would you say",
    "do you think",
    "is it true that",
    "does it look like",
    "tell me if",
]

SYNONYMS = {
    word: [other for other in words if other != word]
    for key, others in read_yaml(WORD_LISTS)["same"].items()
    if key not in ("howmany", "infront", "he", "she")  # not words, or not interchangeable
    for words in [[key, *others.split(", ")]]
    for word in words
}


def recast(question: str, draw: Random) -> str:
    text = question.casefold().strip(" ?.").replace("what's", "what is")
    text = " ".join(
        draw.choice(SYNONYMS[word]) if word in SYNONYMS and draw.random() < 0.3 else word
        for word in text.split()
    )
    if text.startswith("how many ") and draw.random() < 0.4:
        text = draw.choice(COUNTING) + text.removeprefix("how many")
    elif (exists := re.fullmatch("(?:is|are) there (.+)", text)) and draw.random() < 0.5:
        text = draw.choice(EXISTING).format(exists[1], picture=draw.choice(PICTURES))
    elif parts := OPEN.fullmatch(text):
        text = _recast_open(parts[1], parts[2], parts[3].split(), draw)
    elif parts := CLOSED.fullmatch(text):
        text = _recast_closed(parts[1], parts[2].split(), draw)
    if draw.random() < 0.25 and not any(word in text for word in PICTURES):
        place = draw.choice(["here", f"in this {draw.choice(PICTURES)}"])
        text = draw.choice([f"{place}, {text}", f"{text} {place}"])
    return f"{text}?"


def _recast_open(asked: str, auxiliary: str, rest: list[str], draw: Random) -> str:
    statement = _statement(auxiliary, rest, draw)
    return draw.choice(
        [
            f"{statement} {asked}",
            f"{' '.join(rest)} {auxiliary} {asked}",
            f"{draw.choice(ASKING_OPEN)} {asked} {statement}",
            f"{asked} {auxiliary} {' '.join(rest)}",
        ]
    )


def _recast_closed(auxiliary: str, rest: list[str], draw: Random) -> str:
    statement = _statement(auxiliary, rest, draw)
    seeming = {"is": "does", "are": "do"}.get(auxiliary)
    options = [f"{draw.choice(ASKING_CLOSED)} {statement}", f"{statement}, is that so"]
    if seeming:
        options.append(f"{seeming} {_statement(draw.choice(['seem to be', 'look']), rest, draw)}")
    return draw.choice([*options, f"{auxiliary} {' '.join(rest)}"])


def _statement(auxiliary: str, rest: list[str], draw: Random) -> str:
    """The auxiliary goes after the subject, whose length is a guess."""
    subject = 1 + (rest[0] in DETERMINERS) + (draw.random() < 0.2)
    return " ".join([*rest[:subject], auxiliary, *rest[subject:]])
