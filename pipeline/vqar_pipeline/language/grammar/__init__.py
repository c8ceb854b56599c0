"""Rewords an English question by rule, so that its answer stays as it was."""

import re
from random import Random

from vqar_pipeline.language.changes import Change
from vqar_pipeline.language.english import is_english
from vqar_pipeline.language.grammar import closed_questions, open_questions
from vqar_pipeline.language.grammar.lexicon import CLOSED
from vqar_pipeline.language.grammar.parser import Reading, parse
from vqar_pipeline.language.grammar.phrasing import THE_PICTURE, Rewordings, says
from vqar_pipeline.language.grammar.synonyms import with_synonyms
from vqar_pipeline.language.words import QUOTATION, tokens, wording_key

# Stored with what the rules write. Raise it with any change of them or of the word lists.
VERSION = "1"
SYNONYMS_WITH_A_CHANGE = 0.75

NAMES_THE_PICTURE = re.compile(r"\b(picture|photo|photograph|image|scene|shot|pic|scan|film)s?\b")
BEYOND_THE_PICTURE = re.compile(
    r"\b(usually|normally|typically|generally|ever|else|would|should|will|did|where|could|can|you"
    r"|this|these|here|why|was|were|likely)\b"
)
CONTRACTIBLE = re.compile(
    r"^(what|who|where|how)( is|['\u2019]s) (?!(it|this|that)\W*$)", re.IGNORECASE
)


def rewordings(question: str, reading: Reading | None, draw: Random) -> dict[str, Change]:
    """Without a reading, the question stays as it is inside a frame."""
    if not tokens(question) or not is_english(question):
        return {}
    found, seen = dict[str, Change](), {wording_key(question)}
    for kind, text in _rewordings(" ".join(question.split()), reading, draw):
        if (key := wording_key(text)) not in seen:
            seen.add(key)
            found[text] = kind
    return found


def recast(question: str, draw: Random) -> str:
    """One wording, drawn by kind, from the likeliest reading."""
    by_kind = dict[Change, list[str]]()
    for text, kind in rewordings(question, next(iter(parse(question)), None), draw).items():
        by_kind.setdefault(kind, []).append(text)
    return draw.choice(draw.choice([*by_kind.values()])) if by_kind else question


def as_reported(reading: Reading) -> str:
    """The reading in a statement's order. Where the subject was misjudged, it reads badly."""
    said = says(reading) if reading.subject else reading.auxiliary
    return _sentence(f"I asked {reading.asked or 'if'} {said} {reading.after}.")


def _rewordings(question: str, reading: Reading | None, draw: Random) -> Rewordings:
    kinds, framed = set[Change](), question
    if reading:
        # People change words and structure at once. The structure names the kind.
        varied = with_synonyms(reading, draw, SYNONYMS_WITH_A_CHANGE)
        rules = open_questions if reading.asked else closed_questions
        for kind, text in rules.reword(varied):
            if text.endswith("?") or not reading.choices:
                kinds.add(kind)
                yield kind, _sentence(text[:-1] + reading.choices + text[-1])
        if (swapped := with_synonyms(reading, draw)) != reading and not reading.is_in_place:
            yield Change.SYNONYM, _as_asked(swapped)
        if varied != reading and not reading.is_in_place:
            framed = _as_asked(varied)
    if found := CONTRACTIBLE.match(question):
        other = "'s" if found[2] == " is" else " is"
        yield Change.CONTRACTION, _sentence(f"{found[1]}{other}{question[found.end(2) :]}")
    yield from _settings(framed)
    if Change.INDIRECT not in kinds:
        for opening in ("Tell me, ", "I'd like to know: ", "Please answer this: "):
            yield Change.INDIRECT, opening + _continued(question)


def _settings(question: str) -> Rewordings:
    own, rest = QUOTATION.sub("", question).lower(), _continued(question)
    if last := re.fullmatch(rf"([^,]+) (in {THE_PICTURE})\W*", rest):
        # Not "Is a dog in the picture?", where that phrase is the whole predicate.
        best = next(iter(parse(question)), Reading())
        if best.auxiliary and last[2] not in (
            str(best.before),
            str(best.after) * (not best.subject),
        ):
            yield Change.REORDER, _sentence(f"{last[2]}, {last[1]}?")
    if not NAMES_THE_PICTURE.search(own):
        yield Change.SETTING, f"Looking at the image, {rest}"
        safe = "Based on the picture" if BEYOND_THE_PICTURE.search(own) else "In this picture"
        yield Change.SETTING, f"{safe}, {rest}"


def _as_asked(reading: Reading) -> str:
    return _sentence(f"{' '.join(map(str, reading[:5]))}{reading.choices}?")


def _continued(question: str) -> str:
    """A first word that may be a name keeps its capital."""
    first = tokens(question)[0]
    if question.isupper():
        return question.lower()
    is_common = first in CLOSED or first in ("isn", "aren", "doesn", "name", "describe")
    return question[0].lower() + question[1:] if is_common and len(first) > 1 else question


def _sentence(text: str) -> str:
    text = re.sub(r" (?=[,?.]( |$))", "", " ".join(text.split()))
    return text[0].upper() + text[1:]
