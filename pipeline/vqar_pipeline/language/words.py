"""English words, reduced so that their forms compare equal."""

import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache

import snowballstemmer

_stemmer = snowballstemmer.stemmer("english")

IRREGULAR = dict(
    pair.split(":")
    for pair in """
    men:man women:woman children:child people:person persons:person feet:foot teeth:tooth
    mice:mouse geese:goose oxen:ox knives:knife leaves:leaf shelves:shelf calves:calf loaves:loaf
    scarves:scarf wolves:wolf halves:half wives:wife buses:bus busses:bus tvs:tv lenses:lens
    gentlemen:gentleman policemen:policeman firemen:fireman
    worn:wear wore:wear held:hold sat:sit stood:stand ate:eat eaten:eat rode:ride ridden:ride
    flew:fly flown:fly drove:drive driven:drive threw:throw thrown:throw caught:catch took:take
    taken:take made:make wrote:write written:write hung:hang ran:run swam:swim drank:drink
    slept:sleep laid:lay lain:lie went:go goes:go gone:go said:say built:build shown:show seen:see
    grown:grow fed:feed sold:sell kept:keep drawn:draw broken:break hidden:hide lit:light
    """.split()
)

QUOTATION = re.compile(
    r"""(?<!\d)"[^"]+"|[\u201c\u201e\u00ab][^\u201c\u201d\u00bb]+[\u201c\u201d\u00bb]"""
    r"|(?<!\w)['\u2018]\S.*?['\u2019](?!\w)"
)
# Latin, Arabic, Indic and Chinese marks that only shape a sentence, and invisible characters.
PUNCTUATION = (
    r"""?!.,;:'"`()\[\]{}_\u00a1\u00ab\u00ad\u00b4\u00bb\u00bf\u060c\u061f\u0964\u200b-\u200f"""
    r"\u2014\u2018-\u201f\u2026\u3001\u3002\ufeff\uff01\uff0c\uff1f-"
)
TERM = re.compile(
    rf"""
    (?:(?<![\w.])\.)? \d+ (?:[.,:/]\d+)*
    | [^\W_]+_?
    | [^\s{PUNCTUATION}]
    # Punctuation that is a sign here. A hyphen is one, unless it joins words or opens a line.
    | (?<=\w)-(?!\w) | (?<=\d)-(?=\d) | (?<=\b\w)-(?=\w\b) | (?<!\w)-(?=\S)
    | (?<=[^?.!]\ )(?<![a-z]{{3}}\ )- | (?<=\bthe\ )- | (?<=\w\ )-(?!\ (?!and\b)[a-z]{{3}})
    | !(?==) | \((?=\d+\ ?[-+*/]) | (?<=\d)['"](?!s\b) | (?<=["'])[?!.,;:](?=["'])
    """,
    re.VERBOSE,
)


def tokens(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def terms(text: str) -> list[str]:
    """Words, whole numbers and symbols: all but the case, the spacing and the punctuation."""
    if not text.isascii():
        text = re.sub("[\u2010-\u2013\u2212]", "-", unicodedata.normalize("NFC", text))
    return TERM.findall(text.casefold())


def wording_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing or punctuation. 1 2 is not 12."""
    return "".join(f"{term} " if term[-1].isdigit() else term for term in terms(text))


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    return _stemmer.stemWord(IRREGULAR.get(word, word))


def stems(text: str) -> tuple[str, ...]:
    return tuple(map(stem, tokens(text)))


def phrases(words: Sequence[str], known: Container[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """Cut `words` into the longest known phrases, and single words between them."""
    start = 0
    while start < len(words):
        options = (tuple(words[start : start + length]) for length in (4, 3, 2))
        phrase = next((option for option in options if option in known), (words[start],))
        yield phrase
        start += len(phrase)
