"""A detector's label as an English noun: its forms, and the labels that may be the same thing."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from pluralizer import Pluralizer

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.words import tokens

_lists = read_yaml(Path(__file__).with_name("label_words.yaml"))
MASS, PLURAL, NOT_THINGS = (set(_lists[name].split()) for name in ("mass", "plural", "not_things"))
VOWEL_SOUND = re.compile(r"(?!uni|u[rst][aeiou]|uk|eu|ewe|one\b)[aeiou]|hour|(suv|mri|lcd|x)\b")

_inflector = Pluralizer()
for _word in ("ottoman", "lens", "canvas", "pancreas", "thermos", "rhinoceros"):
    _inflector.add_irregular_rule(_word, _word + ("es" if _word[-1] == "s" else "s"))


class Noun(NamedTuple):
    # Only a singular's boxes can be counted: one box may hold several skis, or half the grass.
    number: Literal["singular", "plural", "mass"]
    one: str
    many: str


@cache
def noun(label: str) -> Noun:
    """Visual Genome lists synonyms after commas, and LVIS writes `bat_(animal)`."""
    name = " ".join(re.sub(r"\(.*?\)|_", " ", label.split(",")[0]).lower().split())
    front, of, rest = name.partition(" of ")
    *others, head = front.split() or [""]
    if head in MASS:
        return Noun("mass", name, name)
    if head in PLURAL or _inflector.singular(head) != head:
        return Noun("plural", name, name)
    many = " ".join([*others, _inflector.plural(head)]) + of + rest
    return Noun("singular", f"{'an' if VOWEL_SOUND.match(name) else 'a'} {name}", many)


def is_thing(label: str) -> bool:
    return label.strip() not in NOT_THINGS and bool(noun(label).many)


def _words(name: str) -> list[str]:
    """Not stems, by which a snowboarder is a snowboard."""
    return [_inflector.singular(word) for word in tokens(name)]


def _names(listed: str) -> set[str]:
    return {"".join(_words(name)) for name in listed.split(",")}


SYNONYM_SETS = [_names(f"{name}, {others}") for name, others in _lists["synonyms"].items()]
SYNONYM_SETS += map(_names, _lists["confusable"])
GROUPS = [(_names(words), _names(members)) for words, members in _lists["groups"].items()]


@cache
def _kin(label: str) -> tuple[set[str], set[str], set[str]]:
    """The label's names; those with their synonyms; and what it is a group or a compound of."""
    names = _names(label)
    said = names | {_words(name)[-1] for name in label.split(",") if _words(name)}
    alike = names.union(*(kind for kind in SYNONYM_SETS if said & kind))
    members = [members for words, members in GROUPS if said & words]
    return names, alike, set(_words(label)).union(*members)


@lru_cache(maxsize=65_536)
def may_be_same(first: str, second: str) -> bool:
    """Whether a box with one label may show the other: men, person; boat, sailboat; cat, animal."""

    def covers(label: str, other: str) -> bool:
        (names, alike, parts), (other_names, other_alike, _) = _kin(label), _kin(other)
        ends_alike = any(name.endswith(end) for name in names for end in other_names)
        return ends_alike or bool(alike & other_names or parts & other_alike)

    return covers(first, second) or covers(second, first)
