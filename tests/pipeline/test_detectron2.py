"""Small real detectron2 models, trained here. `make test-detectron2` runs these."""

import pickle

import numpy as np
import pytest
import torch
import yaml

from tests import toy
from tests.pipeline.conftest import shapes
from tests.pipeline.test_extract_features import add_images
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.vision.detectors import DetectorConfig, Original, load_detector

pytest.importorskip("detectron2", reason="detectron2 is not installed; run `make test-detectron2`")

from detectron2 import model_zoo
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from detectron2.utils.file_io import PathManager

ZOO = {kind: f"COCO-Detection/faster_rcnn_R_50_{kind}_1x.yaml" for kind in ("C4", "FPN")}


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """The configs name ImageNet weights, which must never be fetched."""

    def refuse(path, **options):
        raise AssertionError(f"asked for {path}")

    monkeypatch.setattr(PathManager, "get_local_path", refuse)


def small_config(path, kind, classes=2):
    resnet = {"NORM": "BN", "STEM_OUT_CHANNELS": 8, "RES2_OUT_CHANNELS": 8, "WIDTH_PER_GROUP": 4}
    model = {
        "DEVICE": "cpu",
        "BACKBONE": {"FREEZE_AT": 0},
        "RESNETS": resnet,
        "FPN": {"OUT_CHANNELS": 16},
        "PIXEL_STD": [57.0] * 3,
        "RPN": {"POST_NMS_TOPK_TEST": 50, "POST_NMS_TOPK_TRAIN": 50},
        "ROI_HEADS": {"NUM_CLASSES": classes, "BATCH_SIZE_PER_IMAGE": 16},
        "ROI_BOX_HEAD": {"FC_DIM": 64, "POOLER_RESOLUTION": 6},
    }
    values = {"MODEL": model, "INPUT": {"MIN_SIZE_TEST": 96, "MAX_SIZE_TEST": 160}}
    path.write_text(yaml.safe_dump({"_BASE_": model_zoo.get_config_file(ZOO[kind]), **values}))
    cfg = get_cfg()
    cfg.merge_from_file(str(path))
    return cfg


def train(cfg, steps):
    torch.manual_seed(0)
    model = build_model(cfg).train()
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    with EventStorage():
        for step in range(steps):
            batch = []
            for image, boxes in (shapes(4 * step + n) for n in range(4)):
                truth = Instances((96, 128), gt_boxes=Boxes(boxes), gt_classes=torch.tensor([0, 1]))
                pixels = torch.tensor(np.array(image)).flip(-1).permute(2, 0, 1).float()
                batch.append({"image": pixels, "instances": truth})
            sum(model(batch).values()).backward()
            optimiser.step()
            optimiser.zero_grad()
    return model.state_dict()


@pytest.mark.parametrize("kind", ZOO)
def test_regions_agree_with_detectron2(empty, tmp_path, kind):
    files = {name: tmp_path / name for name in ("config.yaml", "model.pth", "labels.txt")}
    cfg = small_config(files["config.yaml"], kind)
    torch.save({"model": train(cfg, 120)}, files["model.pth"])
    files["labels.txt"].write_text("red\nblue\n")
    images = {
        f"i{n}": shapes(1000 + n, size)[0] for n, size in enumerate([(128, 96)] * 2 + [(300, 200)])
    }
    add_images(empty, images)
    detector, weights, labels = files.values()
    extract_features(
        empty, DetectorConfig(detector=str(detector), weights=weights, labels=labels, regions=8)
    )

    store, cfg.MODEL.WEIGHTS = FeatureStore(empty.features), str(weights)
    predictor = DefaultPredictor(cfg)
    for name, image in images.items():
        expected = predictor(np.array(image)[:, :, ::-1])["instances"]
        expected, ours = expected[expected.scores > 0.5][:8], store.regions(name)
        count = len(expected)
        # How much so short a training finds differs between CPUs.
        assert count > 0 and len(ours.boxes) == 8
        np.testing.assert_allclose(ours.boxes[:count], expected.pred_boxes.tensor, atol=0.05)
        np.testing.assert_allclose(ours.scores[:count], expected.scores, atol=1e-4)
        assert ours.labels[:count].tolist() == expected.pred_classes.tolist()
        with torch.no_grad():
            logits, _ = predictor.model.roi_heads.box_predictor(torch.tensor(ours.features).float())
        np.testing.assert_allclose(logits.softmax(-1)[:, -1], ours.background, atol=5e-3)


