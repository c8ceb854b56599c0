import json
import os
from importlib.util import find_spec

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torchvision.transforms.functional import normalize, to_tensor
from transformers import AutoImageProcessor, AutoModel, AutoModelForObjectDetection

from tests import toy
from tests.pipeline.conftest import ARCHITECTURE, SHAPE_SIZE, faster_rcnn, shapes
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.errors import MissingError, StaleError, VqarError
from vqar_pipeline.stages import extraction as stage
from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.storage import sources
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.vision.boxes import best_iou
from vqar_pipeline.vision.detectors import DetectorConfig
from vqar_pipeline.vision.images import open_image
from vqar_pipeline.workspace import Workspace

DETR = "facebook/detr-resnet-50"


@pytest.fixture
def rcnn(rcnn_files):
    return DetectorConfig(
        detector=ARCHITECTURE, image_size=SHAPE_SIZE, regions=12, precision="float32", **rcnn_files
    )


def add_images(workspace, images, split="train"):
    """Images by id. None stands for a file that is there already, or for none."""
    folder = workspace.root.parent / f"{split}-images"
    folder.mkdir(exist_ok=True)
    for name, image in images.items():
        if image:
            image.save(folder / f"{name}.png")
    rows = [{"question_id": name, "image_id": name, "question": "What?"} for name in images]
    (folder / "questions.json").write_text(json.dumps(rows))
    config = ImportConfig(questions=folder / "questions.json", images=folder)
    import_questions(workspace, split, config)
    return folder


def test_faster_rcnn_regions_agree_with_torchvision(empty, rcnn):
    sizes = [(128, 96), (128, 96), (300, 200), (90, 140)]
    drawn = {f"i{n}": shapes(1000 + n, size) for n, size in enumerate(sizes)}
    add_images(empty, {name: image for name, (image, _) in drawn.items()})
    extract_features(empty, rcnn)
    store = FeatureStore(empty.features)
    reference = faster_rcnn(rpn_score_thresh=0.0).eval()
    reference.load_state_dict(torch.load(rcnn.weights))
    compared = 0
    for name, (image, _) in drawn.items():
        with torch.no_grad():
            (expected,) = reference([to_tensor(image)])
        ours = store.regions(name)
        assert ours.image_size == image.size and len(ours.boxes) == 12
        # Above one half, a detection's class is its proposal's best, so the two lists are one.
        sure = expected["scores"] > 0.5
        count = int(sure.sum())
        compared += count
        np.testing.assert_allclose(ours.boxes[:count], expected["boxes"][sure], atol=0.05)
        np.testing.assert_allclose(ours.scores[:count], expected["scores"][sure], atol=1e-4)
        assert ours.labels[:count].tolist() == expected["labels"][sure].tolist()
        # The stored features give back the stored scores, so the columns are aligned.
        with torch.no_grad():
            logits, _ = reference.roi_heads.box_predictor(torch.tensor(ours.features).float())
        probabilities = logits.softmax(-1).numpy()
        np.testing.assert_allclose(probabilities[:, 0], ours.background, atol=2e-3)
        np.testing.assert_allclose(probabilities[range(12), ours.labels], ours.scores, atol=2e-3)
        # No proposal comes again for another class.
        with_labels = np.c_[ours.features, ours.labels]
        assert len(np.unique(ours.features, axis=0)) == len(np.unique(with_labels, axis=0)) > 6
    assert compared >= 6
    large = store.regions("i2")
    for label, box in zip(("red block", "blue block"), drawn["i2"][1], strict=True):
        boxes = large.boxes[large.labels == store.label_names.index(label)]
        assert best_iou(np.array([box]), boxes)[0] > 0.5


