import itertools
import json
from fractions import Fraction

import numpy as np
import pytest

from tests import toy
from tests.toy import evaluate_results
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import normalise, official_form
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.evaluation.questions import QuestionSet, cs_auc
from vqar_trainer.evaluation.summary import summarise


def vqa_score(prediction, answers, scoring="normalised"):
    return toy.references([answers], scoring).vqa_scores([prediction])[0]


@pytest.mark.parametrize("scoring", ["official", "normalised"])
def test_both_columns_of_the_official_cases(reference_data, scoring):
    cases = list(map(json.loads, (reference_data / "scoring-cases.jsonl").read_text().splitlines()))
    assert len(cases) == 2500
    references = toy.references([case["answers"] for case in cases], scoring)
    scores = references.vqa_scores([case["prediction"] for case in cases])
    assert scores.tolist() == [case[scoring] for case in cases]


@pytest.mark.parametrize("scoring", ["official", "normalised"])
def test_people_whose_answer_is_unknown_count_but_match_nothing(scoring):
    references = toy.references([["Cat"] + [None] * 9, [None, None], ["dog"] * 4], scoring)
    assert references.vqa_scores(["cat", "", "dog"]).tolist() == [0.3, 0, 1]


@pytest.mark.parametrize("people", range(4, 12))
def test_score_equals_leaving_each_person_out(people):
    for matches in range(people + 1):
        answers = ["cat"] * matches + [f"other {n}" for n in range(people - matches)]
        others = (answers[:n] + answers[n + 1 :] for n in range(people))
        expected = sum(min(Fraction(rest.count("cat"), 3), 1) for rest in others) / people
        assert vqa_score("cat", answers) == float(expected)


def test_few_references_score_the_share_of_the_top_count():
    assert [vqa_score(answer, ["a cat"]) for answer in ("Cat.", "dog")] == [1, 0]
    assert [vqa_score(answer, ["cat", "dog", "cat"]) for answer in ("cat", "dog")] == [1, 0.5]


@pytest.mark.parametrize(
    ("answer", "form"),
    [
        ("The T-shirt!", "t shirt"),
        ("1,000", "1000"),
        ("3.5 ft.", "3.5 ft"),
        ("Dont", "don't"),
        ("None", "0"),
    ],
)
def test_normalisation(answer, form):
    assert normalise(answer) == form


def test_vocabulary_and_targets():
    references = [["T-shirt"] * 2 + ["t shirt"], ["two", "2", "2"], ["2"], ["rare", "2", "rare"]]
    references = toy.references(references)
    assert Vocabulary.from_answers(references, None, 2).answers == ["2", "T-shirt"]
    assert Vocabulary.from_answers(references, 2, 100).answers == ["2"]
    answers = ["red"] + ["green"] * 2 + ["blue"] * 3 + ["white"] * 4
    vocabulary, references = Vocabulary(toy.COLOURS), toy.references([["pink"], answers])
    targets = [column.tolist() for column in vocabulary.targets(references)]
    assert targets == [[1] * 4, [3, 2, 1, 0], [1, 0.9, 0.6, 0.3]]
    assert [column.tolist() for column in vocabulary.best(references)] == [[-1, 3], [0, 1]]


def add_groups(workspace, sizes):
    rows = [
        {"question_id": 10 * group + n, "image_id": group, "question": "Is it?"}
        | {"answers": ["yes"] * 9 + ["maybe"], "answer_type": ["even", "odd"][group % 2]}
        | ({"rephrasing_of": 10 * group} if n else {})
        for group, size in enumerate(sizes)
        for n in range(size)
    ]
    np.random.default_rng(0).shuffle(rows)
    toy.add_split(workspace, "dev", rows)
    return rows


