"""Any detectron2 Faster R-CNN, C4, DC5 or FPN. A region's feature is what its classifier reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2 import model_zoo
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.config import get_cfg
from detectron2.data import MetadataCatalog
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.modeling import build_model
from detectron2.structures import Boxes
from detectron2.utils.file_io import PathManager
from PIL.Image import Image
from torch import Tensor

from vqar_pipeline.core.device import best_device
from vqar_pipeline.core.files import read_names
from vqar_pipeline.core.pretrained import loading
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.vision.detectors import DetectorConfig, Original, regions_within
from vqar_pipeline.vision.detectors.arrays_only import read_arrays
from vqar_pipeline.vision.detectors.backbone import autocast_on_request
from vqar_pipeline.vision.detectors.proposals import or_whole_image, select_regions
from vqar_pipeline.vision.regions import Regions

HEADS = ("StandardROIHeads", "Res5ROIHeads")
# In a C4 model each takes about 2 MB on its way through res5, and an image has a thousand.
PROPOSALS_AT_ONCE = 250


class Detectron:
    def __init__(self, config: DetectorConfig) -> None:
        self.device = best_device()
        advice = (
            "Give a config file, or a name such as COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml."
        )
        with loading(f"the detectron2 config {config.detector}", advice):
            cfg, weights = _configuration(config)
            cfg.MODEL.DEVICE = "cpu"
            self.model = build_model(cfg).eval()
        self.label_names = _label_names(config, cfg)
        with loading(weights, "--weights takes a checkpoint that was trained under this config."):
            _load_weights(
                self.model, weights if config.weights else PathManager.get_local_path(weights)
            )
        heads = self.model.to(self.device).roi_heads
        self.feature_size = heads.box_predictor.cls_score.in_features
        self.count = regions_within(cfg.MODEL.RPN.POST_NMS_TOPK_TEST, config)
        if hasattr(heads, "res5"):
            self.levels, self.pooler, self.head = heads.in_features, heads.pooler, heads.res5
        else:
            self.levels, self.pooler = heads.box_in_features, heads.box_pooler
            self.head = heads.box_head
        parts = (self.model.backbone, self.head)
        self.precision = autocast_on_request(parts, self.device, config.precision)
        self.channels = slice(None, None, -1 if cfg.INPUT.FORMAT == "BGR" else 1)
        short = config.image_size or cfg.INPUT.MIN_SIZE_TEST
        self.resize = ResizeShortestEdge(
            [short] * 2, config.longest_side() or cfg.INPUT.MAX_SIZE_TEST
        )

    def prepare(self, image: Image) -> Tensor:
        pixels = np.asarray(image)[:, :, self.channels]
        pixels = self.resize.get_transform(pixels).apply_image(pixels)
        return torch.from_numpy(pixels.transpose(2, 0, 1).astype(np.float32))

    @torch.inference_mode()
    def detect(self, pixels: Tensor, pictures: Sequence[Original]) -> list[Regions]:
        model, predictor = self.model, self.model.roi_heads.box_predictor
        shape = (pixels.shape[2], pixels.shape[3])
        images = model.preprocess_image([{"image": each} for each in pixels])
        maps = model.backbone(images.tensor)
        proposals, _ = model.proposal_generator(images, maps)
        boxes = [Boxes(or_whole_image(each.proposal_boxes.tensor, shape)) for each in proposals]
        features = torch.cat(
            [
                self._features([maps[name][image, None] for name in self.levels], chunk)
                for image, each in enumerate(boxes)
                for chunk in each.tensor.split(PROPOSALS_AT_ONCE)
            ]
        )
        logits, offsets = predictor(features)
        moved = predictor.box2box_transform.apply_deltas(offsets, Boxes.cat(boxes).tensor)
        columns = (features, logits.softmax(-1), moved.unflatten(1, (-1, 4)))
        rules = {"shape": shape, "nms_threshold": predictor.test_nms_thresh, "count": self.count}
        return select_regions(columns, boxes, pictures, no_object=-1, **rules)

    def _features(self, maps: list[Tensor], boxes: Tensor) -> Tensor:
        values = self.head(self.pooler(maps, [Boxes(boxes)]))
        return values.mean((2, 3)) if hasattr(self.model.roi_heads, "res5") else values.flatten(1)


def _load_weights(model: torch.nn.Module, path: str) -> None:
    """detectron2's own loader unpickles anything, and leaves weights that it lacks random."""
    if path.endswith(".pkl"):
        saved = read_arrays(Path(path))
        if not {"model", "__author__"} <= saved.keys():
            blobs = {k: v for k, v in saved.get("blobs", saved).items() if "_momentum" not in k}
            saved = {"model": blobs, "__author__": "Caffe2", "matching_heuristics": True}
    else:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    own, state = model.state_dict(), saved.get("model", saved).items()
    state = {name.removeprefix("module."): torch.as_tensor(values) for name, values in state}
    if saved.get("matching_heuristics"):
        state = align_and_update_state_dicts(own, state, saved.get("__author__") == "Caffe2")
    fitting = {k: v for k, v in state.items() if k in own and v.shape == own[k].shape}
    # Layers fill in what older checkpoints leave out, such as a frozen norm's statistics.
    if unfit := model.load_state_dict(fitting, strict=False).missing_keys:
        raise ValueError(f"it has no fitting weights for {abridged(unfit, 2)}")


def _configuration(config: DetectorConfig) -> tuple[Any, str]:
    is_file = Path(config.detector).is_file()
    cfg = get_cfg()
    # Visual Genome configs add attribute keys and heads. Their detection layers are stock.
    cfg.set_new_allowed(True)
    path = config.detector if is_file else model_zoo.get_config_file(config.detector)
    cfg.merge_from_file(path, allow_unsafe=False)
    model = cfg.MODEL
    for head in (model.ROI_HEADS, model.ROI_BOX_HEAD):
        head.NAME = head.NAME.removeprefix("Attribute")
    if (
        model.META_ARCHITECTURE != "GeneralizedRCNN"
        or model.ROI_HEADS.NAME not in HEADS
        or model.LOAD_PROPOSALS
    ):
        raise VqarError(f"{config.detector} is not a Faster R-CNN with {' or '.join(HEADS)}.")
    model.MASK_ON = model.KEYPOINT_ON = False

    # A config's own WEIGHTS is mostly an ImageNet backbone to start training from: never fetch it.
    named, model.WEIGHTS = Path(config.detector).parent / model.WEIGHTS, ""
    if config.weights:
        return cfg, str(config.weights)
    if not is_file:
        return cfg, model_zoo.get_checkpoint_url(config.detector)
    suggestion = f", such as {named}" if named.is_file() else ""
    raise VqarError(f"Give the checkpoint of {config.detector} with --weights{suggestion}.")


def _label_names(config: DetectorConfig, cfg: Any) -> list[str]:
    classes = cfg.MODEL.ROI_HEADS.NUM_CLASSES
    if config.labels:
        names = [name for name in read_names(config.labels) if name != "__background__"]
    else:
        listed = (MetadataCatalog.get(name).get("thing_classes") for name in cfg.DATASETS.TRAIN)
        names = next(filter(None, listed), [])
    if len(names) != classes:
        raise VqarError(
            f"{config.detector} has {classes:,} classes, and {len(names):,} are named. "
            "Name them all, one to a line, in a file given with --labels."
        )
    return names
