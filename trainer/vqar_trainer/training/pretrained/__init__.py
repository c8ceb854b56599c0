"""Sets a pretrained model up for the training loop, and scores it before and after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import parse
from vqar_pipeline.core.pretrained import hub_options
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.replies import THINK
from vqar_pipeline.storage.stamp import reading
from vqar_pipeline.vision.edits import Picture
from vqar_trainer.evaluation.evaluate import describe_system
from vqar_trainer.evaluation.outcomes import Outcomes, outcomes_of
from vqar_trainer.evaluation.questions import QuestionSet, means
from vqar_trainer.evaluation.scoring import answer_in
from vqar_trainer.models.adapter import AdapterSettings
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.runs.run import Run
from vqar_trainer.runs.tensor_files import read_tensors
from vqar_trainer.systems.base import Ask
from vqar_trainer.systems.hub import HubModel
from vqar_trainer.systems.hub.generator import PROBES, Generator
from vqar_trainer.systems.options import SystemOptions
from vqar_trainer.systems.pictures import PictureSystem
from vqar_trainer.training.pretrained import pictures
from vqar_trainer.training.pretrained.comparison import compare
from vqar_trainer.training.pretrained.lora import Lora
from vqar_trainer.training.pretrained.questions import PictureQuestions, picture_of


def checked_model(config: TrainConfig, data: Split, source: str | None = None) -> HubModel:
    """From its small files alone, so that a model that cannot be trained costs no download."""
    settings = AdapterSettings(**config.architecture)
    asking = settings.model_dump(exclude={"rank", "alpha"})
    options = parse(
        SystemOptions, asking | {"precision": config.precision, "device": config.device}, "Options"
    )
    model = HubModel(source or config.model, options, data.workspace)
    if model.kind is not Generator or model.is_encoder_decoder:
        raise VqarError(
            f"{config.model} is a {model.architecture}. vqar trains image-text-to-text models "
            "whose language model is a decoder, such as SmolVLM, LLaVA or Qwen2.5-VL."
        )
    if model.adapter and not source:
        raise VqarError(
            f"{config.model} is an adapter. Merge it first, or go on from a run with --init-from."
        )
    if unused := options.processor.keys() - model.processor_keys:
        raise VqarError(f"The processor of {config.model} has no setting {min(unused)}.")
    return model


@dataclass
class _InHand:
    """The model that is loaded already, as a system asks for one."""

    name: str
    identity: dict[str, Any] | None
    at_once: int
    generator: Generator
    is_remote: bool = False

    def load(self) -> Generator:
        return self.generator


class Pretrained:
    """The frozen model does all its work before the adapter goes in."""

    def __init__(self, config: TrainConfig, data: Split, processes: Processes) -> None:
        self.config, self.data, self.processes = config, data, processes
        self.hub = checked_model(config, data)
        self.hub.options = self.hub.options.model_copy(update={"device": str(processes.device)})
        self.hub.name = hub_options(config.model)[0]
        loaded = self.hub.load()
        assert isinstance(loaded, Generator)
        self.generator = loaded
        if loaded.in_template(loaded.prompt_for(PROBES[0])).rstrip().endswith(THINK):
            raise VqarError(
                f"{config.model} always thinks first, and vqar has no thoughts to teach it."
            )
        self.questions = PictureQuestions(data, config, self._prepare, self._ask_frozen)
        self.held_out = self._held_out()
        self._before = self._frozen_outcomes()
        settings = AdapterSettings(**config.architecture)
        self.lora = Lora(loaded, self.hub.source, settings, self.questions, config.seed)
        if config.init_from:
            self._load(Run(data.workspace, config.init_from))

    def _prepare(self, wanted: Mapping[str, Picture]) -> set[str]:
        return pictures.prepare(self.generator, wanted, self.processes)

    def _system(self, split: Split, name: str, identity: dict[str, Any] | None) -> PictureSystem:
        return PictureSystem(_InHand(name, identity, self.hub.at_once, self.generator), split)

    def _ask_frozen(self, split: Split, asks: Sequence[Ask]) -> list[str]:
        taught = []
        if asks and self.processes.is_main:
            replies = self._system(split, self.hub.name, self.hub.identity).replies(asks)
            for ask, (text, cut_off) in zip(asks, replies, strict=True):
                taught.append(text if text and not cut_off and answer_in(text, ask) else "")
        return self.processes.collect(taught)

    def _held_out(self) -> QuestionSet | None:
        if not (name := self.config.dev_split or self.config.held_out):
            return None
        split = self.data.other(name)
        generated = not split.has_own_rephrasings() and bool(split.available("rephrase"))
        questions = QuestionSet(split, back_translations=generated, with_unanswered=True)
        questions.edits = {k: e for k, e in questions.edits.items() if k in ("masked", "swapped")}
        edited = (
            a._replace(edit=own[a.question_id])
            for own in questions.edits.values()
            for a in questions.asks
            if a.question_id in own
        )
        self._prepare(
            dict(picture_of(split, a.image_id, a.edit) for a in (*questions.asks, *edited))
        )
        return questions

    def _frozen_outcomes(self) -> Outcomes | None:
        if not (self.held_out and self.processes.is_main):
            return None
        frozen = self._system(self.held_out.split, self.hub.name, self.hub.identity)
        return outcomes_of(frozen, self.held_out)

    def _load(self, run: Run) -> None:
        with reading(run.weights, RuntimeError):
            self.lora.model.load_state_dict(read_tensors(run.weights)[0])

    def validate(self) -> dict[str, Any]:
        assert self.held_out
        system = self._system(self.held_out.split, "the adapter", None)
        return means(self.held_out.score(system.answer(self.held_out.asks)))

    def summary(self, run: Run) -> dict[str, Any]:
        """Once the run's weights are chosen. Its replies are stored for later reports."""
        found: dict[str, Any] = {"self_taught": self.questions.self_taught}
        if not (self.held_out and self._before):
            return found
        self._load(run)
        identity = checked_model(self.config, self.data, str(run.path)).identity
        system = self._system(self.held_out.split, run.name, identity)
        after = outcomes_of(system, self.held_out)
        compared = compare(self.held_out, self._before, after)
        if dominant := describe_system(system, self.held_out, after).get("dominant_answer"):
            compared["dominant_answer"] = dominant
        return found | {"held_out": compared}
