"""Each method does its job, on a task built for it."""

from random import Random

import numpy as np
import pytest
import torch

from tests import toy
from tests.toy import evaluate_run
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.language.grammar import recast
from vqar_pipeline.language.words import tokens
from vqar_pipeline.stages.index_overlap import OverlapConfig, index_overlap
from vqar_pipeline.vision.regions import Regions
from vqar_pipeline.workspace import Workspace
from vqar_trainer.methods.adversarial import AdversarialSettings, Generator, variation_kl
from vqar_trainer.methods.losses import answer_loss, norms
from vqar_trainer.models import masked_mean
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.train import train


def fit(workspace, name, recipe, settings):
    train(workspace, name, resolve(workspace, recipe, settings))
    return evaluate_run(workspace, name, "dev")


def forward(updater, passes):
    (step,) = passes
    step.inputs = step.inputs.to("cpu")
    updater.objective(step)
    return step


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, bert):
    """A workspace with a `baseline` that has learnt the toy task."""
    workspace = toy.build(tmp_path_factory.mktemp("learnt"), bert, images=300)
    scores = fit(
        workspace,
        "baseline",
        "rephrase",
        toy.options(bert, steps=400, batch_size=64, pretrained_rate=1),
    )
    return workspace, scores


def test_the_task_needs_the_image(learnt, bert):
    workspace, scores = learnt
    assert scores["vqa_score"] > 90
    assert fit(workspace, "blind", "blind", toy.options(bert, steps=60))["vqa_score"] < 40


def trained_generator(workspace, bert, recipe, **method):
    """A generator trained against the learnt model, which stands still."""
    settings = {"init_from": "baseline", "learning_rate": 1e-12, "steps": 160, "batch_size": 64}
    settings |= {"methods": {"adversarial": {"learning_rate": 1e-2, "hidden": 32, **method}}}
    updater = toy.updater(workspace, recipe, toy.options(bert, **settings))
    steps = list(updater.steps())
    for passes in steps[:150]:
        updater.update(passes)
    held_back = [forward(updater, passes) for passes in steps[150:]]
    return [(step, updater.objective.methods[0].perturbation(step)) for step in held_back]


@pytest.mark.parametrize(
    "recipe", ["adversarial", "adversarial-rephrase", "adversarial-rephrase-stats"]
)
def test_a_trained_generator_hurts_more_than_noise_of_its_size(learnt, bert, recipe):
    harm = {"generator": 0, "noise": 0}
    torch.manual_seed(0)
    for step, eps in trained_generator(learnt[0], bert, recipe, rho=0.3, variation_weight=0):
        assert (norms(eps) <= 0.3001 * norms(step.question)).all()
        noise = torch.randn_like(eps) * step.token_mask[..., None]
        for name, change in (("generator", eps), ("noise", noise * norms(eps) / norms(noise))):
            hurt = answer_loss(step.logits_for(step.question + change), step.targets)
            harm[name] += (hurt - answer_loss(step.logits, step.targets)).mean().item()
    assert harm["generator"] > 2 * abs(harm["noise"]) > 0


@pytest.mark.parametrize("seed", range(2))
def test_kl_lv_pulls_perturbations_of_equal_size_toward_the_groups_spread(seed):
    """Each group's wordings differ in one half of the dimensions. The victim minds all alike."""
    groups, mask = torch.arange(64) // 4, torch.ones(64, 1, dtype=torch.bool)

    def share_along_the_spread(weight):
        torch.manual_seed(seed)
        generator = Generator(AdversarialSettings(generator="group", hidden=32, rho=0.2), 8)
        optimiser, victim = torch.optim.Adam(generator.parameters(), 1e-2), torch.ones(8)
        for _ in range(300):
            varies = (torch.arange(8) < 4) == (torch.rand(16, 1) < 0.5)[groups]
            latents = (torch.randn(16, 8)[groups] + torch.randn(64, 8) * varies)[:, None]
            eps = generator(torch.randn(64, 1, 16), latents, mask, groups)
            eps = (eps * 0.2 * norms(latents) / norms(eps))[:, 0]  # all of the same size
            clean = latents[:, 0]
            variation = variation_kl(clean, clean + eps, groups, 0.01 * clean.var(0)).mean()
            (weight * variation - (eps @ victim).mean()).backward()
            optimiser.step()
            optimiser.zero_grad()
        return ((eps * varies).square().sum() / eps.square().sum()).item()

    assert 0.4 < share_along_the_spread(0) < 0.6 and share_along_the_spread(3) > 0.85


def test_kl_lv_falls_in_real_training_at_equal_size(learnt, bert):
    divergence = {0: 0.0, 1: 0.0}
    for weight in divergence:
        recipe = "adversarial-rephrase-stats"
        for step, eps in trained_generator(
            learnt[0], bert, recipe, rho=0.3, variation_weight=weight
        ):
            eps = eps * 0.3 * norms(step.question) / norms(eps)
            clean, moved = (masked_mean(each, step.token_mask) for each in (step.question, eps))
            groups = torch.tensor(step.rows.groups)
            per_group = variation_kl(clean, clean + moved, groups, 0.01 * clean.var(0))
            divergence[weight] += per_group[step.rows.group_sizes > 1].mean().item()
    print(divergence)
    assert divergence[1] < 0.5 * divergence[0]


