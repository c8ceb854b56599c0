"""One split of a workspace, and whether what has been made of it is still current."""

import shlex
from functools import cached_property
from pathlib import Path

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.images import SplitImages
from vqar_pipeline.artifacts.overlap import DEFAULT_SCORE_FLOOR, score_floor
from vqar_pipeline.artifacts.questions import questions_stamp, read_questions
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.progress import notify
from vqar_pipeline.errors import MissingError, StaleError, abridged
from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.stamp import Stamp, read_stamp
from vqar_pipeline.workspace import Workspace

# In the order that they are made.
KINDS = ("questions", "features", "paraphrases", "translations", "rephrase", "similar", "overlap")
# Where candidate rephrasings come from. Each is a folder of shards.
CANDIDATES = ("paraphrases", "translations")
COMMANDS = {
    "paraphrases": "vqar paraphrase --split {split}",
    "translations": "vqar back-translate --split {split}",
    "rephrase": "vqar build-batches --mode rephrase --split {split}",
    "similar": "vqar build-batches --mode similar --split {split}",
    "overlap": "vqar index-overlap --split {split}",
    "edits": "vqar edit-images --split {split}",
    "masked": "vqar evaluate RUN --split {split} --masked",
}
# The settings that name a file of the user's, whose digest a stamp holds under the same key.
FILES = ("questions", "annotations", "candidates", "boxes")
# A file's own rephrasings are used if at least this share of its questions have some.
OWN_REPHRASINGS = 0.5


class Split:
    """It remembers what it has checked, so open a new one after running a stage."""

    def __init__(self, workspace: Workspace, name: str, first: "Split | None" = None) -> None:
        self.workspace, self.name, self._first = workspace, name, first or self
        self._opened, self._fingerprints = {name: self}, dict[str, str]()

    def other(self, name: str) -> "Split":
        """Another split of the workspace, which shares this one's reading of the store."""
        return self._first._opened.setdefault(name, Split(self.workspace, name, self._first))

    @cached_property
    def images(self) -> SplitImages:
        return SplitImages(self.workspace, self.name)

    @cached_property
    def whole_store(self) -> FeatureStore:
        return (
            FeatureStore(self.workspace.features)
            if self._first is self
            else self._first.whole_store
        )

    @cached_property
    def store(self) -> FeatureStore:
        """To be asked by this split's image ids."""
        return self.images.view(self.whole_store)

    def require(self, *kinds: str) -> dict[str, str]:
        """The artifacts' fingerprints, by `kind/split`. Raises if one is missing or stale."""
        for kind in (kind for kind in kinds if kind not in self._fingerprints):
            self._fingerprints[kind] = self._features() if kind == "features" else self._check(kind)
        return {f"{kind}/{self.name}": self._fingerprints[kind] for kind in kinds}

    def available(self, kind: str) -> dict[str, str]:
        """As `require`, but empty for an artifact that cannot be used."""
        try:
            return self.require(kind)
        except (MissingError, StaleError) as error:
            if isinstance(error, StaleError):
                notify(str(error))
            return {}

    def changed_inputs(self, stamp: Stamp) -> list[str]:
        inputs = ((name, *name.split("/"), then) for name, then in stamp.inputs.items())
        return [n for n, kind, split, then in inputs if self.other(split).require(kind)[n] != then]

    def stamp(self, kind: str = "questions") -> Stamp:
        name, questions = f"{kind}/{self.name}", questions_stamp(self.workspace, self.name)
        if kind == "questions":
            return questions
        if kind in CANDIDATES:
            folder = self.shards(kind)
            if manifest := folder.manifest():
                if manifest.fingerprint != folder.fingerprint():
                    raise MissingError(f"{name} is unfinished. {_remedy(name)}")
                return manifest
        elif (path := getattr(self.workspace, kind)(self.name)).exists():
            return read_stamp(path)
        raise MissingError(f"{name} has not been made. {_remedy(name)}")

    def has_own_rephrasings(self) -> bool:
        links = read_questions(self.workspace, self.name, ["rephrasing_of"])["rephrasing_of"]
        return len(links.drop_null().unique()) >= OWN_REPHRASINGS * links.null_count

    def shards(self, kind: str) -> ShardFolder:
        return ShardFolder(getattr(self.workspace, kind)(self.name), ".parquet")

    def _check(self, kind: str) -> str:
        name, stamp = f"{kind}/{self.name}", self.stamp(kind)
        changed, floor = (
            self.changed_inputs(stamp),
            stamp.sources.get("score_floor", DEFAULT_SCORE_FLOOR),
        )
        if kind == "masked" and float(floor) != score_floor(self.workspace, self.name):
            changed.append("the overlap index's score floor")
        if kind == "edits" and stamp.sources["images"] != self.images.fingerprint():
            changed.append("the image files")
        if cause := " and ".join(changed):
            raise StaleError(f"{name} is stale: {cause} changed. {_remedy(name, stamp)}")
        _require_same_files(name, stamp, _remedy(name, stamp))
        return stamp.fingerprint

    def _features(self) -> str:
        ids, store = list(self.images.files), self.store
        fingerprint = store.fingerprint(ids)
        if edited := self.images.outdated(store):
            raise StaleError(
                f"The files of images {abridged(edited)} are not the ones that {store.path} was "
                "extracted from. Run `vqar extract-features`."
            )
        remedy = "Run `vqar extract-features --force`."
        _require_same_files(f"features/{self.name}", store.stamp, remedy)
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
    if "limit" in stamp.settings:
        return "Run the `vqar audit` or `vqar train` that drew it again."
    if stamp.inputs:
        return f"Run `vqar split --held-out {stamp.settings['held_out']}`."
    settings = stamp.settings
    words = ["vqar", "import-questions", settings["questions"], "--split", split]
    for key in ("part", "annotations", "images", "rule"):
        words += [f"--{key}", settings[key]] if settings.get(key) else []
    for key, option in (
        ("columns", "--column"),
        ("where", "--where"),
        ("group_where", "--group-where"),
    ):
        for left, right in settings.get(key, {}).items():
            words += [option, f"{left}={right if key == 'columns' else ','.join(map(str, right))}"]
    return f"Run `{shlex.join(words)}`."
