"""Answer normalisation, by the rules of the official VQA evaluation."""

import re
from collections import Counter
from collections.abc import Iterable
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


def tidy(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=500_000)
def normalise(answer: str) -> str:
    text = tidy(answer)
    if marks := set(PUNCTUATION.findall(text)):
        has_thousands = THOUSANDS.search(text)
        joining = {m for m in marks if has_thousands or f"{m} " in text or f" {m}" in text}
        text = text.translate({ord(mark): "" if mark in joining else " " for mark in marks})
    words = (FULL_STOP.sub("", text) if "." in text else text).lower().split()
    return " ".join([SPELLINGS.get(word, word) for word in words if word not in ARTICLES])


def top_answer(answers: Iterable[str | None]) -> str | None:
    """The commonest answer, normalised. Of equals, the first. None is an unknown answer."""
    counts = Counter(normalise(answer) for answer in answers if answer is not None)
    return max(counts, key=counts.__getitem__, default=None)
