"""The meaning guard: does a candidate ask what its question asks?

Sentence embeddings barely notice "left" turning into "right", so the guard compares the words.
Both texts are reduced to the kind of question and its content words in a normal order, and any
difference that is not known to be harmless rejects the candidate.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from vqar_pipeline.files import file_digest, fingerprint, read_yaml
from vqar_pipeline.language.words import phrases, stem, stems

WORD_LISTS = Path(__file__).with_name("guard_words.yaml")
_lists = read_yaml(WORD_LISTS)
SAME = {
    stems(wording): word
    for word, wordings in _lists.pop("same").items()
    for wording in wordings.split(",")
}
FILLER, SEEING, MODAL, NEGATION, PREPOSITION = (
    set(_lists[name].split()) for name in ("filler", "seeing", "modal", "negation", "preposition")
)
ATTRIBUTE, COLOUR, SIDE = (set(stems(_lists[name])) for name in ("attribute", "colour", "side"))
QUESTION_WORDS = {"what", "who", "whose", "where", "when", "why", "how", "howmany"}
AUXILIARY = {"is", "are", "was", "were", "am", "do", "does", "did", "has", "have", "had"} | MODAL
NOT_CONTENT = FILLER | SEEING | MODAL | NEGATION | QUESTION_WORDS
HAVING = {"have", "has", "had"}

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
        (r"^(if|whether) ", "is "),
        (rf"\b(in|on|of) (the|this|that|an?) ({'|'.join(_lists['picture'].split())})\b", "seen"),
        # An opening phrase goes back to the end: "On the left, what is there?"
        (r"^((?:in|on|at|behind|under|above|near|next to) [^,]+), *(.+?)\W*$", r"\2 \1"),
    ]
]


@dataclass(frozen=True)
class Meaning:
    kind: tuple[str, ...]
    negations: int
    content: tuple[str, ...]
    prepositions: frozenset[tuple[str, str]]  # each with the content word that follows it
    has_or_holds: bool
    # What an otherwise bare yes/no question says of its subject: "Is there a dog?", "Is it a dog?"
    frame: str


def identity() -> str:
    """Changes with the rules, so that rephrasings chosen under other rules can be told apart."""
    return fingerprint([file_digest(WORD_LISTS), file_digest(Path(__file__))])


def objection(question: str, candidate: str) -> str | None:
    """Why the candidate may have another answer, or None."""
    old, new = _meaning(question), _meaning(candidate)
    if old.negations != new.negations:
        return "negation"
    if old.kind != new.kind:
        return "question kind"
    before, after = Counter(old.content), Counter(new.content)
    if changed := (before - after) + (after - before):
        if any(word.isdigit() for word in changed):
            return "number"
        if COLOUR & changed.keys():
            return "colour"
        return "side" if SIDE & changed.keys() else "content"
    if old.content != new.content:
        return "roles"
    if old.frame != new.frame:
        return "question kind"
    # "What is on the plate?" may become "What does the plate have?", but not "What is the plate?"
    fewer, more = sorted((old, new), key=lambda meaning: len(meaning.prepositions))
    if fewer.prepositions != more.prepositions and not (
        fewer.has_or_holds and fewer.prepositions < more.prepositions
    ):
        return "preposition"
    return None


@lru_cache(maxsize=4096)
def _meaning(text: str) -> Meaning:
    words = _words(text)
    kind = _kind(words)
    chunks = _chunks(words)
    prepositions = frozenset(
        (link, chunk[0] if chunk else "") for link, chunk in chunks if link in PREPOSITION - {"by"}
    )
    content = _in_normal_order(chunks)
    if kind == ("what",):
        content.sort(key=lambda word: word not in ATTRIBUTE)
    frame = _frame(words) if kind[0] == "yes/no" and len(content) == 1 else ""
    negations = sum(word in NEGATION for word in words)
    has_or_holds = bool(HAVING & set(words[1:]))
    return Meaning(kind, negations, tuple(content), prepositions, has_or_holds, frame)


def _words(text: str) -> list[str]:
    text = " ".join(text.casefold().split())
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)
    written = re.findall(r"\d+(?:[.:]\d+)+|[^\W_]+", text)
    words, position = [], 0
    for phrase in phrases([stem(word) for word in written], SAME):
        words.append(SAME.get(phrase, written[position]))
        position += len(phrase)
    return words or [""]


def _kind(words: list[str]) -> tuple[str, ...]:
    asking = [word for word in words if word in QUESTION_WORDS]
    if asking and words[0] not in AUXILIARY:
        # "Who" and "which" later on open a relative clause; the others ask a second thing.
        return (asking[0], *(word for word in asking[1:] if word not in ("what", "who")))
    # "Is he swimming?", "Can he swim?" and "Has he swum?" differ; "Can you see a dog?" does not.
    moods = [word for word in words if word in MODAL and not SEEING & set(words)]
    moods += ["perfect"] * (words[0] in HAVING)
    alike = {"could": "can", "may": "might", "would": "will", "shall": "will"}
    return ("yes/no", *(alike.get(mood, mood) for mood in moods))


def _frame(words: list[str]) -> str:
    if {"there", "any"} & set(words) or SEEING & set(words):
        return "exists"
    return "is" if {"this", "that", "it", "these", "those", "they"} & set(words) else "bare"


def _chunks(words: list[str]) -> list[tuple[str, list[str]]]:
    """Runs of content words, each with the word that links it to the run before."""
    chunks: list[tuple[str, list[str]]] = [("", [])]
    for previous, word in zip(["", *words], words, strict=False):
        link = word in PREPOSITION or word in ("or", "and")
        if link or (word == "of" and chunks[-1][1] and previous not in FILLER):
            chunks.append((word, []))
        elif word not in NOT_CONTENT or (
            word in MODAL and previous in ("a", "the", "trash", "soda")  # a can
        ):
            chunks[-1][1].append(stem(word))
        elif word in ("a", "an", "the") and chunks[-1][1]:
            chunks.append(("", []))
    return [(link, chunk) for link, chunk in chunks if chunk or link]


def _in_normal_order(chunks: list[tuple[str, list[str]]]) -> list[str]:
    """Undo the reorderings that keep who does what to whom."""
    words: list[str] = []
    link, run = "", list[str]()
    for earlier_link, earlier in reversed(chunks):
        if link == "of":  # the neck of the baby: the baby's neck
            run = [*run, *earlier]
        elif link == "by" and earlier and run:  # grass eaten by cows: cows eat grass
            run = [*run, earlier[-1], *earlier[:-1]]
        elif link in ("or", "and") and earlier and len(run) == 1:  # tea or coffee: coffee or tea
            run = [*earlier[:-1], link, *sorted([earlier[-1], *run])]
        else:
            words = [link] * (link in ("or", "and", "by")) + run + words
            run = earlier
        link = earlier_link
    return [link] * (link == "by") + run + words
