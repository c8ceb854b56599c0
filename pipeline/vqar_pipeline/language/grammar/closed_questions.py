"""Other ways to ask a question of yes or no, or one that offers a choice."""

import re

from vqar_pipeline.language.changes import Change
from vqar_pipeline.language.grammar.parser import Phrase, Reading
from vqar_pipeline.language.grammar.phrasing import (
    ONLOOKERS,
    THE_PICTURE,
    Rewordings,
    is_plural,
    last_place,
    passive,
    says,
    topic,
)

# They make sense in a question, and not in a statement.
ASKING_ONLY = re.compile(r"\b(any\w*|ever|yet|either|or)\b")
# "Seem" would trade a fact for its looks.
FACTUAL = re.compile(r"\b(real|really|actually|fake|true|possible|likely|probably|able|visible)\b")
UNSEEN = re.compile(
    r"\b(enough|chance|way|reason|danger|risk|need|room|time|going|likely|more|fewer|less|too|much"
    r"|many|sound|noise|wind|breeze|visible|shown|seen|present|pictured)\b"
)
OWNED = ("his", "her", "their", "its")
# Adjectives that mean the same before a noun and after it, unlike "hot" in "hot dog".
PLAIN = "modern clean healthy busy safe expensive messy crowded tidy typical normal old new".split()


def reword(reading: Reading) -> Rewordings:
    auxiliary, subject, predicate = reading.auxiliary, reading.subject, reading.before
    # With a negation of its own, a "yes" to another frame may mean the opposite.
    if re.search(r"(?<!that is )(?<!that are )\b(not|no|never|none)\b", f"{subject} {predicate}"):
        return
    if subject.like("there") and str(auxiliary) in ("is", "are"):
        yield from _existence(predicate, str(auxiliary))
    if ONLOOKERS & {*subject.words[:1]} and len(subject.words) == 1:
        yield from _seeing(predicate) if str(auxiliary) in ("do", "can") else ()
        return
    statement = says(reading)
    yield Change.INDIRECT, f"tell me whether {statement}."
    if not auxiliary.like("MODAL"):
        yield Change.INDIRECT, f"would you say {statement}?"
    yield Change.INDIRECT, f"do you think {statement}?"
    if not (ASKING_ONLY.search(statement) or reading.choices):
        yield Change.FRAME, f"is it true that {statement}?"
        yield Change.IN_PLACE, f"{statement}, yes or no?"
    if not subject.like("there"):
        yield from topic(reading)
        yield from _description(reading) if str(auxiliary) in ("is", "are") else ()
        if str(auxiliary) in ("does", "do") and predicate.like("have (DET|NS?|ADJ|NUM).*"):
            having = "has" if str(auxiliary) == "does" else "have"
            yield Change.FRAME, f"{having} {subject} got {predicate.part(1)}?"
    may_be_compound = subject.like("DEM .+") and predicate.like(
        "NS? .*"
    )  # "this ice | cream or cake"
    if not may_be_compound and (swapped := _swapped_choices(predicate)):
        yield Change.REORDER, f"{auxiliary} {subject} {swapped}?"
        if " and " in swapped and predicate.like("(V )?ADJ AND ADJ"):
            yield Change.FRAME, f"{auxiliary} {subject} {swapped.replace(' and ', ' as well as ')}?"


def _seeing(predicate: Phrase) -> Rewordings:
    """ "Do you see a dog?" is "Is there a dog?" """
    thing = predicate.part(1)
    if predicate.like("V (DET|NS?|ADJ).*") and predicate.words[0] == "see":
        if thing.words[0] in ("the", *OWNED):
            return
        is_one = thing.words[0] in ("a", "an", "either") or not is_plural(thing.part(0, 4))
        auxiliary = "is" if is_one else "are"
        yield Change.FRAME, f"{auxiliary} there {thing}?"
        yield from _existence(thing, auxiliary)


def _existence(thing: Phrase, auxiliary: str) -> Rewordings:
    if UNSEEN.search(str(thing)) or re.search(r"\b(there|here)$", str(thing)):
        return
    yield Change.FRAME, f"can you see {thing}?"
    shown = re.fullmatch(rf"(.+?)(?: in ({THE_PICTURE}))?", str(thing))
    if shown and not re.search(rf"{THE_PICTURE}|\bthis\b", shown[1]):
        yield Change.FRAME, f"does {shown[2] or 'the picture'} show {shown[1]}?"
    first, place = last_place(thing) or (thing, Phrase())
    if first.like("(DET )?(ADJ |N )*NS?"):
        yield Change.VOICE, f"can {first} be seen {place}?"
    if thing.words[0] == "any":
        yield Change.CONTRACTION, f"{thing}?"
    if first and place:
        yield Change.REORDER, f"{place}, {auxiliary} there {first}?"


def _description(reading: Reading) -> Rewordings:
    auxiliary, subject, predicate = str(reading.auxiliary), reading.subject, reading.before
    if not FACTUAL.search(str(predicate)) and not predicate.like("PREP .*|ADV .*"):
        helper = "does" if auxiliary == "is" else "do"
        for verb in ("seem", "appear"):
            yield Change.FRAME, f"{helper} {subject} {verb} to be {predicate}?"
    is_a_noun = predicate.like("DET( ADJ| N)* N") and predicate.words[0] in ("a", "an")
    if subject.like("DEM") and is_a_noun:
        yield Change.INDIRECT, f"would you call {subject} {predicate}?"
        yield Change.CLEFT, f"is what's shown here {predicate}?"
        if len(predicate.words) == 3 and predicate.words[1] in PLAIN:
            yield Change.REORDER, f"is {subject} {predicate.words[2]} {predicate.words[1]}?"
    thing = predicate.part(1)
    if predicate.like("ING (DET )?(ADJ |N )*NS?") and thing.words[0] not in OWNED:
        is_specific = subject.words[0] in (
            "the",
            "this",
            "that",
            "these",
            "those",
            "he",
            "she",
            "they",
        )
        if is_specific and (turned := passive(reading, predicate.words[0], is_plural(thing))):
            yield Change.VOICE, f"{turned[0]} {thing} {turned[1]} by {subject}?"
            if thing.words[0] in ("a", "an"):
                yield (
                    Change.CLEFT,
                    f"is it {thing} that {subject} {auxiliary} {predicate.words[0]}?",
                )


def _swapped_choices(predicate: Phrase) -> str | None:
    """Only where the two sides are alike, so that each is whole: not "ice cream or cake"."""
    verb = predicate.part(0, 1) if predicate.like("V .*") else Phrase()
    rest = predicate.part(len(verb.words))
    if not rest.like(
        r"(ADJ|ED|ING|PLACE|N|NS) AND (ADJ|ED|ING|PLACE|N|NS)|(DET N|PREP DET N) AND \3"
    ):
        return None
    cut = rest.tags.index("AND")
    if rest.words[cut] == "but" or rest.words[-1] in ("less", "more", "so", "something"):
        return None
    return f"{verb} {rest.part(cut + 1)} {rest.words[cut]} {rest.part(0, cut)}"
