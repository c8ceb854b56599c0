"""`runs/<name>/`: a run's settings, weights, vocabulary, logs and scores.

Listing runs must be quick, so torch is imported only by the methods that touch weights.
"""

import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import yaml

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.core.config import differences, parse
from vqar_pipeline.core.files import file_digest, read_json
from vqar_pipeline.errors import MissingError, VqarError
from vqar_pipeline.storage.drafts import DRAFT, adopt_draft, clear, complete_adoption
from vqar_pipeline.storage.stamp import (
    Stamp,
    read_stamp,
    read_table,
    reading,
    write_stamp,
    write_table,
)
from vqar_pipeline.storage.writing import atomic, write_json, write_text
from vqar_pipeline.vision.detectors import DetectorConfig, stored_detector
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.runs.tensor_files import read_tensors

if TYPE_CHECKING:
    from vqar_trainer.models.classifier import Classifier

DETECTOR_FILES = ("detector", "weights", "labels")
CLASSIFIER_FILES = ("vocabulary.json", "sizes.json", "tokenizer.json")
# peft's names, so that it loads a run's folder as it is.
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# All that vqar writes in a run's folder. The record goes first, since it vouches for the rest.
OWNED = (
    *("run.json", "model.safetensors", "state.safetensors", "config.yaml", "trained_on.parquet"),
    *(*CLASSIFIER_FILES, ADAPTER_CONFIG, ADAPTER_WEIGHTS, "metrics.json"),
    *("tensorboard", "scores", "predictions", "outcomes", "detector"),
)
TRAINED_ON = pa.schema(dict.fromkeys(("image_id", "question", "digest"), pa.string()))


