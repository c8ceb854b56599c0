"""Models built to have a known fault get the known figures."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy import stats

from tests import toy
from tests.toy import evaluate_run
from vqar_pipeline.artifacts.edits import read_edits
from vqar_pipeline.artifacts.features import FeatureStore, feature_folder
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase
from vqar_pipeline.storage.stamp import Stamp, write_table
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.intervals import bootstrap, pooled
from vqar_trainer.models import BUILT_IN
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.runs.run import Run
from vqar_trainer.training.train import train


@pytest.fixture
def judge(workspace, bert, monkeypatch):
    """Scores a rule, from the inputs to a score for each colour, as if it were a run's model."""

    def judge(rule, recipe="baseline"):
        name = f"run{len(workspace.runs())}"
        config = resolve(workspace, recipe, toy.options(bert, steps=1))
        train(workspace, name, config)
        checkpoint = Run(workspace, name).classifier(config)
        order = [toy.COLOURS.index(answer) for answer in checkpoint.vocabulary.answers]

        def forward(self, inputs):
            def says(word):
                return (inputs.tokens == checkpoint.tokenizer.token_to_id(word)).any(1).float()

            return rule(inputs.features * inputs.region_mask[..., None], says)[:, order]

        with monkeypatch.context() as patch:
            patch.setattr(BUILT_IN["mmt-small"], "forward", forward)
            return evaluate_run(workspace, name, "dev")

    return judge


def oracle(features, says):
    """The colour of the thing that is named. Without it, a fixed guess."""
    named = torch.stack([says(thing) for thing in toy.THINGS], 1)
    is_it = (features[..., :4] * named[:, None]).sum(-1) > 0.5
    return (features[..., 4:8] * is_it[..., None]).sum(1) + torch.tensor([1e-3, 0, 0, 0])


def top_answers(workspace):
    from vqar_pipeline.api import Artifacts

    rows = Artifacts(workspace.root).questions("dev").to_pylist()
    return [row["answers"] for row in rows if not row["rephrasing_of"]]


def test_a_model_that_reads_the_right_region(judge, workspace):
    scores = judge(oracle)
    assert (scores["vqa_score"], scores["best_possible"], scores["cs_auc"]) == (100, 100, 300)
    assert (scores["agreement"], scores["false_sensitivity_rate"]) == (100, 0)
    assert scores["reliance"] == pytest.approx(
        100 * np.mean(["red" not in a for a in top_answers(workspace)])
    )
    # A swapped-in region is never one that the question names.
    assert scores["flip_rate"] == 0 and scores["counts"]["flip_rate"] == 60


def test_a_blind_model_never_flips_and_relies_on_nothing(workspace, bert):
    train(workspace, "blind", resolve(workspace, "blind", toy.options(bert)))
    scores = evaluate_run(workspace, "blind", "dev")
    assert scores["flip_rate"] == scores["reliance"] == scores["false_sensitivity_rate"] == 0
    assert scores["counts"]["flip_rate"] == 60 and scores["counts"]["reliance"] > 5


def test_a_model_that_reads_only_the_background_flips(judge):
    scores = judge(lambda features, says: features[:, 3, 9:13])
    # Region 3 is among the edited half of 4 or 5 regions 55% of the time, and 3 in 4 edits show.
    assert 30 < scores["flip_rate"] < 55 and scores["reliance"] == 0


def test_a_model_that_keys_on_wording_loses_cs4(judge):
    def brittle(features, says):
        return oracle(features, says) * (1 - 2 * says("which"))[:, None]

    scores = judge(brittle)
    assert scores["vqa_score"] == 100 and scores["agreement"] == 0
    # Three wordings in four are right, and all four where a reference happens to dissent alike.
    lucky = scores["consensus"]["4"] / 100
    expected = [100 * (lucky + (1 - lucky) * share) for share in (0.75, 0.5, 0.25, 0)]
    assert lucky < 0.1 and list(scores["consensus"].values()) == pytest.approx(expected)


@pytest.mark.parametrize(("pull", "expected"), [(1, 100), (-1, 0)])
def test_false_sensitivity(judge, pull, expected):
    def always_wrong(features, says):
        wrong = torch.nn.functional.one_hot((oracle(features, says).argmax(1) + 1) % 4, 4)
        return wrong * (1000 + pull * features.sum((1, 2)))[:, None]

    scores = judge(always_wrong)
    # One reference in ten may dissent, and make the wrong answer count as right.
    wrong = 100 - scores["vqa_score"] / 0.3
    assert wrong > 90 and scores["false_sensitivity_rate"] == pytest.approx(expected * wrong / 100)


def test_every_model_meets_the_same_edits_and_no_related_region_is_edited(judge):
    seen = defaultdict(list)

    def watching(name):
        def rule(features, says):
            seen[name].append(features.detach().clone())
            return oracle(features, says)

        return rule

    judge(watching("one"))
    judge(watching("other"))
    assert all(map(torch.equal, seen["one"], seen["other"]))
    dropped = seen["one"][4].abs().sum(-1) == 0  # after the four batches of unedited questions
    assert sorted(set(dropped.sum(1).tolist())) == [2, 3] and dropped[:, :2].any()


