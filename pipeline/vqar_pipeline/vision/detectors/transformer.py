"""DETR and its kin. A region is one object query, and its feature the decoder's output."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from vqar_pipeline.core.device import best_device, best_dtype, precision_of
from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.pretrained import hub_options, loading
from vqar_pipeline.errors import VqarError, abridged, first_line
from vqar_pipeline.vision.detectors import DetectorConfig, Original, regions_within
from vqar_pipeline.vision.detectors.backbone import autocast_on_request, speed_up
from vqar_pipeline.vision.regions import Regions


class TransformerDetector:
    def __init__(self, config: DetectorConfig) -> None:
        self.device = best_device()
        with loading(f"the detector {config.detector}"):
            source, options = hub_options(config.detector)
            model, report = AutoModelForObjectDetection.from_pretrained(
                source, dtype=torch.float32, output_loading_info=True, **options
            )
            if report["missing_keys"]:  # they would be filled in at random
                raise ValueError(
                    f"it has no weights for {abridged(sorted(report['missing_keys']), 2)}"
                )
            self.processor = AutoImageProcessor.from_pretrained(source, **options)
        self.model = model.eval().to(self.device)
        self.label_names = [model.config.id2label[i] for i in range(model.config.num_labels)]
        self.stride = _stride(model.config)
        self.resize: dict[str, Any] = {}
        if config.image_size and self.processor.size.get("shortest_edge"):
            sides = {"shortest_edge": config.image_size, "longest_edge": config.longest_side()}
            self.resize = {"size": sides}
        elif config.image_size:
            self.resize = {"size": self._in_strides(config.image_size, config.image_size)}
        if model.config.model_type == "detr":
            dtype = best_dtype(self.device, config.precision)
            # Attention stays in float32: it is what places the boxes.
            layers = [*model.model.encoder.layers, *model.model.decoder.layers]
            for part in (model.model.backbone.model, *(layer.mlp for layer in layers)):
                speed_up(part, dtype)
            self.precision = precision_of(dtype)
            queries, self.feature_size = model.config.num_queries, model.config.d_model
        else:
            self.precision = autocast_on_request([_backbone(model)], self.device, config.precision)
            output = self._trial(config)
            queries, self.feature_size = output.logits.shape[1], output.last_hidden_state.shape[-1]
        self.count = regions_within(queries, config)

    @torch.inference_mode()
    def _trial(self, config: DetectorConfig) -> Any:
        """Some models take one size only, and some need a position on their maps for each query."""
        pixels = self.prepare(Image.new("RGB", (640, 480)))[None].to(self.device)
        try:
            with memory_advice(f"trying {config.detector}", "Lower --image-size."):
                return self.model(pixel_values=pixels)
        except (RuntimeError, ValueError) as error:
            advice = "Raise --image-size, or leave it out." if config.image_size else ""
            raise VqarError(
                f"{config.detector} fails on {pixels.shape[3]} by {pixels.shape[2]} pixels in "
                f"{self.precision} ({first_line(error)}). {advice}"
            ) from error

    def _in_strides(self, height: int, width: int) -> dict[str, int]:
        sides = {"height": height, "width": width}
        return {name: -(-side // self.stride) * self.stride for name, side in sides.items()}

    def prepare(self, image: Image.Image) -> Tensor:
        process = partial(self.processor, images=image, return_tensors="pt", do_pad=False)
        (pixels,) = process(**self.resize)["pixel_values"]
        if any(side % self.stride for side in pixels.shape[1:]):
            (pixels,) = process(size=self._in_strides(*pixels.shape[1:]))["pixel_values"]
        return pixels

    @torch.inference_mode()
    def detect(self, pixels: Tensor, pictures: Sequence[Original]) -> list[Regions]:
        image_sizes = [picture.size for picture in pictures]
        output = self.model(pixel_values=pixels.to(self.device))
        if output.logits.shape[-1] > len(self.label_names):  # the last column is no-object
            probabilities = output.logits.softmax(-1)
            scores, labels = probabilities[..., :-1].max(-1)
            background = probabilities[..., -1]
        else:  # later models score each class on its own
            scores, labels = output.logits.sigmoid().max(-1)
            background = 1 - scores
        # Encoder-only models such as YOLOS put their queries after the patches.
        features = output.last_hidden_state[:, -scores.shape[1] :]
        scale = torch.tensor([size * 2 for size in image_sizes], device=self.device)
        boxes = box_convert(output.pred_boxes, "cxcywh", "xyxy").clamp(0, 1) * scale[:, None]
        best = scores.argsort(descending=True, stable=True)[:, : self.count]
        columns = (features, boxes, labels, scores, background)
        return [
            Regions(size, *(column[row, best[row]].cpu().numpy() for column in columns))
            for row, size in enumerate(image_sizes)
        ]


def _stride(settings: Any) -> int:
    """What the sides must be a multiple of."""
    backbone = getattr(settings, "backbone_config", None)
    if windows := getattr(backbone, "num_windows_side", getattr(backbone, "num_windows", 0)):
        return windows * getattr(backbone, "patch_size", 1)  # LW-DETR and RF-DETR
    # RT-DETR and its kin join each map to the next one, doubled.
    return max(32, *settings.feat_strides) if hasattr(settings, "feat_strides") else 1


def _backbone(model: Any) -> nn.Module:
    """YOLOS is all backbone, but for its heads."""
    base = model.base_model
    return getattr(base, "backbone", getattr(base, "conv_encoder", base))