@pytest.mark.parametrize(
    ("precision", "cosine", "pixels"), [("float32", 0.9999, 0.1), ("auto", 0.99, 4)]
)
def test_detr_regions_agree_with_transformers(empty, precision, cosine, pixels):
    image = Image.fromarray(data.coffee())
    add_images(empty, {"coffee": image})
    extract_features(empty, DetectorConfig(detector=DETR, image_size=240, precision=precision))
    store = FeatureStore(empty.features)
    ours = store.regions("coffee")
    processor = AutoImageProcessor.from_pretrained(DETR)
    inputs = processor(image, size={"shortest_edge": 240, "longest_edge": 400}, return_tensors="pt")
    with torch.no_grad():
        output = AutoModelForObjectDetection.from_pretrained(DETR)(**inputs)
    (expected,) = processor.post_process_object_detection(output, 0, [image.size[::-1]])
    sure = (expected["scores"] > 0.95).nonzero()[:, 0]
    assert "cup" in [store.label_names[expected["labels"][query]] for query in sure]
    for query in sure:
        box = expected["boxes"][query].clamp(min=0).minimum(torch.tensor(image.size * 2)).numpy()
        match = np.abs(ours.boxes - box).max(axis=1).argmin()
        np.testing.assert_allclose(ours.boxes[match], box, atol=pixels)
        assert ours.labels[match] == expected["labels"][query]
        assert ours.background[match] < 0.1
        feature = torch.tensor(ours.features[match]).float()
        assert torch.cosine_similarity(feature, output.last_hidden_state[0, query], 0) > cosine


def test_features_do_not_depend_on_the_batch(tmp_path, rcnn):
    image = shapes(5)[0]
    company = {"b": shapes(6)[0], "tall": shapes(7, (60, 200))[0], "c": shapes(8)[0]}
    found = []
    for name, others in (("alone", {}), ("together", company)):
        (tmp_path / name).mkdir()
        workspace = Workspace(tmp_path / name / "workspace")
        add_images(workspace, others | {"a": image})
        extract_features(workspace, rcnn)
        found.append(FeatureStore(workspace.features).regions("a"))
    np.testing.assert_allclose(found[0].features, found[1].features, atol=5e-3)
    np.testing.assert_allclose(found[0].boxes, found[1].boxes, atol=0.01)


def test_every_kind_of_image_opens_as_it_is_shown(tmp_path):
    image = shapes(1)[0]
    grey = image.convert("L")
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(tmp_path / "rotated.png", exif=exif)
    image.convert("CMYK").save(tmp_path / "cmyk.tif")
    image.convert("P").save(tmp_path / "palette.png")
    see_through = np.array(image.convert("RGBA"))
    see_through[(see_through == 255).all(axis=-1)] = 0
    Image.fromarray(see_through).save(tmp_path / "alpha.png")
    for path in tmp_path.iterdir():
        assert np.array_equal(open_image(path), image), path.name
    grey.save(tmp_path / "grey.png")
    Image.fromarray(np.array(grey).astype(np.uint16) * 16).save(tmp_path / "deep.png")
    for name in ("grey.png", "deep.png"):
        assert np.array_equal(open_image(tmp_path / name), grey.convert("RGB")), name


def test_unreadable_images_are_listed_and_the_rest_finish(empty, rcnn):
    blank = Image.new("RGB", (64, 64), "white")
    folder = add_images(empty, {"blank": blank, "cut": shapes(0)[0], "absent": None})
    (folder / "cut.png").write_bytes((folder / "cut.png").read_bytes()[:150])
    result = extract_features(empty, rcnn)
    assert result["unreadable"].keys() == {"cut", "absent"}
    assert "truncated" in result["unreadable"]["cut"]
    assert len(FeatureStore(empty.features).regions("blank").boxes) > 0
    for name in ("cut", "absent"):
        shapes(0)[0].save(folder / f"{name}.png")
    assert extract_features(empty, rcnn) == {"images": 3, "extracted": 2, "unreadable": {}}


def test_a_dead_link_or_a_strip_stops_nothing(empty, rcnn):
    sizes = {"dot": (1, 1), "thin": (50, 1), "strip": (2000, 1), "link": (8, 8)}
    folder = add_images(empty, {name: Image.new("RGB", size) for name, size in sizes.items()})
    (folder / "link.png").unlink()
    (folder / "link.png").symlink_to("gone.png")
    assert extract_features(empty, rcnn)["unreadable"].keys() == {"strip", "link"}
    assert Split(empty, "train").require("features")


