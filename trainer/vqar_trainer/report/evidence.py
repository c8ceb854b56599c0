"""The picture of a prediction, with the regions that mattered."""

import io
import textwrap
from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from vqar_trainer.report.charts import STYLE, colour
from vqar_trainer.systems.base import Answer


def evidence_panels(image: Image.Image, answers: Sequence[Answer]) -> Image.Image:
    columns, shown = min(len(answers), 3), image.copy()
    shown.thumbnail((1000, 1000))
    rows, height = -(-len(answers) // columns), min(5 * image.height / image.width, 8) + 0.8
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5 * columns, height * rows), layout="constrained")
        for number, answer in enumerate(answers, 1):
            axes = figure.add_subplot(rows, columns, number)
            axes.imshow(shown, extent=(0, image.width, image.height, 0))
            axes.set_axis_off()
            question = textwrap.shorten(answer.question, 55, placeholder="...")
            axes.set_title(f"{question}\n{answer.answer} ({answer.confidence:.0%})")
            for rank, region in reversed(list(enumerate(answer.evidence))):
                x1, y1, x2, y2 = region.box
                share = region.weight / answer.evidence[0].weight
                look = {"edgecolor": colour(rank + 1), "fill": False, "linewidth": 1 + 3 * share}
                axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, **look))  # type: ignore[arg-type]
                tag = {"facecolor": colour(rank + 1), "linewidth": 0, "pad": 2}
                axes.text(x1, y1, f"{rank + 1}. {region.label}", color="white", va="top", bbox=tag)
        figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    return Image.open(png).convert("RGB")
