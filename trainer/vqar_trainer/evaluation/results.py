"""Results files: a list of `question_id` and `answer`, from any model."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vqar_pipeline.artifacts.questions import questions_stamp
from vqar_pipeline.augmented import augmented_questions
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.readers.records import USUAL_NAMES, Record, Records, cleaned, collector_paused
from vqar_pipeline.readers.tables import column_key
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.scorer import Scorer
from vqar_trainer.evaluation.scores import Scoring
from vqar_trainer.evaluation.summary import summarise

ROLES = ("prediction", "id", "question", "image")
HINT = "Name it with --column {role}=NAME."
# Parts of a column's key that suggest a model's output, and that suggest the truth.
OUTPUT = re.compile("pred|response|resps|reply|output|generat|completion|guess|answer|^text$")
TRUTH = re.compile("^gt|gt$|truth|true|gold|correct|reference|target|expected|label")
OTHER_ROLES = {column_key(name) for names in USUAL_NAMES.values() for name in names} - {"text"}
# An `answer` column that is right this often may be a copy of the references.
SUSPECT_SHARE = 0.9


class ResultsFile:
    """A file's rows, each matched to a question of the split or of its export."""

    @collector_paused()
    def __init__(
        self, workspace: Workspace, split: str, path: Path, columns: Mapping[str, str] = {}
    ) -> None:
        if unknown := columns.keys() - set(ROLES):
            raise VqarError(f"A results file has no role {min(unknown)}. It has {some(ROLES)}.")
        self.path, self.split, self._chosen = path, split, "prediction" in columns
        self.file = Records(path, ROLES, "results", columns, HINT)
        self.file.require("id", *columns)
        known = augmented_questions(workspace, split, workspace.rephrase(split).exists())
        self.records = _matched(self.file, known, questions_stamp(workspace, split).summary)
        self._extra = self.records.keys() - set(known["question_id"].to_pylist())
        rephrasings = known.filter(known["rephrasing_of"].is_valid())
        generated = rephrasings["similarity"].is_valid().to_numpy()
        ids = rephrasings["question_id"].to_numpy()
        self.given, self.generated = set(ids[~generated]), self.records.keys() & set(ids[generated])

    def has_only_generated_rephrasings(self) -> bool:
        return bool(self.generated) and not self.given & self.records.keys()

    @collector_paused()
    def answers(self, scorer: Scorer) -> tuple[list[str], dict[str, Any]]:
        """One for each of the scorer's questions, and what a reader of their scores must know."""
        ids, problems = scorer.questions["question_id"].to_pylist(), []
        if missing := [key for key in ids if key not in self.records]:
            problems.append(f"it lacks {len(missing):,} of its questions ({some(missing)})")
        if extra := [key for key in self.records if key in self._extra]:
            problems.append(f"it has {len(extra):,} that are not in it ({some(extra)})")
        if problems:
            raise VqarError(
                f"{self.path} does not match the split {self.split}: {' and '.join(problems)}. "
                "Give one answer for each question, rephrasings included."
            )
        answers = [_answer(self.records[key]) for key in ids]
        if not self._chosen and (rivals := self._rivals(scorer, answers)):
            names = [self.file.name_of("prediction"), *(self.file.names[key] for key in rivals)]
            raise VqarError(
                f"{self.path} may hold the model's answers in {some(names, 8, ' or ')}. "
                f"{HINT.format(role='prediction')}"
            )
        unscored = self.given & self.records.keys() if scorer.back_translations else self.generated
        return answers, {
            "column": self.file.name_of("prediction"),
            "blank": answers.count(""),
            f"unscored_{'given' if scorer.back_translations else 'generated'}": len(unscored),
        }

    def _rivals(self, scorer: Scorer, answers: Sequence[str]) -> list[str]:
        """Other columns that could be the prediction. `answer` is as often the truth's name."""
        file, (taken, *others) = self.file, self.file.fitting["prediction"]
        if taken != "answer":
            rivals = [key for key in others if key != "answer"]
        else:
            rivals = [key for key in file.names if key not in OTHER_ROLES and not TRUTH.search(key)]
            if rivals and np.mean(scorer.scores(answers) > 0) < SUSPECT_SHARE:
                rivals = list(filter(OUTPUT.search, rivals))

        def competes(key: str) -> bool:
            """It differs from the column taken, and is no measure such as a confidence."""
            pairs = [(r.row.values.get(key), r.row.values.get(taken)) for r in file.records]
            measure = all(re.fullmatch(r"-?\d*\.\d+(e-?\d+)?|[01]|", str(v)) for v, _ in pairs)
            named = OUTPUT.search(key) and not re.search("score|conf|prob|time|len", key)
            return any(ours != theirs for ours, theirs in pairs) and bool(named or not measure)

        return list(filter(competes, rivals))


