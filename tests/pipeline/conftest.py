"""Small real Faster R-CNN checkpoints, trained here."""

import random

import pytest
import torch
from PIL import Image, ImageDraw
from torchvision import models
from torchvision.transforms.functional import to_tensor

ARCHITECTURE = "fasterrcnn_mobilenet_v3_large_320_fpn"
SHAPE_SIZE = 96


def shapes(seed, size=(128, 96)):
    """A red block on the left and a blue one on the right, with their boxes."""
    draw, image = random.Random(seed), Image.new("RGB", size, "white")
    boxes = []
    for half, colour in enumerate(("red", "blue")):
        left = (half * 0.5 + draw.uniform(0, 0.1)) * size[0]
        top = draw.uniform(0, 0.4) * size[1]
        boxes.append([left, top, left + draw.uniform(0.3, 0.38) * size[0], top + 0.5 * size[1]])
        ImageDraw.Draw(image).rectangle(boxes[-1], fill=colour)
    return image, boxes


def faster_rcnn(**options):
    sizes = {"min_size": SHAPE_SIZE, "max_size": 160}
    return models.get_model(ARCHITECTURE, weights_backbone=None, num_classes=3, **sizes, **options)


def train_rcnn(folder):
    torch.manual_seed(0)
    model = faster_rcnn(box_batch_size_per_image=16).train()
    optimiser = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
    for step in range(110):
        if step == 70:
            model.backbone.eval()  # the heads finish on the statistics that inference uses
        images, boxes = zip(*(shapes(4 * step + i) for i in range(4)), strict=True)
        targets = [{"boxes": torch.tensor(b), "labels": torch.tensor([1, 2])} for b in boxes]
        sum(model([to_tensor(image) for image in images], targets).values()).backward()
        optimiser.step()
        optimiser.zero_grad()
    torch.save(model.state_dict(), folder / "weights.pth")
    (folder / "labels.txt").write_text("red block\nblue block\n")


@pytest.fixture(scope="session")
def rcnn_files(made_once):
    folder = made_once("rcnn", train_rcnn)
    return {"weights": folder / "weights.pth", "labels": folder / "labels.txt"}