@pytest.mark.parametrize("recipe", ["rephrase", "replace-background", "replace-random"])
def test_replacement_changes_features_only_where_it_may(prepared, bert, recipe):
    updater = toy.updater(prepared, recipe, toy.options(bert, steps=30, methods=["replacement"]))
    corpus, store = updater.sampler.corpus, FeatureStore(prepared.features)
    method = updater.objective.methods[-1]
    everything = store.read_features(np.arange(len(store.region_counts))).astype(np.float32)
    changes = np.zeros(6, int)
    for passes in updater.steps():
        before = passes[0].inputs.to("cpu")
        boxes, targets = before.boxes.clone(), passes[0].targets.clone()
        step = forward(updater, passes)
        assert torch.equal(step.inputs.boxes, boxes) and torch.equal(step.targets, targets)
        changed = (step.inputs.features != before.features).any(-1).numpy()
        assert step.measures["touched/replacement"] == pytest.approx(changed.any(1).mean())
        donors = method.replacer.donors(step)
        for row, region in zip(*changed.nonzero(), strict=True):
            changes[region] += 1
            question, given = step.rows.questions[row], step.inputs.features[row, region].numpy()
            ((image, source),) = np.argwhere((everything == given).all(-1))
            assert image == corpus.images[donors[row]] != corpus.images[question]
            group = step.rows.questions[step.rows.groups == step.rows.groups[row]]
            assert donors[row] in {*corpus.neighbours[question], *group}
            if recipe != "replace-random":
                # Question 2n asks about object 0, which region 2 covers; 2n + 1 about object 1.
                assert region >= 3 - question % 2 and source >= 3 - donors[row] % 2
                assert (
                    store.labels[image, source]
                    != store.labels[corpus.images[question], question % 2]
                )
    assert changes[2:].all() and changes[:2].any() == (recipe == "replace-random")


def test_unrelated_regions_are_swapped_or_hidden_and_related_ones_never(prepared, bert):
    methods = {"replacement": {"regions": "unrelated", "drop": 0.5}}
    updater = toy.updater(prepared, "baseline", toy.options(bert, steps=30, methods=methods))
    swaps, drops = np.zeros((2, 2, 6), int)
    for passes in updater.steps():
        before = passes[0].inputs.to("cpu").features
        step = forward(updater, passes)
        swapped = (step.inputs.features != before).any(-1).numpy()
        hidden = ~step.inputs.region_mask.numpy()
        assert not (swapped.any(1) & hidden.any(1)).any()
        for row, asked in enumerate(step.rows.questions % 2):
            swaps[asked] += swapped[row]
            drops[asked] += hidden[row]
            thing = before[row, asked, :4].argmax()
            assert (step.inputs.features[row, swapped[row], thing] < 0.6).all()  # no second cat
    # Region 2 lies on object 0.
    expected = [[0, 1, 0, 1, 1, 1], [1, 0, 1, 1, 1, 1]]
    assert (swaps > 0).tolist() == (drops > 0).tolist() == expected


@pytest.mark.parametrize(("spread", "all_or_none"), [(0, 2 / 2**5), (0.5, 2 / 6)])
def test_spread_varies_how_much_of_a_row_is_edited(prepared, bert, spread, all_or_none):
    """Of five regions, an even chance edits a binomial number, and a uniform one any alike."""
    methods = {"replacement": {"regions": "unrelated", "drop": 1, "spread": spread}}
    settings = toy.options(bert, steps=30, batch_size=120, methods=methods)
    updater, counts = toy.updater(prepared, "baseline", settings), []
    for passes in updater.steps():
        step = forward(updater, passes)
        counts += (~step.inputs.region_mask[step.rows.questions % 2 == 1]).sum(1).tolist()
    assert np.mean(counts) == pytest.approx(2.5, abs=0.15)
    assert np.isin(counts, (0, 5)).mean() == pytest.approx(all_or_none, abs=0.04)


@pytest.fixture(scope="module")
def shortcut(tmp_path_factory, bert):
    """In training the background gives the answer away, more loudly than the object does."""
    folder = tmp_path_factory.mktemp("shortcut")
    workspace = toy.build(folder, bert, images=300, shortcut=1.0, object_signal=0.6, asked=1)
    return workspace, fit(
        workspace, "baseline", "baseline", toy.options(bert, "updn", steps=250, batch_size=32)
    )


def test_background_replacement_breaks_a_planted_shortcut(shortcut, bert):
    workspace, plain = shortcut
    settings = toy.options(
        bert, "updn", steps=250, batch_size=32, methods={"replacement": {"share": 0.8}}
    )
    replaced = fit(workspace, "replaced", "baseline", settings)
    assert plain["vqa_score"] < 45 and replaced["vqa_score"] > plain["vqa_score"] + 25


