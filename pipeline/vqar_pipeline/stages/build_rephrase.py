"""`vqar build-batches --mode rephrase`: sift the candidates, and draw each question's own."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.entailments import StoredEntailment
from vqar_pipeline.artifacts.paraphrases import GRAMMAR, read_paraphrases
from vqar_pipeline.artifacts.questions import lasting_keys, read_originals
from vqar_pipeline.artifacts.rephrasings import write_rephrasings
from vqar_pipeline.artifacts.split import CANDIDATES, Split
from vqar_pipeline.artifacts.translations import read_translations
from vqar_pipeline.core.config import NameOrFolder, UserPath
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.pretrained import at_revision, identity
from vqar_pipeline.core.progress import progress
from vqar_pipeline.errors import MissingError, VqarError
from vqar_pipeline.language.changes import Change, kind_of_change
from vqar_pipeline.language.entailment import DEFAULT_ENTAILMENT
from vqar_pipeline.language.selection import Candidate, FilterConfig, Judge, Verdict, distinct, draw
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.readers.records import Records
from vqar_pipeline.storage.stamp import Stamp, current_stamp, with_revision
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace

WORDINGS_AT_ONCE = 1024
# A table of `question`, `candidate`, `source` and perhaps `kind`, and whether the grammar wrote it.
Source = tuple[pa.Table, bool]


class RephraseConfig(FilterConfig):
    # It reads what the word rules cannot settle. Without one, they reject that.
    entailment: NameOrFolder | None = DEFAULT_ENTAILMENT
    confidence: float = Field(0.9, ge=0, le=1)
    # A file of `question` and `candidate` from any source, in place of the workspace's candidates.
    candidates: UserPath | None = None
    seed: int = Field(0, ge=0)


def build_rephrase(
    workspace: Workspace, split: str, config: RephraseConfig, force: bool = False
) -> Stamp:
    opened, path = Split(workspace, split), workspace.rephrase(split)
    inputs = opened.require("questions")
    kinds = [] if config.candidates else _candidate_kinds(opened)
    sources = {"candidates": file_digest(config.candidates)} if config.candidates else {}
    stamp = Stamp(settings=config.plain(), inputs=inputs | opened.require(*kinds))
    stamp = with_revision(stamp, path, config.encoder, force)
    is_by_rule = kinds == ["paraphrases"] and _is_grammars(opened)
    if reader := config.entailment if config.guard and not is_by_rule else None:
        stamp, sources["entailment"] = with_revision(stamp, path, reader, force), identity(reader)
    stamp = stamp.with_(sources=config.identity() | sources)
    if current := current_stamp(path, stamp, force):
        return current
    encoder = at_revision(config.encoder, stamp.revisions.get(config.encoder))
    judge = Judge(
        config.model_copy(update={"encoder": encoder}),
        StoredEntailment(at_revision(reader, stamp.revisions.get(reader)), workspace)
        if reader
        else None,
        config.confidence,
    )
    with write_lock(path), write_lock(workspace.rejects(split)):
        return _build(opened, config, kinds, judge, stamp)


def _candidate_kinds(split: Split) -> list[str]:
    if kinds := [kind for kind in CANDIDATES if split.shards(kind).shards()]:
        return kinds
    raise MissingError(
        f"{split.name} has no candidate rephrasings. Run `vqar paraphrase --split {split.name}`, "
        f"or `vqar back-translate --split {split.name}`."
    )


def _is_grammars(split: Split) -> bool:
    return split.stamp("paraphrases").settings["writer"] == GRAMMAR


def _build(
    split: Split, config: RephraseConfig, kinds: list[str], judge: Judge, stamp: Stamp
) -> Stamp:
    workspace, name = split.workspace, split.name
    table = read_originals(workspace, name).select(["question_id", "image_id", "question"])
    questions, seeds = table.to_pylist(), lasting_keys(workspace, name, table).to_pylist()
    askers = defaultdict[str, list[int]](list)
    for row, question in enumerate(questions):
        askers[question["question"]].append(row)
    wordings = list(askers)
    sources, rejects = _sources(split, config, kinds, wordings)

    kept = dict[int, list[dict[str, Any]]]()
    with progress(f"Sifting {name}", len(wordings), "wordings") as advance:
        for start in range(0, len(wordings), WORDINGS_AT_ONCE):
            chunk = wordings[start : start + WORDINGS_AT_ONCE]
            pools, rows = _pools(sources, chunk), [row for text in chunk for row in askers[text]]
            # Seeded by the question, so its draw does not depend on what else is in the split.
            orders = [
                _shuffled(pools[questions[row]["question"]], f"{config.seed} {seeds[row]}")
                for row in rows
            ]
            drawn, verdicts = draw(orders, config.per_question, judge)
            rejects += [verdict for verdict in verdicts.values() if verdict.reason]
            for row, own in zip(rows, drawn, strict=True):
                kept[row] = [
                    questions[row] | verdicts[c]._asdict() | {"rephrasing": c.text, "kind": c.kind}
                    for c in own
                ]
            advance(len(chunk))
    made = [each for row in sorted(kept) for each in kept[row]]
    summary = {
        "questions": len(questions),
        "rephrasings": len(made),
        "share_rephrased": sum(map(bool, kept.values())) / len(questions),
        "kinds": dict(Counter(row["kind"] for row in made).most_common()),
        "rejected": dict(Counter(verdict.reason for verdict in rejects).most_common()),
    }
    reject_rows = [verdict._asdict() for verdict in rejects]
    return write_rephrasings(workspace, name, made, reject_rows, stamp.with_(summary=summary))


def _sources(
    split: Split, config: RephraseConfig, kinds: list[str], wordings: list[str]
) -> tuple[list[Source], list[Verdict]]:
    if config.candidates:
        table, rejects = _read_candidates(config.candidates, wordings)
        return [(table, False)], rejects
    sources = []
    if "paraphrases" in kinds:
        sources.append((read_paraphrases(split.shards("paraphrases")), _is_grammars(split)))
    if "translations" in kinds:
        round_trips = read_translations(split.workspace, split.name)
        sources.append((round_trips.rename_columns({"pivot": "source"}), False))
    return sources, []


def _pools(sources: list[Source], wordings: list[str]) -> dict[str, list[Candidate]]:
    def candidates() -> Iterator[Candidate]:
        wanted = pc.field("question").isin(wordings) & (pc.field("candidate") != "")
        for table, is_by_rule in sources:
            for row in table.filter(wanted).to_pylist():
                texts = row["question"], row["candidate"]
                yield Candidate(*texts, row["source"], row.get("kind", ""), is_by_rule)

    pools = defaultdict(list)
    for each in distinct(candidates(), set()):
        pools[each.question].append(
            each._replace(kind=each.kind or kind_of_change(*each[:2]).value)
        )
    return pools


def _shuffled(pool: list[Candidate], seed: str) -> list[Candidate]:
    """Each kind is as likely as another to come first, however many candidates it has.

    But a contraction tests a model so little that it only fills up.
    """
    chance = Random(seed)
    places = {kind: chance.random() for kind in sorted({each.kind for each in pool})}
    places[Change.CONTRACTION] = 1
    return sorted(chance.sample(sorted(pool), len(pool)), key=lambda each: places[each.kind])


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
        rows += [{"question": text, "source": source, "candidate": candidate} for text in own]
    if not rows:
        raise VqarError(f"No question in {path} is in the split. The first is {rejects[0][0]!r}.")
    return pa.Table.from_pylist(rows), rejects
