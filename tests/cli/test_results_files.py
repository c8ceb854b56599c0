"""A results file is scored on the right column, against the right questions."""

import json
import random
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipeline.test_question_formats import delimited


def write(name, rows):
    header = list({key: None for row in rows for key in row})
    cells = [header, *([row.get(key) for key in header] for row in rows)]
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in cells:
            book.active.append(row)
        book.save(name)
    else:
        Path(name).write_text(json.dumps(rows) if name.endswith(".json") else delimited(cells))
    return name


@pytest.fixture
def score(vqar):
    write(
        "q.csv",
        [{"id": 1, "question": "A?", "answer": 3}, {"id": 2, "question": "B?", "answer": "None"}],
    )
    vqar("import-questions", "q.csv", "--split", "dev")
    return lambda *given: vqar("evaluate", "--split", "dev", "--predictions", *given)


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        (
            "r.json",
            '[{"question_id": 2, "answer": "None"}, {"question_id": 1, "answer": 3}]',
            "answer",
        ),
        ("r.json", '{"1": 3, "2": "None"}', "answer"),
        ("r.jsonl", '{"id": "1", "pred": "3"}\n{"id": "2", "pred": "None"}', "pred"),
        ("r.csv", "\ufeffResults\n\nQuestion ID;Answer\n1.0;3\n2.0;None\n", "Answer"),
        ("r.csv", "id,answer,Predicted Answer\n1,truth,3\n2,truth,None\n", "Predicted Answer"),
        ("r.csv", "id,answer,confidence,gt_answer\n1,3,0.7,3\n2,None,1,none\n", "answer"),
    ],
)
def test_the_column_that_was_scored_is_named(score, name, text, column):
    Path(name).write_bytes(text.encode())
    result = score(name, "--json").json()
    assert (result["vqa_score"], result["column"]) == (100, column)
    assert f"the column `{column}` was scored" in score(name).out


@pytest.mark.parametrize(
    ("first", "second"),
    [("answer", "response"), ("answer", "llava-7b"), ("answer", "text"), ("prediction", "pred")],
)
def test_it_never_guesses_between_columns(vqar, score, first, second):
    write("r.csv", [{"id": 1, first: 3, second: 9}, {"id": 2, first: "None", second: "none"}])
    for result in (score("r.csv"), vqar("report", "--predictions", "r.csv")):
        assert result.status == 1 and f"{first} or {second}. Name it with --column" in result.err
    chosen = ("r.csv", "--column", f"prediction={second}", "--json")
    assert score(*chosen).json()["vqa_score"] == 50
    (system,) = vqar("report", "--predictions", *chosen).json()["systems"]
    assert system["figures"]["vqa_score"]["value"] == 50 and second in system["notes"][0]


@pytest.mark.parametrize("form", ["csv", "json", "parquet", "xlsx"])
@pytest.mark.parametrize("blank", [{"answer": None}, {"answer": " "}, {}])
def test_a_blank_is_wrong_and_counted(score, form, blank):
    result = score(write(f"r.{form}", [{"id": 1, "answer": "3"}, {"id": 2, **blank}]), "--json")
    assert (result.json()["vqa_score"], result.json()["blank"]) == (50, 1)


def test_blanks_do_not_agree_and_questions_without_a_reference_are_counted(vqar, score):
    rows = [
        {"id": n, "question": f"{n}?", "answer": answer, "group": n // 2}
        for n, answer in enumerate(["a", "a", "b", "b", None, None])
    ]
    vqar("import-questions", write("q.csv", rows), "--split", "dev")
    answers = [{"id": n, "answer": text} for n, text in enumerate(["a", "a", "", "", "c", "c"])]
    for given in (answers, answers[:4]):
        result = score(write("r.json", given), "--json").json()
        assert (result["vqa_score"], result["agreement"], result["without_reference"]) == (
            50,
            50,
            1,
        )
    assert "1 questions have no reference answer" in score("r.json").out


@pytest.mark.parametrize("seed", range(5))
def test_results_never_attach_to_other_questions_after_a_sort(vqar, seed):
    rows = [{"image": f"{n % 3}.jpg", "question": f"{n // 3}?", "answer": n} for n in range(9)]
    results = [row | {"id": number} for number, row in enumerate(rows, 1)]
    vqar("import-questions", write("q.csv", rows), "--split", "dev")

    def score(*columns, workspace="workspace"):
        write("r.csv", [{key: row[key] for key in ("id", "answer", *columns)} for row in results])
        return vqar(
            "evaluate", "--split", "dev", "--predictions", "r.csv", "-w", workspace, "--json"
        )

    rows[0] = rows[0] | {"question": "0, corrected?"}
    vqar(
        "import-questions",
        write("q.csv", [*rows, rows[1] | {"question": "9?"}][:9]),
        "--split",
        "dev",
    )
    assert score().json()["vqa_score"] == 100
    rows[0] = rows[0] | {"question": "0?"}
    random.Random(seed).shuffle(rows)
    for workspace in ("workspace", "new"):
        vqar("import-questions", write("q.csv", rows), "--split", "dev", "-w", workspace)
        assert score("question", "image", workspace=workspace).json()["vqa_score"] == 100
        assert "ids are row numbers" in score("question", workspace=workspace).err
    assert "ids are row numbers" in score().err


def test_given_ids_must_fit_their_wordings(score):
    rows = [{"id": 1, "question": "B?", "answer": "None"}, {"id": 2, "question": "A?", "answer": 3}]
    assert (
        "line 2: it has the id 1, but the question of the split's 2"
        in score(write("r.csv", rows)).err
    )
    prompted = [{"id": n, "question": "Q: A? Be brief.", "answer": 3} for n in (1, 2)]
    assert score(write("r.csv", prompted), "--json").json()["vqa_score"] == 50


def test_answers_to_exported_rephrasings_are_scored_or_counted(vqar, bert):
    question, others = "What color is the cat?", ["Which color is the cat?"]
    write("c.csv", [{"question": question, "candidate": text} for text in others])
    build = ("build-batches", "--mode", "rephrase", "--encoder", bert, "--threshold", -1)
    rows = [{"id": 1, "question": question, "answer": "red", "group": "g"}]

    def score(*options):
        vqar("import-questions", write("q.csv", rows))
        vqar(*build, "--candidates", "c.csv")
        vqar("export", "--out", "set", "--force")
        exported = pq.read_table("set/questions.parquet").to_pylist()
        answers = [
            {"id": r["question_id"], "answer": "blue" if r["similarity"] else "red"}
            for r in exported
        ]
        return vqar(
            "evaluate", "--split", "train", "--predictions", write("r.csv", answers), *options
        )

    result = score("--json").json()
    assert (result["agreement"], result["consensus"]) == (0, {"1": 50, "2": 0})
    assert result["rephrasings_from"] == "the candidates in c.csv"
    assert vqar("report", "--predictions", "r.csv", "--json").json()["groups"] == 1
    rows.append(rows[0] | {"id": 2, "question": "The cat is what color?"})
    assert score("--json").json()["agreement"] == 100
    assert "1 answers to exported rephrasings are not scored" in score().out
    assert "1 answers to the question file's own" in score("--back-translations").out
    assert "back-translate" in vqar(*build, "--candidates", "", "--force").err
