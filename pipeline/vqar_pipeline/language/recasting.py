"""Recasts a question by rule: another order, frame or synonym, with the same answer.

Round trips mostly change a word, while people also reorder and reframe. The rules know no grammar
beyond word lists, so the results are for training on, not for reading. A rule that might change
the answer is not applied.
"""

import re
from random import Random

from vqar_pipeline.language.english import is_english
from vqar_pipeline.language.words import QUOTATION

AUXILIARY = "is|are|was|were|do|does|did|has|have|can|could|would|will|should"
ASKING = "what|which|who|whose|where|when|why|how"
PREPOSITION = "in|on|at|to|of|for|with|from|by|near|behind|under|above|below|beside|inside|next"
OPEN = re.compile(rf"((?:{ASKING})\b.*?) ({AUXILIARY}) (.+)")
CLOSED = re.compile(rf"({AUXILIARY}) (.+)")
DETERMINERS = {"the", "a", "an", "any", "his", "her", "their", "both", "all"}
SUBJECTS = DETERMINERS | set("this that these those there it he she they".split())
SHORT_SUBJECT = re.compile(rf"(there|it|he|she|they|(this|that) (an?|the|{PREPOSITION}))\b")
# No subject ends in these: "The giraffe behind is what?" is not "What is the giraffe behind?"
DANGLING = re.compile(rf"{PREPOSITION}|\w+ing")
PICTURES = ["picture", "photo", "image", "scene", "shot"]
COUNTING = ["count the", "what is the number of", "what number of", "give the count of"]
EXISTING = ["can you see {}", "does the {picture} show {}", "is {} visible", "is {} present"]
ASKING_OPEN = ["can you tell me", "do you know", "tell me", "would you say", "please say"]
ASKING_CLOSED = "would you say,do you think,is it true that,does it look like,tell me if".split(",")
PREFACES = ["tell me, ", "please say, ", "i wonder, ", ""]

SEVERAL_SENTENCES = re.compile(r"[?!.;:]\s+\S|[?!]\w|\n")
# The words are what is asked about, or are offered as answers.
VERBATIM = re.compile(
    r"\b(or|vs|versus|says?|reads?|words?|letters?|spell\w*|written|text|called|named?)\b|[,/(]",
    re.IGNORECASE,
)
# Another frame would turn a negation round, answer a request with "yes", or trade fact for looks.
FIXED_ORDER = re.compile(
    r"n['\u2019]t\b|\b(not|no|never|none|nobody|nothing|neither|cannot|isnt|arent|doesnt|dont"
    r"|tell|know|guess|possible|clear (?:wh|how)\w*|real|really|actually|fake|enough|chance)\b"
    rf"|\b(and|so) ({ASKING})\b|^({AUXILIARY}) .* ({ASKING})$"
    rf"|^(?!(do|can) you see (an?|any) )({AUXILIARY}) (you|we|i|one|anyone|someone)\b",
    re.IGNORECASE,
)
BEYOND_THE_PICTURE = re.compile(
    r"\b(usually|normally|typically|generally|ever|else|would|should|will|did|where)\b"
)
# Elsewhere a last "here" may join the verb: "Does he live here?"
TAKES_HERE = re.compile(r"(what|which) (is the )?colou?r|how many|(is|are) there")

# What must come before, words that are interchangeable there, and what must come after.
_NOUN_ENDS = rf"$| ({AUXILIARY}|{PREPOSITION}|that|\w+ing (the|an?|{PREPOSITION}))\b| \w+ing$"
_SYNONYMS = [
    ("^", "what which", r" (is the )?(colou?r|kind|type|sort|shape|material|side)\b"),
    ("", "color colour, gray grey, donut doughnut, favorite favourite, toward towards", ""),
    ("", "someone somebody, anyone anybody, everyone everybody, center centre", ""),
    ("", "bigger larger, biggest largest", ""),
    ("^how ", "big large", ""),
    ("", "seem appear", " to be"),
    ("", "under below beneath underneath, beside alongside", " the (?!age|weather|influence)"),
    ("", "2 two, 3 three, 4 four, 5 five, 6 six", r" [a-z]+s\b"),
    ("", "couch sofa, tv television, refrigerator fridge, motorcycle motorbike", _NOUN_ENDS),
    ("", "airplane aeroplane, truck lorry, pants trousers, trash garbage", _NOUN_ENDS),
    (
        r"\b(the|this|that) ",
        "man guy, woman lady, child kid, person individual, street road, store shop, ocean sea, "
        "car automobile, object thing item",
        _NOUN_ENDS,
    ),
]
SYNONYMS = {
    word: (re.compile(f"{before}$"), [w for w in group.split() if w != word], re.compile(after))
    for before, groups, after in _SYNONYMS
    for group in groups.split(",")
    for word in group.split()
}


