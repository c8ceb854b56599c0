"""Training, evaluation and prediction on a device that refuses mixed devices, as CUDA does."""

import pytest
import torch

from tests import tiny_detectors, toy
from tests.stand_in_gpu import stand_in_gpu
from tests.toy import evaluate_run
from vqar_trainer import recipes
from vqar_trainer.predictor import Predictor
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.train import train

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real one")


def fit(workspace, name, recipe, bert, model="mmt-small", **more):
    settings = toy.options(bert, model, 0.1, device="auto", precision="auto", **more)
    return train(workspace, name, resolve(workspace, recipe, settings))


def test_the_stand_in_refuses_what_cuda_refuses():
    with stand_in_gpu():
        here, there, rows = torch.ones(2), torch.ones(2, device="cuda"), torch.tensor([0])
        for refused in (
            lambda: here + there,
            lambda: here[0].add_(there[0]),
            lambda: torch.stack([there.sum(), here.sum()]),
            lambda: torch.cat([there, here]),
            lambda: here[rows.to("cuda")],
            lambda: there.index_select(0, rows),
            lambda: there.__setitem__(rows, here[:1]),
            lambda: torch.nn.Linear(2, 2).to("cuda")(here),
            lambda: (there * 2).numpy(),
        ):
            with pytest.raises((RuntimeError, TypeError), match=r"same device|on the GPU"):
                refused()
        assert (there * here.sum()).is_cuda and there[rows].is_cuda and here.is_cpu
        assert (there.cpu() + here).numpy().tolist() == [2, 2] and there.is_cuda


@pytest.mark.parametrize("recipe", recipes.BUILT_IN)
def test_every_recipe_trains(workspace, bert, recipe, capsys):
    more = toy.with_quiz(bert)
    with stand_in_gpu():
        if recipe.startswith("self-critical"):
            fit(workspace, "baseline", "baseline", bert, steps=1, **more)
            more["methods"] = {"self-critical": {"encoder": bert}}
        stamp = fit(workspace, "run", recipe, bert, **more)
    assert all(stamp.summary["touched"][method] > 0 for method in stamp.settings["methods"])
    assert "cuda in float32" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["mmt-small", "updn"])
def test_a_run_is_validated_and_evaluated_with_its_probes(workspace, bert, model):
    with stand_in_gpu():
        # Long enough for the features to move to the device.
        more = {"steps": 11, "dev_split": "dev", "validations": 1}
        fit(workspace, "run", "replace-background", bert, model, **more)
        scores = evaluate_run(workspace, "run", "dev")
    assert all(scores[probe] is not None for probe in ("flip_rate", "false_sensitivity_rate"))


@pytest.mark.parametrize("recipe", ["baseline", "blind"])
def test_a_prediction_is_the_cpus(empty, bert, tmp_path, recipe):
    tiny_detectors.add_pictures(empty, 4)
    # Features from a card that has bfloat16, which the stand-in lacks.
    detector = tiny_detectors.save(tmp_path / "detr", "detr")
    tiny_detectors.extract(empty, detector, image_size=64, precision="bfloat16")
    with stand_in_gpu():
        fit(empty, "run", recipe, bert)
        predictor = Predictor(empty.run("run"))
        (found,) = predictor(tiny_detectors.noise(), "What color?")
    (expected,) = Predictor(empty.run("run"))(tiny_detectors.noise(), "What color?")
    assert predictor.device.type == "cuda"
    assert found.confidence == pytest.approx(expected.confidence, abs=0.02)
