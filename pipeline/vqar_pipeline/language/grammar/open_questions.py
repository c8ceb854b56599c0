"""Other ways to ask what, who, where, why, how or how many."""

import re

from vqar_pipeline.language.changes import Change
from vqar_pipeline.language.grammar.parser import Phrase, Reading
from vqar_pipeline.language.grammar.phrasing import (
    ONLOOKERS,
    PLACING,
    THE_PICTURE,
    Rewordings,
    is_plural,
    last_place,
    passive,
    pronoun_for,
    says,
    topic,
)

ATTRIBUTES = "colou?r|shape|size|brand|breed|gender|pattern"
ATTRIBUTE = re.compile(rf"(?:what|which) ({ATTRIBUTES})(?: (?!of )(.+))?")
MEASURES = {"old": "age", "tall": "height", "heavy": "weight"}
SEEN = "visible|shown|pictured|depicted|seen|present|displayed"
# Only that the things are there, and perhaps where.
BEING_THERE = re.compile(
    rf"(?:(?:are|is) (?:there|here|{SEEN})|(?:do|can) (?:you|we) see|can be seen|are(?= in ))?"
    r" ?((?:in|on|at|near|behind|under|above|around|inside|next to|in front of) .*)?"
)
NOT_COUNTED = re.compile(
    r"\b(years?|months?|days?|hours?|minutes?|seconds?|times|miles?|inches|meters?|degrees|pounds"
    r"|calories|dollars|more|mph|cm|mm)\b"
)
OBJECTS = {"he": "him", "she": "her"}
STRANDED = {"on", "in", "at", "for", "with", "from"}


def reword(reading: Reading) -> Rewordings:
    asked, auxiliary, subject, before, after = reading[:5]
    if asked.tags[0] == "how-many":
        yield from _counting(reading)
    if not subject:
        yield from _about_the_subject(reading) if auxiliary or after else ()
        return
    statement = f"{says(reading)} {after}"
    yield Change.INDIRECT, f"tell me {asked} {statement}."
    if ONLOOKERS & {*subject.words}:
        return
    yield Change.INDIRECT, f"can you tell me {asked} {statement}?"
    yield Change.INDIRECT, f"{asked} would you say {statement}?"
    stays_first = asked.like("what|which|who|how|why|when|how-many|whose .*")
    if reading.is_in_place:
        yield Change.REORDER, f"{asked} {auxiliary} {subject} {before}?"
    elif not stays_first or (asked.like("what") and (before or "of" in subject.tags)):
        yield Change.IN_PLACE, f"{says(reading)} {asked} {after}?"
    if not subject.like("there"):
        yield from _about_an_attribute(reading)
        yield from _about_an_identity(reading)
        yield from _about_an_object(reading)
        yield from _about_a_circumstance(reading)
        yield from topic(reading) if before or not asked.like("what|who|which") else ()
        yield from _moved_preposition(reading)


