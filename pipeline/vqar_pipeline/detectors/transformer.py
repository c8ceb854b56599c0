"""DETR and its kin. A region is one object query, and its feature the decoder's output."""

from collections.abc import Sequence

import torch
from PIL.Image import Image
from torch import Tensor
from torchvision.ops import box_convert
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from vqar_pipeline.artifacts.features import Regions
from vqar_pipeline.detectors import DetectorConfig, Picture
from vqar_pipeline.detectors.backbone import speed_up
from vqar_pipeline.device import best_device, best_dtype
from vqar_pipeline.errors import some
from vqar_pipeline.pretrained import loading


class TransformerDetector:
    def __init__(self, config: DetectorConfig) -> None:
        self.device = best_device()
        with loading(f"the detector {config.detector}"):
            model, report = AutoModelForObjectDetection.from_pretrained(
                config.detector, dtype=torch.float32, output_loading_info=True
            )
            if report["missing_keys"]:  # they would be filled in at random
                raise ValueError(f"it has no weights for {some(sorted(report['missing_keys']), 2)}")
            self.processor = AutoImageProcessor.from_pretrained(config.detector)
        self.model = model.eval().to(self.device)
        if model.config.model_type == "detr":
            # Attention stays in float32: it is what places the boxes.
            layers = [*model.model.encoder.layers, *model.model.decoder.layers]
            for part in (model.model.backbone.model, *(layer.mlp for layer in layers)):
                speed_up(part, best_dtype(self.device, config.precision))
        self.label_names = [model.config.id2label[i] for i in range(model.config.num_labels)]
        self.feature_size = model.config.hidden_size
        self.count = config.regions
        self.resize = {}
        if config.image_size and self.processor.size.get("shortest_edge"):
            sides = {"shortest_edge": config.image_size, "longest_edge": config.longest_side()}
            self.resize = {"size": sides}
        elif config.image_size:
            self.resize = {"size": {"height": config.image_size, "width": config.image_size}}

    def prepare(self, image: Image) -> Tensor:
        inputs = self.processor(images=image, return_tensors="pt", do_pad=False, **self.resize)
        return inputs["pixel_values"][0]

    @torch.inference_mode()
    def detect(self, pixels: Tensor, pictures: Sequence[Picture]) -> list[Regions]:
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
