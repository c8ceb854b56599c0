"""A data set as the Hugging Face hub keeps it: Parquet shards, in a folder or under an id."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from vqar_pipeline.core.config import absolute
from vqar_pipeline.core.files import file_digest, fingerprint
from vqar_pipeline.core.pretrained import hub_options, loading
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.readers.tables import SUFFIXES

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@.+)?")
NUMBERING = re.compile(
    r"(-\d+-of-\d+(-[0-9a-f]+)?|(^|[-_./])(part[-_]?|shard[-_]?)?\d+)?\.parquet$"
)
# Where the hub keeps its own Parquet copy of a set that was published in another form.
CONVERTED = "refs/convert/parquet"
ADVICE = "Check the name and the connection, or give a folder that holds its Parquet files."


def _unless_on_the_hub(path: Path, info: ValidationInfo) -> Path:
    is_id = HUB_ID.fullmatch(path.as_posix()) and path.suffix.lower() not in SUFFIXES
    return (
        path if is_id and not absolute(Path(path.parts[0]), info).exists() else absolute(path, info)
    )


# A path is made absolute, so one that is not is a hub id.
PathOrHubId = Annotated[Path, AfterValidator(_unless_on_the_hub)]


def is_sharded(source: Path) -> bool:
    return not source.is_absolute() or source.is_dir()


class Shards:
    """One part of a set, such as `test` or `DocVQA/validation`. Nothing is downloaded yet."""

    def __init__(self, source: Path, wanted: str | None, split: str) -> None:
        self.source = source
        if source.is_absolute():
            found = (path.relative_to(source) for path in source.rglob("*.parquet"))
            self.commit, files = None, [p.as_posix() for p in found]
        else:
            self.commit, files = self._listed()
        parts = _parts(name for name in files if not re.search(r"(^|/)[._]", name))
        if not parts:
            raise VqarError(f"{source} holds no Parquet files. Name the file of questions.")
        self.parts = _chosen(source, parts, wanted, split)
        self._names = [name for part in self.parts for name in parts[part]]

    def digest(self) -> str:
        if self.commit:
            return fingerprint([self.commit, self._names])
        return fingerprint(list(map(file_digest, self.files())))

    def files(self) -> list[Path]:
        if not self.commit:
            return [self.source / name for name in self._names]
        from huggingface_hub import snapshot_download

        repository = hub_options(self.source.as_posix())[0]
        with loading(f"the data set {repository}", ADVICE):
            folder = snapshot_download(
                repository, repo_type="dataset", revision=self.commit, allow_patterns=self._names
            )
        return [Path(folder) / name for name in self._names]

    def _listed(self) -> tuple[str | None, list[str]]:
        from huggingface_hub import dataset_info

        repository, options = hub_options(self.source.as_posix())
        with loading(f"the data set {repository}", ADVICE):
            for where in [options] if options else [{}, {"revision": CONVERTED}]:
                about = dataset_info(repository, **where)
                names = [each.rfilename for each in about.siblings or ()]
                if files := [name for name in names if name.endswith(".parquet")]:
                    break
        return about.sha, files


def _parts(files: Iterable[str]) -> dict[str, list[str]]:
    """`data/test-00000-of-00002.parquet` and `default/test/0000.parquet` are both of `test`."""
    parts = defaultdict(list)
    for name in sorted(files, key=lambda name: (len(name), name)):
        folders = PurePosixPath(NUMBERING.sub("", name, count=1)).parts
        own = folders[len(folders) > 1 and folders[0] in ("data", "default") :]
        parts["/".join(own)].append(name)
    return dict(sorted(parts.items()))


def _chosen(source: Path, parts: Iterable[str], wanted: str | None, split: str) -> list[str]:
    """Without `wanted`, the only part, or the one that has the split's name."""
    parts, pattern = list(parts), wanted or split
    if not wanted and len(parts) == 1:
        return parts
    found = [part for part in parts if fnmatchcase(part, pattern)]
    ending = [part for part in parts if part.endswith(f"/{pattern}")]
    if found or len(ending) == 1:
        return found or ending
    problem = f"has no single part {wanted}" if wanted else "has several parts"
    raise VqarError(f"{source} {problem}. Choose with --part among {abridged(parts, 20)}.")
