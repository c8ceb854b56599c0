"""The meaning guard's word rules: does a candidate ask what its question asks?

Sentence embeddings barely notice "left" turning into "right", so the rules compare the words.
They settle the clear cases both ways, and leave the rest to an entailment model.
"""

from collections import Counter
from typing import NamedTuple

from vqar_pipeline.language.conflicts import conflict
from vqar_pipeline.language.meaning import ATTRIBUTE, COLOUR, SIDE, Meaning, meaning

# Stored with what the guard selects. Raise it with any change of the rules or the word lists.
VERSION = "3"


class Objection(NamedTuple):
    reason: str
    is_final: bool  # or else an entailment model may overrule it


def objection(question: str, candidate: str, has_model: bool = True) -> Objection | None:
    """Without a model, every objection is final."""
    difference = word_difference(question, candidate)
    if reason := conflict(question, candidate) if has_model or not difference else difference:
        return Objection(reason, is_final=True)
    return Objection(difference, is_final=False) if difference else None


def word_difference(question: str, candidate: str) -> str | None:
    """Any difference that is not known to be harmless."""
    old, new = meaning(question), meaning(candidate)
    if old.negations != new.negations:
        return "negation"
    if old.kind != new.kind:
        return "question kind"
    if old.quotations != new.quotations:
        return "quotation"
    before, after = Counter(old.content), Counter(new.content)
    if changed := (before - after) + (after - before):
        if any(word[-1:].isdigit() for word in changed):
            return "number"
        if any(word and not word[0].isalnum() for word in changed):
            return "symbol"
        if COLOUR & changed.keys():
            return "colour"
        return "side" if SIDE & changed.keys() else "content"
    if old.content != new.content or _voice_changes(question, candidate, old, new):
        return "roles"
    frames = {old.frame, new.frame}
    if frames == {"exists", "is"} or (len(frames) > 1 and len(old.content) == 1):
        return "question kind"
    return _links(*sorted((old, new), key=lambda each: each.having))


def _voice_changes(question: str, candidate: str, old: Meaning, new: Meaning) -> bool:
    """Eating against eaten. With "by", the order of the words has already been set right."""
    turned = (old.doing - old.done) & new.done or (new.doing - new.done) & old.done
    return bool(turned) and (" by " in question) == (" by " in candidate)


def _links(plain: Meaning, other: Meaning) -> str | None:
    """`other` is the one with "have", if only one has it."""
    lost = plain.prepositions - other.prepositions
    if plain.having == other.having:
        return None if plain.prepositions == other.prepositions else "preposition"
    # "What color does it have?" and "How many apples does the bowl have?" only spell out "is".
    asks_attribute = plain.kind[0] == "what" and ATTRIBUTE & set(plain.content[:1]) and not lost
    counts_contents = plain.kind[0] == "howmany" and [link for link, _ in lost] in (["in"], ["on"])
    harmless = (asks_attribute or counts_contents) and other.prepositions <= plain.prepositions
    return None if harmless else "content"
