"""Detectors turn images into regions."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from PIL.Image import Image
from pydantic import Field, model_validator

from vqar_pipeline.core.config import Config, NameOrPath, UserPath, differences, parse
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.pretrained import at_revision, identity
from vqar_pipeline.core.progress import notify
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.vision.regions import Regions

if TYPE_CHECKING:
    import torch
    from torch import Tensor


DEFAULT_BACKBONE = "microsoft/resnet-50"
INSTALL_DETECTRON2 = (
    "This detector needs detectron2, which is not on PyPI. `make detectron2` in vqar's checkout "
    "sets it up, or run `micromamba create -n vqar -c conda-forge python=3.12 pip detectron2` "
    "and then pip install vqar into that environment."
)


class Original(NamedTuple):
    """The picture as it was before it was resized for the detector."""

    path: Path
    size: tuple[int, int]  # width, height


class DetectorConfig(Config):
    # A torchvision Faster R-CNN, a detectron2 config or model-zoo name (.yaml), or a transformers
    # detector's name or folder. With `boxes` or `grid`, a transformers backbone.
    detector: NameOrPath = "fasterrcnn_resnet50_fpn"
    boxes: UserPath | None = None
    grid: int | None = Field(None, ge=1, le=30)
    weights: UserPath | None = None
    labels: UserPath | None = None
    regions: int = Field(36, ge=1, le=1000)
    # The short side in pixels. None is the size that the detector was trained at.
    image_size: int | None = Field(None, ge=32, le=4096)
    # `auto` is float32, but for torchvision's Faster R-CNN and DETR where bfloat16 is faster.
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _backbone_by_default(cls, values: Any) -> Any:
        given = isinstance(values, dict) and (values.get("boxes") or values.get("grid"))
        return {"detector": DEFAULT_BACKBONE} | values if given else values

    def identity(self) -> dict[str, str]:
        """Everything that decides what a feature means."""
        files = {"weights": self.weights, "labels": self.labels}
        return {
            "detector": identity(self.detector),
            **({"pooled_for": "boxes"} if self.boxes else {}),
            **({"grid": str(self.grid)} if self.grid else {}),
            "image_size": str(self.image_size or "default"),
            **{role: file_digest(path) for role, path in files.items() if path},
        }

    def is_on_the_hub(self) -> bool:
        return not (
            self.detector.endswith((".yaml", ".yml")) or self.detector.startswith("fasterrcnn")
        )

    def at(self, revision: str | None) -> "DetectorConfig":
        return self.model_copy(update={"detector": at_revision(self.detector, revision)})

    def longest_side(self) -> int | None:
        """In the proportion of the usual 800 by 1,333."""
        return self.image_size and round(self.image_size * 1333 / 800)


class Detector(Protocol):
    label_names: list[str]
    feature_size: int
    device: "torch.device"
    precision: str  # what it runs in: float32 or bfloat16

    def prepare(self, image: Image) -> "Tensor":
        """The image, resized and normalised: (3, height, width)."""

    def detect(self, pixels: "Tensor", pictures: Sequence[Original]) -> list[Regions]:
        """Regions for a stack of prepared images. Only equal shapes stack, so none is padded."""


def regions_within(most: int, config: DetectorConfig) -> int:
    """How many regions a detector with this ceiling is to give."""
    if most < config.regions:
        notify(
            f"{config.detector} gives at most {most:,} regions to an image, "
            f"fewer than the {config.regions:,} of --regions."
        )
    return min(most, config.regions)


def load_detector(config: DetectorConfig, files: Mapping[str, Path | None]) -> Detector:
    """`files` are the images that it is to serve."""
    from vqar_pipeline.core.device import announce, own_random_state

    with (
        own_random_state(),
        memory_advice(f"loading {config.detector}", "Close other programs, or lower --image-size."),
    ):
        detector = _build(config, files)
    announce("Extracting features", detector.device, detector.precision)
    return detector


def _build(config: DetectorConfig, files: Mapping[str, Path | None]) -> Detector:
    given = config.boxes or config.grid
    if not config.is_on_the_hub():
        if given:
            raise VqarError(
                f"With --boxes or --grid, --detector is a backbone like {DEFAULT_BACKBONE}."
            )
        if not config.detector.endswith((".yaml", ".yml")):
            from vqar_pipeline.vision.detectors.faster_rcnn import FasterRcnn

            return FasterRcnn(config)
        if not find_spec("detectron2"):
            raise VqarError(INSTALL_DETECTRON2)
        from vqar_pipeline.vision.detectors.detectron import Detectron

        return Detectron(config)
    if config.weights or config.labels or config.detector.endswith((".pt", ".pth", ".pkl")):
        raise VqarError(
            "A weights file goes with a torchvision architecture or a detectron2 config: "
            "--detector fasterrcnn_resnet50_fpn --weights FILE. Other models are names or folders."
        )
    from vqar_pipeline.vision.detectors.given import GivenRegions
    from vqar_pipeline.vision.detectors.transformer import TransformerDetector

    return GivenRegions(config, files) if given else TransformerDetector(config)


def stored_detector(store: Stamp, **moved: Any) -> DetectorConfig:
    """The detector that made a store, checked to be unchanged. `moved` says where its files are."""
    if store.summary.get("imported"):
        raise VqarError(
            f"The features were imported ({store.settings['detector']}), so vqar has no detector "
            "that gives the like for new pixels. That takes features from `vqar extract-features`."
        )
    config = parse(DetectorConfig, store.settings | moved, "The feature store")
    sources = dict(store.sources)
    revision = sources.pop("revision", None)
    if changes := differences(sources, config.identity()):
        raise VqarError(
            f"The detector is no longer the one that made the features: {abridged(changes)}."
        )
    return config.at(revision)
