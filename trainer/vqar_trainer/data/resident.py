"""Region features as tensors: from disk, or from a device's memory once they have been there."""

import numpy as np
import torch
from torch import Tensor

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.core.device import to_device

# Of the memory that a training step leaves free. Longer questions and validation need the rest.
ROOM = 0.6


class ResidentFeatures:
    """Filled as the images are first asked for, so that a short run never loads the store."""

    def __init__(self, store: FeatureStore, images: np.ndarray, device: torch.device) -> None:
        self.store, self.images = store, np.unique(images)
        shape = (len(self.images), store.max_regions, store.feature_size)
        self.table = torch.empty(shape, dtype=torch.float16, device=device)
        self.loaded = np.zeros(len(self.images), bool)

    @staticmethod
    def fit(store: FeatureStore, images: np.ndarray, free_bytes: int) -> bool:
        size = 2 * len(np.unique(images)) * store.max_regions * store.feature_size
        return size <= ROOM * free_bytes

    def __call__(self, images: np.ndarray) -> Tensor:
        places, device = np.searchsorted(self.images, images), self.table.device
        if len(new := np.unique(places[~self.loaded[places]])):
            features = self.store.read_features(self.images[new])
            self.table.index_copy_(0, to_device(new, device), to_device(features, device))
            self.loaded[new] = True
        return self.table.index_select(0, to_device(places, device))
