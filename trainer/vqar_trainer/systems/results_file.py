"""Results files: a list of `question_id` and `answer`, from any model."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.augmented import augmented_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.language.choices import chosen
from vqar_pipeline.language.rules import CHOICE
from vqar_pipeline.readers.records import USUAL_NAMES, Record, Records, cleaned, collector_paused
from vqar_pipeline.readers.results import match_rows
from vqar_pipeline.readers.tables import column_key
from vqar_trainer.data.references import References
from vqar_trainer.systems.base import Ask

ROLES = ("prediction", "id", "question", "image")
OF_LAYOUTS = ("choice", "position", "target")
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
        self, path: Path, split: Split, columns: Mapping[str, str] = {}, is_subset: bool = False
    ) -> None:
        """With `is_subset`, it is scored on the questions that it and the split both have."""
        if unknown := columns.keys() - set(ROLES):
            raise VqarError(f"A results file has no role {min(unknown)}. It has {abridged(ROLES)}.")
        self.name, self.path, self.split, self.is_subset = path.stem, path, split, is_subset
        self.file = file = Records(path, (*ROLES, *OF_LAYOUTS), "results", columns, HINT)
        file.require(*(role for role, name in columns.items() if name))
        has_options = split.stamp().summary.get("rule") == CHOICE
        if has_options and "choice" in file.chosen and "prediction" not in columns:
            file.columns["prediction"] = file.columns["choice"]
        workspace = split.workspace
        known = augmented_questions(workspace, split.name, workspace.rephrase(split.name).exists())
        self.records = match_rows(file, known, split.stamp().summary)
        self._extra = self.records.keys() - set(known["question_id"].to_pylist())
        rephrasings = known.filter(known["rephrasing_of"].is_valid())
        generated, ids = (
            rephrasings["similarity"].is_valid().to_numpy(),
            rephrasings["question_id"].to_numpy(),
        )
        # The rephrasings that it answers: the question file's own, and vqar's.
        self.given, self.generated = (
            self.records.keys() & set(ids[m]) for m in (~generated, generated)
        )
        if "prediction" not in file.chosen and (rivals := self._rivals(known)):
            names = [file.name_of("prediction"), *(file.names[key] for key in rivals)]
            raise VqarError(
                f"{path} may hold the model's answers in {abridged(names, 8, ' or ')}. "
                f"{HINT.format(role='prediction')}"
            )

    @collector_paused()
    def answer(self, asks: Sequence[Ask]) -> list[str]:
        problems = []
        if missing := [a.question_id for a in asks if a.question_id not in self.records]:
            problems.append(f"it lacks {len(missing):,} of its questions ({abridged(missing)})")
        if not self.is_subset and (extra := [key for key in self.records if key in self._extra]):
            problems.append(f"it has {len(extra):,} that are not in it ({abridged(extra)})")
        if problems:
            raise VqarError(
                f"{self.path} does not match the split {self.split.name}: "
                f"{' and '.join(problems)}. Answer each question once, rephrasings included, "
                "or add --subset to score the questions that both have."
            )
        return [_answer(self.records[ask.question_id]) for ask in asks]

    def describe(self, asks: Sequence[Ask]) -> dict[str, Any]:
        asked = {ask.question_id for ask in asks}
        return {
            "predictions": str(self.path),
            "column": self.file.name_of("prediction"),
            **({"unscored_others": len(self._extra)} if self._extra else {}),
            "unscored_given": len(self.given - asked) if self.generated & asked else 0,
            "unscored_generated": 0 if self.generated & asked else len(self.generated),
        }

    def _share_right(self, known: pa.Table) -> float:
        rows = known.filter(pc.is_in(known["question_id"], pa.array(self.records, pa.string())))
        rows = rows.filter(pc.greater(pc.list_value_length(rows["answers"]), 0))
        answers = [_answer(self.records[key]) for key in rows["question_id"].to_pylist()]
        offered = rows["choices"].to_pylist() if "choices" in rows.column_names else []
        for row, options in enumerate(offered):
            if options and (place := chosen(answers[row], options)) is not None:
                answers[row] = options[place]
        return float(np.mean(References(rows).vqa_scores(answers) > 0)) if answers else 0

    def _rivals(self, known: pa.Table) -> list[str]:
        """Other columns that could be the prediction. `answer` is as often the truth's name."""
        file, (taken, *others) = self.file, self.file.fitting["prediction"]
        if taken != "answer":
            rivals = [key for key in others if key != "answer"]
        else:
            rivals = [key for key in file.names if key not in OTHER_ROLES and not TRUTH.search(key)]
            if rivals and self._share_right(known) < SUSPECT_SHARE:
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
    value = record.value("prediction")
    while isinstance(value, list) and len(value) == 1:  # as lmms-eval wraps it
        (value,) = value
    if value is None:
        return ""
    return cleaned(value) if isinstance(value, str) else record.as_text(value, "answer")
