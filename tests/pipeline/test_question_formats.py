"""One set of questions in many forms gives one split."""

import csv
import io
import json
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import toy
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions

HEADER = ["question_id", "image_id", "question", "answer"]
ROWS = [
    ["007", "01", "Is it red, or blue; or what?", "None"],
    ["8", "a b", 'What does "café" mean?', "NA"],
    ["9", "3", "How many?", "2"],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


FORMS = {
    "plain.csv": delimited([HEADER, *ROWS]),
    "semicolons.csv": "\ufeffsep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "tabs.txt": delimited([HEADER, *ROWS], delimiter="\t", lineterminator="\r"),
    "titled.csv": delimited(
        [["Questions", "", "", ""], [], HEADER, ROWS[0], [""] * 4, *ROWS[1:], []]
    ),
    "case.CSV": delimited([[" Question ID", "ImageId", "QUESTION ", "Answer", ""], *ROWS]),
    "indexed.csv": delimited([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "joined.csv": delimited([HEADER, ROWS[0], HEADER, *ROWS[1:]], quoting=csv.QUOTE_ALL),
    "lists.csv": delimited([[*HEADER[:3], "answers"], *([*row[:3], row[3:]] for row in ROWS)]),
    "typeset.csv": delimited(
        [HEADER, ROWS[0], ["8", "a b", "What does \u201ccafé\u201d mean?\0", "NA"], ROWS[2]]
    ),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "lines.jsonl": "\r\n\n".join(map(json.dumps, OBJECTS)),
    "lines.json": "\n".join(map(json.dumps, OBJECTS)),
    "pandas.json": json.dumps(
        {key: dict(enumerate(row[key] for row in OBJECTS)) for key in HEADER}
    ),
    "gqa.json": json.dumps(
        {i: {"imageId": m, "question": q, "answer": a, "types": {}} for i, m, q, a in ROWS}
    ),
    "lxmert.json": json.dumps(
        [{"question_id": i, "img_id": m, "sent": q, "label": {a: 1.0}} for i, m, q, a in ROWS]
    ),
}


def load(workspace, path, text=None, **options):
    if text is not None:
        path.write_bytes(text.encode())
    import_questions(workspace, "train", ImportConfig(questions=path, **options), force=True)
    return pq.read_table(workspace.questions("train")).to_pydict()


def as_rows(split):
    columns = (split[name] for name in (*HEADER[:3], "answers"))
    return [[*row[:3], *row[3]] for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("name", FORMS)
def test_text_forms(empty, tmp_path, name):
    assert as_rows(load(empty, tmp_path / name, FORMS[name])) == ROWS


def test_parquet_and_excel(empty, tmp_path):
    rows = [row | {"image_id": {"bytes": b"pixels", "path": row["image_id"]}} for row in OBJECTS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "q.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("data")
    for row in [["My study"], HEADER, *ROWS[:2], [9, 3.0, "How many?", 2]]:
        sheet.append(row)
    book.save(tmp_path / "q.xlsx")
    assert as_rows(load(empty, tmp_path / "q.parquet", columns={"image": "image_id.path"})) == ROWS
    assert as_rows(load(empty, tmp_path / "q.xlsx")) == ROWS


@pytest.mark.parametrize("seed", range(20))
def test_any_text_survives_any_dialect(empty, tmp_path, seed):
    draw = random.Random(seed)

    def text():
        return "x" + "".join(draw.choices("ab,;|\"'=<é漢 ", k=6)).replace("  ", " ").strip() + "?"

    rows = [[str(n), f"i{n}", " ".join(text().split()), text()] for n in range(draw.randint(1, 6))]
    dialect = {"delimiter": draw.choice(",;\t|"), "lineterminator": draw.choice(["\n", "\r\n"])}
    assert as_rows(load(empty, tmp_path / "q.csv", delimited([HEADER, *rows], **dialect))) == rows


@pytest.mark.parametrize("seed", range(10))
def test_any_table_reads_alike_from_every_format(empty, tmp_path, seed):
    draw = random.Random(seed)

    def text():
        return "x" + "".join(draw.choices("ab,;|\"'=<é漢\\[{", k=draw.randrange(8)))

    ids = draw.sample(range(10**12), draw.randint(1, 6))
    rows = [[str(n), f"i{n % 3}", text(), text()] for n in ids]
    objects = [dict(draw.sample(list(zip(HEADER, row, strict=True)), 4)) for row in rows]
    lines = [json.dumps(each, ensure_ascii=draw.random() < 0.5) for each in objects]
    pq.write_table(pa.Table.from_pylist(objects), tmp_path / "q.parquet")
    texts = {"q.parquet": None, "q.json": f"[{','.join(lines)}]", "q.jsonl": "\n".join(lines)}
    assert [as_rows(load(empty, tmp_path / name, texts[name])) for name in texts] == [rows] * 3


@pytest.mark.parametrize(
    "text",
    [
        'question\n"Is it 1,000, or 2?"\nWhy?',
        "Questions\n\nquestion\nIs it 1,000, or 2?\n\nWhy?\n",
    ],
)
def test_a_lone_column_of_questions(empty, tmp_path, text):
    split = load(empty, tmp_path / "q.csv", text)
    assert as_rows(split) == [["1", None, "Is it 1,000, or 2?"], ["2", None, "Why?"]]


@pytest.mark.parametrize(
    "text",
    [
        'question,answers\nWhy?,"[""a"", 2, ""b c""]"',
        "question,answers\nWhy?,['a' '2' 'b c']",
        "question,answers\nWhy?,a | 2|b c",
        "question,answer 1,answer 2,answer 3,answer 4\nWhy?,a,2,b c,",
    ],
)
def test_lists_of_answers(empty, tmp_path, text):
    assert load(empty, tmp_path / "q.csv", text)["answers"] == [["a", "2", "b c"]]


@pytest.mark.parametrize("label", [{"cat": 1, "dog": 0.6, "cow": 0.3}, {"cat": 0.9}, {}])
def test_soft_labels_keep_their_scores(empty, tmp_path, label):
    split = load(empty, tmp_path / "q.json", json.dumps([{"sent": "What?", "label": label}]))
    references = toy.references(split["answers"][:1] * len(label))
    assert references.vqa_scores(list(label)).tolist() == list(label.values())
    assert len(references.form_of) == len(label)


def test_columns_conditions_and_groups(empty, tmp_path):
    text = """pic,ask,reply,link,kind,part
        1,A?,x,g1,Same,train
        1,B?,x,g1,same ,Train
        1,C?,y,g1,opposite,train
        2,D?,z,NULL,same,train
        3,E?,z,NULL,same,extra
        4,F?,z,g2,same,test"""
    options = {
        "columns": {"image": "Pic", "question": "ask", "answer": "reply", "group": "link"},
        "where": {"part": ["train", "extra"]},
        "group_where": {"kind": ["same"]},
    }
    split = load(empty, tmp_path / "q.csv", text, **options)
    assert split["question"] == ["A?", "B?", "C?", "D?", "E?"]
    assert split["rephrasing_of"] == [None, "1", None, None, None]
    with pytest.raises(VqarError, match=r"part = tran\. Its values are extra, test, train"):
        load(empty, tmp_path / "q.csv", **options | {"where": {"part": ["tran", "extra"]}})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "image,question\n1,Red, or blue?", "line 2: 3 cells under a header of 2"),
        ("q.csv", 'image,question\n1,Why?\n2,"Who?\n3,How?', "line 3: unexpected end"),
        ("q.csv", "image,question\n1,Why?\n\nTotal,", "line 4: the question is missing"),
        ("q.csv", "image,question\n1,Why?\n,Who?", "line 3: the image is missing"),
        (
            "q.csv",
            "id,question\n1,Why?\n1,Who?",
            r"repeats question ids 1 \(the first at line 2, line 3",
        ),
        ("q.csv", "id,question\n1.00003E+10,Why?", "line 2: a spreadsheet has rounded the id"),
        ("q.csv", "question,Question\nWhy?,Who?", "two columns are named Question"),
        ("q.csv", "pic,ask\n1,Why?", "columns are pic, ask. Name it with --column question=NAME"),
        ("q.csv", 'question,answers\nWhy?,"red, red, blue"', "line 2: .* one answer or several"),
        ("q.csv", "question\n" + "why " * 600, "line 2: the question is over the limit"),
        ("q.csv", "question\n", "holds no questions"),
        ("q.json", '{"1": {"question": "A?"}, "1": {"question": "B?"}}', "repeats the key 1"),
        ("q.json", "[" * 100_000, "not valid JSON"),
        ("q.jsonl", '{"question": "A?"}\n{"question": ', "line 2"),
        ("q.parquet", "question\nWhy?", "not valid Parquet"),
        ("q.xlsx", "question\nWhy?", "not an Excel workbook"),
        ("q.pdf", "question\nWhy?", "is not a .csv"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_is_named(empty, tmp_path, name, text, message):
    with pytest.raises(VqarError, match=message):
        load(empty, tmp_path / name, text)
    assert not empty.root.exists()
