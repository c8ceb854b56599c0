"""The kinds of change that a rephrasing makes."""

import re
from difflib import SequenceMatcher
from enum import StrEnum

from vqar_pipeline.language.words import stem, tokens


class Change(StrEnum):
    SYNONYM = "synonym"
    CONTRACTION = "contraction"
    REORDER = "reorder"
    IN_PLACE = "in place"
    CLEFT = "cleft"
    VOICE = "voice"
    INDIRECT = "indirect"
    REQUEST = "request"
    FRAME = "frame"
    SETTING = "setting"


MEANINGS = {
    Change.SYNONYM: "changes a word or two",
    Change.CONTRACTION: "shortens a word, or spells it out",
    Change.REORDER: "moves a phrase",
    Change.IN_PLACE: "asks in the order of a statement",
    Change.CLEFT: 'singles a part out with "it is"',
    Change.VOICE: "turns active to passive, or back",
    Change.INDIRECT: 'asks through "would you say" or "tell me"',
    Change.REQUEST: "gives an instruction",
    Change.FRAME: "builds the question another way",
    Change.SETTING: "points to the picture",
}
ASKING = {"what", "which", "who", "whom", "whose", "where", "when", "why", "how"}
SHORT_FORMS = {"s": "is", "re": "are", "t": "not", "isn": "is", "aren": "are", "doesn": "does"}
# A rephrasing is of the first kind whose sign it has and its question lacks.
SIGNS = {
    Change.INDIRECT: r"\b(tell me|(would|could|can) you say|do you (think|know)|is it true)\b",
    Change.REQUEST: r"^(please )?(name|count|identify|give|state|describe|say|list|specify)\b",
    Change.CLEFT: r"\b(is it|it is)\b.*\b(that|who)\b|\bwhat is (shown|pictured)\b.",
    Change.VOICE: r"\b(being|been|getting) \w+\b|\w(ed|en|rn|ld|wn) by\b",
}
LONGEST = 100  # words, beyond which a comparison would be slow
PICTURE = re.compile(r"\b(picture|photo|photograph|image|scene|shot|here)\b")


def kind_of_change(question: str, rephrasing: str) -> Change:
    """A guess from the words, for rephrasings whose writer does not say."""
    old, new = ([SHORT_FORMS.get(w, w) for w in tokens(text)] for text in (question, rephrasing))
    before, after = " ".join(old), " ".join(new)
    if old == new:
        return Change.CONTRACTION
    for kind, sign in SIGNS.items():
        if re.search(sign, after) and not re.search(sign, before):
            return kind
    if f" {before} " in f" {after} " and PICTURE.search(after.replace(before, "")):
        return Change.SETTING
    places = [place for place, word in enumerate(new) if word in ASKING]
    if ASKING & {*old[:1]} and places and places[0] > 1 and "," not in rephrasing:
        return Change.IN_PLACE
    if sorted(map(stem, old)) == sorted(map(stem, new)):
        return Change.REORDER
    edits = SequenceMatcher(None, old[:LONGEST], new[:LONGEST]).get_opcodes()
    lost = {word for what, start, end, *_ in edits if what != "equal" for word in old[start:end]}
    gained = {word for what, *_, start, end in edits if what != "equal" for word in new[start:end]}
    if any(len(word) > 3 for word in lost & gained):
        return Change.REORDER
    return Change.SYNONYM if max(len(lost), len(gained)) <= 2 else Change.FRAME
