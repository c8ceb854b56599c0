"""The losses, as the trainer computes them in float32, against `reference` in float64."""

import copy

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from tests import toy
from tests.trainer import reference
from vqar_trainer.methods.self_critical import influential_regions

MODELS = ["mmt-small", "updn"]


class Case:
    """One step of a recipe, and a float64 twin of its networks."""

    def __init__(self, workspace, bert, recipe, model="mmt-small", number=0, **settings):
        self.updater = toy.updater(workspace, recipe, toy.options(bert, model, **settings))
        self.objective = self.updater.objective
        self.corpus = self.updater.sampler.corpus
        self.method = self.objective.methods[-1] if self.objective.methods else None
        (self.step,) = next(self.updater.steps(number))
        self.step.inputs = inputs = self.step.inputs.to("cpu")
        self.model = copy.deepcopy(self.objective.model).double()
        self.features = inputs.features.double().requires_grad_()
        self.targets, self.mask = self.step.targets.double(), inputs.token_mask
        self.words = self.model.embed_words(inputs.tokens)
        self.z = self.model.encode_question(self.words, self.mask) * self.mask[..., None]
        self.regions = self.model.encode_regions(
            self.features, inputs.boxes.double(), inputs.region_mask
        )
        self.losses = self.objective(self.step)

    def f(self, z):
        return self.model.fuse(z, self.mask, *self.regions)[0]

    def check(self, name, expected):
        assert abs(expected) > 1e-7
        assert self.losses[name].item() == pytest.approx(expected.item(), rel=2e-3)
        same_gradients(self.losses[name], self.objective.model, expected, self.model)


def gradient(loss, module):
    parameters = [p for p in module.parameters() if p.requires_grad]
    found = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    return torch.cat([each.flatten().double() for each in found])


def same_gradients(loss, module, expected, twin):
    ours, theirs = gradient(loss, module), gradient(expected, twin)
    assert theirs.norm() > 0 and (ours - theirs).norm() <= 2e-3 * theirs.norm()


@pytest.mark.parametrize("model", MODELS)
def test_bce(prepared, bert, model):
    case = Case(prepared, bert, "baseline", model)
    case.check("bce", reference.bce(case.f(case.z), case.targets))


def plain_perturbation(generator, noise, z, mask, groups, rho):
    pooled = torch.stack([z[i][mask[i]].mean(0) for i in range(len(z))])
    rows = []
    for i, length in enumerate(mask.sum(1).tolist()):
        read = [noise[i, :length]] + [z[i, :length]] * (generator.kind != "unconditioned")
        if generator.kind == "group":
            members = pooled[torch.tensor(groups == groups[i])]
            read += [m.expand(length, -1) for m in (members.mean(0), members.var(0, correction=0))]
        raw = generator.output(generator.lstm(torch.cat(read, 1))[0])
        raw = raw * min(1, rho * z[i].norm() / raw.norm())
        rows.append(torch.cat([raw, raw.new_zeros(z.shape[1] - length, z.shape[2])]))
    return torch.stack(rows)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("recipe", "rho"),
    [
        ("adversarial", 0.1),
        ("adversarial-rephrase", 0.05),
        ("adversarial-rephrase-stats", 5),
        ("adversarial-similar-stats", 0.1),
    ],
)
def test_one_pass_gives_the_gradients_of_both_objectives(prepared, bert, model, recipe, rho):
    w_kl, w_lv = 3.0, 0 if recipe == "adversarial" else 0.7
    settings = {"adversarial": {"rho": rho, "kl_weight": w_kl, "variation_weight": w_lv}}
    case = Case(prepared, bert, recipe, model, methods=settings)
    rows, twin = case.step.rows, copy.deepcopy(case.method.generator).double()
    noise = torch.tensor(case.step.draw("adversarial", "standard_normal", shape=(32, 16)))
    fixed = case.z.detach()
    eps = plain_perturbation(twin, noise, fixed, case.mask, rows.groups, rho)
    torch.testing.assert_close(case.method.perturbation(case.step).double(), eps, atol=1e-5, rtol=0)

    clean, attacked = case.f(case.z), case.f(case.z + eps)
    attack = reference.bce(attacked, case.targets) + w_kl * reference.kl(attacked, clean)
    variation = reference.kl_lv(fixed, eps, case.mask, rows.groups, rows.wordings, 0.01)
    assert case.losses["adversarial/bce"].item() == pytest.approx(
        reference.bce(attacked, case.targets).item(), rel=1e-4
    )
    assert case.losses["adversarial/kl"].item() == pytest.approx(
        w_kl * reference.kl(attacked, clean).item(), rel=1e-2, abs=3e-7
    )
    if w_lv:
        assert case.losses["adversarial/kl_lv"].item() == pytest.approx(
            w_lv * variation.item(), rel=2e-3
        )
        same_gradients(
            case.losses["adversarial/kl_lv"], case.method.generator, w_lv * variation, twin
        )
        assert not gradient(case.losses["adversarial/kl_lv"], case.objective.model).any()
    total = sum(case.losses.values())
    same_gradients(
        total, case.objective.model, reference.bce(clean, case.targets) + attack, case.model
    )
    same_gradients(total, case.method.generator, -(attack - w_lv * variation), twin)


