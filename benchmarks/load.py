"""`load`: shuffled batches of float32 features. Both sides' files are in the page cache."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks import stand_ins
from benchmarks.harness import Case, Check, fresh_process
from benchmarks.material import Material
from benchmarks.steps import ON_GPU, WARM_UP, Training
from benchmarks.workspaces import for_training, random_regions
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.core.device import best_device, to_device
from vqar_pipeline.language.encoder import DEFAULT_ENCODER
from vqar_trainer.data.inputs import gather_regions

REGIONS, BATCH_SIZE, EPOCHS = 36, 256, 2


class Loader(ABC):
    def __init__(self, images: int) -> None:
        self.images = images
        self.turn(0)

    @abstractmethod
    def read(self, images: np.ndarray) -> Tensor:
        """These images' features, in float32 on the device."""

    def turn(self, number: int) -> int:
        order = np.random.default_rng(number).permutation(self.images * EPOCHS) % self.images
        for start in range(0, len(order), BATCH_SIZE):
            self.last = self.read(order[start : start + BATCH_SIZE])
        return len(order)

    def result(self) -> np.ndarray:
        return self.last.cpu().numpy()


class Ours(Loader):
    def __init__(self, folder: Path, images: int) -> None:
        self.store = FeatureStore(folder)
        self.checksums = self.store.unchecked.copy()
        super().__init__(images)

    def turn(self, number: int) -> int:
        self.store.unchecked[:] = self.checksums  # as in a new run, whose first epoch checks them
        return super().turn(number)

    def read(self, images: np.ndarray) -> Tensor:
        return to_device(gather_regions(self.store, images)[0], best_device()).float()


class FileByFile(Loader):
    def __init__(self, folder: Path, images: int) -> None:
        self.folder = folder
        super().__init__(images)

    def read(self, images: np.ndarray) -> Tensor:
        rows = []
        for image in images:
            with np.load(self.folder / f"{image}.npz") as file:
                rows.append((file["x"], file["bbox"]))
        return torch.utils.data.default_collate(rows)[0].to(best_device())


def same_values(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Check]:
    return {"largest difference": Check(np.abs(ours - theirs).max(), most=1e-3)}


def _images(material: Material) -> int:
    return material.amount(4096, BATCH_SIZE)


def load_cases(material: Material) -> Iterator[Case]:
    images, folder = _images(material), material.scratch / "npz"
    workspace = for_training(material, REGIONS, images)
    folder.mkdir()
    for image in range(images):
        regions = random_regions(image, REGIONS)
        np.savez(folder / f"{image}.npz", x=regions.features, bbox=regions.boxes)
    contenders: dict[str, Any] = {
        "vqar": partial(Ours, workspace.features, images),
        "baseline": partial(FileByFile, folder, images),
    }
    yield Case(f"{REGIONS} x 2048, batch {BATCH_SIZE}", "images", contenders, same_values)


def waiting(material: Material) -> dict[str, float]:
    """The share of `baseline`'s training time that goes in waiting for a batch, by model."""
    workspace, shares = for_training(material, REGIONS, _images(material)), {}
    for model in ["mmt"] * ON_GPU + ["mmt-small", "updn"]:
        encoder = material.model(stand_ins.BERT if model == "mmt" else DEFAULT_ENCODER)
        options = {"model": model, "architecture": {"text_encoder": encoder}}
        training = Training(workspace, "baseline", options, material.amount(40, 2))
        with fresh_process() as pool:
            shares[model] = pool.submit(_share_waited, training).result()
    return shares


def _share_waited(training: Training) -> float:
    updater = training.updater()
    steps, waited, total = updater.steps(), 0.0, 0.0
    for number in range(-WARM_UP, training.steps_per_turn):
        started = time.perf_counter()
        passes = next(steps)
        ready = time.perf_counter()
        updater.update(passes)
        if number >= 0:
            waited, total = waited + ready - started, total + time.perf_counter() - started
    return waited / total
