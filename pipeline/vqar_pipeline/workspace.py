"""Where each artifact lives."""

import re
from pathlib import Path

from vqar_pipeline.errors import VqarError


class Workspace:
    DEFAULT = Path("workspace")
    IMAGES = Path("images")  # those that came inside a file of questions

    def __init__(self, root: Path | str = DEFAULT, features: Path | str | None = None) -> None:
        self.root = Path(root)
        self.images = self.root / self.IMAGES
        self.features = Path(features) if features else self.root / "features"
        for folder in (self.root, self.features):
            if folder.is_file():
                raise VqarError(f"{folder} is a file. Name a folder.")

    def questions(self, split: str) -> Path:
        return self._table("questions", split)

    def translations(self, split: str) -> Path:
        return self.root / "translations" / checked_name(split)

    def paraphrases(self, split: str) -> Path:
        return self.root / "paraphrases" / checked_name(split)

    def entailments(self, model: str) -> Path:
        return self.root / "entailments" / model

    def rephrase(self, split: str) -> Path:
        return self._table("batches/rephrase", split)

    def rejects(self, split: str) -> Path:
        return self._table("batches/rephrase/rejects", split)

    def similar(self, split: str) -> Path:
        return self._table("batches/similar", split)

    def overlap(self, split: str) -> Path:
        return self._table("overlap", split)

    def edits(self, split: str) -> Path:
        return self._table("edits", split)

    def edit_regions(self, detector: str) -> Path:
        """The store for edits' own detections, where the workspace's features do not serve."""
        return self.root / "edits" / "regions" / detector

    def answers(self, identity: str) -> Path:
        return self.root / "answers" / identity

    def visual_tokens(self, identity: str) -> Path:
        return self.root / "tokens" / identity

    def masked(self, split: str) -> Path:
        return self._table("masked", split)

    def masked_features(self, split: str) -> Path:
        return self.root / "masked" / checked_name(split)

    def run(self, name: str) -> Path:
        return self.root / "runs" / checked_name(name)

    def splits(self) -> list[str]:
        return sorted(path.stem for path in self.root.glob("questions/*.parquet"))

    def runs(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("runs/*") if path.is_dir())

    def _table(self, folder: str, split: str) -> Path:
        return self.root / folder / f"{checked_name(split)}.parquet"


def checked_name(name: str) -> str:
    """Names become file names, so none may lead out of the workspace."""
    if not re.fullmatch(r"[^\W_][\w.+-]{0,99}", name):
        raise VqarError(
            f"{name!r} cannot name a split or a run. Use up to 100 letters, digits and . _ + -, "
            "starting with a letter or a digit."
        )
    return name
