"""Whether an artifact, and everything it was made from, is still current."""

from collections.abc import Iterable
from functools import cached_property

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.questions import image_files, questions_stamp
from vqar_pipeline.artifacts.stamp import Stamp, read_stamp
from vqar_pipeline.artifacts.translations import shards_fingerprint, translation_folder
from vqar_pipeline.errors import MissingError, StaleError
from vqar_pipeline.workspace import Workspace

# In the order that they are made.
KINDS = ("questions", "features", "translations", "rephrase", "similar", "overlap")
COMMANDS = {
    "questions": "vqar split",  # an imported split has no inputs, so only a carved one goes stale
    "translations": "vqar back-translate --split {split}",
    "rephrase": "vqar build-batches --mode rephrase --split {split}",
    "similar": "vqar build-batches --mode similar --split {split}",
    "overlap": "vqar index-overlap --split {split}",
    "masked": "vqar evaluate RUN --split {split} --masked",
}


class Freshness:
    """A view of the workspace at one moment. Artifacts are named `kind/split`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._known: dict[str, str] = {}

    @cached_property
    def store(self) -> FeatureStore:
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
                files = image_files(self.workspace, split)
                self._known[name] = self.store.fingerprint(files)
            else:
                stamp = self.stamp(name)
                if changed := self.changed_inputs(stamp):
                    cause = " and ".join(changed)
                    raise StaleError(f"{name} is stale: {cause} changed. {_remedy(name)}")
                self._known[name] = stamp.fingerprint
        return self._known[name]


def _remedy(name: str) -> str:
    kind, split = name.split("/")
    return f"Run `{COMMANDS[kind].format(split=split)}`."
