"""Which rows make up each step. The seed alone fixes the order, so it can be replayed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from numpy.random import Generator, default_rng

from vqar_pipeline.errors import VqarError
from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.ragged import Ragged, ranks

CONTRASTIVE_EVERY = 4
# More would leave a batch with too few images.
GROUPS_TOGETHER = 4
# The artifacts that each kind of batch is drawn from.
NEEDS = {
    "random": [],
    "rephrase": ["rephrase"],
    "similar": ["similar"],
    "contrastive": ["rephrase", "similar"],
}


@dataclass(frozen=True)
class Rows:
    """Rows in groups. A group's members are consecutive."""

    questions: np.ndarray
    wordings: np.ndarray
    group_sizes: np.ndarray
    contrastive: bool = False
    offset: int = 0  # the first row's position among the rows that these were cut from

    def __len__(self) -> int:
        return len(self.questions)

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's group, counted from 0."""
        return np.repeat(np.arange(len(self.group_sizes)), self.group_sizes)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.r_[0, self.group_sizes.cumsum()]

    def cut(self, first_group: int, end_group: int, offset: int | None = None) -> "Rows":
        start, end = self.bounds[first_group], self.bounds[end_group]
        rows = (self.questions[start:end], self.wordings[start:end])
        offset = self.offset + int(start) if offset is None else offset
        return Rows(*rows, self.group_sizes[first_group:end_group], self.contrastive, offset)

    def part(self, index: int, parts: int) -> "Rows":
        """One of `parts` near-equal shares, with no group divided."""
        groups = len(self.group_sizes)
        return self.cut(groups * index // parts, groups * (index + 1) // parts)

    def of_groups(self, groups: np.ndarray) -> "Rows":
        sizes = self.group_sizes[groups]
        taken = np.repeat(self.bounds[groups], sizes) + ranks(sizes)
        return Rows(self.questions[taken], self.wordings[taken], sizes)

    def varies(self, values: np.ndarray) -> np.ndarray:
        """For each group, whether its rows differ in `values`."""
        return np.bincount(self.groups, values != values[self.bounds[self.groups]]) > 0

    def filled(self, size: int) -> "Rows":
        """Every group brought up to `size` by repeating its members."""
        rows = (self.bounds[:-1, None] + np.arange(size) % self.group_sizes[:, None]).ravel()
        return Rows(self.questions[rows], self.wordings[rows], np.full_like(self.group_sizes, size))

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(
            np.r_[self.questions, other.questions],
            np.r_[self.wordings, other.wordings],
            np.r_[self.group_sizes, other.group_sizes],
        )


def random_epoch(corpus: Corpus, rng: Generator, group_size: int) -> Rows:
    questions = rng.permutation(corpus.size)
    return Rows(questions, corpus.wording[questions], np.ones(corpus.size, int))


def reworded_epoch(corpus: Corpus, rng: Generator, group_size: int) -> Rows:
    """Each original once, in any one of its wordings."""
    questions = rng.permutation(corpus.originals)
    wordings = corpus.variants.pick(questions, rng.random(len(questions)))
    return Rows(questions, wordings, np.ones(len(questions), int))


def rephrase_epoch(corpus: Corpus, rng: Generator, group_size: int) -> Rows:
    return with_rephrasings(corpus, rng.permutation(corpus.originals), rng, group_size)


def with_rephrasings(corpus: Corpus, questions: np.ndarray, rng: Generator, size: int) -> Rows:
    """A group for each question: itself, then a draw of its rephrasings."""
    owners, wordings = corpus.variants.take(questions)
    lengths = corpus.variants.lengths[questions]
    rank = ranks(lengths)
    order = np.lexsort((np.where(rank == 0, -1, rng.random(len(owners))), owners))[rank < size]
    return Rows(questions[owners[order]], wordings[order], np.minimum(lengths, size))


def similar_epoch(corpus: Corpus, rng: Generator, group_size: int) -> Rows:
    """A greedy partition, so that common wordings are seen no more often than rare ones."""
    unused = np.ones(corpus.size, bool)
    groups = []
    for question in rng.permutation(corpus.size).tolist():
        if unused[question]:
            neighbours = corpus.neighbours[question]
            group = [question, *neighbours[unused[neighbours]][: group_size - 1].tolist()]
            unused[group] = False
            groups.append(group)
    # The partition forms its large groups first; shuffling spreads them over the epoch.
    groups = [groups[index] for index in rng.permutation(len(groups))]
    questions = np.array([question for group in groups for question in group])
    return Rows(questions, corpus.wording[questions], np.array([len(group) for group in groups]))


def together_by_image(rows: Rows, images: np.ndarray, rng: Generator) -> Rows:
    """A few of an image's groups follow each other, so that they share the work on it."""
    owners = images[rows.questions[rows.bounds[:-1]]]
    by_image = owners.argsort(kind="stable")
    opens_run = ranks(np.unique(owners, return_counts=True)[1]) % GROUPS_TOGETHER == 0
    places = rng.random(opens_run.sum())[opens_run.cumsum() - 1]
    return rows.of_groups(by_image[places.argsort(kind="stable")])


EPOCHS: dict[str, Callable[[Corpus, Generator, int], Rows]] = {
    "random": random_epoch,
    "rephrase": rephrase_epoch,
    "similar": similar_epoch,
    "contrastive": reworded_epoch,
}


def largest_group(kind: str, group_size: int) -> int:
    return {"random": 1, "contrastive": 2}.get(kind, group_size)


@dataclass
class Sampler:
    corpus: Corpus
    kind: str
    batch_size: int
    group_size: int = 4
    seed: int = 0
    fill_groups: bool = False
    by_image: bool = False
    only: np.ndarray | None = None  # a mask of the questions that may lead a group

    def __post_init__(self) -> None:
        if self.batch_size < (least := largest_group(self.kind, self.group_size)):
            raise VqarError(f"`batch_size` must be at least {least}, to hold a whole group.")
        if self.fill_groups and self.kind != "rephrase":
            raise VqarError("`fill_groups` goes with rephrase batches. Set it to false.")
        self.first_epoch = self.epoch(0)

    def epoch(self, number: int) -> Rows:
        rng = default_rng([self.seed, 0, number])
        rows = EPOCHS[self.kind](self.corpus, rng, self.group_size)
        if self.only is not None:
            rows = rows.of_groups(self.only[rows.questions[rows.bounds[:-1]]].nonzero()[0])
        if self.by_image and self.kind in ("random", "rephrase"):
            rows = together_by_image(rows, self.corpus.images, rng)
        return rows.filled(self.group_size) if self.fill_groups else rows

    @property
    def steps_per_epoch(self) -> float:
        extra = CONTRASTIVE_EVERY / (CONTRASTIVE_EVERY - 1) if self.kind == "contrastive" else 1
        return extra * len(self.first_epoch) / self.batch_size

    @property
    def share_grouped(self) -> float:
        """Of an epoch's rows, those in a group with some other question or wording."""
        rows = self.first_epoch
        varied = rows.varies(rows.questions) | rows.varies(rows.wordings)
        return float(varied[rows.groups].mean())

    def __iter__(self) -> Iterator[Rows]:
        """Without end: an epoch's last rows are joined by the next one's first."""
        batches = self._packed()
        contrast = ContrastiveSampler(self.corpus) if self.kind == "contrastive" else None
        for step in count(1):
            if contrast and step % CONTRASTIVE_EVERY == 0:
                yield contrast.draw(default_rng([self.seed, 1, step]), self.batch_size)
            else:
                yield next(batches)

    def _packed(self) -> Iterator[Rows]:
        waiting = self.first_epoch
        for number in count(1):
            bounds, first = waiting.bounds, 0
            while bounds[-1] - bounds[first] >= self.batch_size:
                end = int(np.searchsorted(bounds, bounds[first] + self.batch_size, "right")) - 1
                yield waiting.cut(first, end, offset=0)
                first = end
            waiting = waiting.cut(first, len(waiting.group_sizes)) + self.epoch(number)


class ContrastiveSampler:
    """ConClaT's batches: anchors, each followed by a positive and a negative, all in two views."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        originals = corpus.originals
        answered = originals[corpus.top_answer[originals] >= 0]
        self.by_answer = Ragged(corpus.top_answer[answered], answered, len(corpus.vocabulary))
        self.by_image = Ragged(corpus.images[originals], originals, corpus.images.max() + 1)

    def draw(self, rng: Generator, batch_size: int) -> Rows:
        originals = self.corpus.originals
        chosen: dict[int, None] = {}
        rows = 0
        views_of = np.minimum(self.corpus.variants.lengths, 2)
        for anchor in rng.choice(originals, min(batch_size, len(originals)), replace=False):
            for question in (anchor, self.positive(anchor, rng), self.negative(anchor, rng)):
                if question is not None and question not in chosen:
                    chosen[question] = None
                    rows += int(views_of[question])
            if rows >= batch_size:
                break
        views = with_rephrasings(self.corpus, np.array(list(chosen)), rng, 2)
        views = Rows(views.questions, views.wordings, views.group_sizes, contrastive=True)
        return views.cut(0, int(np.searchsorted(views.bounds, batch_size, "right")) - 1)

    def positive(self, anchor: int, rng: Generator) -> int | None:
        answer = self.corpus.top_answer[anchor]
        return (
            self._first(self.by_answer[answer], rng, lambda q: q != anchor) if answer >= 0 else None
        )

    def negative(self, anchor: int, rng: Generator) -> int | None:
        corpus = self.corpus
        answers = set(corpus.answers[anchor].tolist())

        def differs(question: int) -> bool:
            return question != anchor and answers.isdisjoint(corpus.answers[question].tolist())

        pools = [self.by_image[corpus.images[anchor]], corpus.neighbours[anchor], corpus.originals]
        near = self._first(pools[rng.choice(3, p=[0.25, 0.25, 0.5])], rng, differs)
        return self._first(corpus.originals, rng, differs) if near is None else near

    @staticmethod
    def _first(pool: np.ndarray, rng: Generator, fits: Callable[[int], bool]) -> int | None:
        tries = rng.choice(pool, min(len(pool), 16), replace=False)
        return next(filter(fits, tries.tolist()), None)
