"""What the rules for open and for yes/no questions share."""

import re
from collections.abc import Iterator

from vqar_pipeline.language.changes import Change
from vqar_pipeline.language.grammar.lexicon import inflect
from vqar_pipeline.language.grammar.parser import Phrase, Reading

Rewordings = Iterator[tuple[Change, str]]

ONLOOKERS = {"you", "we", "i", "one"}
THE_PICTURE = r"(?:the|this|that) (?:picture|photo|photograph|image|scene|shot|pic)"
PLACING = "in|on|at|near|behind|under|above|beside|inside|next to|in front of|on top of|beneath"
# Verbs whose passive people use.
ACTING = """
    holding wearing eating riding carrying pulling playing throwing catching using cutting driving
    reading watching pushing cooking preparing chasing feeding covering selling serving drinking
    flying brushing petting leading swinging
    """.split()
PRONOUNS = dict.fromkeys(["man", "boy", "guy", "gentleman"], "he")
PRONOUNS |= dict.fromkeys(["woman", "girl", "lady"], "she")
PERSON = re.compile(
    r"person|individual|child|kid|baby|infant|toddler|adult|patient|athlete|chef|cook|umpire|referee"
    r"|student|driver|bride|groom|teen|couple|family|crowd|audience|team|group|one|\w+(er|or|ist|ian|man)"
)


def says(reading: Reading) -> str:
    """The subject and its verb in a statement's order, up to the place of what is asked for."""
    tense = {"do": "", "does": "VBZ", "did": "VBD"}.get(str(reading.auxiliary))
    if tense is None:
        return f"{reading.subject} {reading.auxiliary} {reading.before}"
    words = list(reading.before.words)
    verb = next(place for place, tag in enumerate(reading.before.tags) if tag != "ADV")
    words[verb] = inflect(words[verb], tense) if tense else words[verb]
    return f"{reading.subject} {' '.join(words)}"


def is_plural(phrase: Phrase) -> bool:
    head = phrase.head
    return "AND" in phrase.tags or (head is not None and phrase.tags[head] == "NS")


def passive(reading: Reading, verb: str, plural: bool = False) -> tuple[str, str] | None:
    """For "is ... holding": "is" and "being held". The doer must be more than a pronoun."""
    if verb not in ACTING or not reading.auxiliary.like("BE") or reading.subject.like("PRON|DEM"):
        return None
    is_past = str(reading.auxiliary) in ("was", "were")
    return [["is", "are"], ["was", "were"]][is_past][plural], f"being {inflect(verb, 'VBN')}"


def pronoun_for(thing: Phrase) -> str | None:
    """For one thing that can be looked at, unlike "the name of the street"."""
    head = thing.head
    if head is None or thing.words[0] not in ("the", "this", "that", "these", "those"):
        return None
    noun = thing.words[head].lower()
    if "AND" in thing.tags or thing.tags[head + 1 : head + 2] == ("of",):
        return None
    if is_plural(thing):
        return "they"
    return PRONOUNS.get(noun, None if PERSON.fullmatch(noun) else "it")


def topic(reading: Reading) -> Rewordings:
    """ "Look at the bus. What color is it?" """
    subject, rest = reading.subject, f"{reading.before} {reading.after}"
    pronoun, plural = pronoun_for(subject), str(reading.auxiliary) in ("are", "were", "do", "have")
    # A second pronoun would be unclear.
    if not pronoun or plural != (pronoun == "they") or re.search(r"\b(it|they|them|there)\b", rest):
        return
    question = f"{reading.asked} {reading.auxiliary} {pronoun} {rest}?".strip()
    yield Change.REORDER, f"look at {subject}. {question[0].upper()}{question[1:]}"
    yield Change.REORDER, f"as for {subject}, {question}"


def last_place(phrase: Phrase) -> tuple[Phrase, Phrase] | None:
    """ "a dog" and "on the bed", where that is the phrase's only preposition."""
    if phrase.tags.count("PREP") == 1:
        cut = phrase.tags.index("PREP")
        first, place = phrase.part(0, cut), phrase.part(cut)
        is_simple = place.like("PREP (DET|DEM)( ADJ| POSSESSIVE| N)* NS?")
        if is_simple and re.match(rf"({PLACING}) (the|this|these|that)\b", str(place)):
            return (first, place) if first.like("|(.* )?NS?") and "REL" not in first.tags else None
    return None
