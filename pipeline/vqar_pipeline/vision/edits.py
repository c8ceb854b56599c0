"""Edits to an image's pixels. An edit is a plan, and is drawn the same each time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from PIL import Image, ImageOps, ImageStat

from vqar_pipeline.vision.images import open_image

Kind = Literal["masked", "swapped", "control", "removed"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Box = tuple[int, int, int, int]
SHIFTS = [(1, 0), (-1, 0), (0, 1), (0, -1)]


class Edit(NamedTuple):
    kind: Kind
    key: str = ""  # tells its picture from every other
    label: str = ""  # what is painted over, or pasted in
    boxes: tuple[Box, ...] = ()  # the places that change
    spared: tuple[Box, ...] = ()  # a table's box may hold the cup that is asked about
    donor: str | None = None  # the image that is pasted from
    donor_box: Box | None = None
    seed: int = 0

    def draw(self, image: Image.Image, donor: Path | None = None) -> Image.Image:
        edited = image.copy()
        if self.kind == "control":
            edited.paste(image, SHIFTS[self.seed % len(SHIFTS)])
        for box in self.boxes:
            if donor:
                size = (box[2] - box[0], box[3] - box[1])
                edited.paste(ImageOps.fit(open_image(donor).crop(self.donor_box), size), box)
            else:
                edited.paste(tuple(map(round, ImageStat.Stat(image).mean)), box)
        for box in self.spared:
            edited.paste(image.crop(box), box)
        return edited


class Picture(NamedTuple):
    """An image file, perhaps with an edit: all that it takes to draw what a model is shown."""

    path: Path | None
    edit: Edit | None = None
    donor: Path | None = None

    @classmethod
    def of(cls, files: Mapping[str, Path | None], image_id: str, edit: Edit | None) -> "Picture":
        return cls(files[image_id], edit, files[edit.donor] if edit and edit.donor else None)

    def open(self) -> Image.Image:
        if self.path is None:
            raise FileNotFoundError("there is no file for it")
        image = open_image(self.path)
        return self.edit.draw(image, self.donor) if self.edit else image
