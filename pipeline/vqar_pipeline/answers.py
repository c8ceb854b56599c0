"""Answer normalisation, by the rules of the official VQA evaluation."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

PUNCTUATION = re.compile(r"""[;/\[\]"{}()=+\\_\-><@`,?!]""")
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


def tidy(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=500_000)
def normalise(answer: str) -> str:
    text = tidy(answer)
    has_thousands = re.search(r"\d,\d", text)

    def without(mark: re.Match[str]) -> str:
        return "" if has_thousands or f"{mark[0]} " in text or f" {mark[0]}" in text else " "

    words = re.sub(r"\.(?!\d)", "", PUNCTUATION.sub(without, text)).lower().split()
    return " ".join(SPELLINGS.get(word, word) for word in words if word not in ARTICLES)


def answer_counts(answers: Iterable[str | None]) -> list[tuple[str, int]]:
    """Normalised, commonest first. None is a person whose answer is unknown."""
    return Counter(normalise(answer) for answer in answers if answer is not None).most_common()


def top_answer(answers: Iterable[str | None]) -> str | None:
    """The commonest answer, normalised. Of equals, the first."""
    return next((answer for answer, _ in answer_counts(answers)), None)
