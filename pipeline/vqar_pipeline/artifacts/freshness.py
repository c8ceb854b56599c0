"""Whether an artifact, and everything it was made from, is still current."""

import shlex
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.images import SplitImages
from vqar_pipeline.artifacts.overlap import DEFAULT_SCORE_FLOOR, score_floor
from vqar_pipeline.artifacts.questions import questions_stamp
from vqar_pipeline.artifacts.translations import shards_fingerprint, translation_folder
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.errors import MissingError, StaleError, abridged
from vqar_pipeline.storage.stamp import Stamp, read_stamp
from vqar_pipeline.workspace import Workspace

# In the order that they are made.
KINDS = ("questions", "features", "translations", "rephrase", "similar", "overlap")
COMMANDS = {
    "translations": "vqar back-translate --split {split}",
    "rephrase": "vqar build-batches --mode rephrase --split {split}",
    "similar": "vqar build-batches --mode similar --split {split}",
    "overlap": "vqar index-overlap --split {split}",
    "masked": "vqar evaluate RUN --split {split} --masked",
}
# The settings that name a file of the user's, whose digest a stamp holds under the same key.
FILES = ("questions", "annotations", "candidates", "boxes")


class Freshness:
    """A view of the workspace at one moment. Artifacts are named `kind/split`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._known: dict[str, str] = {}
        self.images = cache(lambda split: SplitImages(workspace, split))
        self.store_of = cache(lambda split: self.images(split).view(self.store))

    @cached_property
    def store(self) -> FeatureStore:
        """Asked by its own keys. `store_of` a split is asked by that split's image ids."""
        return FeatureStore(self.workspace.features)

    def require(self, names: Iterable[str]) -> dict[str, str]:
        """Each artifact's fingerprint. Raises if one is missing or stale."""
        return {name: self._fingerprint(name) for name in names}

    def changed_inputs(self, stamp: Stamp) -> list[str]:
        now = self.require(stamp.inputs)
        return [name for name in stamp.inputs if now[name] != stamp.inputs[name]]

    def stamp(self, name: str) -> Stamp:
        kind, split = name.split("/")
        questions = questions_stamp(self.workspace, split)
        if kind == "questions":
            return questions
        if kind == "translations":
            folder = translation_folder(self.workspace, split)
            manifest = folder.manifest()
            if manifest and manifest.fingerprint != shards_fingerprint(folder):
                raise MissingError(f"{name} is unfinished. {_remedy(name)}")
            if manifest:
                return manifest
        elif (path := getattr(self.workspace, kind)(split)).exists():
            return read_stamp(path)
        raise MissingError(f"{name} has not been made. {_remedy(name)}")

    def _fingerprint(self, name: str) -> str:
        if name not in self._known:
            kind, split = name.split("/")
            if kind == "features":
                self._known[name] = self._features_fingerprint(split)
            else:
                stamp = self.stamp(name)
                changed = self.changed_inputs(stamp)
                floor = stamp.sources.get("score_floor", DEFAULT_SCORE_FLOOR)
                if kind == "masked" and float(floor) != score_floor(self.workspace, split):
                    changed.append("the overlap index's score floor")
                if changed:
                    cause = " and ".join(changed)
                    raise StaleError(f"{name} is stale: {cause} changed. {_remedy(name, stamp)}")
                _require_same_files(name, stamp, _remedy(name, stamp))
                self._known[name] = stamp.fingerprint
        return self._known[name]

    def _features_fingerprint(self, split: str) -> str:
        images = self.images(split)
        ids, store = list(images.files), self.store_of(split)
        fingerprint = store.fingerprint(ids)
        if edited := images.outdated(store):
            raise StaleError(
                f"The files of images {abridged(edited)} are not the ones that {store.path} was "
                "extracted from. Run `vqar extract-features`."
            )
        _require_same_files(
            f"features/{split}", store.stamp, "Run `vqar extract-features --force`."
        )
        return fingerprint


def _require_same_files(name: str, stamp: Stamp, remedy: str) -> None:
    """A file that has gone leaves what was read from it as good as it was."""
    digests = stamp.sources | stamp.inputs
    for role in (role for role in FILES if role in digests):
        path = Path(stamp.settings[role])
        if path.is_file() and file_digest(path) != digests[role]:
            raise StaleError(
                f"{name} is stale: {path} has changed. {remedy} To keep {name} as it is, "
                "rename that file."
            )


def _remedy(name: str, stamp: Stamp | None = None) -> str:
    kind, split = name.split("/")
    if kind != "questions" or stamp is None:
        return f"Run `{COMMANDS[kind].format(split=split)}`."
    if stamp.inputs:
        return f"Run `vqar split --held-out {stamp.settings['held_out']}`."
    settings = stamp.settings
    words = ["vqar", "import-questions", settings["questions"], "--split", split]
    words += [
        w for key in ("annotations", "images") if settings[key] for w in (f"--{key}", settings[key])
    ]
    for key, option in (
        ("columns", "--column"),
        ("where", "--where"),
        ("group_where", "--group-where"),
    ):
        for left, right in settings.get(key, {}).items():
            words += [option, f"{left}={right if key == 'columns' else ','.join(map(str, right))}"]
    return f"Run `{shlex.join(words)}`."
