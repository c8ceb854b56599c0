"""Detectors and backbones with few, random weights, saved as transformers folders."""

import json

import numpy as np
import torch
import transformers as hf
from PIL import Image

from vqar_pipeline.stages.extract_features import extract_features
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.vision.detectors import DetectorConfig

QUERIES = 24
STAGES = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4}
LAYERS = {
    "d_model": 32,
    "num_queries": QUERIES,
    **{
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 16}.items()
    },
}
HYBRID = LAYERS | {
    "encoder_in_channels": [8] * 3,
    "encoder_hidden_dim": 32,
    "decoder_in_channels": [32] * 3,
}


def settings(kind):
    last_three = hf.RTDetrResNetConfig(**STAGES, out_indices=[2, 3, 4])
    windowed = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind in ("rt_detr", "rt_detr_v2", "d_fine"):
        return HYBRID | {"backbone_config": last_three}
    if kind in ("lw_detr", "rf_detr"):
        family = {"lw_detr": "lw_detr_vit", "rf_detr": "rf_detr_dinov2"}[kind]
        backbone = hf.AutoConfig.for_model(family, **windowed, out_indices=[1])
        sizes = {"d_model": 32, "decoder_layers": 2, "decoder_ffn_dim": 16, "group_detr": 1}
        scales = {"projector_scale_factors": [1.0]} if kind == "lw_detr" else {}
        return sizes | scales | {"backbone_config": backbone, "num_queries": QUERIES}
    if kind == "yolos":
        return windowed | {"intermediate_size": 16, "num_detection_tokens": QUERIES}
    return LAYERS | {"backbone_config": hf.ResNetConfig(**STAGES, out_indices=[4])}


def save(folder, kind, processor=None):
    """`resnet` is a backbone. Other kinds are detectors, by their model type."""
    torch.manual_seed(0)
    if kind == "resnet":
        model, default = hf.ResNetModel(hf.ResNetConfig(**STAGES)), hf.ConvNextImageProcessor
    else:
        config = hf.AutoConfig.for_model(kind, **settings(kind))
        model = hf.AutoModelForObjectDetection.from_config(config)
        keep_shape = {"detr": hf.DetrImageProcessor, "yolos": hf.YolosImageProcessor}
        default = keep_shape.get(kind, hf.RTDetrImageProcessor)
    model.save_pretrained(folder)
    (processor or default()).save_pretrained(folder)
    return str(folder)


def noise(seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (90, 130, 3), np.uint8))


def add_pictures(workspace, count=1):
    """A `train` split, with one question to a picture."""
    folder = workspace.root.parent / "pictures"
    folder.mkdir()
    for number in range(count):
        noise(number).save(folder / f"{number}.png")
    rows = [
        {
            "question_id": n,
            "image_id": n,
            "question": "What color?",
            "answer": ("red", "blue")[n % 2],
        }
        for n in range(count)
    ]
    (folder / "q.json").write_text(json.dumps(rows))
    import_questions(workspace, "train", ImportConfig(questions=folder / "q.json", images=folder))


def extract(workspace, detector, **options):
    return extract_features(workspace, DetectorConfig(detector=detector, **options))