def test_the_adversarial_kl_in_value_and_gradient(prepared, bert):
    case = Case(prepared, bert, "adversarial", methods={"adversarial": {"rho": 5}})
    with torch.no_grad():
        case.method.generator.output.weight *= 30  # large enough for float32 to resolve
    case.losses = case.objective(case.step)
    eps = case.method.perturbation(case.step).detach().double()
    case.check("adversarial/kl", reference.kl(case.f(case.z + eps), case.f(case.z)))


def test_the_two_gradients_are_clipped_apart(prepared, bert):
    updater = toy.updater(prepared, "adversarial-rephrase", toy.options(bert, clip_norm=1e-4))
    updater.gradients(next(updater.steps()))
    updater.optimiser.clip()
    for owner in (updater.objective.model, updater.objective.methods[0]):
        norm = torch.cat([p.grad.flatten() for p in owner.parameters() if p.requires_grad]).norm()
        assert norm.item() == pytest.approx(1e-4, rel=1e-2)


@pytest.mark.parametrize("model", MODELS)
def test_villa(prepared, bert, model):
    size = 0.3  # at the usual 1e-3 the KL is under float32's rounding
    case = Case(prepared, bert, "villa", model, methods={"villa": {"step_size": size}})
    clean = case.f(case.z)

    def terms(delta):
        logits = case.f(case.model.encode_question(case.words + delta, case.mask))
        both_ways = reference.kl(logits, clean) + reference.kl(clean, logits)
        return reference.bce(logits, case.targets), 1.5 * both_ways

    delta, reached = torch.zeros_like(case.words, requires_grad=True), []
    for _ in range(3):
        (slope,) = torch.autograd.grad(sum(terms(delta)), delta, retain_graph=True)
        delta = (
            (delta + size * torch.stack([g / g.norm() for g in slope])).detach().requires_grad_()
        )
        reached.append(terms(delta))
    bce, kl = (sum(values) / 3 for values in zip(*reached, strict=True))
    assert bce > reference.bce(clean, case.targets)
    case.check("villa/bce", bce)
    if model != "updn":  # whose untrained logits barely move
        case.check("villa/kl", kl)


@pytest.mark.parametrize(("ramp", "number", "weight"), [(0, 0, 2), (0.5, 1, 0.8), (0.5, 7, 2)])
def test_consistency(prepared, bert, ramp, number, weight):
    methods = {"consistency": {"weight": 2, "ramp": ramp}}
    case = Case(prepared, bert, "rephrase", number=number, steps=10, methods=methods)
    logits, partners = case.f(case.z), case.step.partners("consistency")
    both_ways = reference.kl(logits, logits[partners]) + reference.kl(logits[partners], logits)
    case.check("consistency/kl", weight * both_ways)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("batch_size", [5, 24])