class Run:
    def __init__(self, workspace: Workspace, name: str, path: Path | None = None) -> None:
        self.workspace, self.name = workspace, name
        self.path = path or workspace.run(name)
        self.record = self.path / "run.json"
        # Weights, optimiser and history in one file, so that they are always of the same step.
        self.state = self.path / "state.safetensors"
        self.tensorboard = self.path / "tensorboard"
        complete_adoption(self.path, OWNED)

    @property
    def is_adapter(self) -> bool:
        return (self.path / ADAPTER_CONFIG).exists() or (self.path / ADAPTER_WEIGHTS).exists()

    @property
    def weights(self) -> Path:
        return self.path / (ADAPTER_WEIGHTS if self.is_adapter else "model.safetensors")

    def draft(self) -> "Run":
        """Where the run that is to replace this one is trained."""
        return Run(self.workspace, self.name, self.path / DRAFT)

    def adopt_draft(self) -> None:
        adopt_draft(self.path, OWNED)

    def holds_work(self) -> bool:
        return self.record.exists() and (self.state.exists() or self.weights.exists())

    def verify(self) -> None:
        """Raise if a file of the finished run is missing or damaged."""
        fingerprint = self.finished_stamp().fingerprint
        try:
            if file_digest(self.weights) != fingerprint:
                raise VqarError(f"{self.weights} is damaged.")
            for name in (
                *([ADAPTER_CONFIG] if self.is_adapter else CLASSIFIER_FILES),
                "metrics.json",
            ):
                read_json(self.path / name)
            self.trained_on()
        except VqarError as error:
            raise VqarError(
                f"{error} Restore it, or move {self.path} away and train the run again."
            ) from error

    @classmethod
    def at(cls, folder: Path) -> "Run":
        """A run's folder, wherever it has been copied."""
        run = cls(Workspace(folder.parent.parent), folder.name, folder)
        if not run.record.is_file():
            raise MissingError(f"{folder} is not a run's folder: it has no run.json.")
        return run

    def stamp(self) -> Stamp:
        if not self.record.exists():
            others = [name for name in self.workspace.runs() if name != self.name]
            known = f" It has: {', '.join(others)}." if others else ""
            raise MissingError(
                f"{self.workspace.root} has no run named {self.name}.{known} "
                f"Run `vqar train --recipe RECIPE --name {self.name}`."
            )
        return read_stamp(self.record)

    def finished_stamp(self) -> Stamp:
        if not (stamp := self.stamp()).fingerprint:
            raise MissingError(f"The run {self.name} is unfinished. {self.how_to_resume}")
        return stamp

    def finished_config(self) -> TrainConfig:
        return parse(TrainConfig, self.finished_stamp().settings, str(self.record))

    @property
    def how_to_resume(self) -> str:
        words = ["vqar", "train", "--name", self.name]
        root, features = self.workspace.root, self.workspace.features
        words += ["--workspace", str(root)] if root != Workspace.DEFAULT else []
        words += ["--features", str(features)] if features != root / "features" else []
        return f"Resume it with `{shlex.join(words)}`."

    def start(
        self,
        stamp: Stamp,
        files: Mapping[str, str],
        trained_on: pa.Table,
        store: FeatureStore | None,
    ) -> None:
        """Replace whatever is here with a run at step 0. `files` describe its model."""
        clear(self.path, OWNED)
        write_text(self.path / "config.yaml", yaml.safe_dump(stamp.settings, sort_keys=False))
        for name, text in files.items():
            write_text(self.path / name, text)
        write_table(self.path / "trained_on.parquet", trained_on, Stamp())
        if store:
            self._keep_detector(store.stamp)
        write_stamp(self.record, stamp)

    def _keep_detector(self, store: Stamp) -> None:
        """With copies of the user's own files, so that this folder is all a prediction needs."""
        write_stamp(self.path / "detector" / "store.json", store)
        for role in DETECTOR_FILES:
            source, folder = Path(store.settings.get(role) or ""), self.path / "detector" / role
            if source.is_absolute() and source.is_dir():
                files = [file for file in source.iterdir() if file.is_file()]
            else:  # a detectron2 config stays where it is, beside the files that it builds on
                files = [source] if role != "detector" and source.is_file() else []
            for file in files:
                with atomic(folder / file.name) as partial:
                    shutil.copyfile(file, partial)

    def detector(self) -> DetectorConfig:
        folders = {role: self.path / "detector" / role for role in DETECTOR_FILES}
        moved = {
            role: str(folder if role == "detector" else next(folder.iterdir()))
            for role, folder in folders.items()
            if folder.is_dir()
        }
        store = read_stamp(self.path / "detector" / "store.json")
        if store.settings.get("boxes"):
            raise VqarError(f"{self.name} was trained on given boxes, which a new image lacks.")
        return stored_detector(store, **moved)

    def require_same_features(self, store: FeatureStore) -> None:
        trained, offered = read_stamp(self.path / "detector" / "store.json").sources, store.identity
        way = "the same way"
        if "revision" in trained.keys() & offered.keys():
            way = (
                f"with --detector {trained['detector']}@{trained['revision']} and the same options"
            )
        else:  # an unknown revision rules nothing out
            trained, offered = trained | {"revision": ""}, offered | {"revision": ""}
        if changes := differences(trained, offered):
            raise VqarError(
                f"The run {self.name} was trained on other features than those in {store.path}: "
                f"{'; '.join(changes)}. Point --features at a store made {way}."
            )

    def finish(self, stamp: Stamp) -> Stamp:
        stamp = stamp.with_(fingerprint=file_digest(self.weights))
        write_stamp(self.record, stamp)
        self.state.unlink(missing_ok=True)
        return stamp

    def trained_on(self) -> pa.Table:
        """The `image_id`, `question` and, if it is known, image `digest` of each it trained on."""
        table = read_table(self.path / "trained_on.parquet")
        return pa.concat_tables([TRAINED_ON.empty_table(), table], promote_options="default")

    def classifier(self, config: TrainConfig, with_weights: bool = True) -> "Classifier":
        from tokenizers import Tokenizer

        from vqar_pipeline.core.device import own_random_state
        from vqar_trainer.data.vocabulary import Vocabulary
        from vqar_trainer.models import Sizes
        from vqar_trainer.models.classifier import Classifier
        from vqar_trainer.runs.registry import model_class, model_settings

        sizes = parse(Sizes, read_json(self.path / "sizes.json"), str(self.path / "sizes.json"))
        with own_random_state():
            model = model_class(config.model)(model_settings(config), sizes)
        if with_weights:
            with reading(self.weights, RuntimeError):
                model.load_state_dict(read_tensors(self.weights)[0])
        with reading(self.path / "tokenizer.json", Exception):  # the library raises no finer kind
            tokenizer = Tokenizer.from_file(str(self.path / "tokenizer.json"))
        vocabulary = Vocabulary(read_json(self.path / "vocabulary.json"))
        return Classifier(model, sizes, tokenizer, vocabulary)

    def metrics(self) -> dict[str, list[dict[str, float]]]:
        """The `training` and `validation` curves."""
        return read_json(self.path / "metrics.json")

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_json(self.path / "metrics.json", metrics)

    def write_scores(self, split: str, scores: Any, predictions: Any) -> None:
        write_json(self.path / "predictions" / f"{split}.json", predictions)
        write_json(self.path / "scores" / f"{split}.json", scores)