def test_an_interrupted_run_resumes_to_the_same_store(tmp_path, rcnn, monkeypatch):
    monkeypatch.setattr(stage, "SHARD_SIZE", 2)
    whole, broken = Workspace(tmp_path / "whole"), Workspace(tmp_path / "broken")
    for workspace in (whole, broken):
        add_images(workspace, {f"i{n}": shapes(n)[0] for n in range(5)})
    extract_features(whole, rcnn)
    write = stage.write_shard

    def interrupted(path, images, stamp):
        write(path, images, stamp)
        if images[0].image_id == "i2":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stage, "write_shard", interrupted)
        extract_features(broken, rcnn)
    assert [path.name for path in broken.features.glob("*.h5*")] == ["000000.h5"]
    with pytest.raises(MissingError, match="lacks 3 of the split's 5 images"):
        Split(broken, "train").require("features")
    assert extract_features(broken, rcnn)["extracted"] == 3
    for shard in whole.features.glob("*.h5"):
        with h5py.File(shard) as ours, h5py.File(broken.features / shard.name) as theirs:
            assert np.array_equal(ours["features"], theirs["features"])


def test_only_new_or_edited_images_are_extracted(empty, rcnn):
    folder = add_images(empty, {"a": shapes(0)[0], "b": shapes(1)[0]})
    extract_features(empty, rcnn)
    first = Split(empty, "train").require("features")
    old = FeatureStore(empty.features).regions("a")
    os.utime(folder / "a.png", (0, 0))
    add_images(empty, {"c": shapes(2)[0]}, "dev")
    assert extract_features(empty, rcnn)["extracted"] == 1
    assert Split(empty, "train").require("features") == first

    shapes(3)[0].save(folder / "a.png")
    with pytest.raises(StaleError, match="images a are not"):
        Split(empty, "train").require("features")
    assert extract_features(empty, rcnn)["extracted"] == 1
    assert Split(empty, "train").require("features") != first
    assert not np.array_equal(FeatureStore(empty.features).regions("a").boxes, old.boxes)


def test_moved_images_are_read_once_to_know_them(empty, rcnn, tmp_path, monkeypatch):
    folder = add_images(empty, {"a": shapes(0)[0], "b": shapes(1)[0]})
    extract_features(empty, rcnn)
    moved, read = folder.rename(tmp_path / "moved"), []
    import_questions(empty, "train", ImportConfig(questions=moved / "questions.json", images=moved))
    monkeypatch.setattr(sources, "file_digest", lambda path: read.append(path) or file_digest(path))
    for _ in range(2):
        Split(empty, "train").require("features")
    assert len(read) == 2
    shapes(3)[0].save(moved / "b.png")
    with pytest.raises(StaleError, match="images b are not"):
        Split(empty, "train").require("features")


def test_images_that_vanish_stop_the_stage_and_are_not_blamed(empty, rcnn, monkeypatch):
    folder = add_images(empty, {"a": shapes(0)[0]})
    monkeypatch.setattr(stage, "_describe", lambda detector: (folder / "a.png").unlink() or {})
    with pytest.raises(VqarError, match=r"a\.png was there when the stage began"):
        extract_features(empty, rcnn)
    assert not list(empty.features.glob("*.h5"))


def test_refusals_leave_the_store_as_it_was(empty, rcnn, tmp_path):
    add_images(empty, {"a": shapes(0)[0]})
    extract_features(empty, rcnn)
    before = toy.snapshot(empty.root)
    (tmp_path / "junk.pth").write_text("not weights")
    for change, force, message in [
        ({"regions": 5}, False, "regions was 12, now 5.*--force"),
        ({"weights": tmp_path / "junk.pth"}, True, "Could not load .*junk.pth"),
        ({"detector": "fasterrcnn_resnet50_fpn"}, True, "--detector names the architecture"),
        ({"labels": None}, True, "--labels"),
    ]:
        with pytest.raises(VqarError, match=message):
            extract_features(empty, rcnn.model_copy(update=change), force)
        assert toy.snapshot(empty.root) == before
    smaller = rcnn.model_copy(update={"regions": 5})
    with write_lock(empty.features, True), pytest.raises(VqarError, match="Another vqar process"):
        extract_features(empty, smaller, force=True)
    extract_features(empty, smaller, force=True)
    assert FeatureStore(empty.features).max_regions == 5


def test_another_workspaces_picture_does_not_replace_one_in_a_shared_store(empty, rcnn, tmp_path):
    add_images(empty, {"a": shapes(0)[0]})
    extract_features(empty, rcnn)
    sharing = Workspace(tmp_path / "other", features=empty.features)
    add_images(sharing, {"a": shapes(1)[0]}, "dev")
    with pytest.raises(VqarError, match="came from other files"):
        extract_features(sharing, rcnn)


