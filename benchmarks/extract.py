"""`extract`: from JPEG files to regions. vqar also hashes them and writes its store."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.models.detection import fasterrcnn_resnet50_fpn
from torchvision.ops import box_convert, box_iou
from torchvision.transforms.functional import to_tensor
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from benchmarks import stand_ins
from benchmarks.harness import Case, Check
from benchmarks.material import Material
from vqar_pipeline.artifacts.features import FeatureStore, feature_folder
from vqar_pipeline.core.device import best_device
from vqar_pipeline.stages.extraction import Job, extract
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.vision.detectors import DetectorConfig, load_detector
from vqar_pipeline.vision.edits import Picture

TURNS = 3
SAME_REGION = 0.9  # intersection over union


class Found(NamedTuple):
    boxes: np.ndarray
    features: np.ndarray


class Ours:
    def __init__(self, config: DetectorConfig, turns: list[list[Path]], folder: Path) -> None:
        self.detector, self.turns, self.folder = load_detector(config, {}), turns, folder
        self._extract(folder.with_suffix(".warm"), turns[-1][:2])

    def _extract(self, folder: Path, photos: list[Path]) -> int:
        jobs = [Job(path.stem, Picture(path)) for path in photos]
        extract(feature_folder(folder), Stamp(), lambda: self.detector, jobs)
        return len(jobs)

    def turn(self, number: int) -> int:
        return self._extract(self.folder, self.turns[number])

    def result(self) -> dict[str, Found]:
        store = FeatureStore(self.folder)
        regions = {image_id: store.regions(image_id) for image_id in store.image_ids}
        return {key: Found(each.boxes, each.features) for key, each in regions.items()}


class ImageByImage:
    """`load` gives a function that runs the library, and returns how to read every candidate."""

    def __init__(self, load: Callable[[], Any], turns: list[list[Path]]) -> None:
        self.infer, self.turns = load(), turns
        self.readers: dict[str, Callable[[], tuple[Tensor, Tensor]]] = {}
        self._infer(turns[-1][0])

    @torch.inference_mode()
    def _infer(self, path: Path) -> Any:
        return self.infer(Image.open(path).convert("RGB"))

    def turn(self, number: int) -> int:
        self.readers |= {path.stem: self._infer(path) for path in self.turns[number]}
        return len(self.turns[number])

    @torch.inference_mode()
    def result(self) -> dict[str, Found]:
        return {k: Found(*(x.cpu().numpy() for x in read())) for k, read in self.readers.items()}


def stock_faster_rcnn(weights: Path) -> Callable[[Image.Image], Any]:
    model = fasterrcnn_resnet50_fpn(weights_backbone=None)
    model.load_state_dict(torch.load(weights, weights_only=True), strict=False)
    heads, seen = model.eval().to(best_device()).roi_heads, dict[str, Any]()
    heads.box_roi_pool.register_forward_pre_hook(lambda _, given: seen.update(pooled=given[1:]))
    heads.box_predictor.register_forward_hook(
        lambda _, given, out: seen.update(read=(*given, *out))
    )

    def read(size: tuple[int, int], pooled: Any, outputs: Any) -> tuple[Tensor, Tensor]:
        (proposals, ((height, width),)), (features, logits, offsets) = pooled, outputs
        boxes = heads.box_coder.decode(offsets, proposals)[
            range(len(logits)), logits[:, 1:].argmax(1) + 1
        ]
        return (boxes / boxes.new_tensor([width, height] * 2)).clamp(0, 1) * boxes.new_tensor(
            size * 2
        ), features

    def infer(image: Image.Image) -> Any:
        model([to_tensor(image).to(best_device())])
        return partial(read, image.size, seen["pooled"], seen["read"])

    return infer


def stock_detr(name: str) -> Callable[[Image.Image], Any]:
    processor = AutoImageProcessor.from_pretrained(name)
    model = AutoModelForObjectDetection.from_pretrained(name).eval().to(best_device())

    def infer(image: Image.Image) -> Any:
        output = model(**processor(images=image, return_tensors="pt").to(best_device()))
        boxes = box_convert(output.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
        return lambda: (boxes * boxes.new_tensor(image.size * 2), output.last_hidden_state[0])

    return infer


def same_regions(ours: dict[str, Found], theirs: dict[str, Found]) -> dict[str, Check]:
    """Each of vqar's regions is matched with the library's candidate that overlaps it most."""
    overlaps, cosines = [], []
    for key, found in ours.items():
        boxes, features = (torch.tensor(each).float() for each in found)
        their_boxes, their_features = map(torch.tensor, theirs[key])
        overlap, match = box_iou(boxes, their_boxes).nan_to_num().max(1)
        overlaps.append(overlap)
        cosines.append(torch.cosine_similarity(features, their_features[match]))
    matched = torch.cat(overlaps) >= SAME_REGION
    return {
        "share of regions matched": Check(matched.float().mean().item(), 0.9),
        "mean feature cosine": Check(torch.cat(cosines)[matched].mean().item(), 0.99),
        "1st percentile of it": Check(torch.cat(cosines)[matched].quantile(0.01).item()),
    }


def _rcnn_weights(material: Material) -> Path:
    """Seeded random heads, on the COCO-trained ResNet-50 of DETR where that may be downloaded."""
    torch.manual_seed(0)
    model = fasterrcnn_resnet50_fpn(weights_backbone=None)
    if material.downloads:
        trained = AutoModelForObjectDetection.from_pretrained(stand_ins.DETR).model.backbone.model
        model.backbone.body.load_state_dict(trained.state_dict())
    else:
        stand_ins.damp_residuals(model.backbone.body, ".bn3.weight")
    path = material.scratch / "faster-rcnn.pth"
    torch.save(model.state_dict(), path)
    return path


def extract_cases(material: Material) -> Iterator[Case]:
    count = material.amount(10, 2)
    turns = [material.photos[turn * count :][:count] for turn in range(TURNS)]
    weights, detr = _rcnn_weights(material), material.model(stand_ins.DETR)
    for name, config, stock in (
        ("Faster R-CNN", DetectorConfig(weights=weights), partial(stock_faster_rcnn, weights)),
        ("DETR", DetectorConfig(detector=detr), partial(stock_detr, detr)),
    ):
        contenders: dict[str, Any] = {
            "vqar": partial(Ours, config, turns, material.scratch / name),
            "baseline": partial(ImageByImage, stock, turns),
        }
        yield Case(name, "images", contenders, same_regions, TURNS)
