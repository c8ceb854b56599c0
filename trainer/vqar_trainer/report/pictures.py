"""The page's pictures, as data URIs that are each held once."""

import base64
import io

from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.vision.edits import Edit, Picture
from vqar_pipeline.vision.images import UNREADABLE

SMALL, LARGE = 280, 520


class Thumbnails:
    def __init__(self, split: Split, uris: list[str]) -> None:
        self.uris, self._numbers = uris, dict[object, int]()
        self.files = split.images.files if split.images.ids else {}

    def __call__(self, image_id: str, edit: Edit | None = None, side: int = SMALL) -> int | None:
        """Its position in `uris`."""
        key = image_id, edit, side
        if key not in self._numbers and self.files.get(image_id):
            try:
                image = Picture.of(self.files, image_id, edit).open()
            except UNREADABLE:
                return None
            image.thumbnail((side, side))
            image.info.clear()  # a page is passed around, and a file's comments should not be
            image.save(jpeg := io.BytesIO(), "JPEG", quality=75)
            self._numbers[key] = len(self.uris)
            self.uris.append("data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode())
        return self._numbers.get(key)
