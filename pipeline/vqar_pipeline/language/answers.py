"""Answer normalisation: the official VQA rules, and vqar's, which merge fewer answers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

PUNCTUATION = re.compile(r"""[;/\[\]"{}()=+\\_\-><@`,?!]""")
THOUSANDS, FULL_STOP = re.compile(r"\d,\d"), re.compile(r"\.(?!\d)")
ARTICLES = {"a", "an", "the"}
NUMBERS = "zero one two three four five six seven eight nine ten".split()
# Each is restored from any spelling that lacks one of its apostrophes.
CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've
    might've mustn't must've needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've
    shouldn't shouldn't've somebody'd somebody'd've somebody'll somebody's someone'd someone'd've
    someone'll someone's something'd something'd've something'll that's there'd there'd've there're
    there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll
    what're what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll
    why're why's won't would've wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll
    you're you've
    """.split()
SPELLINGS = {"none": "0"} | {word: str(number) for number, word in enumerate(NUMBERS)}
SPELLINGS |= {
    word[:position] + word[position + 1 :]: word
    for word in CONTRACTIONS
    for position, letter in enumerate(word)
    if letter == "'"
}

DASHES = str.maketrans("\u2212\u2010\u2011\u2013", "----")
GROUPED_DIGITS = re.compile(r"(?<![\d,.])\d{1,3}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?!\d|,\d)")
AFTER_A_LETTERED_NOUN = "|".join(
    rf"(?<=\b{noun}[ ])"
    for noun in "vitamin hepatitis influenza type group grade class option plan point".split()
)
# What the official rules would strip, though it tells one answer from another.
MEANINGFUL = re.compile(
    rf"""(
      [<>]=?
    | (?<![\w)'-])-(?=[$\u20ac\u00a3]?\.?\d|[a-z]\b)               # -5, -x
    | (?<=\w)-(?=\.?$|[,;)/]) | (?<=\b[a-z])[ ]-$                  # B-, B -
    | (?:(?<=\b[abo])|(?<=\bab)|(?<=[a-z]\d))-(?=[ ][a-z])         # O- blood, HER2- cells
    | (?<![a-z]{{3}})(?<=[^\s(,=])[ ]?\+ | \+(?![ ]?[\w.$])        # B+, 2 + 3, but not +5
    | (?<![\d/])\d+/\d+(?![\d/])                                   # a fraction, but not a date
    | (?<![\w'&.])a(?=[,;)/+]|[ ]?-(?![a-z])|\.[ ]|[ ](?:and|or|to|is|[&<>=+])(?![a-z]))  # A, B
    | (?:{AFTER_A_LETTERED_NOUN})a\b
    )""",
    re.VERBOSE,
)
BETWEEN_DIGITS = re.compile(rf"(?<=\d){PUNCTUATION.pattern}+(?=\d)")


def tidy(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=500_000)
def official_form(answer: str) -> str:
    return " ".join(word for word in _words(tidy(answer)) if word not in ARTICLES)


@lru_cache(maxsize=500_000)
def normalise(answer: str) -> str:
    """The official form, but with signs, separate numbers and the letter A kept.

    Only a blank answer has a blank form.
    """
    text = " ".join(unicodedata.normalize("NFC", answer).lower().translate(DASHES).split())
    text = text.replace("\u2264", "<=").replace("\u2265", ">=")
    pieces = MEANINGFUL.split(GROUPED_DIGITS.sub(lambda number: number[0].replace(",", ""), text))
    form: list[str] = []
    for plain, kept in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        words = _words(BETWEEN_DIGITS.sub(" ", plain))
        # An article needs a noun after it. "A B C" has none.
        letters = len(words) > 1 and all(len(word) == 1 and word.isalpha() for word in words)
        spared = words if letters else words[-1:] * (words[-1:] == ["a"] and not kept)
        form += [word for word in words[: len(words) - len(spared)] if word not in ARTICLES]
        form += [*spared, *kept.split()]
    return " ".join(form) or text


def _words(text: str) -> list[str]:
    if marks := set(PUNCTUATION.findall(text)):
        has_thousands = THOUSANDS.search(text)
        joining = {m for m in marks if has_thousands or f"{m} " in text or f" {m}" in text}
        text = text.translate({ord(mark): "" if mark in joining else " " for mark in marks})
    return [SPELLINGS.get(word, word) for word in FULL_STOP.sub("", text).lower().split()]


def top_answer(answers: Iterable[str | None]) -> str | None:
    """The commonest answer, normalised. Of equals, the first. None is an unknown answer."""
    counts = Counter(normalise(answer) for answer in answers if answer is not None)
    return max(counts, key=counts.__getitem__, default=None)


def spelt_top_answer(answers: Sequence[str | None]) -> str | None:
    """The same, as the first person to give it spelt it."""
    top = top_answer(answers)
    return next((answer for answer in answers if answer and normalise(answer) == top), None)