@pytest.mark.parametrize("kind", ZOO)
def test_heads_run_in_chunks_and_in_the_precision_asked_for(tmp_path, kind, monkeypatch, capsys):
    path, weights, labels = (tmp_path / name for name in ("a.yaml", "a.pth", "labels.txt"))
    torch.save({"model": train(small_config(path, kind), 20)}, weights)
    labels.write_text("red\nblue\n")
    images, inputs = [shapes(n)[0] for n in range(3)], []

    def detect(precision):
        files = {"detector": str(path), "weights": weights, "labels": labels}
        detector = load_detector(DetectorConfig(**files, regions=60, precision=precision), {})
        assert detector.precision == precision.replace("auto", "float32")
        inputs.clear()
        detector.head.register_forward_pre_hook(lambda _, given: inputs.append(len(given[0])))
        pixels = torch.stack([detector.prepare(image) for image in images])
        found = detector.detect(pixels, [Original(None, image.size) for image in images])
        return [torch.from_numpy(regions.features).mean(0) for regions in found]

    whole = detect("auto")
    assert max(inputs) > 8 and "at most 50 regions" in capsys.readouterr().err
    monkeypatch.setattr("vqar_pipeline.vision.detectors.detectron.PROPOSALS_AT_ONCE", 8)
    torch.testing.assert_close(detect("float32"), whole, atol=1e-4, rtol=1e-4)
    assert max(inputs) == 8
    for exact, rounded in zip(whole, detect("bfloat16"), strict=True):
        assert torch.cosine_similarity(exact, rounded, 0) > 0.98
        assert not torch.allclose(exact, rounded, atol=1e-4, rtol=1e-4)


def test_a_visual_genome_checkpoint_with_attribute_heads(empty, tmp_path):
    path, weights, labels = (tmp_path / name for name in ("vg.yaml", "vg.pth", "objects_vocab.txt"))
    state = train(small_config(path, "FPN", classes=1600), 3)
    torch.save(
        {"model": state | {"roi_heads.attribute_predictor.fc.0.weight": torch.ones(2)}}, weights
    )
    values = yaml.safe_load(path.read_text())
    values["MODEL"] |= {"ATTRIBUTE_ON": True, "ROI_ATTRIBUTE_HEAD": {"NUM_CLASSES": 400}}
    values["MODEL"]["ROI_HEADS"]["NAME"] = "AttributeStandardROIHeads"
    values["MODEL"]["ROI_BOX_HEAD"]["NAME"] = "AttributeFastRCNNConvFCHead"
    values["DATASETS"] = {"TRAIN": ["visual_genome_train"]}
    path.write_text(yaml.safe_dump(values))
    labels.write_text("\n".join(f"thing {n},alias {n}" for n in range(1600)))
    add_images(empty, {"a": shapes(0)[0]})
    for options, message in [
        ({"labels": labels}, "--weights"),
        ({"weights": weights}, "1,600 classes, and 0 are named"),
        ({"weights": weights, "detector": ZOO["C4"]}, "no fitting weights"),
        ({"detector": "COCO-Detection/rpn_R_50_C4_1x.yaml"}, "not a Faster R-CNN"),
        ({"detector": "COCO-Detection/absent.yaml"}, "not available in Model Zoo"),
    ]:
        with pytest.raises(VqarError, match=message):
            extract_features(empty, DetectorConfig(**{"detector": str(path)} | options))
    extract_features(empty, DetectorConfig(detector=str(path), weights=weights, labels=labels))
    store = FeatureStore(empty.features)
    assert len(store.label_names) == 1600 and store.regions("a").features.shape == (36, 64)


def test_pickled_arrays_load_and_nothing_else_in_a_checkpoint_or_config_runs(empty, tmp_path):
    path, weights, labels = (tmp_path / name for name in ("a.yaml", "a.pkl", "labels.txt"))
    state = train(small_config(path, "FPN"), 1)
    labels.write_text("red\nblue\n")
    add_images(empty, {"a": shapes(0)[0]})
    config = DetectorConfig(detector=str(path), weights=weights, labels=labels)
    trap = toy.MakesAFolder(tmp_path / "ran")
    weights.write_bytes(pickle.dumps({"model": trap, "__author__": "x"}))
    torch.save({"model": trap}, tmp_path / "a.pth")
    (tmp_path / "b.yaml").write_text(f"SEED: !!python/object/apply:os.mkdir ['{trap.path}']")
    for change in ({}, {"weights": tmp_path / "a.pth"}, {"detector": str(tmp_path / "b.yaml")}):
        with pytest.raises(VqarError, match="Could not load"):
            extract_features(empty, config.model_copy(update=change))
    assert not trap.path.exists()
    arrays = {name: values.numpy() for name, values in state.items()}
    weights.write_bytes(pickle.dumps({"model": arrays, "__author__": "x"}))
    assert extract_features(empty, config)["extracted"] == 1


def test_a_model_zoo_name_asks_for_its_own_checkpoint(empty, tmp_path, monkeypatch):
    cfg = model_zoo.get_config(ZOO["FPN"])
    cfg.MODEL.DEVICE, cfg.MODEL.PIXEL_STD = "cpu", [57.0] * 3
    state = build_model(cfg).state_dict()
    state["backbone.bottom_up.stem.conv1.weight"] *= 1e-4  # an untrained trunk would overflow
    torch.save({"model": state}, tmp_path / "zoo.pth")
    asked = []
    monkeypatch.setattr(
        PathManager, "get_local_path", lambda url: asked.append(url) or str(tmp_path / "zoo.pth")
    )
    add_images(empty, {"a": shapes(0)[0]})
    extract_features(empty, DetectorConfig(detector=ZOO["FPN"], image_size=64))
    assert asked == [model_zoo.get_checkpoint_url(ZOO["FPN"])]
    store = FeatureStore(empty.features)
    assert (store.label_names[0], len(store.label_names), store.feature_size) == (
        "person",
        80,
        1024,
    )
