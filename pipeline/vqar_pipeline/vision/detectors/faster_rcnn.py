"""torchvision's Faster R-CNN. A region is one proposal, and its feature the box head's output."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models
from torchvision.models.detection.image_list import ImageList
from torchvision.transforms.functional import to_tensor

from vqar_pipeline.core.device import best_device, best_dtype, precision_of
from vqar_pipeline.core.files import file_digest, read_names
from vqar_pipeline.core.pretrained import loading
from vqar_pipeline.errors import VqarError
from vqar_pipeline.vision.detectors import DetectorConfig, Original, regions_within
from vqar_pipeline.vision.detectors.backbone import speed_up
from vqar_pipeline.vision.detectors.pooling import pool
from vqar_pipeline.vision.detectors.proposals import or_whole_image, select_regions
from vqar_pipeline.vision.regions import Regions

ALTERNATIVES = "Give a downloaded copy with --weights, or use --detector facebook/detr-resnet-50."
CLASSIFIER = "roi_heads.box_predictor.cls_score.weight"
COCO_V1_DIGEST = "258fb6c6"


class FasterRcnn:
    def __init__(self, config: DetectorConfig) -> None:
        known = models.list_models(include="fasterrcnn*")
        if config.detector not in known:
            raise VqarError(f"torchvision has no {config.detector}. Use one of {', '.join(known)}.")
        # Without the floor on proposal scores, an image with nothing in it still has regions.
        options: dict[str, Any] = {"rpn_score_thresh": 0.0}
        if config.image_size:
            options |= {"min_size": config.image_size, "max_size": config.longest_side()}
        published = models.get_model_weights(config.detector).DEFAULT
        if config.weights:
            model = _from_file(config.detector, config.weights, options)
        else:
            with loading(f"the published weights of {config.detector}", ALTERNATIVES):
                model = models.get_model(config.detector, weights=published, **options)
        classes, self.feature_size = model.get_parameter(CLASSIFIER).shape
        self.label_names = _label_names(config, classes, published.meta["categories"])
        self.device = best_device()
        self.model = model.eval().to(self.device)
        self.count = regions_within(model.rpn.post_nms_top_n(), config)
        dtype = best_dtype(self.device, config.precision)
        self.precision = precision_of(dtype)
        speed_up(model.backbone, dtype, widen=False)
        speed_up(model.rpn.head, dtype)
        speed_up(model.roi_heads.box_head, dtype)
        # Anchors take the maps' type, which would round them. Only the maps' sizes are read.
        model.rpn.anchor_generator.register_forward_pre_hook(
            lambda _, given: (given[0], [each[:, :0].float() for each in given[1]])
        )

    def prepare(self, image: Image) -> Tensor:
        transform = self.model.transform
        return transform.resize(transform.normalize(to_tensor(image)), None)[0]

    @torch.inference_mode()
    def detect(self, pixels: Tensor, pictures: Sequence[Original]) -> list[Regions]:
        model, heads = self.model, self.model.roi_heads
        shape = (pixels.shape[2], pixels.shape[3])
        stack = model.transform.batch_images(list(pixels.to(self.device)))
        images = ImageList(stack, [shape] * len(pixels))
        maps = model.backbone(images.tensors)
        proposals, _ = model.rpn(images, maps)
        proposals = [or_whole_image(boxes, shape) for boxes in proposals]
        if self.device.type == "cpu":
            pooled = pool(heads.box_roi_pool, maps, proposals, shape)
        else:
            maps = {name: values.float() for name, values in maps.items()}
            pooled = heads.box_roi_pool(maps, proposals, images.image_sizes)
        features = heads.box_head(pooled)
        logits, offsets = heads.box_predictor(features)
        columns = (features, logits.softmax(-1), heads.box_coder.decode(offsets, proposals))
        rules = {"shape": shape, "nms_threshold": heads.nms_thresh, "count": self.count}
        return select_regions(columns, proposals, pictures, no_object=0, **rules)


def _from_file(architecture: str, path: Path, options: dict[str, Any]) -> Any:
    advice = f"--weights takes a state dict of {architecture}; --detector names the architecture."
    with loading(str(path), advice):
        state: Any
        if path.suffix == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
        state = state.get("model", state)  # torchvision's training scripts wrap it
        model = models.get_model(
            architecture,
            weights=None,
            weights_backbone=None,
            num_classes=len(state[CLASSIFIER]),
            **options,
        )
        # Frozen batch norm saves no step counters, and inference reads none.
        state.update({k: v for k, v in model.state_dict().items() if "num_batches_tracked" in k})
        model.load_state_dict(state)
    if file_digest(path).startswith(COCO_V1_DIGEST):
        # torchvision runs these weights without an epsilon; torch accepts only a positive one.
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps = 1e-30
    return model


def _label_names(config: DetectorConfig, classes: int, coco_names: list[str]) -> list[str]:
    if config.labels is None:
        if classes == len(coco_names):
            return coco_names
        raise VqarError(
            f"{config.weights} has {classes - 1} object classes, which are not COCO's. "
            "Name them, one to a line, in a file given with --labels."
        )
    names = read_names(config.labels)
    if len(names) not in (classes - 1, classes):
        raise VqarError(f"{config.labels} names {len(names)} classes; the model has {classes - 1}.")
    return ["__background__", *names][-classes:]
