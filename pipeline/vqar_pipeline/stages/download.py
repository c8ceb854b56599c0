"""`vqar download`: fetch a standard data set and import its splits."""

from pathlib import Path
from typing import NamedTuple

from vqar_pipeline.errors import VqarError
from vqar_pipeline.readers.downloads import fetch, unpack
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace

VQA = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
COCO = "http://images.cocodataset.org/zips"
VQA_CP = "https://computing.ece.vt.edu/~aish/vqacp"
GQA = "https://downloads.cs.stanford.edu/nlp/data/gqa"

# Where each publisher lists its files. VQA-CP's own server is often out of reach.
PAGES = {
    VQA: "https://visualqa.org/download.html",
    COCO: "https://cocodataset.org/#download",
    VQA_CP: "https://www.iro.umontreal.ca/~agrawal/vqa-cp/",
    GQA: "https://cs.stanford.edu/people/dorarad/gqa/download.html",
}


class File(NamedTuple):
    url: str
    member: str = ""  # the file wanted, if the download is an archive


class Download(NamedTuple):
    questions: File
    annotations: File | None
    images: list[str]


def _vqa_v2(part: str, coco: str) -> Download:
    questions = File(
        f"{VQA}/v2_Questions_{part}_mscoco.zip", f"v2_OpenEnded_mscoco_{coco}_questions.json"
    )
    answers = File(f"{VQA}/v2_Annotations_{part}_mscoco.zip", f"v2_mscoco_{coco}_annotations.json")
    return Download(questions, None if part == "Test" else answers, [f"{COCO}/{coco}.zip"])


def _vqa_cp(part: str) -> Download:
    questions, answers = (
        File(f"{VQA_CP}/vqacp_v2_{part}_{k}.json") for k in ("questions", "annotations")
    )
    return Download(questions, answers, [f"{COCO}/train2014.zip", f"{COCO}/val2014.zip"])


def _gqa(part: str) -> Download:
    questions = File(f"{GQA}/questions1.2.zip", f"{part}_balanced_questions.json")
    return Download(questions, None, [f"{GQA}/images.zip"])


DATA_SETS = {
    "vqa-v2": {
        "train": _vqa_v2("Train", "train2014"),
        "val": _vqa_v2("Val", "val2014"),
        "test": _vqa_v2("Test", "test2015"),
    },
    "vqa-cp-v2": {part: _vqa_cp(part) for part in ("train", "test")},
    "gqa": {part: _gqa(part) for part in ("train", "val", "testdev")},
}


def download(
    workspace: Workspace,
    name: str,
    splits: list[str] | None = None,
    images: bool = True,
    folder: Path | None = None,
    mirror: str | None = None,
    force: bool = False,
) -> dict[str, Stamp]:
    """`mirror` is the address of a folder that holds the same files under the same names."""
    if name not in DATA_SETS:
        raise VqarError(
            f"There is no data set named {name}. Use one of {', '.join(DATA_SETS)}. For "
            "VQA-Rephrasings, see https://facebookresearch.github.io/VQA-Rephrasings/ and "
            "`vqar import-questions`."
        )
    if unknown := set(splits or []) - DATA_SETS[name].keys():
        raise VqarError(f"{name} has no split {min(unknown)}. It has {', '.join(DATA_SETS[name])}.")
    root = folder or workspace.root / "downloads"
    # GQA's ids are numbers too, so its images must not share a folder with COCO's.
    pictures = root / ("gqa-images" if name == "gqa" else "coco-images")

    def obtain(url: str, into: Path) -> Path:
        path = into / url.rsplit("/", 1)[1]
        result = path.with_suffix("") if path.suffix == ".zip" else path
        if not result.exists():
            with write_lock(path):
                if not path.exists():
                    _fetch(url, path, mirror)
                if result != path:
                    unpack(path, result)
                    path.unlink()
        return result

    def located(file: File | None) -> Path | None:
        found = file and obtain(file.url, root)
        if found and file and file.member:
            return next(found.rglob(file.member), found / file.member)
        return found or None

    stamps = {}
    for split in splits or DATA_SETS[name]:
        wanted = DATA_SETS[name][split]
        files = {"questions": located(wanted.questions), "annotations": located(wanted.annotations)}
        folders = [obtain(url, pictures) for url in wanted.images if images]
        files["images"] = pictures if len(folders) > 1 else next(iter(folders), None)
        stamps[split] = import_questions(
            workspace, split, ImportConfig.model_validate(files), force
        )
    return stamps


def _fetch(url: str, path: Path, mirror: str | None) -> None:
    try:
        fetch(f"{mirror.rstrip('/')}/{path.name}" if mirror else url, path)
    except VqarError as error:
        raise VqarError(
            f"{error}\nOr get {path.name} by hand, from {PAGES[url.rsplit('/', 1)[0]]} or its "
            f"authors. Put a copy in {path.parent} and run this again, or give --mirror the "
            "address of a folder that holds it."
        ) from error
