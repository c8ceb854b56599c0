"""`vqar build-batches --mode rephrase`: sift the round trips, and draw each question's own."""

import random
from collections import Counter

import pyarrow.compute as pc
from pydantic import Field

from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.rephrasings import write_rephrasings
from vqar_pipeline.artifacts.stamp import Stamp, current_stamp
from vqar_pipeline.artifacts.translations import candidates, read_translations
from vqar_pipeline.language.sieve import Sieve, SieveConfig
from vqar_pipeline.progress import progress
from vqar_pipeline.workspace import Workspace

STEP = 8192


class RephraseConfig(SieveConfig):
    seed: int = Field(0, ge=0)


def build_rephrase(
    workspace: Workspace, split: str, config: RephraseConfig, force: bool = False
) -> Stamp:
    inputs = Freshness(workspace).require([f"questions/{split}", f"translations/{split}"])
    stamp = Stamp(settings=config.plain(), inputs=inputs, sources=config.identity())
    if current := current_stamp(workspace.rephrase(split), stamp, force):
        return current

    questions = read_originals(workspace, split).select(["question_id", "image_id", "question"])
    round_trips = read_translations(workspace, split)
    round_trips = round_trips.filter(pc.field("question").isin(questions["question"].unique()))
    sieve, rejects = Sieve(config), []
    with progress(f"Sifting {split}", len(round_trips), "candidates") as advance:
        for start in range(0, len(round_trips), STEP):
            chunk = round_trips.slice(start, STEP)
            rejects += sieve.add(candidates(chunk))
            advance(len(chunk))

    kept = []
    for question in questions.to_pylist():
        passed = sorted(sieve.kept.get(question["question"], []))
        # Seeded by the question, so its draw does not depend on what else is in the split.
        draw = random.Random(f"{config.seed} {question['question_id']}")
        kept += [
            question | {"rephrasing": each.candidate, **each._asdict()}
            for each in draw.sample(passed, min(config.per_question, len(passed)))
        ]
    summary = {
        "questions": len(questions),
        "rephrasings": len(kept),
        "share_rephrased": len({row["question_id"] for row in kept}) / len(questions),
        "rejected": dict(Counter(verdict.reason for verdict in rejects).most_common()),
    }
    reject_rows = [verdict._asdict() for verdict in rejects]
    return write_rephrasings(workspace, split, kept, reject_rows, stamp.with_(summary=summary))