@pytest.fixture(scope="module")
def presence(tmp_path_factory):
    """Is there a cat? Region 0 is the cat, and is a little more active when there is one. In
    training only, region 3 is far more active then. Activity raises all of a region's channels
    together, which is the direction that sensitivities measure."""
    workspace = Workspace(tmp_path_factory.mktemp("presence") / "workspace")
    rng, regions = np.random.default_rng(0), {}
    scores = np.array([0.9, 0.9, 0.1, 0.1, 0.1, 0.1])
    for split in ("train", "dev"):
        questions = []
        for image in range(len(regions), len(regions) + 1000):
            sign = rng.choice([-1, 1])
            activity = rng.normal(0, 0.3, 6)
            activity[0] += 0.2 * sign
            activity[3] += 0.35 * (sign if split == "train" else rng.choice([-1, 1]))
            values = 2 * np.eye(6, toy.FEATURE_SIZE) + activity[:, None]
            labels = np.array([0 if sign > 0 else 1, 2, 4, 4, 4, 4])
            regions[image] = Regions((100, 80), values, toy.BOXES, labels, scores, 1 - scores)
            row = {"question_id": image, "image_id": image, "question": "Is the cat?"}
            questions.append(row | {"answers": ["yes" if sign > 0 else "no"]})
        toy.add_split(workspace, split, questions)
    toy.add_features(workspace, regions)
    index_overlap(workspace, "train", OverlapConfig())
    return workspace


def probe(workspace, settings, run):
    """On dev's cats: how far hiding the cue moves the answer, and the size of the sensitivities."""
    everything = {"init_from": run, "train_splits": ["dev"], "batch_size": 1000}
    updater = toy.updater(workspace, "baseline", settings | everything)
    network, (step,) = updater.objective.model.eval(), next(updater.steps())
    inputs, yes = step.inputs.to("cpu"), updater.sampler.corpus.vocabulary.answers.index("yes")
    cats = step.targets[:, yes] > 0
    inputs.features.requires_grad_()
    logits = network(inputs)[cats, yes]
    (slope,) = torch.autograd.grad(logits.sum(), inputs.features)
    inputs.region_mask[:, 0] = False
    change = logits.sigmoid() - network(inputs)[cats, yes].sigmoid()
    return change.abs().mean().item(), slope[cats].sum(-1).abs().mean().item()


@pytest.mark.parametrize("model", ["updn", "mmt-small"])
def test_self_critical_training_makes_the_answer_depend_on_the_cue(presence, bert, model):
    settings = toy.options(bert, model, steps=150, batch_size=64)
    tuning = settings | {"init_from": model, "learning_rate": 1e-3}
    method = {"self-critical": {"encoder": bert}}
    runs = {
        model: ("baseline", settings),
        f"{model}-more-bce": ("baseline", tuning),
        f"{model}-random": ("self-critical-random-cues", tuning | {"methods": method}),
        f"{model}-real": ("self-critical", tuning | {"methods": method}),
    }
    scores = [fit(presence, name, *run)["vqa_score"] for name, run in runs.items()]
    changes, sizes = zip(*(probe(presence, settings, name) for name in runs), strict=True)
    assert scores[-1] > max(scores[:-1]) + 2
    assert changes[-1] > 1.3 * max(changes[:-1])
    assert sizes[-1] > 0.25 * sizes[0]


def test_conclat_draws_same_answers_together(learnt, bert):
    updater = toy.updater(
        learnt[0], "conclat", toy.options(bert, steps=120, batch_size=48, init_from="baseline")
    )
    figures = [updater.update(passes) for passes in updater.steps()]
    losses = [each["loss/conclat/contrastive"] for each in figures[3::4]]
    assert np.mean(losses[-5:]) < losses[0] - 0.4


@pytest.mark.parametrize("seed", range(5))
def test_recasting_keeps_what_decides_the_answer(seed):
    draw = Random(seed)
    kept = {
        "What color is the cat on the left?": {"cat", "left"},
        "Isn't the red bus taller than 3 giraffes?": {"red", "bus", "taller", "giraffes", "isn"},
        "How many zebras are not eating?": {"zebras", "not", "eating"},
        "Is there a {brace} here?": {"brace"},
        "Whose?": {"whose"},
    }
    for question, words in kept.items():
        versions = {recast(question, draw) for _ in range(30)}
        assert len(versions) > 2
        assert all(words <= set(tokens(version)) for version in versions)


def test_recasting_edits_only_the_rows_it_says(prepared, bert):
    updater = toy.updater(
        prepared, "baseline", toy.options(bert, batch_size=100, methods=["recast"])
    )
    passes = next(updater.steps())
    decode = updater.objective.trainable.tokenizer.decode_batch
    before = decode(passes[0].inputs.tokens.tolist(), skip_special_tokens=False)
    step = forward(updater, passes)
    after = decode(step.inputs.tokens.tolist(), skip_special_tokens=False)
    changed = np.array(
        [a.split(" [PAD]")[0] != b.split(" [PAD]")[0] for a, b in zip(before, after, strict=True)]
    )
    chosen = step.draw("recast", "random", shape=(2,))[:, 0] < 0.5
    assert not changed[~chosen].any() and changed[chosen].mean() > 0.7
