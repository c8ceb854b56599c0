"""Differences between two questions that change the answer, and that entailment overlooks.

Each check holds however freely the rest is reworded, so it looks at one thing alone.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from vqar_pipeline.language.grammar.lexicon import classes
from vqar_pipeline.language.grammar.parser import Reading, parse
from vqar_pipeline.language.meaning import (
    AUXILIARY,
    COLOUR,
    GRAMMAR,
    LISTS,
    NEGATION,
    PLURAL,
    PREPOSITION,
    QUESTION_WORDS,
    SEEING,
    SIDE,
    meaning,
    normal_words,
)
from vqar_pipeline.language.words import stem, stems

SIDES = {word: side for side, words in LISTS["sides"].items() for word in words.split()}
IDIOMS = re.compile(
    r"\b(or not|yes or no|right now|at all|all over|each other|one another|in all|all told"
    r"|been left|(?<=the )right(?= (answer|name|word|number|time|way)))\b|, right\W*$",
    re.IGNORECASE,
)
ASKS_WHETHER = re.compile(r"^\W*((\w+ ){1,4}(whether|if)|true or)\b")
# If one question has the first of a pair, the other needs it too, or else the second.
MARKS = {
    "negation": ("|".join(NEGATION), r"other than|besides|\w+less"),
    "question kind": ("how many(?! years)", r"\w*count|tally|quantity|total|number|many"),
    "scope": (
        "all|every|each|everyone|everybody|only|nothing but",
        "both|just|sole|per|same|how many|entire|whole|everything",
    ),
    "tense": (
        r"(going|about) to (?!bed|the|a\b|school|work)\w+|soon|later|earlier|recently|previously",
        "will|next|verge|ready|preparing|lately|just|heading|ago",
    ),
    "side": ("around (?=the|his|her|its|their|a )", r"on|near|close|by|\w*round\w*|encircl\w+"),
}
HEDGES = re.compile(r"\b(can|could|may|might|would|possib\w+|\w*able|ok\w*|safe|fit|for)\b")
PROPERTIES = {
    stem(word): names for names in LISTS["properties"].split(", ") for word in names.split("|")
}
CIRCUMSTANCE = re.compile(r"\b(where|when|why|^who|^how(?= (?:is|are|was|were|do|does|did)\b))\b")
UNSPECIFIC = set(
    "different separate individual distinct actual particular exact whole main current".split()
)
HOW_MANY = stem("howmany")
PRESENT = ("is", "are", "do", "does")
LINKS = {"on", "in", "above", "under", "behind", "infront", "like", "hit"}
MOST_COMPARED = 24  # words, since every three of them are tried
TWO = {"both", "pair", "couple", "duo", "twin", "second", "double", "different"}


class Question(NamedTuple):
    written: str
    words: list[str]  # with synonyms made one
    stems: list[str]
    content: list[str]  # the stems of words that do more than build the sentence


Check = Callable[[Question, Question], Any]


def conflict(question: str, candidate: str) -> str | None:
    """Why the two must differ in meaning, or None if that is still open."""
    if meaning(question).quotations != meaning(candidate).quotations:
        return "quotation"
    old, new = _read(question), _read(candidate)
    for reason, check in CHECKS:
        if check(old, new) or check(new, old):
            return reason
    return "garbled" if _is_garbled(old, new) else None


@lru_cache(maxsize=4096)
def _read(text: str) -> Question:
    text = IDIOMS.sub("", text)
    words = normal_words(text)[0]
    content = [stem(word) for word in words if word not in GRAMMAR and word not in SEEING]
    return Question(text.lower().strip(), words, [stem(word) for word in words], content)


def _form(question: Question) -> str:
    """yes/no, a choice such as "Is it red or blue?", or open."""
    closed = "choice" if "or" in question.words else "yes/no"
    if ASKS_WHETHER.match(question.written):
        return closed
    parts = re.split(r"[,;:.?] ", question.written)
    clauses = [normal_words(part)[0] for part in parts] if len(parts) > 1 else [question.words]
    if not any(words[0] in AUXILIARY and len(words) > 1 for words in clauses):
        is_request = question.written.endswith(".") or re.search(
            r"\b(tell me|name)\b", question.written
        )
        return "open" if is_request or QUESTION_WORDS & {*question.words} else closed
    openings = (words[words[0] in PREPOSITION :][:1] for words in clauses)
    return "open" if any(QUESTION_WORDS & {*opening} for opening in openings) else closed


def _other_kind(one: Question, other: Question) -> bool:
    if _form(one) == "yes/no":
        return _form(other) != "yes/no"
    asked = [{*CIRCUMSTANCE.findall(each.written)} for each in (one, other)]
    return all(asked) and not asked[0] & asked[1]


def _other_property(one: Question, other: Question) -> bool:
    mine, its = ({PROPERTIES[w] for w in each.stems if w in PROPERTIES} for each in (one, other))
    return bool(mine - its and its - mine)


def _all_or_any(one: Question, other: Question) -> bool:
    every, some = {"all", "every", "each", "both", "everyone"}, {"any", "either", "someone"}
    mine, its = {*one.words}, {*other.words}
    return bool(mine & every and its & some and not mine & some and not its & every)


def _other_time(one: Question, other: Question) -> bool:
    """By the verbs that open them. "Was it taken at night?" may well be "Is it night?" """
    mine, its = (next((w for w in each.words if w in AUXILIARY), "") for each in (one, other))
    is_done = meaning(other.written).done or re.search(r"\b(was|were|did)\b", other.written)
    if mine == "will":
        return its in PRESENT and not re.search(r"\b(will|to|next)\b", other.written)
    return mine == "did" and its in PRESENT and not (is_done or SEEING & {*one.words})


def _swapped_subject(one: Question, other: Question) -> bool:
    """Each one's subject is the other's object, and both verbs are active."""
    readings = [next(iter(parse(each.written)), Reading()) for each in (one, other)]
    if not all(each.subject and each.before.like("(V|ING|ADJ) .*") for each in readings):
        return False
    heads = [_name(each.subject.words[each.subject.head or 0]) for each in readings]
    objects = [{*map(_name, each.before.words[1:])} for each in readings]
    return heads[0] != heads[1] and heads[0] in objects[1] and heads[1] in objects[0]


def _name(word: str) -> str:
    return {"them": "they", "us": "we"}.get(word, stem(normal_words(word)[0][0]))


def _lost_number(one: Question, other: Question) -> bool:
    """ "One" is often a pronoun, and two may be "a pair". A number keeps what it counts."""
    numbers = {word for word in one.words if word[-1:].isdigit()}
    numbers -= set() if re.search(r"\b1\b", one.written) else {"1"}
    if numbers - {*other.words} - ({"2"} if TWO & {*other.words} else set()):
        return True
    counted = [(a, b) for a, b in pairwise(one.stems) if a in numbers and b in other.content]
    near = {*pairwise(other.stems), *zip(other.stems, other.stems[2:], strict=False)}
    return any(a in other.stems and (a, b) not in near for a, b in counted)


def _lost_side(one: Question, other: Question) -> bool:
    mine, its = ({SIDES[w] for w in each.words if w in SIDES} for each in (one, other))
    spared = {"left", "right"} if {"side", "way", "direction"} & {*stems(other.written)} else set()
    return bool(mine - its - spared - ({"near"} if "by" in one.words else set()))


def _lost_mood(one: Question, other: Question) -> bool:
    """ "Can children drink this?" against "Are they drinking this?" """
    is_able = one.words[0] == "can" and one.words[1:2] not in (
        ["you"],
        ["we"],
        ["i"],
        ["something"],
    )
    return is_able and not HEDGES.search(other.written) and not {"be", *SEEING} & {*one.words}


def _other_comparison(one: Question, other: Question) -> bool:
    """Taller than, and longer than."""
    mine, its = ({*re.findall(r"(\w+er) than", " ".join(each.words))} for each in (one, other))
    return bool(mine - {"other"} and its - {"other"} and not mine & its)


def _swapped_roles(one: Question, other: Question) -> bool:
    """Two things change places around a verb or a preposition that keeps its form."""
    links = {
        stem(word)
        for word in {*one.words} & {*other.words}
        if word in LINKS or word.endswith("ing")
    }
    things = {stem(word) for word in one.words if _is_noun(word)} & {*one.content}
    once = (base for base in one.stems if one.stems.count(base) == other.stems.count(base) == 1)
    shared = [base for base in once if base in links | things][:MOST_COMPARED]
    is_turned = ("by" in one.words) != ("by" in other.words)
    for first, link, last in combinations([] if is_turned else shared, 3):
        is_back = link in _after(last, other.stems)[:5] and first in _after(link, other.stems)[:4]
        if is_back and link in links and {first, last} <= things:
            return True
    # "What does the sign sit on?" against "What sits on the sign?"
    is_stranded = one.words[-1] in PREPOSITION | LINKS or one.stems[-1] in links
    article, *following = _after(one.stems[-1], other.stems)[:3] or [""]
    is_object = article in ("the", "this", "that", "a", "an") and bool(things & {*following})
    return is_stranded and is_object and other.words[0] == "what" and "got" not in one.words


def _moved_modifier(one: Question, other: Question) -> bool:
    """ "The man in the red shirt holds what?" against "The man holds what in the red shirt?" """
    if not ((mine := parse(one.written)) and (its := parse(other.written))):
        return False
    owner, place = mine[0].subject, its[0].after
    has_verbs = bool(mine[0].before and its[0].before) and place.like("PREP .*")
    return has_verbs and {place.words[0], place.words[-1]} <= {*owner.words[2:]}


def _other_link(one: Question, other: Question) -> bool:
    """One preposition or side for another, and no other change."""
    mine, its = ([w for w in each.words if w not in ("a", "an", "the")] for each in (one, other))
    changed = [place for place, (a, b) in enumerate(zip(mine, its, strict=False)) if a != b]
    if len(mine) != len(its) or len(changed) != 1:
        return False
    pair, later = {mine[changed[0]], its[changed[0]]}, mine[changed[0] + 1 :]
    is_link = pair <= PREPOSITION | {"or", "and"} and not SIDE & {*later[:1]}
    return is_link or "top" in pair


def _other_grammar(one: Question, other: Question) -> bool:
    """The same words in the same order, which only the small ones between them tell apart."""
    if [base for base in one.content if base != stem("any")] != other.content:
        return False
    mine, its = meaning(one.written), meaning(other.written)
    links = [(PREPOSITION | {"of"}) & {*each.words} for each in (one, other)]
    # "What is on the plate?" or "What is it made of?", without the preposition.
    is_placed = one.words[0] == "what" and {*one.words[2:3], *{"of"} & {*one.words[-1:]}} & links[0]
    verbless = [[word for word in each.words if word not in AUXILIARY] for each in (one, other)]
    return bool(
        (mine.frame, its.frame) == ("exists", "is")
        or (one.words[1:2] == ["any"] and its.frame == "bare" and "any" not in other.words)
        or (mine.doing - mine.done - {"sit", "hang"}) & its.done
        or (is_placed and not links[1] and not its.having and len(other.words) < len(one.words))
        or (
            mine.having != its.having and verbless[0] == verbless[1] and other.words[-2:-1] == ["a"]
        )
    )


def _narrowed(one: Question, other: Question) -> bool:
    """ "Lit candles" for "candles", where nothing else went that the new word could stand for."""
    if not {*other.content} <= {*one.content}:
        return False
    for word, noun in pairwise(one.words):
        is_new = stem(word) in {*one.content} - {*other.content} and word not in UNSPECIFIC
        describes = classes(word or "?").get("ADJ") == 0 or "ED" in classes(word or "?")
        if is_new and describes and _is_noun(noun) and stem(noun) in other.content:
            return _before(stem(word), one.stems) in ("of", HOW_MANY, "the", "a", "an", stem("any"))
    return False


def _other_object(one: Question, other: Question) -> bool:
    """What she cuts, and what she cuts with. How many children, and how many kites."""
    is_stranded = one.words[-1] in ("with", "for", "from", "about", "to") and len(one.words) > 2
    if (
        is_stranded
        and one.stems[-2] == other.stems[-1]
        and one.words[0] == other.words[0] == "what"
    ):
        return True
    counted = (re.search(r"how many (\w+) (?!of\b)", each.written) for each in (one, other))
    mine, its = (stem(m[1]) if m and "NS" in classes(m[1]) else "" for m in counted)
    return mine != its and mine in other.content and its in one.content


def _moved_negation(one: Question, other: Question) -> bool:
    mine, its = (_after("not", each.stems)[:1] for each in (one, other))
    return bool(mine and its) and mine != its and {*mine, *its} <= {*one.content} & {*other.content}


def _other_sense(one: Question, other: Question) -> bool:
    """Glasses, and glass."""
    return any(
        word not in other.words and word[:-1].removesuffix("e") in other.words
        for word in PLURAL & {*one.words}
    )


def _is_garbled(question: Question, candidate: Question) -> bool:
    """As round trips are: the question's own words, doubled, swapped or no longer a sentence."""
    if len(question.content) == 1 and candidate.content.count(question.content[0]) > 1:
        return True
    if not {*candidate.content} <= {*question.content}:
        return False
    doing = meaning(question.written).doing
    for word, following in pairwise(candidate.words):  # "a sponsored website", for one sponsoring
        if stem(word) in doing and word.endswith("ed") and _is_noun(following):
            return True
    nouns = pairwise(word for word in question.words if word != "s")
    swapped = {(stem(b), stem(a)) for a, b in nouns if _is_noun(a) and _is_noun(b)}
    if swapped & {*pairwise(candidate.stems)} - {*pairwise(question.stems)}:
        return True
    is_cut = len(candidate.words) <= min(len(question.words), 6) and candidate.words[0] in AUXILIARY
    is_cut = is_cut and "," not in candidate.written
    return is_cut and bool(parse(question.written)) and not parse(candidate.written)