def _about_the_subject(reading: Reading) -> Rewordings:
    """ "What is on the table?", "Who owns the dog?" """
    asked, auxiliary, after = reading.asked, reading.auxiliary, reading.after
    predicate = f"{auxiliary} {after}"
    yield Change.INDIRECT, f"tell me {asked} {predicate}."
    yield Change.INDIRECT, f"can you tell me {asked} {predicate}?"
    if not auxiliary:
        return
    yield Change.INDIRECT, f"{asked} would you say {predicate}?"
    if asked.like("who|what") and after.like("ING .*"):
        yield Change.CLEFT, f"{asked} is it that {predicate}?"
    if asked.like("who") and after.like("(ING|PREP) .*") and str(auxiliary) == "is":
        yield Change.FRAME, f"who is the one {after}?"
    if after.like("ING DET( ADJ| N)* NS?") and after.words[1] == "the" and asked.like("who|what"):
        thing = after.part(1)
        if turned := passive(reading, after.words[0], thing.tags[-1] == "NS"):
            yield Change.VOICE, f"{asked} {turned[0]} {thing} {turned[1]} by?"
            doer = "whom" if asked.like("who") else asked
            yield Change.IN_PLACE, f"{thing} {' '.join(turned)} by {doer}?"
    if asked.like("who") and after.like("ING DET( ADJ| N)* NS?") and after.words[0] == "wearing":
        yield Change.FRAME, f"who has {after.part(1)} on?"
    if asked.tags[0] not in ("what", "which") or str(auxiliary) not in ("is", "are"):
        return
    owner = (
        pronoun_for(after.part(1)) if re.match(f"({PLACING}|to the \\w+ of) ", str(after)) else None
    )
    if owner and not re.search(
        rf"{THE_PICTURE}|\b(left|right|background|foreground|air|top|bottom|middle|center|front|back|distance)$",
        str(after),
    ):
        having, them = ("have", "them") if owner == "they" else ("has", OBJECTS.get(owner, owner))
        yield Change.IN_PLACE, f"{after.part(1)} {having} {asked} {after.words[0]} {them}?"
    if asked.like("what") and after.like("(PREP|ING) .*") and str(auxiliary) == "is":
        yield Change.REQUEST, f"name the thing that {predicate}."
    if asked.like("(what|which) NS? of .*") and asked.words[1] in ("kind", "type", "sort"):
        verb = "are" if is_plural(asked.part(3)) else "is"
        yield (
            Change.IN_PLACE,
            f"the {asked.part(3)} that {verb} {after} {verb} of {asked.part(0, 2)}?",
        )
    if after.like("PREP .*") and (parts := last_place(after)):
        yield Change.REORDER, f"{parts[1]}, {asked} {auxiliary} there?"
        yield Change.FRAME, f"{asked} can be seen {after}?"
        yield Change.FRAME, f"{asked} do you see {after}?"
    if seen := re.fullmatch(rf"(?:{SEEN})((?: (?:in|on|here)\b.*)?)", str(after)):
        yield Change.VOICE, f"{asked} can you see{seen[1]}?"
    if picture := re.fullmatch(rf"(?:(?:{SEEN}) )?in ({THE_PICTURE})", str(after)):
        yield Change.IN_PLACE, f"{picture[1]} shows {asked}?"
    if asked.like("(what|which)( ADJ| N)* NS?( of( ADJ| N)* NS?)?") and not {"color", "colour"} & {
        *asked.words
    }:
        for verb in ("name", "identify"):
            yield Change.REQUEST, f"{verb} the {asked.part(1)} that {predicate}."


def _counting(reading: Reading) -> Rewordings:
    things, whole = reading.asked.part(1), " ".join(filter(None, map(str, reading[1:5])))
    if not things.like("(?!of ).*NS.*") or NOT_COUNTED.search(str(things)):
        return
    if there := BEING_THERE.fullmatch(whole):
        place = there[1] or ""
        counted = f"{things} {place}"
        yield Change.IN_PLACE, f"there are how many {counted}?"
        if "PREP" not in things.tags:
            yield Change.FRAME, f"how many {things} can you see {place}?"
    elif reading.subject.like("there") or not whole:
        return
    elif reading.subject:
        counted = f"{things} that {says(reading)} {reading.after}"
    elif reading.auxiliary and reading.after.like("(PREP|ING|being) .*"):
        counted = f"{things} {reading.after}"
        if reading.after.like("PREP .*"):
            yield Change.IN_PLACE, f"there are how many {counted}?"
    else:
        counted = f"{things} that {whole}"
    is_described = reading.auxiliary and not (there or reading.subject)
    if is_described and things.like("(ADJ |N )*NS") and not reading.after.like("PREP .*"):
        yield Change.REORDER, f"of the {things}, how many {whole}?"
    yield Change.FRAME, f"what is the number of {counted}?"
    yield Change.FRAME, f"what's the total number of {counted}?"
    if not re.search(r"\b(can|could|would|will|should|might)\b", whole.replace("can you see", "")):
        yield Change.REQUEST, f"count the {counted}."


