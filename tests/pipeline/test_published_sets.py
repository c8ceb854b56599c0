"""Data sets in the layouts that they are published in."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from vqar_pipeline.artifacts.questions import image_files, read_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.readers.prompts import taken_apart
from vqar_pipeline.stages.export import export
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.workspace import Workspace


def picture(shade, form="PNG"):
    Image.new("RGB", (9, 7), (shade, 0, 0)).save(file := io.BytesIO(), form)
    return file.getvalue()


def in_base64(shade, form="PNG"):
    return base64.b64encode(picture(shade, form)).decode()


def embedded(shade):
    return {"bytes": picture(shade), "path": None}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        path.write_text(rows if isinstance(rows, str) else json.dumps(rows))
    return path


@pytest.fixture
def read(empty, tmp_path):
    def imported(name, rows=None, *columns, split="dev", **options):
        path = write(tmp_path / name, rows) if rows else tmp_path / name
        import_questions(empty, split, ImportConfig(questions=path, **options), force=True)
        table = read_questions(empty, split).to_pylist()
        return [tuple(row.get(column) for column in columns) for row in table]

    return imported


def shown(workspace, split="dev"):
    files, ids = image_files(workspace, split), read_questions(workspace, split)["image_id"]
    return [files[name].read_bytes() for name in ids.to_pylist()]


@pytest.mark.parametrize(
    "cell",
    [embedded, picture, in_base64, lambda n: [embedded(n)]],
    ids=["hub", "bytes", "text", "list"],
)
def test_equal_pictures_in_parquet_are_one_image(read, empty, tmp_path, cell):
    read("q.parquet", [{"image_id": n, "photo": cell(n % 2), "question": "Why?"} for n in range(3)])
    moved = Workspace(shutil.move(empty.root, tmp_path / "elsewhere"))
    assert shown(moved) == [picture(0), picture(1), picture(0)]
    assert len([*moved.images.iterdir()]) == 2


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"])
def test_a_tsv_holds_pictures_or_the_index_of_a_row_that_does(read, empty, form):
    rows = f"index\timage\tquestion\n5\t{in_base64(9, form)}\tWhy?\n1000005\t5\tHow?\n"
    assert read("q.tsv", rows, "question_id") == [("5",), ("1000005",)]
    assert shown(empty) == [picture(9, form)] * 2


def test_base64_in_json_may_be_escaped_wrapped_or_an_address(read, empty):
    data = picture(3, "JPEG")
    cells = [base64.encodebytes(data).decode(), f"data:image/jpeg;base64,{in_base64(3, 'JPEG')}"]
    text = json.dumps([{"image": cell, "question": "Why?"} for cell in cells])
    read("q.json", text.replace("/", "\\/"))
    assert shown(empty) == [data] * 2


def test_only_the_imported_rows_pictures_stay_and_a_failure_leaves_none(read, empty):
    rows = [{"image": embedded(n), "question": text, "n": n} for n, text in enumerate(["Why?", ""])]
    with pytest.raises(VqarError, match="entry 2: the question is missing"):
        read("q.parquet", rows)
    assert not empty.root.exists()
    read("q.parquet", rows, where={"n": [0]})
    assert [path.read_bytes() for path in empty.images.iterdir()] == [picture(0)]


def hub_folder(folder):
    for name, text in {
        "data/train-00000-of-00001": "Who?",
        "data/test-00001-of-00002": "How?",
        "data/test-00000-of-00002": "Why?",
    }.items():
        write(folder / f"{name}.parquet", [{"image": embedded(len(name)), "question": text}])
    return folder


def test_a_folders_part_is_chosen_and_never_mixed_with_another(read, tmp_path):
    hub_folder(tmp_path / "set")
    with pytest.raises(VqarError, match=r"several parts\. Choose with --part among test, train"):
        read("set")
    both = [("1", "Why?"), ("2", "How?")]
    assert read("set", None, "question_id", "question", part="test") == both
    assert read("set", None, "question", split="train") == [("Who?",)]
    assert len(read("set", part="t*")) == 3


def test_a_hub_data_set_comes_from_its_id(empty, tmp_path):
    folder, commit, asked = hub_folder(tmp_path / "set"), "c0ffee00" * 5, []
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*.parquet")]

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(path := unquote(self.path.partition("?")[0]))
            name = path.partition(f"/resolve/{commit}/")[2]
            about = {"id": "toy/set", "sha": commit, "siblings": [{"rfilename": n} for n in names]}
            if "/tree/" in path:
                sizes = {n: (folder / n).stat().st_size for n in names}
                about = [{"type": "file", "path": n, "size": s, "oid": n} for n, s in sizes.items()]
            body = (folder / name).read_bytes() if name else json.dumps(about).encode()
            self.send_response(200 if "toy/set" in path else 404)
            headers = {"Content-Length": len(body), "X-Repo-Commit": commit, "ETag": hash(name)}
            for key, value in headers.items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-m", "vqar_cli", "import-questions", "--split", "test"]
        wrong, right = (
            subprocess.run([*command, name], env=env, cwd=tmp_path, capture_output=True, text=True)
            for name in ("toy/other", "toy/set")
        )
        server.shutdown()
    assert wrong.returncode == 1 and "Could not load the data set toy/other" in wrong.stderr
    assert right.returncode == 0, right.stderr
    assert len(shown(empty, "test")) == 2 and not any("train" in path for path in asked)


def turns(*texts, keys=("from", "value"), speakers=("human", "gpt")):
    return [dict(zip(keys, (speakers[n % 2], text), strict=True)) for n, text in enumerate(texts)]


OPENAI = {"keys": ("role", "content"), "speakers": ("user", "assistant")}
PAIRS = [{"question": "Why?", "answer": "a"}, {"question": "How?", "answer": "b"}]
PARTS = [{"type": "image", "image": "a.png"}, {"type": "text", "text": "Why?"}]


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"image": "a.png", "conversations": turns("<image>\nWhy?", "a", "How?", "b")}, {}),
        (
            {
                "images": ["a.png"],
                "messages": [
                    {"role": "system", "content": "Be kind."},
                    *turns("<image>Why?", "a", "How?", "b", **OPENAI),
                ],
            },
            {},
        ),
        ({"messages": turns(PARTS, "a", "How?", [{"text": "b"}], **OPENAI)}, {}),
        (
            {
                "images": ["a.png"],
                "texts": [{"user": p["question"], "assistant": p["answer"]} for p in PAIRS],
            },
            {},
        ),
        ({"filename": "a.png", "qa_pairs": PAIRS}, {}),
        ({"image": "a.png", "questions": PAIRS}, {}),
        ({"image": "a.png", "parts": [{"qas": [pair]} for pair in PAIRS]}, {}),
        ({"image": "a.png", "qa": {"question": ["Why?", "How?"], "answer": ["a", "b"]}}, {}),
        ({"image": "a.png", "questions": ["Why?", "How?"], "answers": ["a", "b"]}, {}),
        (
            {
                "meta": {"src": "a.png"},
                "qs": [{"q": p["question"], "gold": [{"t": p["answer"]}]} for p in PAIRS],
            },
            {"question": "qs.q", "answer": "qs.gold.t", "image": "meta.src"},
        ),
    ],
)
def test_each_nested_question_is_a_row(read, row, columns):
    name = "q.jsonl" if "image" in row else "q.json"  # in which it is the only object
    found = read(
        name, [{"id": 7} | row], "question_id", "image_id", "question", "answers", columns=columns
    )
    assert found == [("7-1", "a.png", "Why?", ["a"]), ("7-2", "a.png", "How?", ["b"])]


def test_an_id_is_numbered_only_where_it_repeats_on_one_image(read):
    rows = [{"id": 1, "image": "a.png", "text": text} for text in ("Why?", "How?")]
    assert read("q.json", rows, "question_id") == [("1-1",), ("1-2",)]
    for other in (rows[0], rows[1] | {"image": "b.png"}):
        with pytest.raises(VqarError, match="repeats question ids 1"):
            read("q.json", [rows[0], other])


def test_questions_on_several_pictures_or_none_are_left_out_and_counted(read, empty):
    rows = [
        {"question": "Is <image 1> darker?", "image_1": embedded(1), "image_2": embedded(2)},
        {"question": "What is in <image 2>?", "image_1": None, "image_2": embedded(3)},
        {"question": "Is <image 1> like <image 2>?", "image_1": embedded(1), "image_2": None},
        {"question": "What is 2 + 2?", "image_1": None, "image_2": None},
    ]
    assert read("q.parquet", rows, "question_id", "question") == [("2", "What is in the image?")]
    summary = Split(empty, "dev").stamp().summary
    assert (summary["left_out_with_several_pictures"], summary["left_out_with_no_picture"]) == (
        2,
        1,
    )
    assert shown(empty) == [picture(3)]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<image>\nWhat is it?\nAnswer with one word.", {"instruction": "Answer with one word."}),
        (
            "What is it? Please answer yes or no.\n<image>",
            {"instruction": "Please answer yes or no."},
        ),
        ("Answer briefly.\nWhat is it?", {"instruction": "Answer briefly."}),
        ("<image 1> What is it?", {}),
        ("Question: What is it? Short answer:", {}),
        (
            "What is it?\nReference OCR token: a, b?\nAnswer in a word.",
            {"instruction": "Reference OCR token: a, b?\nAnswer in a word."},
        ),
        (
            "Hint: It purrs.\nQuestion: What is it?\n"
            "Choices:\nA. a cat\nB. Plan B. Or not\nAnswer it.",
            {
                "context": "It purrs.",
                "choices": ["a cat", "Plan B. Or not"],
                "instruction": "Answer it.",
            },
        ),
        (
            "What is it?\nOptions: A: a cat, B: a dog, or two",
            {"choices": ["a cat", "a dog, or two"]},
        ),
        ("What is it? (A) a cat (B) a dog", {"choices": ["a cat", "a dog"]}),
    ],
)
def test_a_prompt_is_taken_apart(text, parts):
    found = taken_apart(text)._asdict()
    del found["pictures"]
    found = {k: v.strip() if isinstance(v, str) else v for k, v in found.items() if v}
    assert found == {"question": "What is it?"} | parts


@pytest.mark.parametrize(
    "text",
    [
        "Answer the phone is what the sign says. Is that so?",
        "Look at the sign. Answer this: what does it say?",
        "Is x < 3 or x > 4?",
        "There are two cats. Which is larger?",
        "Is it vitamin A. or B?",
        "Describe the man. Give his age.",
    ],
)
def test_a_question_keeps_what_is_no_prompt(text):
    assert taken_apart(text) == (text, [], "", "", 0)


PETS = ["cat", "dog", "fish"]


@pytest.mark.parametrize(
    "row",
    [
        {"A": "cat", "B": "dog", "C": "fish", "D": "nan", "answer": "B"},
        {"choices": PETS, "answer": 1},
        {"options": PETS, "answer": "1"},
        {"options": str(PETS), "answer": "(B)"},
        {"options": ["A. cat", "B. dog", "C. fish"], "answer": "B. dog"},
        {"options": dict(zip("ABC", PETS, strict=True)), "answer": "Dog"},
        {"choices": {"text": PETS, "label": [*"ABC"]}, "answer": "b"},
        {"choice_a": "cat", "choice_b": "dog", "choice_c": "fish", "answer": "B"},
        {"option1": "cat", "option2": "dog", "option3": "fish", "answer": 2},
        {"choices": PETS, "correct_choice_idx": 1},
        {"question": "Who?\nA. cat\nB. dog\nC. fish", "answer": "Answer: B"},
    ],
)
def test_the_right_option_however_it_is_written(read, row):
    found = read(
        "q.json", [{"question": "Who?"} | row], "question", "choices", "answers", "scoring_rule"
    )
    assert found == [("Who?", PETS, ["dog"], "choice")]


def test_an_answer_that_names_no_single_option_is_refused(read):
    with pytest.raises(VqarError, match="line 2: the answer 'E' is none of the 2 options"):
        read("q.csv", "question,A,B,answer\nWho?,cat,dog,E\n")
    with pytest.raises(VqarError, match="may be an option's words or its number"):
        read("q.csv", "question,A,B,answer\nHow many?,2,1,1\n")
    assert read("q.csv", None, "choices", columns={"choices": ""}) == [(None,)]


VOTES = ["a"] * 7 + ["b"] * 3
BOTH = {"direct_answers": str(VOTES), "choices": PETS, "correct_choice_idx": 1}


@pytest.mark.parametrize(
    ("name", "row", "options", "rule"),
    [
        ("q.json", {"answer": "a"}, {}, None),
        ("q.json", {"answers": VOTES}, {}, None),
        ("q.json", {"answers": ["a", "a", "b"]}, {}, None),
        ("q.json", {"answers": ["Town Hall", "town hall", "the hall"]}, {}, "any"),
        ("q.json", {"answers": ["a"], "ucf_document_id": "x"}, {}, "anls"),
        ("ChartQA_TEST.json", {"answer": "7"}, {}, "relaxed"),
        ("ChartQA_TEST.json", {"answer": "7"}, {"rule": "exact"}, "exact"),
        ("q.json", {"answer": "a", "fullAnswer": "It is a."}, {}, "exact"),
        ("q.parquet", BOTH, {}, "aokvqa"),
        ("q.parquet", BOTH, {"columns": {"answer": "correct_choice_idx"}}, "choice"),
    ],
)
def test_a_sets_rule_is_its_default_and_survives_an_export(
    read, empty, tmp_path, name, row, options, rule
):
    columns = ("scoring_rule", "answers", "choices", "instruction")
    found = read(name, [{"question": "Who? Answer briefly."} | row], *columns, **options)
    assert found[0][0] == rule and (rule != "aokvqa" or found[0][1] == VOTES)
    export(empty, "dev", "parquet", tmp_path / "parquet")
    assert read("parquet/questions.parquet", None, *columns, split="again") == found
    export(empty, "dev", "vqa-json", tmp_path / "json")
    notes = tmp_path / "json" / "annotations.json"
    assert read("json/questions.json", None, *columns, split="again", annotations=notes) == found


@pytest.mark.parametrize("form", ["trl", "sharegpt"])
def test_conversations_are_exported_with_their_options(read, empty, tmp_path, form):
    columns = ("question", "choices", "answers")
    row = {"image": embedded(1), "question": "Who?", "choices": PETS, "answer": 2}
    found = read("q.parquet", [row], *columns)
    file = export(empty, "dev", form, tmp_path / "out")["files"][0]
    assert read(file, None, *columns, split="again", images=tmp_path / "out") == found
    assert shown(empty, "again") == [picture(1)]