def test_masked_flips_of_the_first_release_are_still_measured(judge, workspace):
    store, inputs = (
        FeatureStore(workspace.features),
        Split(workspace, "dev").require("questions", "features"),
    )
    second = Workspace(workspace.root, workspace.masked_features("dev"))
    recoloured = store.regions("61")
    recoloured.features[:, 4:8] = np.roll(recoloured.features[:, 4:8], 1, axis=1)
    same, other = "60 without 1 keeping [0]", "61 without 1 keeping [0]"
    toy.add_features(second, {same: store.regions("60"), other: recoloured})
    folder = feature_folder(second.features)
    folder.write_manifest(folder.manifest().with_(inputs=inputs))
    rows = [
        {"question_id": i, "key": k, "label": "cup", "box": [50.0, 0.0, 90.0, 40.0]}
        for i, k in [("6000", same), ("6010", same), ("6100", other)]
    ]
    write_table(workspace.masked("dev"), pa.Table.from_pylist(rows), Stamp(inputs=inputs))
    scores = judge(oracle)
    assert scores["flip_rate_masked"] == pytest.approx(100 / 3)
    assert scores["counts"]["flip_rate_masked"] == 3
    edit = read_edits(Split(workspace, "dev"))["masked"]["6100"]
    assert (edit.boxes, edit.spared) == (((50, 0, 90, 40),), ((0, 0, 40, 40),))


def test_consensus_on_back_translations_is_labelled(workspace, bert):
    toy.add_translations(workspace, "dev", lambda text: toy.other_wordings(text)[:1])
    made = build_rephrase(workspace, "dev", RephraseConfig(encoder=bert, threshold=-1)).summary
    train(workspace, "run", resolve(workspace, "baseline", toy.options(bert)))
    given, ours = (
        evaluate_run(workspace, "run", "dev", back_translations=flag) for flag in (False, True)
    )
    assert (ours["rephrasings_from"], list(ours["consensus"])) == ("back-translation", ["1", "2"])
    assert ours["groups"] == made["rephrasings"] < 60 and "cs_auc" not in ours
    assert (given["groups"], given["vqa_score"]) == (60, ours["vqa_score"])


def simulate(rng, images, shift):
    """Questions on one image are right or wrong together more often than not."""
    clusters = np.repeat(np.arange(images), rng.integers(1, 8, images))
    return clusters, rng.beta(1, 1, images)[clusters] * 0.6 + 0.2 + shift


def covers(estimate, figure, truth):
    low, high = estimate.interval(figure)
    return low <= truth <= high


@pytest.fixture
def fewer_resamples(monkeypatch):
    monkeypatch.setattr("vqar_trainer.evaluation.intervals.RESAMPLES", 400)


def test_intervals_cover_the_truth_95_times_in_100(fewer_resamples):
    rng, hits = np.random.default_rng(0), []
    for _ in range(400):
        clusters, chance = simulate(rng, 150, 0)
        luck = rng.random(len(chance))
        first, second = (bootstrap([(luck < chance + gain) * 1.0], clusters) for gain in (0, 0.1))
        hits.append([covers(first, 0, 50), covers(second.minus(first), 0, 10)])
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.95], abs=0.025)


@pytest.mark.parametrize(("seed_spread", "low", "high"), [(0.08, 0.93, 0.985), (0.0, 0.95, 1)])
def test_pooled_intervals_cover_the_truth_too(fewer_resamples, seed_spread, low, high):
    rng, hits = np.random.default_rng(1), []
    for _ in range(300):
        clusters, chance = simulate(rng, 150, 0)
        seeds = [rng.random(len(chance)) < chance + rng.normal(0, seed_spread) for _ in range(3)]
        hits.append(covers(pooled([bootstrap([s * 1.0], clusters) for s in seeds]), 0, 50))
    assert low <= np.mean(hits) <= high


def test_equal_seeds_differ_from_one_of_them_by_exactly_nothing(fewer_resamples):
    for mark in np.random.default_rng(0).random(20):
        one = bootstrap([np.array([mark])], np.arange(1))
        for gap in (pooled([one] * 3).minus(one), one.minus(pooled([one] * 3))):
            assert [repr(float(n)) for n in (*gap.values, *gap.interval(0))] == ["0.0"] * 3


def test_where_only_seeds_vary_intervals_are_students_and_differences_unpaired():
    def system(*scores):
        return pooled([bootstrap([np.full(5, score / 100)], np.arange(5)) for score in scores])

    first, second = system(40, 42, 47), system(30, 33, 34)
    errors = stats.sem([40, 42, 47]), stats.sem([30, 33, 34])
    assert first.interval(0) == pytest.approx(stats.t.interval(0.95, 2, 43, errors[0]), abs=0.01)

    def share_below(gap):  # Behrens and Fisher's distribution, by integration
        return stats.t(2).expect(lambda t: stats.t.cdf((gap + errors[1] * t) / errors[0], 2))

    ends = np.array(first.minus(second).interval(0)) - (43 - 97 / 3)
    assert [share_below(end) for end in ends] == pytest.approx([0.025, 0.975], abs=0.001)
