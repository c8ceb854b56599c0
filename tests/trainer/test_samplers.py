from collections import Counter
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests import toy
from vqar_trainer.data.draws import Draws
from vqar_trainer.data.ragged import Ragged
from vqar_trainer.data.samplers import EPOCHS, ContrastiveSampler, Sampler


@pytest.fixture(scope="module")
def corpus(prepared, bert):
    return toy.updater(prepared, "conclat", toy.options(bert)).sampler.corpus


def groups(rows):
    return np.split(np.arange(len(rows)), rows.bounds[1:-1])


@pytest.mark.parametrize("kind", ["random", "rephrase", "similar", "contrastive"])
@pytest.mark.parametrize(("seed", "batch_size"), [(0, 4), (1, 13), (2, 500)])
def test_batches_count_rows_and_follow_from_the_seed(corpus, kind, seed, batch_size):
    def first(seed):
        return list(islice(Sampler(corpus, kind, batch_size, seed=seed), 40))

    batches = first(seed)
    assert all(len(rows) <= batch_size for rows in batches)
    assert all(len(rows) > batch_size - 4 for rows in batches if not rows.contrastive)
    assert [r.contrastive for r in batches] == [False, False, False, kind == "contrastive"] * 10
    flat = [
        [(*r.questions, *r.wordings) for r in each] for each in (batches, first(seed), first(9))
    ]
    assert flat[0] == flat[1] != flat[2]


@pytest.mark.parametrize("kind", ["random", "rephrase", "similar"])
def test_batches_run_through_the_epochs_and_parts_keep_groups_whole(corpus, kind):
    sampler = Sampler(corpus, kind, 14)
    epochs = sampler.epoch(0) + sampler.epoch(1) + sampler.epoch(2)
    seen, sizes = [], []
    for rows in islice(sampler, 20):
        parts = [rows.part(index, 3) for index in range(3)]
        assert [part.offset for part in parts] == [0, len(parts[0]), len(rows) - len(parts[2])]
        seen += [question for part in parts for question in part.questions]
        sizes += [size for part in parts for size in part.group_sizes]
    assert seen == epochs.questions[: len(seen)].tolist()
    assert sizes == epochs.group_sizes[: len(sizes)].tolist()
    assert not np.array_equal(sampler.epoch(0).questions, sampler.epoch(1).questions)


def test_a_rephrase_epoch_shows_each_original_once_with_its_rephrasings(prepared, corpus):
    made = Counter(pq.read_table(prepared.rephrase("train"))["question_id"].to_pylist())
    ids = pq.read_table(prepared.questions("train"))["question_id"].to_pylist()
    rows = Sampler(corpus, "rephrase", 16).epoch(0)
    assert sorted(rows.questions[rows.bounds[:-1]]) == list(range(corpus.size))
    assert set(rows.group_sizes) == {1, 2, 4}
    for members in groups(rows):
        (question,) = set(rows.questions[members])
        assert rows.wordings[members[0]] == corpus.wording[question]
        assert len(set(rows.wordings[members])) == len(members) == 1 + made[ids[question]]


def test_filled_groups_weigh_every_question_alike(corpus):
    sampler = Sampler(corpus, "rephrase", 16, group_size=2, fill_groups=True)
    questions, wordings = (
        each.reshape(-1, 2) for each in (sampler.epoch(0).questions, sampler.epoch(0).wordings)
    )
    assert sorted(questions[:, 0]) == list(range(corpus.size)) and not np.diff(questions).any()
    rephrased = corpus.variants.lengths[questions[:, 0]] > 1
    assert np.array_equal(wordings[:, 0] != wordings[:, 1], rephrased)
    assert 0 < sampler.share_grouped == pytest.approx(rephrased.mean()) and not rephrased.all()


def test_a_splits_own_rephrasings_join_their_original(workspace, bert):
    from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase

    toy.add_translations(workspace, "dev", lambda text: [])
    build_rephrase(workspace, "dev", RephraseConfig(encoder=bert))
    sampler = toy.updater(
        workspace, "rephrase", toy.options(bert, train_splits=["train", "dev"])
    ).sampler
    rows = sampler.epoch(0)
    from_dev = rows.group_sizes[rows.questions[rows.bounds[:-1]] >= 120]
    assert len(rows.group_sizes) == 180 and from_dev.tolist() == [4] * 60


@pytest.mark.parametrize("seed", range(3))
def test_a_similar_epoch_is_a_partition_into_neighbours(corpus, seed):
    sampler = Sampler(corpus, "similar", 16, seed=seed)
    rows = sampler.epoch(0)
    assert sorted(rows.questions) == list(range(corpus.size)) and rows.group_sizes.max() == 4
    for members in groups(rows):
        anchor, *others = rows.questions[members]
        assert set(others) <= set(corpus.neighbours[anchor])
    assert sampler.share_grouped == pytest.approx(1 - (rows.group_sizes == 1).sum() / corpus.size)


def test_contrastive_positives_and_negatives(corpus):
    sampler, rng = ContrastiveSampler(corpus), np.random.default_rng(0)
    sources = Counter()
    for anchor in list(range(corpus.size)) * 10:
        positive, negative = sampler.positive(anchor, rng), sampler.negative(anchor, rng)
        assert positive != anchor and corpus.top_answer[positive] == corpus.top_answer[anchor]
        assert not set(corpus.answers[anchor]) & set(corpus.answers[negative])
        sources["image"] += corpus.images[negative] == corpus.images[anchor]
        sources["similar"] += negative in corpus.neighbours[anchor]
    # A quarter each, less the images whose other question shares an answer, plus chance hits.
    assert 0.12 < sources["image"] / 1200 < 0.25 and 0.24 < sources["similar"] / 1200 < 0.36
    rows = sampler.draw(rng, 24)
    assert len(set(rows.questions)) == len(rows.group_sizes) and rows.group_sizes.max() == 2


@pytest.mark.parametrize("seed", range(40))
def test_any_sampler_on_any_corpus_keeps_its_promises(seed):
    rng = np.random.default_rng(seed)
    size, group_size, kind = rng.integers(1, 40), rng.integers(2, 6), rng.choice(list(EPOCHS)[:3])
    owners = np.r_[np.arange(size), rng.integers(size, size=rng.integers(3 * size))]
    like = np.argwhere((rng.random((size, size)) < rng.random()) & ~np.eye(size, dtype=bool))
    corpus = SimpleNamespace(
        size=size,
        originals=np.arange(size),
        wording=np.arange(size),
        variants=Ragged(owners, np.arange(len(owners)), size),
        neighbours=Ragged(*like.T, size),
    )
    batch_size = rng.integers(group_size, 30)
    sampler, leaders = Sampler(corpus, kind, batch_size, group_size, seed), []
    for rows in islice(sampler, 3 * size):
        assert batch_size - group_size < len(rows) <= batch_size
        assert rows.group_sizes.sum() == len(rows) and rows.group_sizes.max() <= group_size
        assert np.array_equal(owners[rows.wordings], rows.questions)
        partners = Draws(seed, 0, rows, rows).partners("any")
        assert sorted(partners) == list(range(len(rows)))
        assert np.array_equal(rows.groups[partners], rows.groups)
        assert np.array_equal(partners == np.arange(len(rows)), rows.group_sizes[rows.groups] == 1)
        leaders += rows.questions[rows.bounds[:-1] if kind == "rephrase" else ...].tolist()
    assert np.sort(np.reshape(leaders[: 3 * size], (3, size))).tolist() == [list(range(size))] * 3
