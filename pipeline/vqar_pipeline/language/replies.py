"""From a reply as a model gives it to the short answer in it.

The rule reads the reply and the question, and never the references. So it cannot pick the right
answer out of several, and it serves where there are no references.
"""

import re
from functools import lru_cache

from vqar_pipeline.language.answers import NUMBERS, normalise
from vqar_pipeline.language.words import stem, stems

THINK, THOUGHT = "<think>", "</think>"
# An answer of more words than this is a sentence that the rule could not shorten.
LONG = 5
SHORT_LINE = 3

PLAIN = re.compile(r"[^\W_]+\.?")
TAGGED = re.compile(r"<answer>(.*?)</answer>|\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", re.DOTALL)
ANNOUNCED = re.compile(
    r"\banswer[*_]*\s*:(?:\*\*|__)?(?=\s|$)|\banswer:|\b(?:the|my) (?:\w+ )?answer is\b:?"
    r"|^#+ *(?:final )?answer *$",
    re.IGNORECASE | re.MULTILINE,
)
BOLD = re.compile(r"\*\*(.+?)\*\*")
MARKDOWN = [
    (re.compile(pattern, re.MULTILINE), r"\1")
    for pattern in (
        r"^```\w*\n(.*)",
        r"(?<![\w*])\*{1,3}(?=\S)([^*\n]+)\*{1,3}(?![\w*])",
        r"\b_{1,3}([^_\n]+)_{1,3}\b",
        r"\\(?:text|textbf|mathrm)\{([^{}]*)\}",
        r"(?<!\S)\$+([^$\n]*[^$\s])\$+(?!\w)",
        r"\\\((.*?)\\\)",
        r"^#+ (.)",
        r"^[-*>\u2022] ([^\W\d])",  # before a digit, these are signs
        r"`+()|\*\*(?!\w)|(?<!\w)\*\*",
    )
]
SENTENCE_END = re.compile(r"(?<=[?!])\s+|(?:(?<=[a-z]{3}\.)|(?<=\d\.)|(?<=\b[Nn]o\.))\s+(?=[A-Z])")
CONCLUSION = re.compile(r"(?:so|therefore|thus|hence)\b,?\s+(.+)", re.IGNORECASE)
YES_OR_NO = re.compile(
    r"(yes|no) ?[,.!;:\u2013\u2014-]\s*(?!(?:or )?(?:yes|no)\W*$)\S", re.IGNORECASE
)
THERE_IS = re.compile(r"there (?:is|are)(n't| not| no)? (.+)", re.IGNORECASE)
OPEN_QUESTION = re.compile(r"\b(what|which|who|whose|where|when|why|how|name|count)\b")
COUNTING = re.compile(r"\b(how many|number of|count)\b")
NOT_A_PLAIN_COUNT = re.compile(
    r"\b(not|than|least|most|up to|over|under|or|half|dozen|million|billion)\b|n't|[%+<>/:]|-\d"
)
COPULA = set("is are was were it's that's they're there's he's she's".split())
FRAME = COPULA | set(
    """a an the it this that they these those he she there his her their its appears seems to be
    picture image photo shown""".split()
)
LINKS = set("in on at of to with by under behind near".split())
UNSAID = set(stems(" ".join([*FRAME, "any", "in"])))
REFUSAL = re.compile(
    r"(sorry,? (but )?)?(i'm|i am) (sorry|afraid|unable|not able|not sure)\b"
    r"|as an ai\b|i apologi[sz]e"
    r"|((unfortunately|sorry),? (but )?)?i (can ?not|can't|won't|will not|do not know|don't know)"
    r"\b(?! see (a|an|any)\b)",
    re.IGNORECASE,
)

UNITS = {word: number for number, word in enumerate(NUMBERS)}
UNITS |= {
    word: number
    for number, word in enumerate(
        "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split(), 11
    )
}
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
VALUES = UNITS | {word: 10 * number for number, word in enumerate(TENS, 2)}
_TO_99 = rf"(?:(?:{'|'.join(TENS)})(?:[ -](?:{'|'.join(NUMBERS[1:10])}))?|{'|'.join(UNITS)})\b"
_TO_999 = rf"(?:(?:{_TO_99}|a) hundred(?:(?: and)? {_TO_99})?|{_TO_99})"
SPELT_NUMBER = re.compile(rf"\b(?:(?:{_TO_999}|a) thousand(?:(?: and)? {_TO_999})?|{_TO_999})\b")
DECIMAL = re.compile(r"(?<![\w.])(\d*)\.(\d+)(?!\.?\d)")


def is_thinking(reply: str) -> bool:
    return THINK in reply