def _about_an_attribute(reading: Reading) -> Rewordings:
    """ "What color is the bus?", "How old is the boy?" """
    asked, auxiliary, subject, before, after = reading[:5]
    if named := ATTRIBUTE.fullmatch(str(asked)):
        attribute, thing = named.groups()
    else:
        attribute, thing = asked.like("how ADJ") and MEASURES.get(asked.words[1]), None
    if not attribute or subject.like("PRON") or "of" in subject.tags[:3]:
        return
    verb = " ".join(filter(None, map(str, (auxiliary, before, after))))
    if not thing and verb in ("is", "are", "does have", "do have"):
        owner = str(subject)
        if subject.like("(DET|DEM)( ADJ| N)* N") and not owner.endswith("s"):
            yield Change.REORDER, f"what is {owner}'s {attribute}?"
    elif thing and re.match("(is|are) (wearing|holding|riding)", verb) and len(before.words) == 1:
        owner = f"the {thing} {says(reading)} {after}"
    else:
        return
    yield Change.FRAME, f"what is the {attribute} of {owner}?"
    request = "name" if attribute in ("color", "colour", "brand", "breed") else "give"
    yield Change.REQUEST, f"{request} the {attribute} of {owner}."


def _about_an_identity(reading: Reading) -> Rewordings:
    """ "What is the name of the street?", "What sport is this?" """
    asked, auxiliary, subject, before, after = reading[:5]
    if str(auxiliary) not in ("is", "are") or before:
        return
    if asked.like("what") and subject.words[0] == "the" and len(subject.words) > 2:
        if described := re.fullmatch(rf"the ({ATTRIBUTES}) of (.+)", str(subject)):
            verb = "are" if is_plural(subject.part(3, 7)) else "is"
            yield Change.FRAME, f"what {described[1]} {verb} {described[2]}?"
        is_abstract = subject.tags[2] == "of" and subject.words[1] not in (
            "piece",
            "item",
            "pieces",
            "items",
        )
        yield Change.REQUEST, f"{'give' if is_abstract else 'identify'} {subject}."
    if asked.like("(what|which) .*") and subject.like("DEM") and not ATTRIBUTE.match(str(asked)):
        yield Change.FRAME, f"{asked} are we looking at {after}?"
        yield Change.FRAME, f"{asked} {auxiliary} shown {after or 'here'}?"


def _about_an_object(reading: Reading) -> Rewordings:
    """ "What is the man holding?", "What is the wall made of?" """
    asked, auxiliary, subject, before, after = reading[:5]
    if re.fullmatch("made (of|from|out of)", str(before)) and asked.like("(what|which)( N)?"):
        other = "from" if before.words[1] == "of" else "of"
        yield Change.SYNONYM, f"{asked} {auxiliary} {subject} made {other} {after}?"
    if asked.like("what|who") and before.like("(?!have|NAMING).+") and subject.words[0] != "that":
        yield Change.CLEFT, f"{asked} is it that {says(reading)} {after}?"
    turned = passive(reading, str(before), asked.like("(what|which) NS"))
    if turned and not after and asked.tags[0] in ("what", "which"):
        yield Change.VOICE, f"{asked} {' '.join(turned)} by {subject}?"


def _about_a_circumstance(reading: Reading) -> Rewordings:
    asked, auxiliary, subject, before, _ = reading[:5]
    if asked.like("why"):
        yield Change.FRAME, f"how come {says(reading)}?"
        yield Change.FRAME, f"for what reason {auxiliary} {subject} {before}?"
        yield Change.CLEFT, f"why is it that {says(reading)}?"
    elif asked.like("where") and before and str(before) != "located":
        yield Change.CLEFT, f"where is it that {says(reading)}?"
    elif asked.like("where") and str(auxiliary) in ("is", "are"):
        yield Change.FRAME, f"where {auxiliary} {subject} {'situated' if before else 'located'}?"
        if not subject.like("PRON"):
            yield Change.FRAME, f"what is the location of {subject}?"


def _moved_preposition(reading: Reading) -> Rewordings:
    """ "On which side is the bag?" and "Which side is the bag on?" """
    asked, auxiliary, subject, before, after = reading[:5]
    if asked.like("PREP .*") and asked.words[0] in STRANDED and before.like("|ING|ED"):
        yield Change.REORDER, f"{asked.part(1)} {auxiliary} {subject} {before} {asked.words[0]}?"
    elif (
        asked.like("(what|which) .*")
        and before.like("(ED )?PREP")
        and before.words[-1] in ("on", "in")
    ):
        rest = Phrase(before.words[:-1])
        yield Change.REORDER, f"{before.words[-1]} {asked} {auxiliary} {subject} {rest} {after}?"
