"""A chart parser that finds a question's subject, its predicate and what it asks for."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.grammar.lexicon import WORD, classes
from vqar_pipeline.language.words import QUOTATION

MOST_WORDS = 30
# Readings that cost this little more than the best are left for a language model to choose from.
MARGIN, MOST_READINGS = 1.0, 3
DISAGREEMENT = 1.0


def _rule(text: str) -> tuple[float, list[str]]:
    first, *rest = text.split()
    return (float(first), rest) if first[0].isdigit() else (0.0, [first, *rest])


_grammar = read_yaml(Path(__file__).with_name("rules.yaml"))
SHAPES: list[dict[str, str]] = _grammar["shapes"]
RULES = {symbol: [_rule(text) for text in rules] for symbol, rules in _grammar["rules"].items()}

CHOICES = re.compile(r"[,:] [^,?.!;:]+(,? [^,?.!;:]+)*,? or [^,?.!;:]+$")
UNREAD = re.compile(r"[?!;:,()\[\]{}]|[./](?!\d)")
CONTRACTED = re.compile(r"\b(what|who|where|how|why|when|that)['\u2019]s\b", re.IGNORECASE)
NEGATED = re.compile(r"(is|are|was|were|do|does|did|has|have)n['\u2019]t\b")


class Phrase(NamedTuple):
    words: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # for each word its class, or itself where a rule names it

    def __str__(self) -> str:
        return " ".join(self.words)

    def __bool__(self) -> bool:
        return bool(self.words)

    def part(self, start: int, end: int | None = None) -> "Phrase":
        return Phrase(self.words[start:end], self.tags[start:end])

    def like(self, tags: str) -> bool:
        return bool(re.fullmatch(tags, " ".join(self.tags)))

    @property
    def head(self) -> int | None:
        """The place of the last noun in the first run of nouns."""
        found = None
        for place, tag in enumerate(self.tags):
            if tag in ("N", "NS"):
                found = place
            elif found is not None and tag != "POSSESSIVE":
                break
        return found


class Reading(NamedTuple):
    """ "What | is | the man | holding | in his hand": `asked` belongs after `before`."""

    asked: Phrase = Phrase()  # empty in a yes/no question
    auxiliary: Phrase = Phrase()
    subject: Phrase = Phrase()  # empty where the subject is what is asked for
    before: Phrase = Phrase()
    after: Phrase = Phrase()
    choices: str = ""  # ", red or blue"
    cost: float = 0
    is_in_place: bool = False  # it came as "The man is holding what?"

    def with_parts(self, parts: Mapping[str, Any]) -> "Reading":
        return self._replace(**parts)


Spans = dict[int, tuple[float, tuple[str, ...]]]  # by where it ends, the least cost and its tags


class _Chart:
    def __init__(self, words: list[str]) -> None:
        self.words, self._known = words, dict[tuple[str, int], Spans]()

    def spans(self, symbol: str, start: int) -> Spans:
        if (symbol, start) not in self._known:
            self._known[symbol, start] = self._find(symbol, start)
        return self._known[symbol, start]

    def _find(self, symbol: str, start: int) -> Spans:
        if symbol.startswith("("):
            return {start: (0, ())} | self.spans(symbol[1:-1], start)
        if start == len(self.words):
            return {}
        if symbol not in RULES:
            word = self.words[start]
            is_named = symbol == "ANY" or symbol == word.lower().replace(" ", "-")
            cost = 0 if is_named else classes(word).get(symbol)
            return {} if cost is None else {start + 1: (cost, (symbol,))}
        best: Spans = {}
        for weight, symbols in RULES[symbol]:
            reached: Spans = {start: (weight, ())}
            for place, each in enumerate(symbols, 1):
                earlier, reached = reached, best if place == len(symbols) else {}
                for middle, (cost, tags) in earlier.items():
                    for end, (more, last) in self.spans(each, middle).items():
                        if end not in reached or cost + more < reached[end][0]:
                            reached[end] = (cost + more, tags + last)
                if not reached:
                    break
        return best

    def divide(self, parts: list[tuple[str, str]], start: int = 0) -> Iterator[Reading]:
        """Every way of cutting the words from `start` on into these parts."""
        if not parts:
            yield from [Reading()] * (start == len(self.words))
            return
        (name, symbol), *later = parts
        for end, (cost, tags) in self.spans(symbol, start).items():
            phrase = Phrase(tuple(self.words[start:end]), tags)
            for rest in self.divide(later, end):
                yield rest.with_parts({name: phrase})._replace(cost=rest.cost + cost)


@lru_cache(maxsize=2**17)
def parse(question: str) -> tuple[Reading, ...]:
    """The likely readings, best first. There are none of what the grammar does not cover."""
    text = " ".join((question.lower() if question.isupper() else question).split()).rstrip(" ?.")
    choices = found[0] if (found := CHOICES.search(text)) and not QUOTATION.search(text) else ""
    words = [word for each in WORD.findall(text.removesuffix(choices)) for word in _full(each)]
    unquoted = (word for word in words if not QUOTATION.fullmatch(word))
    if not 0 < len(words) <= MOST_WORDS or any(map(UNREAD.search, unquoted)):
        return ()
    chart, best = _Chart([words[0].lower(), *words[1:]]), dict[tuple[str, ...], Reading]()
    readings = [
        each._replace(
            choices=choices,
            cost=each.cost + _doubt(each),
            is_in_place=next(iter(shape)) == "subject",
        )
        for shape in SHAPES
        for each in chart.divide([*shape.items()])
    ]
    for reading in sorted(readings, key=lambda each: each.cost):
        best.setdefault((str(reading.asked), str(reading.subject)), reading)
    ranked = list(best.values())[:MOST_READINGS]
    return tuple(each for each in ranked if each.cost <= ranked[0].cost + MARGIN)


def _full(word: str) -> list[str]:
    if found := CONTRACTED.fullmatch(word):
        return [found[1], "is"]
    return [found[1], "not"] if (found := NEGATED.fullmatch(word)) else [word]


def _doubt(reading: Reading) -> float:
    """What the rules cannot see, since it spans two parts. People do slip, so nothing is barred."""
    subject, auxiliary, cost = reading.subject, str(reading.auxiliary), 0.0
    if (head := subject.head) is not None and not {"AND", "QUANTIFIER"} & {*subject.tags}:
        wanted = {"is": "N", "was": "N", "does": "N", "has": "N"}.get(auxiliary)
        wanted = wanted or {"are": "NS", "were": "NS", "do": "NS", "have": "NS"}.get(auxiliary)
        cost += DISAGREEMENT * bool(wanted and wanted not in classes(subject.words[head]))
    asks_attribute = re.fullmatch(
        r"(what|which) (colou?rs?|shape|size)|how \w+", str(reading.asked)
    )
    if asks_attribute and re.fullmatch(r"(?!wearing)\w+ing", str(reading.before)):
        cost += 1  # "What color is the brick building?"
    cost += 2 * (not subject and reading.after.words[:1] == ("there",))
    predicate = reading.before
    if not reading.asked and head is not None and predicate.like("(ADJ |N )*N( .*)?"):
        cost += 0.7 * reading.auxiliary.like("BE")
    if predicate.words[:1] in [("part",), ("side",), ("half",)] and "PREP" in subject.tags:
        cost += 2  # "Are the books in the top | part of the photo?"
    return cost
