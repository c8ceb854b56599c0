"""Answers questions about a new image, with any system. A run needs only its folder."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from vqar_pipeline.core.device import announce, best_device, has_bfloat16
from vqar_pipeline.core.files import require_file
from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.language.replies import short_answer
from vqar_pipeline.vision.detectors import Detector, Original, load_detector
from vqar_pipeline.vision.images import UNREADABLE, open_image, upright_rgb
from vqar_pipeline.vision.regions import Regions
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.inputs import Inputs, Wordings, gather_regions, relative_boxes
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.opening import Named, find_systems
from vqar_trainer.systems.options import SystemOptions
from vqar_trainer.systems.pictures import Model

ALTERNATIVES = 3
EVIDENCE = 4


@dataclass(frozen=True)
class Evidence:
    box: list[float]  # x1, y1, x2, y2 in the image's pixels
    label: str
    weight: float  # how far the answer's logit falls without this region


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    # These three are a run's alone.
    confidence: float | None = None  # the VQA score that the model expects, from 0 to 1
    alternatives: dict[str, float] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)  # the regions that mattered, most first
    reply: str | None = None  # a pretrained or served model's own words


class Predictor:
    @memory_advice("loading the model")
    def __init__(
        self, run: Named, options: SystemOptions | None = None, workspace: Workspace | None = None
    ) -> None:
        """`run` may be any system that can be shown a picture."""
        if not workspace and isinstance(run, str | Path) and Path(run, "run.json").is_file():
            run = Run.at(Path(run))  # and not ./workspace's run of that name
        (found,) = find_systems(workspace or Workspace(), [run], options)
        self._replier = found.load() if isinstance(found, Model) else None
        self.gives_evidence = isinstance(found, Run)
        if isinstance(found, Run):
            self._load(found)
        elif not self._replier:
            raise VqarError(f"{run} cannot be shown a new picture. Name a run or a model.")

    def _load(self, run: Run) -> None:
        config = run.finished_config()
        self.device = best_device()
        self.detector = None if config.blind else self._detector(run)
        self.classifier = run.classifier(config)
        self.classifier.model.eval().to(self.device)
        announce("Answering", self.device)

    def _detector(self, run: Run) -> Detector:
        config = run.detector()
        if not has_bfloat16(self.device):  # the features may have been made on a newer card
            config = config.model_copy(update={"precision": "float32"})
        return load_detector(config, {})

    @memory_advice("predicting")
    def __call__(
        self, image: Path | str | Image.Image, questions: str | Sequence[str]
    ) -> list[Answer]:
        questions = [questions] if isinstance(questions, str) else questions
        if not questions or not all(question.strip() for question in questions):
            raise VqarError("A question is empty. Give each as text.")
        picture, regions = read_picture(image), None
        if self._replier:
            texts = [reply.text or "" for reply in self._replier.reply(picture, questions)]
            pairs = zip(questions, texts, strict=True)
            return [Answer(asked, short_answer(text, asked), reply=text) for asked, text in pairs]
        if self.detector:
            pixels = self.detector.prepare(picture)[None]
            (regions,) = self.detector.detect(pixels, [Original(Path(), picture.size)])
        return [self._answer(question, regions) for question in questions]

    @torch.no_grad()
    def _answer(self, question: str, regions: Regions | None) -> Answer:
        # The first row sees every region, and each of the others all but one.
        count = len(regions.boxes) if regions else 0
        rows = np.zeros(count + 1, int)
        seen = gather_regions(None, rows)
        if regions:
            features = regions.features.astype(np.float16)[None]  # as the store held them
            boxes = relative_boxes(regions.boxes[None], np.array([regions.image_size]))
            mask = ~np.eye(count + 1, count, -1, bool)
            seen = [torch.from_numpy(array) for array in (features[rows], boxes[rows], mask)]
        inputs = Inputs(*Wordings([question], self.classifier.tokenizer).take(rows), *seen)
        logits = self.classifier.model(inputs.to(self.device)).cpu()

        best, *others = logits[0].argsort(descending=True)[: ALTERNATIVES + 1].tolist()
        words, confidence = self.classifier.vocabulary.answers, logits[0].sigmoid().tolist()
        falls, evidence = (logits[0, best] - logits[1:, best]).numpy(), []
        if regions and self.detector:
            names = self.detector.label_names
            for region in np.argsort(-falls)[: min(EVIDENCE, int((falls > 0).sum()))]:
                is_object = names and regions.scores[region] >= regions.background[region]
                label = names[regions.labels[region]] if is_object else "background"
                evidence.append(
                    Evidence(regions.boxes[region].tolist(), label, float(falls[region]))
                )
        alternatives = {words[index]: confidence[index] for index in others}
        return Answer(question, words[best], confidence[best], alternatives, evidence)


def read_picture(image: Path | str | Image.Image) -> Image.Image:
    try:
        return (
            upright_rgb(image)
            if isinstance(image, Image.Image)
            else open_image(require_file(Path(image)))
        )
    except UNREADABLE as error:
        raise VqarError(f"Could not read the image {image}: {first_line(error)}.") from error


def draw_evidence(image: Path | str | Image.Image, answers: Sequence[Answer]) -> Image.Image:
    """One panel for each answer, with the regions that mattered."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    from vqar_trainer.report.charts import STYLE, colour

    image = read_picture(image)
    columns, shown = min(len(answers), 3), image.copy()
    shown.thumbnail((1000, 1000))
    rows, height = -(-len(answers) // columns), min(5 * image.height / image.width, 8) + 0.8
    with rc_context(STYLE):
        figure = Figure(figsize=(5 * columns, height * rows), layout="constrained")
        for number, answer in enumerate(answers, 1):
            axes = figure.add_subplot(rows, columns, number)
            axes.imshow(shown, extent=(0, image.width, image.height, 0))
            axes.set_axis_off()
            question = textwrap.shorten(answer.question, 55, placeholder="...")
            sure = "" if answer.confidence is None else f" ({answer.confidence:.0%})"
            axes.set_title(f"{question}\n{answer.answer}{sure}")
            for rank, region in reversed(list(enumerate(answer.evidence))):
                x1, y1, x2, y2 = region.box
                share = region.weight / answer.evidence[0].weight
                look = {"edgecolor": colour(rank + 1), "fill": False, "linewidth": 1 + 3 * share}
                axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, **look))  # type: ignore[arg-type]
                tag = {"facecolor": colour(rank + 1), "linewidth": 0, "pad": 2}
                axes.text(x1, y1, f"{rank + 1}. {region.label}", color="white", va="top", bbox=tag)
        figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    return Image.open(png).convert("RGB")
