"""Detectors turn images into regions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

from PIL.Image import Image
from pydantic import Field

from vqar_pipeline.artifacts.features import Regions
from vqar_pipeline.config import Config, NameOrFolder, UserPath
from vqar_pipeline.errors import VqarError
from vqar_pipeline.files import file_digest
from vqar_pipeline.pretrained import identity

if TYPE_CHECKING:
    import torch
    from torch import Tensor


class DetectorConfig(Config):
    # A torchvision Faster R-CNN architecture, or a transformers detector's name or folder.
    detector: NameOrFolder = "fasterrcnn_resnet50_fpn"
    weights: UserPath | None = None
    labels: UserPath | None = None
    regions: int = Field(36, ge=1, le=1000)
    # The short side in pixels. None is the size that the detector was trained at.
    image_size: int | None = Field(None, ge=32, le=4096)
    # Of DETR's backbone. Other detectors run in float32.
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    def identity(self) -> dict[str, str]:
        """Everything that decides what a feature means."""
        files = {"weights": self.weights, "labels": self.labels}
        return {
            "detector": identity(self.detector),
            "image_size": str(self.image_size or "default"),
            **{role: file_digest(path) for role, path in files.items() if path},
        }

    def longest_side(self) -> int | None:
        """In the proportion of the usual 800 by 1,333."""
        return self.image_size and round(self.image_size * 1333 / 800)


class Detector(Protocol):
    label_names: list[str]
    feature_size: int
    device: "torch.device"

    def prepare(self, image: Image) -> "Tensor":
        """The image, resized and normalised: (3, height, width)."""

    def detect(self, pixels: "Tensor", image_sizes: Sequence[tuple[int, int]]) -> list[Regions]:
        """Regions for a stack of prepared images. Only equal shapes stack, so none is padded."""


def load_detector(config: DetectorConfig) -> Detector:
    if config.detector.startswith("fasterrcnn"):
        from vqar_pipeline.detectors.faster_rcnn import FasterRcnn

        return FasterRcnn(config)
    if config.weights or config.labels or config.detector.endswith((".pt", ".pth")):
        raise VqarError(
            "A weights file goes with a torchvision architecture: --detector "
            "fasterrcnn_resnet50_fpn --weights FILE. A transformers detector is a name or a folder."
        )
    from vqar_pipeline.detectors.transformer import TransformerDetector

    return TransformerDetector(config)
