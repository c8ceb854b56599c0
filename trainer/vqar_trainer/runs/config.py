"""The settings of a training run."""

from typing import Any, Literal

from pydantic import Field

from vqar_pipeline.core.config import Config, UserPath

PAPER_SCHEDULE = {"optimizer": "adamax", "learning_rate": 1e-4, "batch_size": 256, "epochs": 10}
# These may change between a run's start and its resumption.
MACHINE_SETTINGS = {"device", "precision", "compile", "accumulate", "checkpoint_seconds"}


class TrainConfig(Config):
    recipe: str = "custom"
    description: str = ""

    train_splits: list[str] = Field(["train"], min_length=1)
    dev_split: str | None = None
    # For a pretrained model: a split to score before and after, whose images are not trained on.
    held_out: str | None = None
    # Likewise: teach a question that has no answer the one that the frozen model gives it.
    self_taught: bool = False
    # A file of answers. Without one, the training answers that are common enough.
    vocabulary: UserPath | None = None
    min_answer_count: int | None = Field(None, ge=1)
    max_answers: int = Field(3129, ge=1)

    model: str
    architecture: dict[str, Any] = {}
    init_from: str | None = None
    blind: bool = False

    batches: Literal["random", "rephrase", "similar", "contrastive"] = "random"
    group_size: int = Field(4, ge=2)
    # Repeat a short group's members, so that questions with few rephrasings weigh no less.
    fill_groups: bool = False
    # By name, with their settings. `use` names the class where the name is the user's own.
    methods: dict[str, dict[str, Any]] = {}

    seed: int = Field(0, ge=0, lt=2**32)
    epochs: float = Field(10, gt=0)
    steps: int | None = Field(None, ge=1)  # in place of epochs
    min_steps: int = Field(0, ge=0)  # however few the epochs come to
    # Rows to an update, over all processes and accumulated passes.
    batch_size: int = Field(256, ge=1)
    accumulate: int = Field(1, ge=1)

    schedule: Literal["scaled", "paper", "constant"] = "scaled"
    optimizer: Literal["adamw", "adamax", "sgd"] = "adamw"
    learning_rate: float = Field(1e-4, gt=0)
    pretrained_rate: float = Field(0.1, ge=0)  # as a share of the learning rate
    weight_decay: float = Field(0.01, ge=0)
    clip_norm: float = Field(1.0, gt=0)

    validations: int = Field(10, ge=1)  # spread evenly over the run, given a dev split
    select: Literal["vqa_score", "cs_auc", "last"] = "vqa_score"
    log_every: int = Field(20, ge=1)
    checkpoint_seconds: float = Field(120, ge=0)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool | Literal["auto"] = "auto"

    def defining_settings(self) -> dict[str, Any]:
        """What makes two runs the same run."""
        return self.model_dump(mode="json", exclude=MACHINE_SETTINGS | {"description"})
