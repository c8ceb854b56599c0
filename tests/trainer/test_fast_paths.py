"""What makes training fast must not change what it computes."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests import toy
from tests.trainer.test_train import DEVICES
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.errors import VqarError
from vqar_trainer.data.resident import ResidentFeatures
from vqar_trainer.models.layers import Packing


def figures(updater, steps):
    return [
        updater.update(passes) for passes, _ in zip(updater.steps(), range(steps), strict=False)
    ]


@pytest.mark.parametrize("device", DEVICES)
def test_resident_features_are_the_stores_and_are_read_once(prepared, monkeypatch, device):
    store, rng, read = FeatureStore(prepared.features), np.random.default_rng(0), []
    images = rng.choice(90, 40)
    resident, from_disk = ResidentFeatures(store, images, torch.device(device)), store.read_features
    monkeypatch.setattr(store, "read_features", lambda rows: read.extend(rows) or from_disk(rows))
    for size in (5, 0, 30, 30, 30):
        asked = rng.choice(images, size)
        np.testing.assert_array_equal(resident(asked).cpu(), from_disk(asked))
    assert len(read) == len(set(read)) > 0
    size = resident.table.nbytes
    assert [ResidentFeatures.fit(store, images, free) for free in (size, 2 * size)] == [False, True]


@pytest.mark.parametrize("device", DEVICES)
def test_training_on_resident_features_gives_the_same_losses(prepared, bert, device):
    settings = toy.options(bert, device=device)
    plain, kept = (toy.updater(prepared, "replace-background", settings) for _ in range(2))
    corpus = kept.sampler.corpus
    corpus.resident = ResidentFeatures(corpus.store, corpus.images, torch.device(device))
    expected = figures(plain, 4)
    assert figures(kept, 4) == [pytest.approx(each, rel=1e-4) for each in expected]
    assert corpus.resident.loaded.any() and expected[0]["touched/replacement"] > 0


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_layers_give_the_same_losses_and_compile_once(prepared, bert, device):
    graphs = []

    def counting(graph, inputs, **_):
        graphs.append(graph)
        # A CPU's code generator needs a C++ compiler and a minute.
        name = "inductor" if device == "cuda" else "aot_eager"
        return torch._dynamo.lookup_backend(name)(graph, inputs)

    settings = toy.options(bert, device=device, steps=6, **toy.with_quiz(bert))
    expected = figures(toy.updater(prepared, "robust", settings), 6)
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=counting):
        updater = toy.updater(prepared, "robust", settings | {"compile": True})
        steps = [(updater.update(passes), len(graphs)) for passes in updater.steps()]
    found, compiled = zip(*steps, strict=True)
    assert list(found) == [pytest.approx(each, rel=1e-3, abs=1e-5) for each in expected]
    assert compiled[0] == compiled[-1] > 0  # though recasting gives the batches other lengths


def test_a_method_that_differentiates_is_not_compiled(prepared, bert):
    with pytest.raises(VqarError, match="villa cannot be compiled"):
        toy.updater(prepared, "villa", toy.options(bert, compile=True))


@pytest.mark.parametrize("recipe", ["baseline", "adversarial-rephrase-stats", "mixup-both"])
def test_a_pass_never_makes_the_host_wait_for_a_value(prepared, bert, recipe, monkeypatch):
    """With the branches that only a CPU takes turned off."""
    monkeypatch.setattr(Packing, "of", lambda mask: Packing(mask, None))
    updater, waits = toy.updater(prepared, recipe, toy.options(bert)), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            masks = [a for a in torch.utils._pytree.tree_leaves(arguments) if torch.is_tensor(a)]
            by_mask = "index" in operator.__name__ and any(a.dtype == torch.bool for a in masks[1:])
            if by_mask or operator.__name__.startswith(("_local_scalar", "nonzero", "_unique")):
                waits.append(operator)
            return operator(*arguments, **options or {})

    passes = next(updater.steps())
    with Watch():
        updater.gradients(passes)["loss/bce"].item()
    assert len(waits) == 1  # that `item`


@pytest.mark.parametrize("model", ["mmt-small", "updn"])
def test_bfloat16_gives_the_gradients_of_float32(prepared, bert, model):
    slopes = []
    for precision in ("float32", "bfloat16"):
        updater = toy.updater(prepared, "robust", toy.options(bert, model, precision=precision))
        updater.gradients(next(updater.steps()))
        found = [p.grad.flatten() for p in updater.objective.model.parameters() if p.requires_grad]
        slopes.append(torch.cat(found))
    assert torch.cosine_similarity(*slopes, dim=0) > 0.99 and not torch.equal(*slopes)
