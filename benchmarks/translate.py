"""`translate`: round trips through T5, and the two legs of a full-size Marian."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks import stand_ins
from benchmarks.harness import Case, Check
from benchmarks.material import Material
from vqar_pipeline.core.device import best_device
from vqar_pipeline.language.pivots import BY_NAME, SETS
from vqar_pipeline.language.round_trip import RoundTrip
from vqar_pipeline.language.selection import CandidateFilter, FilterConfig
from vqar_pipeline.language.translator import Translator

BEAMS, BATCH_SIZE, TURNS = 3, 64, 2
FORCED_LENGTH = 10


class Generate:
    """transformers' `generate`, with the interface of vqar's translator."""

    def __init__(self, name: str, least: int = 0) -> None:
        self.tokenizer, self.least = AutoTokenizer.from_pretrained(name), least
        model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
        self.model = model.eval().to(best_device())

    def translate(
        self, texts: Sequence[str], prompt: str = "", beams: int = 1, best: int = 1
    ) -> list[list[str]]:
        found = []
        for start in range(0, len(texts), BATCH_SIZE):
            prompted = [prompt + text for text in texts[start : start + BATCH_SIZE]]
            batch = self.tokenizer(prompted, padding=True, return_tensors="pt").to(best_device())
            ids = self.model.generate(
                **batch,
                num_beams=beams,
                num_return_sequences=best,
                min_new_tokens=self.least,
                max_new_tokens=48,
            )
            found += self.tokenizer.batch_decode(ids, skip_special_tokens=True)
        return [found[start : start + best] for start in range(0, len(found), best)]


def forced(name: str) -> Translator:
    translator = Translator(name)
    translator.options["min_decoding_length"] = FORCED_LENGTH
    return translator


class Trips:
    def __init__(self, make: Callable[[], Callable[..., Any]], turns: list[list[str]]) -> None:
        self.trip, self.turns = make(), turns
        self.found: dict[str, list[str]] = {}
        self.trip(turns[0][:4])

    def turn(self, number: int) -> int:
        self.found.update(zip(self.turns[number], self.trip(self.turns[number]), strict=True))
        return len(self.turns[number])

    def result(self) -> dict[str, list[str]]:
        return self.found


def two_legs(load: Callable[[str], Any], name: str) -> Callable[[list[str]], list[list[str]]]:
    """Untrained weights write nonsense, so both legs read the question."""
    translator = load(name)

    def trip(texts: list[str]) -> list[list[str]]:
        legs = (translator.translate(texts), translator.translate(texts, "", BEAMS, BEAMS))
        return [out + back for out, back in zip(*legs, strict=True)]

    return trip


def same_yield(ours: dict[str, list[str]], theirs: dict[str, list[str]]) -> dict[str, Check]:
    def kept(found: dict[str, list[str]]) -> int:
        sieve = CandidateFilter(FilterConfig())
        sieve.add((text, each, "") for text in found for each in found[text])
        return sum(map(len, sieve.kept.values()))

    wanted = kept(theirs)
    return {"its kept rephrasings": Check(wanted), "yield": Check(kept(ours) / wanted, 0.95)}


def same_lengths(ours: dict[str, list[str]], theirs: dict[str, list[str]]) -> dict[str, Check]:
    mine, its = (sum(len(t.split()) for ts in f.values() for t in ts) for f in (ours, theirs))
    return {"words written, over the rival's": Check(mine / its, 0.99, 1.01)}


def translate_cases(material: Material) -> Iterator[Case]:
    count = material.amount(512, 8) * (8 if best_device().type == "cuda" else 1)
    wordings = material.questions["question"].unique().to_pylist()
    turns = [wordings[turn * count :][:count] for turn in range(TURNS)]
    if material.downloads:  # a yield needs trained weights
        loaders: dict[str, Any] = {"vqar": Translator, "baseline": Generate}
        contenders: dict[str, Any] = {
            who: partial(Trips, partial(RoundTrip, BY_NAME["t5-de"], load, BEAMS), turns)
            for who, load in loaders.items()
        }
        yield Case("T5 through German", "wordings", contenders, same_yield, TURNS)
    marian = material.scratch / stand_ins.MARIAN
    stand_ins.write_marian(marian, wordings)
    loaders = {"vqar": forced, "baseline": partial(Generate, least=FORCED_LENGTH)}
    contenders = {
        who: partial(Trips, partial(two_legs, load, str(marian)), turns)
        for who, load in loaders.items()
    }
    yield Case(f"Marian, {FORCED_LENGTH} tokens", "wordings", contenders, same_lengths, TURNS)


def gain_from_stopping(material: Material) -> dict[str, float]:
    """By set of pivots: how many times fewer round trips, replaying real Marian output."""
    if not (material.data and material.downloads):
        return {}
    by_pivot = defaultdict(list)
    with (material.data / "marian" / "round-trips.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_pivot[row["pivot"]].append((row["question"], row["candidate"], row["pivot"]))
    sieve, made = CandidateFilter(FilterConfig()), []
    for pivot in SETS["marian-88"]:
        pending = [row for row in by_pivot[pivot] if not sieve.has_enough(row[0])]
        sieve.add(pending)
        made.append((len(by_pivot[pivot]), len(pending)))
    totals = {name: zip(*made[: len(SETS[name])], strict=True) for name in ("marian", "marian-88")}
    return {name: sum(all_) / sum(needed) for name, (all_, needed) in totals.items()}
