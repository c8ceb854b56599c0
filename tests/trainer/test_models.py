import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers import AutoModel

from tests import toy
from vqar_trainer.data.inputs import Inputs, Wordings, gather_regions, relative_boxes
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.models import BUILT_IN, VqaModel
from vqar_trainer.models.classifier import new_classifier
from vqar_trainer.models.layers import Dropout, Packing, TransformerLayer
from vqar_trainer.runs.registry import model_class, model_settings
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.optimiser import rate_factor


@pytest.mark.parametrize("name", ["mmt", "mmt-small"])
def test_the_text_encoder_is_the_first_layers_of_its_bert(empty, name):
    config = resolve(empty, "baseline", {"model": name})
    checkpoint = new_classifier(
        model_class(config.model), model_settings(config), Vocabulary(["yes", "no"]), 2048, 0
    )
    model = checkpoint.model.eval()
    wordings = Wordings(["Why?", "What color is the hydrant on the left?"], checkpoint.tokenizer)
    inputs = Inputs(*wordings.take(np.arange(2)), *gather_regions(None, np.arange(2)))
    bert = AutoModel.from_pretrained(config.architecture["text_encoder"])
    with torch.no_grad():
        ours = model.encode_question(model.embed_words(inputs.tokens), inputs.token_mask)
        theirs = bert(inputs.tokens, inputs.token_mask, output_hidden_states=True).hidden_states[3]
    torch.testing.assert_close(
        ours[inputs.token_mask], theirs[inputs.token_mask], atol=1e-4, rtol=0
    )
    if name == "mmt":
        assert len(model.joint_layers) == 6
        assert [model.classifier[i].weight.shape for i in (0, 3)] == [(1536, 768), (2, 1536)]


@pytest.mark.parametrize("name", BUILT_IN)
def test_padding_and_region_order_change_nothing(prepared, bert, name):
    updater = toy.updater(prepared, "baseline", toy.options(bert, name))
    model, inputs = updater.objective.model.eval(), next(updater.steps())[0].inputs.to("cpu")
    order = torch.randperm(6)
    edited = Inputs(
        F.pad(inputs.tokens, (0, 3), value=7),
        F.pad(inputs.token_mask, (0, 3)),
        F.pad(inputs.features[:, order], (0, 0, 0, 2), value=9.0),
        F.pad(inputs.boxes[:, order], (0, 0, 0, 2), value=0.5),
        F.pad(inputs.region_mask, (0, 2)),
    )
    torch.testing.assert_close(model(edited), model(inputs), atol=1e-5, rtol=0)
    inputs.features[:, 0] += 1
    assert not torch.allclose(model(edited), model(inputs), atol=1e-5)
    inputs.region_mask[:] = False
    assert model(inputs).isfinite().all()


def test_a_layer_can_compute_only_the_positions_that_are_read():
    layer = TransformerLayer(8, 2, 16, 0, 0)
    states, mask = torch.randn(3, 5, 8), torch.arange(5) < torch.tensor([[5], [4], [3]])
    packing = Packing.of(mask)
    rows = packing.pack(states)
    whole = packing.unpack(layer(rows, packing))
    torch.testing.assert_close(layer(rows, packing, states[:, [0, 2]]), whole[:, [0, 2]])


def test_leaving_out_the_padding_changes_no_state_or_gradient():
    torch.manual_seed(0)
    layer, states = TransformerLayer(8, 2, 16, 0, 0), torch.randn(40, 9, 8, requires_grad=True)
    mask, slope = torch.rand(40, 9).index_fill(1, torch.tensor([0]), 0) < 0.5, torch.randn(8)
    found = []
    for packing in (Packing.of(mask), Packing(mask, None)):
        output = packing.unpack(layer(packing.pack(states), packing))[mask]
        found.append(
            [output, *torch.autograd.grad((output @ slope).sum(), [states, layer.key.weight])]
        )
    assert len(Packing.of(mask).kept) < 0.7 * mask.numel()
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", BUILT_IN)
def test_shifting_after_the_projection_equals_shifting_the_features(prepared, bert, name):
    updater = toy.updater(prepared, "baseline", toy.options(bert, name))
    model, inputs = updater.objective.model, next(updater.steps())[0].inputs.to("cpu")
    inputs.region_mask[0, 3:] = inputs.region_mask[1] = False
    regions, shift = (inputs.features, inputs.boxes, inputs.region_mask), torch.randn(16, 6)
    expected = VqaModel.regions_by_shift(model, *regions)(shift)
    torch.testing.assert_close(model.regions_by_shift(*regions)(shift), expected)


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    dropout, ones = Dropout(0.2), torch.ones(301, 333)
    torch.manual_seed(0)
    first, second = dropout(ones), dropout(ones)
    assert first.unique().tolist() == [0, 1.25] and first.mean() == pytest.approx(1, abs=0.01)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), first) and not torch.equal(first, second)
    assert torch.equal(dropout.eval()(ones), ones)


def test_boxes_are_shares_of_the_image():
    boxes = relative_boxes(np.array([[[20, 10, 120, 35]]]), np.array([[200, 50]]))
    np.testing.assert_allclose(boxes, [[[0.1, 0.2, 0.6, 0.7, 0.25]]])


@pytest.mark.parametrize(("length", "steps"), [({}, 1000), ({"epochs": 2}, 15), ({"steps": 7}, 7)])
def test_run_length(prepared, bert, length, steps):
    settings = {key: value for key, value in toy.options(bert).items() if key != "steps"}
    assert toy.updater(prepared, "baseline", settings | length).total_steps == steps


def test_schedules(prepared, bert):
    factors = [rate_factor("paper", step, 20_000) for step in (0, 4999, 5000, 14_999, 15_000)]
    assert factors == pytest.approx([1, 1, 0.7, 0.7, 0.49])
    assert [rate_factor("scaled", s, 1000) for s in (49, 99, 550)] == pytest.approx([0.5, 1, 0.5])
    config = resolve(prepared, "baseline", {"model": "mmt-small", "schedule": "paper"})
    assert (config.optimizer, config.learning_rate, config.batch_size, config.epochs) == (
        "adamax",
        1e-4,
        256,
        10,
    )
    updater = toy.updater(prepared, "baseline", toy.options(bert, learning_rate=0.01))
    peaks = {p: g["peak"] for g in updater.optimiser.inner.param_groups for p in g["params"]}
    model = updater.objective.model
    assert (peaks[model.text.positions], peaks[model.classifier[0].weight]) == (0.001, 0.01)
