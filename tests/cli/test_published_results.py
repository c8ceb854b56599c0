"""Each set's rule, multiple choice, and results as other tools write them."""

import json
from functools import cache
from random import Random

import pyarrow as pa
import pytest

from tests import toy
from tests.pipeline.test_published_sets import PETS, embedded, write
from vqar_cli.audit import audit
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.language.choices import chosen, rotated
from vqar_pipeline.language.prompts import CHOOSE, SHORT_ANSWER_PROMPT, Framing, fill
from vqar_trainer.data.references import References
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.evaluation.questions import QuestionSet
from vqar_trainer.evaluation.scoring import Scorer
from vqar_trainer.systems.base import Ask
from vqar_trainer.systems.region_model import RegionModel


@cache
def distance(a, b):
    if not (a and b):
        return len(a + b)
    return min(
        distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
    )


def anls(answer, listed):
    best = max(1 - distance(answer.lower(), r.lower()) / max(len(answer), len(r)) for r in listed)
    return best * (best >= 0.5)


def relaxed(answer, listed):
    given, *wanted = (float(t[:-1]) / 100 if "%" in t else float(t) for t in (answer, *listed))
    return answer in listed or any(w and abs(given - w) / abs(w) <= 0.05 for w in wanted)


WORDS = "cat cart carts Cat dog dogs".split()
NUMBERS = "0 0.0 100 104 105 106 -100 95.5 1 100% 1.03 97%".split()
SETS = ["cat", "cat, dog", "dog,cat", "dog, fish, cat", "dog"]


@pytest.mark.parametrize("scoring", ["normalised", "official"])
@pytest.mark.parametrize(
    ("rule", "texts", "count", "formula"),
    [
        ("anls", WORDS, 2, anls),
        ("relaxed", NUMBERS, 2, relaxed),
        ("aokvqa", WORDS[:3], 10, lambda a, listed: min(listed.count(a) / 3, 1)),
        ("any", WORDS, 3, lambda a, listed: a.lower() in map(str.lower, listed)),
        ("exact", WORDS, 1, lambda a, listed: a.lower() == listed[0].lower()),
        (
            "set",
            SETS,
            1,
            lambda a, listed: (
                len({frozenset(t.replace(",", " ").split()) for t in (a, *listed)}) == 1
            ),
        ),
    ],
)
def test_each_rule_is_its_formula(rule, texts, count, formula, scoring):
    draw = Random(0)
    answers, lists = draw.choices(texts, k=300), [draw.choices(texts, k=count) for _ in range(300)]
    table = pa.table({"answers": lists, "scoring_rule": [rule] * 300})
    scores = Scorer(table, [Ask("", "What?", "")] * 300, scoring).scores(answers)
    assert scores.tolist() == pytest.approx([float(s) for s in map(formula, answers, lists)])
    assert 0 < scores.mean() < 1


def test_training_targets_follow_each_rows_rule():
    rules = [None, "aokvqa", "any", "exact"]
    table = pa.table({"answers": [["a"] * 8 + ["b"] * 2] * 4, "scoring_rule": rules})
    rows, answers, scores = Vocabulary(["a", "b"]).targets(References(table))
    assert rows[answers == 1].tolist() == [0, 1, 2]
    assert scores[answers == 1] == pytest.approx([0.6, 2 / 3, 1])


def test_a_set_is_one_class_and_is_scored_whole(vqar, tmp_path):
    write(tmp_path / "q.csv", 'question,answer\nWhat?,"vase, clock"\nWhich?,"clock,vase"\n')
    vqar("import-questions", "q.csv", "--rule", "set")
    write(tmp_path / "r.json", {"1": "clock and vase", "2": "vase"})
    assert (
        "Set match"
        in (result := vqar("evaluate", "--predictions", "r.json", "--split", "train")).out
    )
    assert "50.00" in result.out
    stored = pa.parquet.read_table(tmp_path / "workspace/questions/train.parquet")
    assert Vocabulary.from_answers(References(stored), 1, 9).answers == ["clock, vase"]


OPTIONS = ["a kettle", "a red pan", "red", "Vitamin A"]


@pytest.mark.parametrize(
    ("place", "replies"),
    [
        (0, ["A", "a", "(a) a kettle", "A.", "**A**", "Kettle.", "It is a kettle.", "A is right."]),
        (
            1,
            [
                "Answer: B",
                "The answer is (b).",
                "A red pan",
                "B) a red pan",
                "Not A. The answer is B",
            ],
        ),
        (1, ["<think>A?</think>B", "\\boxed{B}", "I think B", "I see a red pan.", "Option B"]),
        (3, ["Vitamin A", "vitamin A.", "D. Vitamin A"]),
        (
            None,
            ["", "the", "E", "B or C", "A dog", "a kettle or a red pan", "I cannot say. A or so."],
        ),
    ],
)
def test_a_replys_choice(place, replies):
    assert {reply: chosen(reply, OPTIONS) for reply in replies} == dict.fromkeys(replies, place)


def test_every_option_moves_unless_their_order_matters():
    assert rotated(["a", "", "b", "c"]) == ("c", "", "a", "b")
    assert rotated(["a", "b", "None of the above"]) is rotated(["a", "b", "Both A and B"]) is None


def test_a_region_model_chooses_among_the_options_that_it_knows(prepared, bert):
    classifier = toy.updater(prepared, "baseline", toy.options(bert)).objective.trainable
    split = Split(prepared, "dev")
    model, ask = (
        RegionModel(classifier, split.store, Processes("cpu"), ""),
        QuestionSet(split).asks[0],
    )
    (free,) = model.answer([ask])
    other = next(answer for answer in classifier.vocabulary.answers if answer != free)
    offers = [("unknown", other), (other, free), ("unknown", "unheard of")]
    found = model.answer([ask._replace(framing=Framing(options)) for options in offers])
    assert found == [f"B. {other}", f"B. {free}", free]


