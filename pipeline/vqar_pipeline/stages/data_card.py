"""The README of an exported set: what it holds, how it was made, and under which licences."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from vqar_pipeline.storage.stamp import Stamp

COLUMNS = """\
A row whose `rephrasing_of` is set rephrases that question. Its `source` is `given` if it came with
the data. Any other was written by a machine, has its original's image and answers, and has not been
checked by a person; `similarity` is its cosine with the original under the encoder named below,
and `kind` is its kind of change.
"""
CONVERSATIONS = """\
Each row is a question about a picture, with its commonest answer. Rows of one `group` ask the same
thing. Where `edit` is set, a machine has changed a part of the picture that the question is not
about. Such edits and the generated rephrasings have not been checked by a person.
"""
APACHE_MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "facebook/detr-resnet-50",
    "google-t5/t5-small",
    "google/flan-t5-base",
    "sentence-transformers/all-MiniLM-L6-v2",
}


def data_card(
    split: str,
    stamps: Mapping[str, Stamp],
    counts: Mapping[str, int],
    files: Mapping[str, str],
    with_pictures: bool,
    form: str,
) -> str:
    # Hugging Face datasets finds the tables by this header.
    configs = [
        {"config_name": "default" if name == "questions.parquet" else "similar", "data_files": file}
        for name, file in files.items()
        if name.endswith(".parquet")
    ]
    models = [
        stamps[kind].settings["encoder"] for kind in ("rephrase", "similar") if kind in stamps
    ]
    if "rephrase" in stamps and "entailment" in stamps["rephrase"].sources:
        models.append(stamps["rephrase"].settings["entailment"])
    for kind in ("paraphrases", "translations"):
        models += stamps[kind].summary["models"] if kind in stamps else []
    if "edits" in stamps:
        models.append(stamps["edits"].summary["detector"])
    licences = {
        **({"images": "their owners', which vqar does not know"} if with_pictures else {}),
        "questions and answers": stamps["questions"].summary.get("licence")
        or "those of the source data, whose file states none",
        "models": {_public(model): _licence(model) for model in dict.fromkeys(models)},
    }
    sections = {
        "Counts": dict(counts),
        "Settings": {kind: _public(stamp.settings) for kind, stamp in stamps.items()},
        "Models and licences": licences,
    }
    parts = [
        *[f"---\n{yaml.safe_dump({'configs': configs})}---"] * bool(configs),
        f"# VQA questions with rephrasings: `{split}`",
        f"Exported by vqar {version('vqar')}, {'with' if with_pictures else 'without'} its images.",
        _as_text(list(files.values())),
        (CONVERSATIONS if form in ("trl", "sharegpt") else COLUMNS).rstrip(),
        *(f"## {title}\n\n{_as_text(content)}" for title, content in sections.items()),
    ]
    return "\n\n".join(parts) + "\n"


def _as_text(value: Any) -> str:
    """An indented block, in which nothing from a user's file can act as markup."""
    lines = yaml.safe_dump(value, sort_keys=False, allow_unicode=True).splitlines()
    return "\n".join(f"    {line}" for line in lines)


def _public(value: Any) -> Any:
    """A card is shared, so files appear by name and not by where the user keeps them.

    A server's address is left out for the same reason.
    """
    if isinstance(value, dict):
        return {key: _public(each) for key, each in value.items() if key != "server"}
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _licence(model: str) -> str:
    if model in APACHE_MODELS:
        return "Apache-2.0"
    return "a local model" if Path(model).is_absolute() else f"see https://huggingface.co/{model}"