def test_conclat(prepared, bert, model, batch_size):
    case = Case(prepared, bert, "conclat", model, number=3, batch_size=batch_size)
    assert list(case.losses) == ["conclat/contrastive"]
    twin = copy.deepcopy(case.method.projection).double()
    vectors = twin(case.model.fuse(case.z, case.mask, *case.regions)[1])
    assert vectors.shape[1] == 128
    tops = case.targets.argmax(1)
    expected = reference.contrastive(vectors, case.step.rows.questions, case.targets, tops)
    case.check("conclat/contrastive", expected)
    same_gradients(case.losses["conclat/contrastive"], case.method.projection, expected, twin)
    assert list(Case(prepared, bert, "conclat", model, number=2).losses) == ["bce"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("blend", ["text", "both"])
def test_mixup(prepared, bert, model, blend):
    case = Case(
        prepared, bert, "baseline", model, batches="similar", methods={"mixup": {"blend": blend}}
    )
    partners, shares = case.step.partners("mixup/partner"), case.step.draw("mixup", "beta", 1, 1)
    groups, sizes = case.step.rows.groups, case.step.rows.group_sizes
    assert sorted(partners) == list(range(len(groups))) and (groups[partners] == groups).all()
    assert ((partners == np.arange(len(groups))) == (sizes[groups] == 1)).all()

    def mixed(values):
        return torch.stack(
            [
                s * values[i] + (1 - s) * values[j]
                for i, (j, s) in enumerate(zip(partners, shares, strict=True))
            ]
        )

    regions, targets = case.regions[0], case.targets
    if blend == "both":
        regions, targets = mixed(regions), mixed(targets)
    united = case.mask | case.mask[partners]
    assert (united != case.mask).any()
    case.check(
        "bce",
        reference.bce(case.model.fuse(mixed(case.z), united, regions, case.regions[1])[0], targets),
    )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("hinge", "rivals", "authors"), [(True, 5, False), (False, 1, False), (False, 4, True)]
)
def test_self_critical(prepared, bert, model, hinge, rivals, authors):
    settings = {"encoder": bert, "critic_from": 0, "hinge": hinge, "rivals": rivals}
    settings |= {"by_gap": authors, "averaged": authors, "critic_weight": 1500}
    with sdpa_kernel(SDPBackend.MATH):
        case = Case(prepared, bert, "baseline", model, methods={"self-critical": settings})
        # Several cues to a question, none of them region 0, and some questions with none.
        cues = np.random.default_rng(0).random(case.method.influential.shape) < 0.3
        case.method.influential = cues & (np.arange(6) > 0)
        logits = case.f(case.z)
    case.losses = case.objective(case.step)
    cues = case.method.cues(case.step)
    assert {0, 1, 2} <= set(cues.sum(1))
    vectors = case.method.answer_vectors.double()
    influence, critic = reference.self_critical(
        logits, case.features, case.targets, cues, vectors, rivals, hinge, authors
    )
    case.check("self-critical/influence", influence)
    case.check("self-critical/critic", 1500 * critic)


def test_cued_only_trains_on_each_cued_question_and_no_other(prepared, bert, monkeypatch):
    def every_third(index, _):
        return np.tile(np.arange(len(index.relatedness))[:, None] % 3 == 0, 6)

    monkeypatch.setattr("vqar_trainer.methods.self_critical.influential_regions", every_third)
    methods = {"self-critical": {"encoder": bert, "cued_only": True}}
    sampler = toy.updater(prepared, "baseline", toy.options(bert, methods=methods)).sampler
    assert sorted(sampler.epoch(1).questions) == list(range(0, sampler.corpus.size, 3))


def test_self_critical_phases_and_cues(prepared, bert):
    def case(number, cues):
        methods = {"self-critical": {"encoder": bert, "cues": cues}}
        return Case(prepared, bert, "baseline", number=number, methods=methods)

    early, late = case(1, "best"), case(2, "random")
    assert list(early.losses) == ["bce", "self-critical/influence"]
    assert list(late.losses) == ["bce", "self-critical/influence", "self-critical/critic"]
    real, random = late.method.influential[late.step.rows.questions], late.method.cues(late.step)
    assert (real.sum(1) == random.sum(1)).all() and (real != random).any()

    index = early.corpus.overlap
    index.explanation[:2, 3] = 0.8
    index.evidence[0] = [0.1, 0.4, 0, 0, 0.9, 0.5]

    def chosen(**settings):
        found = influential_regions(index, early.method.settings.model_copy(update=settings))
        return [row.nonzero()[0].tolist() for row in found[:3]]

    assert chosen() == [[1, 4, 5], [3], [0]]
    assert chosen(cues="question") == [[0], [1], [0]]
    assert chosen(cues="explanation") == [[3], [3], []]
    assert chosen(cues="evidence", max_cues=2) == [[4, 5], [], []]