def _is_noun(word: str) -> bool:
    found = classes(word or "?")
    is_other = found.get("ADJ") == 0 or found.keys() & {"ING", "ED"}
    return bool(found.keys() & {"N", "NS"}) and not is_other


def _after(word: str, words: list[str]) -> list[str]:
    return words[words.index(word) + 1 :] if word in words else []


def _before(word: str, words: list[str]) -> str:
    return ["", *words][words.index(word)]


def _lost_word(matters: Callable[[str], Any]) -> Check:
    return lambda one, other: any(map(matters, {*one.stems} - {*other.stems}))


def _lost_mark(mark: str, equivalent: str) -> Check:
    wanted, enough = re.compile(rf"\b({mark})\b"), re.compile(rf"\b({mark}|{equivalent})\b")

    def check(one: Question, other: Question) -> bool:
        mine, its = (re.sub(r"n['\u2019]t\b|(?<=can)not", " not", q.written) for q in (one, other))
        return bool(wanted.search(mine) and not enough.search(its))

    return check


CHECKS: list[tuple[str, Check]] = [
    ("question kind", _other_kind),
    ("number", _lost_number),
    ("symbol", _lost_word(lambda word: word and (not word[0].isalnum() or word[-1] == "_"))),
    ("colour", _lost_word(COLOUR.__contains__)),
    ("side", _lost_side),
    *((why, _lost_mark(*marks)) for why, marks in MARKS.items()),
    ("tense", _lost_mood),
    ("tense", _other_time),
    ("scope", _all_or_any),
    ("content", _other_property),
    ("roles", _swapped_subject),
    ("content", _narrowed),
    ("roles", _other_object),
    ("comparison", _other_comparison),
    ("roles", _swapped_roles),
    ("roles", _moved_modifier),
    ("preposition", _other_link),
    ("negation", _moved_negation),
    ("content", _other_sense),
    ("grammar", _other_grammar),
]
