"""Every kind of detector takes any size and precision, and says what it gives."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import RTDetrImageProcessor

from tests import tiny_detectors as tiny
from tests.pipeline.conftest import ARCHITECTURE, faster_rcnn
from tests.stand_in_gpu import stand_in_gpu
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.core.progress import NOTICES
from vqar_pipeline.errors import VqarError
from vqar_pipeline.vision.detectors import DetectorConfig, Original, load_detector

TRANSFORMERS = ["detr", "conditional_detr", "yolos", "rt_detr", "d_fine", "lw_detr", "rf_detr"]
KINDS = [*TRANSFORMERS, "resnet", "faster_rcnn"]


@pytest.fixture(autouse=True)
def nothing_heard():
    NOTICES.clear()


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detectors")
    found = {kind: {"detector": tiny.save(folder / kind, kind)} for kind in KINDS[:-1]}
    found["resnet"]["grid"] = 2
    files = {"weights": folder / "rcnn.pth", "labels": folder / "labels.txt"}
    torch.save(faster_rcnn().state_dict(), files["weights"])
    files["labels"].write_text("red\nblue\n")
    found["faster_rcnn"] = {"detector": ARCHITECTURE, **files}
    return {kind: values | {"image_size": 100} for kind, values in found.items()}


def detect(options, **more):
    detector, image = load_detector(DetectorConfig(**options | more), {}), tiny.noise()
    pixels = detector.prepare(image)
    (regions,) = detector.detect(pixels[None], [Original(None, image.size)])
    return detector, pixels, regions


@pytest.mark.parametrize("kind", KINDS)
def test_the_precision_that_is_recorded_is_the_one_that_ran(options, kind, empty, capsys):
    seen, features = set(), {}
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, inputs, output: seen.add(getattr(output, "dtype", None))
    ):
        for precision in ("float32", "auto", "bfloat16"):
            seen.clear()
            detector, _, regions = detect(options[kind], precision=precision)
            assert detector.precision == ("bfloat16" if torch.bfloat16 in seen else "float32")
            assert precision in ("auto", detector.precision)
            features[precision] = regions.features
    assert features["bfloat16"].dtype == np.float32
    tiny.add_pictures(empty)
    tiny.extract(empty, **options[kind], precision="bfloat16")
    assert FeatureStore(empty.features).stamp.summary["precision"] == "bfloat16"
    said = [line for line in capsys.readouterr().err.splitlines() if "features on the" in line]
    assert [line.split()[-1] for line in said] == ["float32.", "bfloat16."]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real one")
@pytest.mark.parametrize("kind", ["detr", "rt_detr", "resnet", "faster_rcnn"])
def test_a_gpu_without_bfloat16_gives_the_cpus_regions(options, kind):
    expected = detect(options[kind], precision="float32")[2]
    with stand_in_gpu():
        detector, _, found = detect(options[kind])
        with pytest.raises(VqarError, match=r"Tesla T4 has no bfloat16.*auto or float32"):
            detect(options[kind], precision="bfloat16")
    assert (detector.device.type, detector.precision) == ("cuda", "float32")
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "side"), [("rt_detr", 128), ("d_fine", 128), ("lw_detr", 128), ("rf_detr", 112)]
)
def test_sizes_are_rounded_to_what_the_network_takes(options, kind, side):
    assert detect(options[kind])[1].shape == (3, side, side)


def test_a_size_that_keeps_the_shape_is_rounded_too(tmp_path):
    processor = RTDetrImageProcessor(size={"shortest_edge": 100, "longest_edge": 200})
    folder = tiny.save(tmp_path, "rt_detr_v2", processor)
    assert detect({"detector": folder})[1].shape == (3, 128, 160)


def test_a_size_with_fewer_positions_than_queries_is_refused_before_any_work(empty, tmp_path):
    tiny.add_pictures(empty)
    with pytest.raises(VqarError, match=r"fails on 32 by 32 pixels.*Raise --image-size"):
        tiny.extract(empty, tiny.save(tmp_path / "model", "rt_detr"), image_size=32)
    assert not empty.features.exists()


@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_a_transformer_gives_the_regions_or_says_its_most(options, kind, capsys):
    assert len(detect(options[kind], regions=tiny.QUERIES)[2].boxes) == tiny.QUERIES
    assert "at most" not in capsys.readouterr().err
    assert len(detect(options[kind])[2].boxes) == tiny.QUERIES
    assert f"at most {tiny.QUERIES} regions" in capsys.readouterr().err


def test_faster_rcnn_and_a_grid_say_what_they_give(options, capsys):
    assert len(detect(options["faster_rcnn"], regions=200)[2].boxes) == 150
    assert len(detect(options["faster_rcnn"], regions=150, image_size=32)[2].boxes) < 150
    assert len(detect(options["resnet"], regions=9)[2].boxes) == 4
    said = capsys.readouterr().err
    assert "at most 150 regions" in said and "fewer than 150 regions" in said
    assert "--grid gives 4 regions" in said


def test_a_folder_that_is_no_whole_backbone_is_refused(options, bert, tmp_path):
    folder = shutil.copytree(options["resnet"]["detector"], tmp_path / "cut")
    weights = load_file(folder / "model.safetensors")
    del weights["embedder.embedder.convolution.weight"]
    save_file(weights, folder / "model.safetensors")
    for detector, reason in ((str(folder), "no weights for embedder"), (bert, "type bert")):
        with pytest.raises(VqarError, match=reason):
            detect(options["resnet"], detector=detector)
