"""The training methods. Subclass `Method` for your own."""

from vqar_trainer.methods.adversarial import Adversarial
from vqar_trainer.methods.anchor import Anchor
from vqar_trainer.methods.base import Lack, Method, MethodSettings
from vqar_trainer.methods.conclat import Conclat
from vqar_trainer.methods.consistency import Consistency
from vqar_trainer.methods.mixup import Mixup
from vqar_trainer.methods.quiz import Quiz
from vqar_trainer.methods.recast import Recast
from vqar_trainer.methods.replacement import Replacement
from vqar_trainer.methods.self_critical import SelfCritical
from vqar_trainer.methods.step import Step
from vqar_trainer.methods.villa import Villa

BUILT_IN: dict[str, type[Method]] = {
    "adversarial": Adversarial,
    "anchor": Anchor,
    "conclat": Conclat,
    "consistency": Consistency,
    "mixup": Mixup,
    "quiz": Quiz,
    "recast": Recast,
    "replacement": Replacement,
    "self-critical": SelfCritical,
    "villa": Villa,
}

__all__ = ["BUILT_IN", "Lack", "Method", "MethodSettings", "Step"]
