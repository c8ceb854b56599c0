"""Boxes in COCO's layout: `images`, `annotations` and `categories`."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vqar_pipeline.boxes import area
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.files import read_json

LAYOUT = (
    "It needs `images` (id, file_name, width, height), `categories` (id, name) and "
    "`annotations` (image_id, category_id, bbox as [x, y, width, height])."
)


class CocoBoxes:
    def __init__(self, path: Path) -> None:
        self.path = path
        content, where = read_json(path), ""
        self._rows: defaultdict[str, list[list[float]]] = defaultdict(list)
        try:
            self.categories = [category["name"].strip() for category in content["categories"]]
            labels = {str(c["id"]): label for label, c in enumerate(content["categories"])}
            images = {str(image["id"]): image for image in content["images"]}
            self._by_name = {Path(i["file_name"]).name: key for key, i in images.items()}
            for number, annotation in enumerate(content["annotations"], 1):
                where = f", annotation {number}"
                key = str(annotation["image_id"])
                x, y, width, height = map(float, annotation["bbox"])
                if not (width >= 0 and height >= 0 and np.isfinite([x, y, width, height]).all()):
                    raise ValueError(f"bbox {annotation['bbox']}")
                # As shares, so that they hold for the file at any size.
                scale = [float(images[key]["width"]), float(images[key]["height"])] * 2
                corners = [c / s for c, s in zip((x, y, x + width, y + height), scale, strict=True)]
                label, score = labels[str(annotation["category_id"])], annotation.get("score", 1)
                self._rows[key].append([*corners, label, float(score)])
        except (KeyError, TypeError, AttributeError, ValueError, ZeroDivisionError) as error:
            problem = "lacks" if isinstance(error, KeyError) else "has a bad value:"
            raise VqarError(f"{path}{where} {problem} {error}. {LAYOUT}") from error
        self._ids = images.keys()

    def check_coverage(self, files: Mapping[str, Path | None]) -> None:
        unlisted = [
            image_id
            for image_id, file in files.items()
            if image_id not in self._ids and not (file and file.name in self._by_name)
        ]
        if unlisted:
            raise VqarError(
                f"{self.path} does not list {len(unlisted):,} of the images ({some(unlisted)}). "
                "Add them to its `images`, with or without boxes."
            )

    def of(self, image_id: str, file: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Boxes as shares of the image, labels and scores: surest first, then largest."""
        rows = np.array(self._rows.get(self._by_name.get(file.name, image_id), [])).reshape(-1, 6)
        boxes = rows[:, :4].clip(0, 1)
        order = np.lexsort((-area(boxes), -rows[:, 5]))
        return boxes[order], rows[order, 4].astype(int), rows[order, 5]