def test_published_weights_come_by_download_or_fail_with_the_alternative(
    empty, monkeypatch, tmp_path
):
    from http.server import HTTPServer, SimpleHTTPRequestHandler
    from threading import Thread

    from torchvision import models

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    add_images(empty, {"a": shapes(0)[0]})
    config = DetectorConfig(detector=ARCHITECTURE, image_size=SHAPE_SIZE)
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        published = models.get_model_weights(ARCHITECTURE).DEFAULT.value
        monkeypatch.setattr(published, "url", f"http://127.0.0.1:{server.server_port}/coco.pth")
        with pytest.raises(VqarError, match=r"(?s)404.*--detector facebook/detr-resnet-50"):
            extract_features(empty, config)
        assert not empty.features.exists()
        torch.save(models.get_model(ARCHITECTURE, weights_backbone=None).state_dict(), "coco.pth")
        extract_features(empty, config)
        server.shutdown()
    assert FeatureStore(empty.features).label_names[1] == "person"


def coco_file(path, boxes, size=(128, 96)):
    annotations = [
        {"image_id": 7, "category_id": 10 + n, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for n, (x1, y1, x2, y2) in enumerate(boxes)
    ]
    images = [
        {"id": n, "file_name": f"x/{name}.png", "width": size[0], "height": size[1]}
        for n, name in ((7, "a"), (8, "b"))
    ]
    categories = [{"id": 10, "name": "cat"}, {"id": 11, "name": "cup"}]
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path


def test_given_boxes_pool_the_backbones_map(empty, tmp_path):
    image = Image.fromarray(data.chelsea()).resize((128, 96))
    add_images(empty, {"a": image, "b": image})
    # Drawn on a copy of twice the size. On the 4 x 3 map they are one cell and the lower two rows.
    boxes = coco_file(tmp_path / "boxes.json", [[64, 0, 128, 64], [0, 64, 256, 192]], (256, 192))
    config = DetectorConfig(boxes=boxes, image_size=96)
    extract_features(empty, config)
    store = FeatureStore(empty.features)
    ours = store.regions("a")
    assert ours.boxes.tolist() == [[0, 32, 128, 96], [32, 0, 64, 32]]
    assert [store.label_names[label] for label in ours.labels] == ["cup", "cat"]
    pixels = normalize(to_tensor(image), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with torch.no_grad():
        (maps,) = AutoModel.from_pretrained(config.detector)(pixels[None]).last_hidden_state
    np.testing.assert_allclose(ours.features, [maps[:, 1:].mean((1, 2)), maps[:, 0, 1]], atol=0.02)
    assert store.regions("b").boxes.tolist() == [[0, 0, 128, 96]]

    coco_file(boxes, [[0, 0, 64, 64]])
    with pytest.raises(VqarError, match="boxes was"):
        extract_features(empty, config)
    add_images(empty, {"c": image}, "dev")
    with pytest.raises(VqarError, match=r"does not list 1 of the images \(c\)"):
        extract_features(empty, config, force=True)


def test_a_grid_tiles_the_image_and_has_no_labels(empty):
    add_images(empty, {"a": shapes(0, (120, 60))[0]})
    extract_features(empty, DetectorConfig(grid=2, image_size=64))
    store = FeatureStore(empty.features)
    cells = [[0, 0, 60, 30], [60, 0, 120, 30], [0, 30, 60, 60], [60, 30, 120, 60]]
    assert store.regions("a").boxes.tolist() == cells and store.label_names == []
    assert len(np.unique(store.regions("a").features, axis=0)) == 4


@pytest.mark.skipif(bool(find_spec("detectron2")), reason="detectron2 is installed")
def test_without_detectron2_choosing_it_says_how_to_install_it(empty):
    add_images(empty, {"a": shapes(0)[0]})
    with pytest.raises(VqarError, match="make detectron2"):
        extract_features(
            empty, DetectorConfig(detector="COCO-Detection/faster_rcnn_R_50_C4_1x.yaml")
        )


def test_a_damaged_or_newer_store_is_named(workspace):
    shard = workspace.features / "000001.h5"
    shard.write_bytes(shard.read_bytes()[:3000])
    with pytest.raises(VqarError, match=r"000001\.h5 is damaged"):
        FeatureStore(workspace.features)
    (workspace.features / "_manifest.json").write_text('{"format": 99}')
    with pytest.raises(VqarError, match="newer vqar"):
        FeatureStore(workspace.features)
