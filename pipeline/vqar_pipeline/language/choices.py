"""Multiple choice: which option a reply chooses, and the options in another order."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from vqar_pipeline.language.replies import TAGGED, after_thinking, comparable, is_refusal

LETTERS = ascii_uppercase
ALONE = re.compile(r"\W*(?:(?:option|choice) )?\W*([a-z])\W*", re.IGNORECASE)
# A capital on its own, unless it is the article or the pronoun.
CAPITAL = r"(?<![\w'-])(?!I |A (?!is\b|or\b|and\b|because\b|since\b)[a-z\d])([A-Z])(?![\w'-])"
MARKED = rf"(?:\(([a-zA-Z])\)|{CAPITAL})"
ANNOUNCED = re.compile(
    rf"(?i:\b(?:(?:answer|choice|option)(?: is| would be|\W*:)|i (?:choose|pick|select))"
    rf"[^\w(]*(?:(?:option|choice) )?)(?:{MARKED}|([a-z])\W*$)"
)
LEADING = re.compile(r"[^\w(]*(?:\(([a-zA-Z])\)|([a-zA-Z])\**(?:[.):](?!\w)|\s*\n)|([A-Z]) - )")
# With one of these, an option's meaning depends on the others' places.
POINTS_AT_OTHERS = re.compile(
    r"(?i:\b(of the (above|below|previous|preceding)|(options?|choices?) (above|below))\b)"
    r"|\b[A-F]\)?(,| and| or| nor| &) \(?[A-F]\b"
)


def chosen(reply: str, options: Sequence[str]) -> int | None:
    """The place of the one option that the reply names, by its letter or else by its words."""
    text = after_thinking(reply).replace("*", "")
    if tagged := TAGGED.findall(text):
        text = "".join(tagged[-1]).strip()
    letters = {LETTERS[place]: place for place, option in enumerate(options) if option}

    def named(found: Sequence[Sequence[str]]) -> list[int]:
        written = ("".join(groups).upper() for groups in found)
        return [letters[letter] for letter in written if letter in letters]

    if (alone := ALONE.fullmatch(text)) and alone[1].upper() in letters:
        return letters[alone[1].upper()]
    if text and text in options:
        return options.index(text)
    if announced := named(ANNOUNCED.findall(text)):
        return announced[-1]
    if not text or is_refusal(text):
        return None
    spelt = _by_words(text, options)
    if len(spelt) == 1 and comparable(options[spelt[0]]) == comparable(text):
        return spelt[0]
    if (leading := LEADING.match(text)) and (first := named([leading.groups("")])):
        return first[0]
    found = set(named(re.findall(MARKED, text))) or set(spelt)
    return found.pop() if len(found) == 1 else None


def _by_words(text: str, options: Sequence[str]) -> list[int]:
    """The options whose words are in the text. "Dark red" does not choose "red" too."""
    forms, whole = [f" {comparable(option)} " for option in options], f" {comparable(text)} "
    found = [place for place, form in enumerate(forms) if form.strip() and form in whole]
    found = [place for place in found if options.index(options[place]) == place]
    return [
        p for p in found if not any(forms[p] in forms[q] and forms[p] != forms[q] for q in found)
    ]


def rotated(options: Sequence[str]) -> tuple[str, ...] | None:
    """Each one place on, so that none keeps its letter. None if their order matters."""
    given = [option for option in options if option]
    if len(set(given)) < 2 or any(map(POINTS_AT_OTHERS.search, given)):
        return None
    moved = iter([given[-1], *given[:-1]])
    return tuple(option and next(moved) for option in options)


def lettered(options: Sequence[str], place: int) -> str:
    return f"{LETTERS[place]}. {options[place]}"


def letter_of(option: str, options: Sequence[str]) -> str:
    return LETTERS[options.index(option)]
