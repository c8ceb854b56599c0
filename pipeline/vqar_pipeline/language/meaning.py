"""Reduces an English question to what the meaning guard compares."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.words import QUOTATION, phrases, stem, stems, terms

WORD_LISTS = Path(__file__).with_name("guard_words.yaml")
LISTS = read_yaml(WORD_LISTS)
SAME = {
    stems(wording): word
    for word, wordings in LISTS["same"].items()
    for wording in wordings.split(",")
}
FILLER, SEEING, MODAL, NEGATION, PREPOSITION, PARTICIPLE, PLURAL = (
    set(LISTS[name].split())
    for name in ("filler", "seeing", "modal", "negation", "preposition", "participle", "plural")
)
ATTRIBUTE, COLOUR, SIDE = (set(stems(LISTS[name])) for name in ("attribute", "colour", "side"))
QUESTION_WORDS = {"what", "who", "whose", "where", "when", "why", "how", "howmany"}
HAVING = {"have", "has", "had"}
AUXILIARY = {"is", "are", "was", "were", "am", "do", "does", "did"} | HAVING | MODAL
ARTICLES = {"a", "an", "the"}
ONLOOKERS = {"you", "your", "we", "our", "i", "me", "my"}
MOODS = {"could": "can", "may": "might", "would": "will", "shall": "will"}
GRAMMAR = FILLER | MODAL | PREPOSITION | QUESTION_WORDS | ONLOOKERS | {"us", "or", "and", "no"}

# Letters that name a thing, and would pass for an article, a pronoun, a possessive or a verb.
LETTER = re.compile(
    rf"""
    (?<=[^?.!]\ )A\b
    | \b[Aa]\b (?!\ +[\w"'\u2018\u201c$#(])
    | (?i: \ba (?=\ (?:{"|".join(AUXILIARY - MODAL | PREPOSITION)}|or|and|the|an?)\b(?!-))
        | (?<=\btype\ )a\b | (?<=\bvitamin\ )a\b | (?<=\bletter\ )a\b
        | (?<!['\u2019(])\bs\b
        | (?<=\d\ )am\b )
    """,
    re.VERBOSE,
)
BEFORE_PRONOUN = AUXILIARY | QUESTION_WORDS | {"", "if", "that"}

_PICTURE = rf"(the|this|that|an?) ({'|'.join(LISTS['picture'].split())})\b"
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[\u2018\u2019`]", "'"),
        (r"\bcan't|\bcannot", "can not"),
        (r"\bwon't", "will not"),
        (r"n't\b", " not"),
        (r"\b(what|who|where|when|why|how|it|that|there|he|she)'s\b", r"\1 is"),
        (r"'re\b", " are"),
        (r"'ll\b", " will"),
        (r"'ve\b", " have"),
        (r"^((can|could|would) you )?(please )?(tell me|say)\b,? ?|^do you know ", ""),
        (r"^(if|whether) |^(do you think|would you say) ", "is "),
        # Not "in the picture on the wall", which is a picture within the picture.
        (rf"\b(in|on|of) {_PICTURE}(?! (on|in|at|above|behind|of)\b)", "seen"),
        (rf"\b{_PICTURE} (shows?|contains?|includes?)\b", "seen"),
        # An opening phrase goes back to the end: "On the left, what is there?"
        (r"^((?:in|on|at|behind|under|above|near|next to) [^,]+), *(.+?)\W*$", r"\2 \1"),
        (r"^seen, *(.+?)\W*$", r"\1 seen"),
    ]
]

Chunk = tuple[str, list[str]]  # a run of content words, after the word that links it


@dataclass(frozen=True)
class Meaning:
    kind: tuple[str, ...]  # the question words or yes/no, then any mood
    negations: int
    content: tuple[str, ...]  # stems, in a normal order
    prepositions: frozenset[tuple[str, str]]  # each with the content word that follows it
    doing: frozenset[str]  # stems of words in -ing
    done: frozenset[str]  # and of past participles
    having: bool
    # What a yes/no question says of its subject: "Is there a dog?", "Is it a dog?"
    frame: str
    quotations: tuple[str, ...]  # in which every word counts


@lru_cache(maxsize=4096)
def meaning(text: str) -> Meaning:
    words, written = normal_words(text)
    kind = _kind(words, written)
    done = frozenset(stem(w) for w, form in zip(words, written, strict=True) if _is_done(form))
    doing = frozenset(stem(w) for w, form in zip(words, written, strict=True) if form[-3:] == "ing")
    chunks = _chunks(words, kind)
    content = _in_normal_order(chunks, done)
    if kind[0] == "what":
        content.sort(key=lambda word: word not in ATTRIBUTE)
    prepositions = frozenset(
        (link, chunk[0] if chunk else "")
        for link, chunk in chunks
        if link in PREPOSITION - {"by"} or (link == "of" and not chunk)
    )
    return Meaning(
        kind,
        sum(word in NEGATION for word in words),
        tuple(content),
        prepositions,
        doing,
        done,
        bool(HAVING & set(words)) and "perfect" not in kind,
        _frame(words) if kind[0] == "yes/no" else "",
        tuple(sorted(" ".join(terms(quoted[1:-1])) for quoted in QUOTATION.findall(text))),
    )


def normal_words(text: str) -> tuple[list[str], list[str]]:
    """The words with synonyms made one, and how each was written."""
    text = _mark_names(" ".join(text.split())).casefold()
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)
    tokens = terms(text) or [""]
    words, written, position = [], [], 0
    for phrase in phrases([stem(token) for token in tokens], SAME):
        words.append(SAME.get(phrase, tokens[position]))
        written.append(tokens[position])
        position += len(phrase)
    return words, written


def _mark_names(text: str) -> str:
    """An underscore keeps "vitamin A", "type I", "IT" and "AIDS" from the rules for words."""
    if text.isupper() or text.istitle():  # then capitals tell nothing
        text = text.lower()

    def mark(found: re.Match[str]) -> str:
        word = found[0].lower()
        if word == "i":
            is_name = ["", *terms(text[: found.start()])][-1] not in BEFORE_PRONOUN
        else:
            is_name = word in GRAMMAR or (word[-1] == "s" and stem(word) != word)
        return found[0] + "_" * is_name

    return LETTER.sub(r"\g<0>_", re.sub(r"\b(?:[A-Z]{2,}|[Ii])\b", mark, text))


def _is_done(word: str) -> bool:
    return word in PARTICIPLE or (word.endswith("ed") and stem(word) != word)


def _kind(words: list[str], written: list[str]) -> tuple[str, ...]:
    asking = [word for word in words if word in QUESTION_WORDS]
    kind = ["yes/no"]
    if asking and words[0] not in AUXILIARY:
        # "Who" and "which" later on open a relative clause; the others ask a second thing.
        kind = [asking[0], *(word for word in asking[1:] if word not in ("what", "who"))]
    # "Is he swimming?", "Can he swim?" and "Has he swum?" differ; "Can you see a dog?" does not.
    if not SEEING & set(words):
        kind += [MOODS.get(word, word) for word in words if word in MODAL]
        kind += ["past"] * ("did" in words)
    if HAVING & set(words[:-1]) and "do" not in words and "does" not in words:
        kind += ["perfect"] * any(_is_done(word) or word == "been" for word in written)
    return tuple(kind)


def _frame(words: list[str]) -> str:
    if "there" in words[:3] or (SEEING & set(words) and ONLOOKERS & set(words[:2])):
        return "exists"
    if {"this", "that", "it", "these", "those", "they"} & set(words[:2]):
        return "is"
    return "exists" if SEEING & set(words) and "the" not in words[:2] else "bare"


def _is_content(word: str, previous: str, words: list[str], kind: tuple[str, ...]) -> bool:
    if word in MODAL | SEEING and previous in ARTICLES | {"trash", "soda"}:  # a can, the present
        return True
    if word in ("see", "sees", "show", "shows"):  # what the driver sees, not what we do
        return previous not in ONLOOKERS
    if word in ONLOOKERS:
        return not SEEING & set(words)
    if stem(word) in ("kind", "type", "sort"):  # "How many kinds of fruit?" counts kinds
        return kind[0] != "what" or word.endswith("ing")
    if word == "any":
        return kind[0] == "yes/no" and _frame(words) != "exists"
    return not any(word in each for each in (FILLER, SEEING, MODAL, QUESTION_WORDS))


def _chunks(words: list[str], kind: tuple[str, ...]) -> list[Chunk]:
    chunks: list[Chunk] = [("", [])]
    for previous, word in zip(["", *words], words, strict=False):
        linking = word == "of" and chunks[-1][1][-1:] == [_base(previous)]
        if linking or word in PREPOSITION or word in ("or", "and"):
            chunks.append((word, []))
        elif _is_content(word, previous, words, kind):
            chunks[-1][1].append(_base(word))
        elif word in ARTICLES and chunks[-1][1]:
            chunks.append(("", []))
    return [(link, chunk) for link, chunk in chunks if chunk or link]


def _base(word: str) -> str:
    return word if word in PLURAL else stem(word)


def _in_normal_order(chunks: list[Chunk], participles: frozenset[str]) -> list[str]:
    """Undo the reorderings that keep who does what to whom."""
    words: list[str] = []
    link, run = "", list[str]()
    for earlier_link, earlier in reversed(chunks):
        if link == "of":  # the neck of the baby: the baby's neck
            run = [*run, *earlier]
        elif link == "by" and run and participles & set(earlier[-1:]):
            run = [*run, earlier[-1], *earlier[:-1]]  # grass eaten by cows: cows eat grass
        elif link in ("or", "and") and earlier and len(run) == 1:  # tea or coffee: coffee or tea
            run = [*earlier[:-1], link, *sorted([earlier[-1], *run])]
        else:
            words = [link] * (link in ("or", "and", "by")) + run + words
            run = earlier
        link = earlier_link
    return [link] * (link == "by") + run + words
