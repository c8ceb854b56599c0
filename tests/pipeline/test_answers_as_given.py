"""No answer is changed on the way in."""

import json
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipeline.test_question_formats import delimited, load
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.export import export
from vqar_trainer.evaluation.questions import QuestionSet

STRINGS = ["[1987, 1991]", "[unreadable]", "{x}", "[0, 1]", "a;b", "a|b", "red, white and blue"]


@pytest.mark.parametrize("column", ["answer", "answers", "label"])
def test_a_string_in_json_or_parquet_is_one_answer(empty, tmp_path, column):
    strings = [*STRINGS, "['a', 'b']"]
    rows = [{"question": "What?", column: text} for text in strings]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "q.parquet")
    for name, text in (("q.parquet", None), ("q.json", json.dumps(rows))):
        assert load(empty, tmp_path / name, text)["answers"] == [[each] for each in strings]


def test_a_column_of_cells_holds_lists_only_if_it_shows_so(empty, tmp_path):
    def read(cells):
        text = delimited([["question", "answer"], *(["What?", cell] for cell in cells)])
        return load(empty, tmp_path / "q.csv", text)["answers"]

    assert read(STRINGS) == [[text] for text in STRINGS]
    assert read(["['a', 'b']", "[1, 2]", "c"]) == [["a", "b"], ["1", "2"], ["c"]]


def test_numbers_and_gaps(empty, tmp_path):
    columns = {"question": ["A?", "B?"], "answer": pa.array([0.1, None], pa.float32())}
    pq.write_table(pa.table(columns), tmp_path / "q.parquet")
    assert load(empty, tmp_path / "q.parquet")["answers"] == [["0.1"], []]
    text = '[{"question": "A?", "answer1": 1e-7, "answer2": NaN}]'
    assert load(empty, tmp_path / "q.json", text)["answers"] == [["0.0000001"]]
    text = '[{"question": "A?", "answers": ["", null]}]'
    assert load(empty, tmp_path / "q.json", text)["answers"] == [[]]


def test_half_an_emoji_is_no_error(empty, tmp_path):
    text = r'{"license": "\ud83d", "questions": [{"question": "\ud83d\ude00 \\ud83d \ud83d"}]}'
    assert load(empty, tmp_path / "q.json", text)["question"] == ["\U0001f600 \\ud83d \ufffd"]


@pytest.mark.parametrize("seed", range(5))
def test_any_soft_labels_keep_their_scores_also_through_an_export(empty, tmp_path, seed):
    rng, answers = np.random.default_rng(seed), ["cat", "dog", "cow", "hen", "ant"]
    scores = [0, 0, 0.05, 0.1, 0.125, 0.3, 0.6, 0.875, 0.9, 1, 1]
    labels = [{a: s for a in answers if (s := rng.choice(scores).item())} for _ in range(20)]
    rows = [{"sent": "What?", "label": label} for label in labels]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "q.parquet")
    load(empty, tmp_path / "q.json", json.dumps(rows))
    for form in ("parquet", "vqa-json"):
        export(empty, "train", form, tmp_path / form)
    for name, options in [
        ("q.json", {}),
        ("q.parquet", {}),
        ("parquet/questions.parquet", {}),
        ("vqa-json/questions.json", {"annotations": tmp_path / "vqa-json/annotations.json"}),
    ]:
        load(empty, tmp_path / name, **options)
        for scoring, answer in zip(["official", *["normalised"] * 4], answers, strict=True):
            asked = QuestionSet(Split(empty, "train"), scoring)
            kept = [labels[int(key) - 1] for key in asked.table["question_id"].to_pylist()]
            assert asked.vqa_scores([answer] * len(kept)).tolist() == [
                k.get(answer, 0) for k in kept
            ]
            assert len(kept) >= sum(map(bool, labels))


def workbook(path, cells):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer", "asked on"])
    for row, (value, number_format) in enumerate(cells, 2):
        book.active.append(["What?", value, date(2024, 3, 5)])
        book.active.cell(row, 3).number_format = "mm-dd-yy"
        if number_format:
            book.active.cell(row, 2).number_format = number_format
    book.save(path)
    return path


SHOWN = [
    (0.5, "0%", "50%"),
    (0.1234, "0.0%", "12.3%"),
    (2.5, "0.00", "2.50"),
    (2.5, "0", "3"),
    (0.5, "#.##", ".5"),
    (7, "000", "007"),
    (0.1 + 0.2, None, "0.3"),
    (1234567.5, "#,##0.00", "1,234,567.50"),
    (-5, '"$"#,##0', "-$5"),
    (-5, "#,##0_);[Red](#,##0)", "(5)"),
    (5, "+0;-0", "+5"),
    (5, '0 "cm"', "5 cm"),
    (9.99, "0.00\\ [$\u20ac-407]", "9.99 \u20ac"),
    (1.5, "# ?/?", "1 1/2"),
    (12345, "0.00E+00", "1.23E+04"),
    (True, None, "TRUE"),
    (time(10, 30), "h:mm", "10:30"),
    (time(15, 5), "h:mm AM/PM", "3:05 PM"),
    (time(0, 4, 9), "mm:ss", "04:09"),
    (timedelta(hours=25, minutes=3), "[h]:mm", "25:03"),
    (date(2024, 3, 5), None, "2024-03-05"),
    (date(2024, 3, 5), "dd/mm/yyyy", "05/03/2024"),
    (date(2024, 3, 5), "d-mmm", "5-Mar"),
    (datetime(2024, 3, 5, 7, 8), "[$-409]mmmm\\ d\\,\\ yyyy hh:mm;@", "March 5, 2024 07:08"),
]


def test_a_workbooks_cells_are_what_the_sheet_shows(empty, tmp_path):
    path = workbook(tmp_path / "q.xlsx", [cell[:2] for cell in SHOWN])
    assert load(empty, path)["answers"] == [[text] for *_, text in SHOWN]


def test_a_date_that_each_country_sees_differently_is_named(empty, tmp_path):
    with pytest.raises(VqarError, match=r"line 2: the answer 2024-03-05.* depends on the computer"):
        load(empty, workbook(tmp_path / "q.xlsx", [(date(2024, 3, 5), "mm-dd-yy")]))
