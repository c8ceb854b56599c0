"""Boxes in COCO's layout: `images`, `annotations` and `categories`."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vqar_pipeline.core.files import read_json
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.vision.boxes import area
from vqar_pipeline.vision.image_names import NameIndex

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
            self._by_name = {str(image["file_name"]): key for key, image in images.items()}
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
        self._entry_of: dict[Path, str] = {}

    def match(self, files: Mapping[str, Path | None]) -> None:
        """Find each file's entry, by its name or else by its id. No two pictures share one."""
        advice = f"Give each file_name in {self.path} with its folder."
        named = {path: image_id for image_id, path in files.items() if path}
        places = NameIndex(self._by_name, advice).match_files(named)
        self._entry_of = {path: self._by_name[place] for path, place in places.items()}
        free = self._ids - self._entry_of.values()
        self._entry_of |= {p: i for p, i in named.items() if p not in places and i in free}
        unlisted = [image_id for path, image_id in named.items() if path not in self._entry_of]
        if unlisted:
            raise VqarError(
                f"{self.path} does not list {len(unlisted):,} of the images "
                f"({abridged(unlisted)}). Add them to its `images`, with or without boxes."
            )

    def of(self, file: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Boxes as shares of the image, labels and scores: surest first, then largest."""
        rows = np.array(self._rows.get(self._entry_of[file], [])).reshape(-1, 6)
        boxes = rows[:, :4].clip(0, 1)
        order = np.lexsort((-area(boxes), -rows[:, 5]))
        return boxes[order], rows[order, 4].astype(int), rows[order, 5]
