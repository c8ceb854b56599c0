"""The models. Subclass `VqaModel` for your own."""

from vqar_trainer.models.base import ModelSettings, Sizes, VqaModel, answer_layer, masked_mean
from vqar_trainer.models.mmt import Mmt, MmtSmall
from vqar_trainer.models.updn import UpDn

BUILT_IN: dict[str, type[VqaModel]] = {"mmt": Mmt, "mmt-small": MmtSmall, "updn": UpDn}

__all__ = ["BUILT_IN", "ModelSettings", "Sizes", "VqaModel", "answer_layer", "masked_mean"]