def recast(question: str, draw: Random) -> str:
    text = question.strip().rstrip(" ?.")
    if not text or SEVERAL_SENTENCES.search(text) or QUOTATION.search(text) or not is_english(text):
        return question
    # Other capitals may be names: "vitamin A", "the US".
    text = re.sub(r"^[A-Z](?=[a-z])", lambda first: first[0].lower(), " ".join(text.split()))
    text = re.sub(r"^what['\u2019]s\b", "what is", text)
    takes_here = TAKES_HERE.match(text)
    if verbatim := VERBATIM.search(text):
        text = draw.choice(PREFACES) + text
    else:
        text = _reframe(_swap_synonyms(text.split(), draw), draw)
    placed = BEYOND_THE_PICTURE.search(text.replace("would you say", "")) or any(
        word in text for word in PICTURES
    )
    if draw.random() < 0.25 and not placed:
        place = draw.choice(["here", f"in this {draw.choice(PICTURES)}"])
        first = f"{place}, {text}"
        may_end = not verbatim and (takes_here or place != "here")
        text = draw.choice([first, f"{text} {place}" if may_end else first])
    return f"{text}?"


def _swap_synonyms(words: list[str], draw: Random) -> str:
    """Not where the question has two of a group: it then tells them apart."""
    swapped = list(words)
    for at, word in enumerate(words):
        if word in SYNONYMS:
            before, others, after = SYNONYMS[word]
            fits = before.search(" ".join([*words[:at], ""])) and after.match(
                " ".join(["", *words[at + 1 :]])
            )
            if fits and not set(others) & set(words) and draw.random() < 0.3:
                swapped[at] = draw.choice(others)
    return " ".join(swapped)


def _reframe(text: str, draw: Random) -> str:
    if FIXED_ORDER.search(text):
        return draw.choice(PREFACES) + text
    if text.startswith("how many ") and draw.random() < 0.4:
        return draw.choice(COUNTING) + text.removeprefix("how many")
    if (exists := re.fullmatch("(?:is|are) there (.+)", text)) and draw.random() < 0.5:
        return draw.choice(EXISTING).format(exists[1], picture=draw.choice(PICTURES))
    if parts := OPEN.fullmatch(text):
        return _recast_open(parts[1], parts[2], parts[3].split(), draw)
    if parts := CLOSED.fullmatch(text):
        return _recast_closed(parts[1], parts[2].split(), draw)
    return text


def _recast_open(asked: str, auxiliary: str, rest: list[str], draw: Random) -> str:
    subject = " ".join(rest)
    plain, inverted = f"{asked} {auxiliary} {subject}", f"{subject} {auxiliary} {asked}"
    if rest[0] not in SUBJECTS:  # "What is chasing the dog?" asks for its subject: it stays first
        placing = re.fullmatch(PREPOSITION, rest[0])
        asking = f"{draw.choice(ASKING_OPEN)} {plain}"
        return draw.choice([inverted if placing else asking, asking, plain])
    statement = _statement(auxiliary, rest, draw)
    in_place, indirect = f"{statement} {asked}", f"{draw.choice(ASKING_OPEN)} {asked} {statement}"
    return draw.choice(
        [in_place, in_place if DANGLING.fullmatch(rest[-1]) else inverted, indirect, plain]
    )


def _recast_closed(auxiliary: str, rest: list[str], draw: Random) -> str:
    statement = _statement(auxiliary, rest, draw)
    seeming = {"is": "does", "are": "do"}.get(auxiliary)
    options = [f"{draw.choice(ASKING_CLOSED)} {statement}", f"{statement}, is that so"]
    if seeming:
        verb = draw.choice(["seem to be", "appear to be"])
        options.append(f"{seeming} {_statement(verb, rest, draw)}")
    return draw.choice([*options, f"{auxiliary} {' '.join(rest)}"])


def _statement(auxiliary: str, rest: list[str], draw: Random) -> str:
    """The auxiliary goes after the subject, whose length is a guess."""
    subject = 1 + (rest[0] in DETERMINERS)
    subject += draw.random() < 0.2 and not SHORT_SUBJECT.match(" ".join(rest))
    if subject >= len(rest) > 1 and DANGLING.fullmatch(rest[-1]):
        subject = len(rest) - 1
    return " ".join([*rest[:subject], auxiliary, *rest[subject:]])