def test_a_model_gets_one_instruction():
    own = Framing(instruction="Be brief.").around("Why?")
    assert fill(SHORT_ANSWER_PROMPT, own) == "Why?\nBe brief."
    assert fill("Q: {question} A:", own) == "Q: Why? A:"
    assert fill(SHORT_ANSWER_PROMPT, Framing(("x", "y"), "See.").around("Why?")) == (
        f"See.\nWhy?\nA. x\nB. y\n{CHOOSE}"
    )


def test_an_audit_tells_a_model_that_reads_the_options_from_one_that_likes_a_letter(tmp_path):
    rows = [
        {"id": n, "image": embedded(n // 2), "question": ["Who?", "Who is it?"][n % 2]}
        | {"group": n // 2, "choices": PETS[n // 2 % 3 :] + PETS[: n // 2 % 3], "answer": "dog"}
        for n in range(12)
    ]
    write(tmp_path / "set" / "test-00000-of-00001.parquet", rows)

    def reader(picture, question):
        return next(line[0] for line in question.splitlines() if line.endswith("dog"))

    result = audit(
        [reader, lambda *_: "A"], tmp_path / "set", edits=False, workspace=tmp_path / "workspace"
    )
    found = [
        [s[k] for k in ("rule", "vqa_score", "agreement", "flip_rate_reordered")]
        for s in result.scores
    ]
    assert found == [["choice", 100, 100, 0], ["choice", pytest.approx(100 / 3), 100, 100]]
    assert result.scores[1]["dominant_answer"] == {"answer": "A", "share": 100}
    page = result.page.read_text()
    assert "Choice accuracy" in page and "VQA score" not in page.replace("highest VQA score", "")
    assert "After reordering the options" in page


QUESTIONS = [
    {"question_id": 5, "image": "a.jpg", "question": "What colour is it?", "answer": "green"},
    {"question_id": 6, "image": ["a.jpg", "b.jpg"], "question": "Alike?", "answer": "no"},
    {"question_id": 7, "image": "b.jpg", "question": "How many?", "answer": "4"},
]
SAID = [
    (n, row, text)
    for n, (row, text) in enumerate(zip(QUESTIONS, ["Green", "no", "7"], strict=True))
]


def logged(n, row, text):
    return {"doc_id": n, "target": row["answer"], "filtered_resps": [text]}


@pytest.mark.parametrize(
    "line",
    [
        lambda n, q, text: (
            logged(9, q, text) | {"submission": {"question_id": q["question_id"], "answer": ""}}
        ),
        lambda n, q, text: logged(9, q, text) | {"doc": q, "resps": [["?"]]},
        lambda n, q, text: logged(n, q, text) | {"input": f"So, {q['question']}\nBe brief."},
        logged,
        lambda n, q, text: {"index": q["question_id"], "answer": q["answer"], "prediction": text},
        lambda n, q, text: {"question_id": q["question_id"], "prompt": q["question"], "text": text},
        lambda n, q, text: {
            "question_id": q["question_id"],
            "direct_answer": text,
            "multiple_choice": "",
        },
    ],
)
def test_results_as_other_tools_write_them(vqar, tmp_path, line):
    vqar("import-questions", write(tmp_path / "q.json", QUESTIONS))
    results = write(tmp_path / "r.jsonl", [line(*each) for each in reversed(SAID)])
    assert (
        vqar("evaluate", "--predictions", results, "--split", "train", "--json").json()["vqa_score"]
        == 50
    )


def test_a_log_of_another_order_is_refused(vqar, tmp_path):
    vqar("import-questions", write(tmp_path / "q.json", QUESTIONS))
    results = write(tmp_path / "r.jsonl", [logged(2 - n, row, text) for n, row, text in SAID])
    assert "does not match" in vqar("evaluate", "--predictions", results, "--split", "train").err


def test_rows_without_an_id_of_their_own_are_matched_where_that_is_clear(vqar, tmp_path):
    asked = [("a.jpg", "Who?", "x"), ("a.jpg", "Why?", "y"), ("b.jpg", "Who?", "z")]
    vqar(
        "import-questions",
        write(
            tmp_path / "q.json",
            [{"id": i, "image": i, "text": q, "answer": a} for i, q, a in asked],
        ),
    )

    def scored(*keys):
        rows = [dict(zip(keys, (i, f"{q}\nBe brief.", a), strict=True)) for i, q, a in asked[::-1]]
        return vqar(
            "evaluate",
            "--predictions",
            write(tmp_path / "r.json", rows),
            "--split",
            "train",
            "--json",
        )

    assert scored("image", "question", "prediction").json()["vqa_score"] == 100
    assert scored("question_id", "prompt", "text").json()["vqa_score"] == 100
    assert "could answer a.jpg-1 or b.jpg" in scored("seen", "question", "prediction").err


def test_a_subset_is_scored_when_asked_for_and_says_so(vqar, tmp_path):
    vqar("import-questions", write(tmp_path / "q.json", QUESTIONS))
    results = write(tmp_path / "r.json", {"5": "green", "99": "x"})
    command = ["--predictions", results, "--split", "train"]
    assert "add --subset" in vqar("evaluate", *command).err
    scores = vqar("evaluate", *command, "--subset", "--json").json()
    assert [scores[key] for key in ("vqa_score", "subset_of", "unscored_others")] == [100, 2, 1]
    assert "This is a subset: 1 of the split's 2" in vqar("report", *command, "--subset").out
    assert (
        json.loads((tmp_path / "workspace/reports/train subset.json").read_text())["subset_of"] == 2
    )
