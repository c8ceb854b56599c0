"""`vqar build-batches --mode rephrase`: sift the round trips, and draw each question's own."""

import random
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.questions import lasting_keys, read_originals
from vqar_pipeline.artifacts.rephrasings import write_rephrasings
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.artifacts.translations import SCHEMA, candidates, read_translations
from vqar_pipeline.core.config import UserPath
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.pretrained import at_revision
from vqar_pipeline.core.progress import progress
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.selection import CandidateFilter, FilterConfig, Verdict
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.readers.records import Records
from vqar_pipeline.storage.stamp import Stamp, current_stamp, with_revision
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace

STEP = 8192


class RephraseConfig(FilterConfig):
    # A file of `question` and `candidate` from any source, in place of the back-translations.
    candidates: UserPath | None = None
    seed: int = Field(0, ge=0)


def build_rephrase(
    workspace: Workspace, split: str, config: RephraseConfig, force: bool = False
) -> Stamp:
    kinds = ["questions"] if config.candidates else ["questions", "translations"]
    inputs = Split(workspace, split).require(*kinds)
    sources = {"candidates": file_digest(config.candidates)} if config.candidates else {}
    stamp = Stamp(settings=config.plain(), inputs=inputs, sources=config.identity() | sources)
    stamp = with_revision(stamp, workspace.rephrase(split), config.encoder, force)
    if current := current_stamp(workspace.rephrase(split), stamp, force):
        return current
    with write_lock(workspace.rephrase(split)), write_lock(workspace.rejects(split)):
        return _build(workspace, split, config, stamp)


def _build(workspace: Workspace, split: str, config: RephraseConfig, stamp: Stamp) -> Stamp:
    questions = read_originals(workspace, split).select(["question_id", "image_id", "question"])
    encoder = at_revision(config.encoder, stamp.revisions.get(config.encoder))
    wordings = questions["question"].unique()
    selection = CandidateFilter(config.model_copy(update={"encoder": encoder}))
    if config.candidates:
        round_trips, rejects = _read_candidates(config.candidates, wordings.to_pylist())
    else:
        wanted = pc.field("question").isin(wordings)
        round_trips, rejects = read_translations(workspace, split).filter(wanted), []
    with progress(f"Sifting {split}", len(round_trips), "candidates") as advance:
        for start in range(0, len(round_trips), STEP):
            chunk = round_trips.slice(start, STEP)
            rejects += selection.add(candidates(chunk))
            advance(len(chunk))

    kept = []
    seeds = lasting_keys(workspace, split, questions).to_pylist()
    for question, seed in zip(questions.to_pylist(), seeds, strict=True):
        passed = sorted(selection.kept.get(question["question"], []))
        # Seeded by the question, so its draw does not depend on what else is in the split.
        draw = random.Random(f"{config.seed} {seed}")
        kept += [
            question | {"rephrasing": each.candidate, **each._asdict()}
            for each in draw.sample(passed, min(config.per_question or len(passed), len(passed)))
        ]
    summary = {
        "questions": len(questions),
        "rephrasings": len(kept),
        "share_rephrased": len({row["question_id"] for row in kept}) / len(questions),
        "rejected": dict(Counter(verdict.reason for verdict in rejects).most_common()),
    }
    reject_rows = [verdict._asdict() for verdict in rejects]
    return write_rephrasings(workspace, split, kept, reject_rows, stamp.with_(summary=summary))


def _read_candidates(path: Path, wordings: list[str]) -> tuple[pa.Table, list[Verdict]]:
    """The candidates of the split's wordings, and as rejects those of other questions."""
    file = Records(path, ["candidate", "question", "source"], "candidates")
    file.require("question")
    spellings = defaultdict(list)
    for wording in wordings:
        spellings[wording_key(wording)].append(wording)
    rows, rejects = [], []
    for record in file.records:
        question = record.required("question", record.text("question"))
        candidate, source = record.text("candidate") or "", record.label("source") or path.stem
        own = spellings.get(wording_key(question), [])
        if not (own and candidate):
            reason = "empty" if own else "not a question of the split"
            rejects.append(Verdict(question, candidate, source, None, reason))
        rows += [{"question": text, "pivot": source, "candidate": candidate} for text in own]
    if not rows:
        raise VqarError(f"No question in {path} is in the split. The first is {rejects[0][0]!r}.")
    return pa.Table.from_pylist(rows, SCHEMA), rejects