@pytest.mark.parametrize(("seed", "usual"), [(0, 4), (1, 4), (2, 2), (3, 3), (4, 6)])
def test_consensus_equals_enumerating_subsets(empty, seed, usual):
    rng = np.random.default_rng(seed)
    sizes = [usual] * 30 + rng.integers(1, 8, 12).tolist()
    rows = add_groups(empty, sizes)
    answers = rng.choice(["yes", "Yes.", "maybe", "no"], len(rows), p=[0.5, 0.2, 0.1, 0.2]).tolist()
    asked = QuestionSet(Split(empty, "dev"))
    result = summarise(asked, asked.score(answers))

    largest = min(usual, 4)
    groups = [
        [a for a, r in zip(answers, rows, strict=True) if r["image_id"] == g] for g in range(42)
    ]
    groups = [group for group in groups if len(group) >= largest]
    expected = {
        str(k): 100
        * np.mean([np.mean(["no" not in s for s in itertools.combinations(g, k)]) for g in groups])
        for k in range(1, largest + 1)
    }
    assert result["consensus"] == pytest.approx(expected)
    assert ("cs_auc" in result) == (largest == 4)
    assert (result["groups"], result["groups_too_short"]) == (len(groups), 42 - len(groups))
    agreeing = [len({answer.lower().strip(".") for answer in group}) == 1 for group in groups]
    assert result["agreement"] == pytest.approx(100 * np.mean(agreeing))
    worth = {"yes": 100, "Yes.": 100, "maybe": 30, "no": 0}
    originals = [
        (r, worth[a]) for a, r in zip(answers, rows, strict=True) if "rephrasing_of" not in r
    ]
    assert result["questions"] == 42
    assert result["vqa_score"] == pytest.approx(np.mean([score for _, score in originals]))
    odd = [score for row, score in originals if row["answer_type"] == "odd"]
    assert result["by_answer_type"]["odd"]["vqa_score"] == pytest.approx(np.mean(odd))


def test_cs_auc_of_the_papers_baseline():
    assert cs_auc([66.66, 59.41, 55.08, 52.02]) == pytest.approx(173.83)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([0, 10], r"lacks 1 of its questions \(20\)"),
        ([0, 10, 20, 99], r"1 that are not in it \(99\)"),
        ([0, 10, 20, "10"], "repeats question ids 10"),
    ],
)
def test_results_files_must_match_the_split(empty, tmp_path, ids, message):
    add_groups(empty, [1, 1, 1])
    path = tmp_path / "results.json"
    path.write_text(json.dumps([{"question_id": n, "answer": "yes"} for n in ids]))
    with pytest.raises(VqarError, match=message):
        evaluate_results(empty, path, "dev")
    path.write_text(
        json.dumps(
            [{"question_id": n, "answer": a} for n, a in ((20, 2), ("0", "yes"), (10.0, ""))]
        )
    )
    result = evaluate_results(empty, path, "dev")
    assert result["vqa_score"] == pytest.approx(100 / 3) and "consensus" not in result


APART = [
    ["B+", "B-", "B", "AB+", "AB-", "A+", "A-", "A", "", "the", "?", "+", "-"],
    ["5", "-5", ">5", "<5", ">= 5", "5+", "0.5", "-0.5", "5%"],
    ["34", "3,4", "3.4", "3/4", "3+4", "3,400", "3:4"],
    ["C", "C++", "C#", "x+y", "x-y", "-x", "x", "x > y", "x < y"],
    ["vitamin A", "vitamin", "vitamin A deficiency", "vitamin deficiency", "A and B", "A, B", "B"],
    [
        "HER2+",
        "HER2-",
        "ER+/PR-",
        "ER-/PR+",
        "(3, -4)",
        "(3, 4)",
        "O- blood",
        "O+ blood",
        "-$5",
        "$5",
    ],
]
ALIKE = [
    ["3400", "3,400", "3,400."],
    ["-5", "\u22125", "-5."],
    ["5", "+5", "Five", "(5)"],
    ["3, 4", "3,4", "3 4"],
    ["B+", "b +", "B+."],
    ["A", "a.", "(A)"],
    ["\u2265 5", ">=5"],
    ["caf\u00e9", "cafe\u0301"],
    ["a T-shirt", "t shirt", "The t-shirt."],
    ["1,000-2,000", "1000 - 2000"],
]


@pytest.mark.parametrize("answers", APART + ALIKE)
def test_what_tells_answers_apart_is_kept_and_nothing_else(answers):
    for truth, prediction in itertools.permutations(answers, 2):
        assert not truth or vqa_score(prediction, [truth]) == (answers in ALIKE), (
            truth,
            prediction,
        )


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_answers_have_their_official_form(seed):
    rng = np.random.default_rng(seed)
    words = ["Red", "two", "dont", "man's", "12:30", "1,000", "2.5", "t-shirt", "the dog", "a cat"]
    for _ in range(300):
        text = rng.choice([" ", ", ", " / "]).join(rng.choice(words, 3)) + rng.choice([*".!? "])
        if not ("1,000" in text and "-" in text):  # the script then joins hyphenated words
            assert normalise(text) == official_form(text)


def test_a_stored_vocabulary_keeps_its_places_when_answers_come_to_be_equal():
    vocabulary = Vocabulary(["3,4", "3 4", "cat"])
    assert (len(vocabulary), vocabulary.index("cat"), len(vocabulary.distinct())) == (3, 2, 2)
