"""No detection: features pooled from a pretrained backbone, for given boxes or for a grid."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import roi_align
from torchvision.transforms.functional import normalize, to_tensor
from transformers import MODEL_FOR_BACKBONE_MAPPING, AutoConfig, AutoImageProcessor

from vqar_pipeline.core.device import best_device
from vqar_pipeline.core.pretrained import hub_options, loading
from vqar_pipeline.core.progress import notify
from vqar_pipeline.errors import abridged
from vqar_pipeline.vision.detectors import DetectorConfig, Original
from vqar_pipeline.vision.detectors.backbone import autocast_on_request
from vqar_pipeline.vision.detectors.coco_boxes import CocoBoxes
from vqar_pipeline.vision.regions import Regions

DEFAULT_SIZE = 448
STRIDE = 32


class GivenRegions:
    def __init__(self, config: DetectorConfig, files: Mapping[str, Path | None]) -> None:
        self.device, self.config = best_device(), config
        self.boxes = CocoBoxes(config.boxes) if config.boxes else None
        if self.boxes:
            self.boxes.match(files)
        # A grid alone says nothing of what is in it, so its store has no labels.
        self.label_names = [*self.boxes.categories, "__background__"] if self.boxes else []
        advice = "With --boxes or --grid, --detector names a backbone such as microsoft/resnet-50."
        with loading(f"the backbone {config.detector}", advice):
            source, options = hub_options(config.detector)
            model = _load_backbone(source, options)
            self.processor = AutoImageProcessor.from_pretrained(source, **options)
        self.model = model.eval().to(self.device)
        self.precision = autocast_on_request([model], self.device, config.precision)
        self.feature_size = model.channels[-1]
        if config.regions != DetectorConfig().regions:
            notify(
                "With --boxes, an image has at most the boxes that are listed for it."
                if self.boxes
                else f"--grid gives {len(grid(config.grid or 1))} regions, whatever --regions is."
            )
        self.stride = getattr(model.config, "patch_size", STRIDE)

    def prepare(self, image: Image.Image) -> Tensor:
        short = self.config.image_size or DEFAULT_SIZE
        scale = min(short / min(image.size), 2 * short / max(image.size))
        # Whole strides, so that the feature map covers exactly the image.
        width, height = (max(round(s * scale / self.stride), 1) * self.stride for s in image.size)
        pixels = to_tensor(image.resize((width, height), Image.Resampling.BICUBIC))
        return normalize(pixels, self.processor.image_mean, self.processor.image_std)

    @torch.inference_mode()
    def detect(self, pixels: Tensor, pictures: Sequence[Original]) -> list[Regions]:
        maps = self.model(pixels.to(self.device)).feature_maps[-1]
        return [self._pool(each, picture) for each, picture in zip(maps, pictures, strict=True)]

    def _pool(self, feature_map: Tensor, picture: Original) -> Regions:
        boxes, labels, scores = np.zeros((0, 4)), np.zeros(0, int), np.zeros(0)
        if self.boxes:
            found = self.boxes.of(picture.path)
            if len(found[0]) > self.config.regions:
                notify(f"Some images have more boxes than --regions keeps: {self.config.regions}.")
            boxes, labels, scores = (column[: self.config.regions] for column in found)
        # Cells are background. An image with no box still has one region.
        cells = grid(self.config.grid or int(len(boxes) == 0))
        background = np.r_[np.zeros(len(boxes)), np.ones(len(cells))]
        boxes = np.concatenate([boxes, cells])
        labels = np.r_[labels, [max(len(self.label_names) - 1, 0)] * len(cells)]
        on_map = feature_map.new_tensor(boxes * np.tile(feature_map.shape[:0:-1], 2))
        features = roi_align(feature_map[None], [on_map], 1, aligned=True)[:, :, 0, 0].cpu().numpy()
        scores = np.r_[scores, np.zeros(len(cells))]
        return Regions(
            picture.size, features, boxes * (picture.size * 2), labels, scores, background
        )


def _load_backbone(name: str, options: dict[str, Any]) -> Any:
    """AutoBackbone asks the hub about every name, and so fails on a folder or offline."""
    settings = AutoConfig.from_pretrained(name, **options)
    if type(settings) not in MODEL_FOR_BACKBONE_MAPPING:
        raise ValueError(f"transformers has no backbone of the type {settings.model_type}")
    model, report = MODEL_FOR_BACKBONE_MAPPING[type(settings)].from_pretrained(
        name, out_indices=[-1], dtype=torch.float32, output_loading_info=True, **options
    )
    # A backbone may add norms to a classifier's weights. Anything else would be random.
    if missing := sorted(key for key in report["missing_keys"] if "hidden_states_norms" not in key):
        raise ValueError(f"it has no weights for {abridged(missing, 2)}")
    return model


def grid(side: int) -> np.ndarray:
    """Row by row, as shares of the image."""
    corners = np.array([[x, y, x + 1, y + 1] for y in range(side) for x in range(side)])
    return corners.reshape(-1, 4) / max(side, 1)