def _answer(record: Record) -> str:
    """Blank, null and absent answers are all blank."""
    if (value := record.value("prediction")) is None:
        return ""
    return cleaned(value) if isinstance(value, str) else record.as_text(value, "answer")


def _matched(file: Records, known: pa.Table, origin: Mapping[str, Any]) -> dict[str, Record]:
    """By id, unless ids are row numbers that have moved. Then by wording and image."""
    records = file.by_id()
    columns = {"question": "question", "image": "image_id"}
    roles = [r for r in columns if r in file.columns and not known[columns[r]].null_count]
    if not (roles or origin.get("renumbered")):
        return records

    def content(values: Mapping[str, Any]) -> tuple[str, ...]:
        texts = {role: str(values[role] or "").strip() for role in roles}
        return tuple(wording_key(text) if r == "question" else text for r, text in texts.items())

    rows = known.select(["question_id", "image_id", "question", "rephrasing_of"]).to_pylist()
    contents = {r["question_id"]: content(r | {"image": r["image_id"]}) for r in rows}
    originals = {row["question_id"]: row["rephrasing_of"] for row in rows}
    places = defaultdict(list)
    for row in rows:
        places[contents[row["question_id"]]].append(row)
    written = {key: content({r: record.value(r) for r in roles}) for key, record in records.items()}
    # Text that is no question of the split, such as a prompt around one, proves nothing.
    misplaced = [
        key
        for key, text in written.items()
        if text in places and text not in (contents.get(key), contents.get(originals.get(key)))
    ]
    if not origin.get("numbered"):
        if misplaced := [key for key in misplaced if key in contents]:
            other = places[written[misplaced[0]]][0]["question_id"]
            raise records[misplaced[0]].error(
                f"it has the id {misplaced[0]}, but the {' and '.join(roles)} of the split's "
                f"{other}. Are these the results of this split"
            )
        return records
    if not (misplaced or origin.get("renumbered")):
        return records
    cause = "The split's ids are row numbers, and its rows are not where they once were"
    unclear = any(len({row["image_id"] for row in alike}) > 1 for alike in places.values())
    if "question" not in roles or unclear:
        raise VqarError(
            f"{cause}, so an id in {file.path} may mean another question. Give that file the "
            f"{'`image_id` and ' * unclear}`question` of each row, or give the questions ids."
        )
    matched = {}
    for key, record in records.items():
        if not places.get(written[key]):
            raise record.error(f"the split has no such question. {cause}, so the id does not tell")
        matched[places[written[key]].pop(0)["question_id"]] = record
    return matched


def evaluate_results(
    workspace: Workspace,
    path: Path,
    split: str,
    scoring: Scoring = "normalised",
    back_translations: bool = False,
    columns: Mapping[str, str] = {},
) -> dict[str, Any]:
    scorer, (file,) = open_results(workspace, split, [path], scoring, back_translations, columns)
    answers, caveats = file.answers(scorer)
    return {"predictions": str(path)} | summarise(scorer, scorer.marks(answers)) | caveats


def open_results(
    workspace: Workspace,
    split: str,
    paths: Sequence[Path],
    scoring: Scoring,
    back_translations: bool,
    columns: Mapping[str, str],
) -> tuple[Scorer, list[ResultsFile]]:
    """Files that answer the exported rephrasings, and no others, are scored on those."""
    scorer = Scorer(workspace, split, scoring, back_translations)
    files = [ResultsFile(workspace, split, path, columns) for path in paths]
    if files and not back_translations and all(f.has_only_generated_rephrasings() for f in files):
        scorer = Scorer(workspace, split, scoring, back_translations=True)
    return scorer, files
