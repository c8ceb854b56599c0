"""English words, reduced so that their forms compare equal."""

import re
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


def tokens(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def wording_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing or punctuation."""
    return "".join(tokens(text))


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