def short_answer(reply: str, question: str) -> str:
    """Blank for a refusal, and for reasoning that never ends."""
    if PLAIN.fullmatch(reply):
        return reply.removesuffix(".")
    text, question = after_thinking(reply), question.lower()
    if is_refusal(text):
        return ""
    if tagged := TAGGED.findall(text):
        text = "".join(tagged[-1])
    *before, text = ANNOUNCED.split(text)
    asked = set(stems(question)) if " or " not in question else set()
    bold = {_plain(each) for each in BOLD.findall(text) if not set(stems(each)) <= asked}
    sentence = _main_sentence(text, announced=bool(before))
    is_open = bool(OPEN_QUESTION.search(question)) or " or " in question
    if not OPEN_QUESTION.match(question) and (polar := YES_OR_NO.match(sentence)):
        return polar[1]
    stated = re.match(r"(is|are) there ", question) and THERE_IS.match(sentence)
    if stated and asked and not (set(stems(stated[2])) ^ asked) - UNSAID:
        return "no" if stated[1] else "yes"
    if len(bold) == 1 and not (only := bold.pop()).endswith(":") and not _is_denied(text):
        sentence = only
    if COUNTING.search(question) and (count := _count(sentence, question)):
        return count
    return (_without_frame(sentence, question) if is_open else sentence).removesuffix(".")


def is_refusal(reply: str) -> bool:
    return bool(REFUSAL.match(after_thinking(reply)))


@lru_cache(maxsize=500_000)
def comparable(answer: str) -> str:
    """`normalise`, with one spelling for each number: twelve, 12 and 12.0."""
    text = DECIMAL.sub(_trimmed, SPELT_NUMBER.sub(_in_digits, answer.lower()))
    return normalise(re.sub(r"(?<=\d) ?(%|per ?cent\b)", "%", text))


def after_thinking(reply: str) -> str:
    return reply.rpartition(THOUGHT)[2].partition(THINK)[0].replace("\u2019", "'").strip()


def _plain(text: str) -> str:
    for pattern, kept in MARKDOWN:
        text = pattern.sub(kept, text)
    return text.strip()


def _is_denied(text: str) -> bool:
    return bool(re.search(r"(\bnot|n't|\bno) (an? |the )?\*\*", text))


def _main_sentence(text: str, announced: bool) -> str:
    """A short one at either end, or a conclusion, or else the first. A list stays whole."""
    lines = [line for line in text.splitlines() if _plain(line)]
    if len(lines) > 1:
        lines = [line for line in lines if not re.match(r"#+ |.*:\**\s*$", line)] or lines
    parts = [part for line in lines for part in SENTENCE_END.split(_plain(line))]
    short = [len(part.split()) <= SHORT_LINE for part in parts]
    if len(parts) < 2 or (all(short) and not announced):
        return " ".join(parts)
    if announced or YES_OR_NO.match(f"{parts[0]} more"):
        return parts[0]
    if concluded := CONCLUSION.match(parts[-1]):
        return concluded[1]
    return parts[-1] if short[-1] and not short[0] else parts[0]


def _count(sentence: str, question: str) -> str | None:
    if NOT_A_PLAIN_COUNT.search(sentence.lower()):
        return None
    if re.match(r"(there (is|are)|i see) no \w", sentence.lower()):
        return "0"
    numbers, given = (re.findall(r"\b\d+(?:\.\d+)?\b", comparable(t)) for t in (sentence, question))
    for number in given:
        if len(numbers) > 1 and number in numbers:
            numbers.remove(number)
    return numbers[0] if len(numbers) == 1 else None


def _without_frame(sentence: str, question: str) -> str:
    """To "What is on the plate?", "There is toast on the plate." says "toast"."""
    words, asked = sentence.split(), set(stems(question))
    bare = [word.lower().strip(".,!") for word in words]
    if not COPULA & set(bare):
        return sentence
    known = [word in FRAME or stem(word.removesuffix("'s")) in asked for word in bare]
    tails = (
        i
        for i in range(1, len(words))
        if all(w or b in LINKS for w, b in zip(known[i:], bare[i:], strict=True))
    )
    if all(known):  # one of the choices that the question offers
        last = max(i for i, word in enumerate(bare) if word in COPULA)
        return " ".join(words[last + 1 :]) if " or " in question and words[last + 1 :] else sentence
    start = known.index(False)
    end = next((i for i in tails if i > start and bare[i] in LINKS | COPULA), len(words))
    framed = COPULA & {*bare[:start], *bare[end:]}
    return " ".join(words[start:end]) if framed else sentence


def _in_digits(found: re.Match[str]) -> str:
    total = part = 0
    for word in re.split("[ -]", found[0]):
        if word == "thousand":
            total, part = 1000 * part, 0
        elif word == "hundred":
            part *= 100
        elif word != "and":
            part += VALUES.get(word, 1)
    return str(total + part)


def _trimmed(found: re.Match[str]) -> str:
    return f"{found[1] or 0}.{found[2]}".rstrip("0").removesuffix(".")
