"""Cuts a question into words, and says which classes each may belong to, at what cost."""

import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import lemminflect

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.words import QUOTATION

_lists = read_yaml(Path(__file__).with_name("words.yaml"))
CLOSED = defaultdict[str, dict[str, float]](dict)
for _name, _words in _lists.pop("closed").items():
    for _word in _words.split():
        CLOSED[_word.replace("-", " ")][_name] = 0
LISTED = {name: set(words.split()) for name, words in _lists.items()}

_PHRASES = "|".join(sorted((word for word in CLOSED if " " in word), key=len, reverse=True))
WORD = re.compile(rf"{QUOTATION.pattern}|(?i:{_PHRASES})(?!\S)|\S+")
ADJECTIVE_ENDING = re.compile(r"\w{3}(ible|able|ful|less|ous|ic|al|ive|ar|ish)$")


@lru_cache(maxsize=65_536)
def classes(written: str) -> dict[str, float]:
    word = written.lower().replace("\u2019", "'")
    if QUOTATION.fullmatch(written):
        return {"N": 0}
    if word in CLOSED:
        is_name = written.isupper() and written != "I"  # "vitamin A", "the US"
        return {"N": 0} if is_name else CLOSED[word]
    if word.endswith(("'s", "s'")):
        return {"POSSESSIVE": 0}
    if word[0].isdigit():
        return {"NUM": 0, "N": 0.5}
    found = _open_classes(word.rpartition("-")[2] or word)
    if "-" in word:
        return {"ADJ": 0.1, "NS" if "NS" in found else "N": 0.3}
    return found


def _open_classes(word: str) -> dict[str, float]:
    lemmas = lemminflect.getAllLemmas(word)
    found = _as_verb(word, lemmas)
    if "ADJ" in lemmas or word in LISTED["adjectives"]:
        found["ADJ"] = 0.3 * (word in LISTED["nouns"])
    elif ADJECTIVE_ENDING.search(word) or not lemmas:
        found["ADJ"] = 0.4
    if word.endswith("ly") and "NOUN" not in lemmas:
        found["ADV"] = 0
    if word in LISTED["plurals"]:
        found |= {"NS": 0, "N": 0.3}
    elif word in LISTED["nouns"]:
        found = {name: cost + 0.5 * (name != "ADJ") for name, cost in found.items()} | {"N": 0}
    elif "NOUN" in lemmas or not lemmas:
        is_plural = word != lemmas["NOUN"][0] if lemmas else bool(re.search("[^su]s$", word))
        has_rival = "ING" in found or "ED" in found or found.get("ADJ") == 0
        has_rival = has_rival or word.endswith(("ous", "ible", "ful", "less"))
        found["NS" if is_plural else "N"] = 1.1 * has_rival + 0.6 * (word in LISTED["verbs"])
    elif not {"ADV", "ED"} & found.keys():  # the dictionary lacks many nouns, such as "swelling"
        found["NS" if "VS" in found else "N"] = 1.8
    return found


def _as_verb(word: str, lemmas: dict[str, tuple[str, ...]]) -> dict[str, float]:
    verbs = lemmas.get("VERB", ())
    if not verbs and (lemmas or not word.endswith(("ing", "ed"))):
        return {}
    rare = 0.6 * (len(lemmas) > 1 and not LISTED["verbs"] & {*verbs})
    if word in verbs:
        return {"V": rare} | ({"ED": 0.2} if word in LISTED["participles"] else {})
    if word.endswith("ing"):
        return {"ING": 0} | ({} if word in LISTED["intransitive"] else {"TRANSITIVE": 0})
    if word.endswith("s"):
        return {"VS": rare}
    return {"ED": 0, "PAST": 0} | ({"NAMING": 0} if word in LISTED["naming"] else {})


def inflect(verb: str, tag: str) -> str:
    """Any form of a verb, in the form that a Penn Treebank tag names."""
    lemma = lemminflect.getLemma(verb, "VERB")[0] if verb.endswith("ing") else verb
    return next(iter(lemminflect.getInflection(lemma, tag)), verb)
