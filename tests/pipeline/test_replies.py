import random

import pytest

from vqar_pipeline.language.answers import normalise
from vqar_pipeline.language.replies import comparable, short_answer

COLOUR, COUNT, CLOSED = "What color is the kite?", "How many dogs are there?", "Is there a cat?"
DRESSES = [
    "{}.",
    "**{}**",
    "*{}*",
    "`{}`",
    "__{}__",
    "Answer: {}",
    "**Answer:** {}",
    "**Final answer**: {}.",
    "The answer is **{}**.",
    "## Answer\n{}",
    "<think>It could be teal, or 4, or no.</think>\n{}",
    "It could be teal.\n</think>\n\n{}",
    "<think>Hm.</think><answer>{}</answer>",
    "We get $\\boxed{{\\text{{{}}}}}$.",
    "Let me look at the picture closely.\n\n{}",
    "First I look at the whole picture. So the answer is {}.",
    "{}\n\nThe picture shows this quite clearly.",
    "```\n{}\n```",
]


@pytest.mark.parametrize("dress", DRESSES)
def test_an_answer_is_found_in_any_dress_and_stays_itself(dress):
    answers = {
        COLOUR: ["green", "red and white", "B-", "B+"],
        COUNT: ["2", "-5", "0.5"],
        CLOSED: ["no"],
    }
    for question, each in answers.items():
        for answer in each:
            assert comparable(short_answer(dress.format(answer), question)) == normalise(answer)


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        (CLOSED, "Yes, there is a **cat** on the bed.", "yes"),
        (CLOSED, "No. There is only a dog.", "no"),
        (CLOSED, "There is no cat in the picture.", "no"),
        (CLOSED, "There is a cat.", "yes"),
        (CLOSED, "There is a dog.", "there is dog"),
        ("Is there a red cat?", "There is a cat.", "there is cat"),
        (CLOSED, "Yes and no", "yes and no"),
        (CLOSED, "Yes, no", "yes no"),
        (COUNT, "There are two.", "2"),
        (COUNT, "There are twenty-one dogs in the picture.", "21"),
        (COUNT, "There are no dogs.", "0"),
        (COUNT, "2 or 3", "2 or 3"),
        (COUNT, "More than 5", "more than 5"),
        (COUNT, "There are 2 dogs and 3 cats.", "2 dogs and 3 cats"),
        ("How many of the 3 cups are red?", "2 of the 3 cups are red.", "2"),
        (COLOUR, "The kite is green.", "green"),
        (COLOUR, "The **kite** is **green**.", "green"),
        (COLOUR, "The kite is not **green**.", "not green"),
        (COLOUR, "It is hard to say at first. Therefore, it is green.", "green"),
        (COLOUR, "red\nblue\ngreen", "red blue green"),
        (COLOUR, "**red** or **blue**", "red or blue"),
        ("What is on the plate?", "There is toast on the plate.", "toast"),
        ("What is the man holding?", "The man is holding a tennis racket.", "tennis racket"),
        ("What kind of sign is it?", "It is a stop sign.", "stop sign"),
        ("Is the bus red or blue?", "The bus is red.", "red"),
        ("What does the sign say?", "No parking", "no parking"),
        ("What does the sign say?", "No, thanks", "no thanks"),
        ("What is the title?", "Love is blind", "love is blind"),
        ("Which city is it?", "St. Louis", "st louis"),
        ("What is the sum?", "2*3*4", "2*3*4"),
        ("What is the limit?", "> 5", "> 5"),
        (COLOUR, "I'm sorry, but I can't help with that.", ""),
        (COLOUR, "I cannot determine the color.", ""),
        (COLOUR, "<think>It looks green, but", ""),
        (COLOUR, "unanswerable", "unanswerable"),
    ],
)
def test_sentences(question, reply, expected):
    assert comparable(short_answer(reply, question)) == expected


def test_numbers_have_one_spelling_and_stay_apart():
    same = [
        ["7", "7.0", "7.00", "seven", "Seven."],
        ["70", "70.0", "seventy"],
        ["0.5", ".5", "0.50"],
        ["-7", "-7.0"],
        ["12", "twelve"],
        ["100", "100.0", "a hundred", "one hundred"],
        ["1,205", "1205", "one thousand two hundred and five"],
        ["50%", "50 %", "fifty percent", "50.0 per cent"],
        ["0", "0.0", "zero", "none"],
        ["1.10.2"],
        ["1.1.2"],
        ["007"],
        ["7.05"],
        ["7.5"],
    ]
    forms = [{comparable(text) for text in each} for each in same]
    assert all(len(each) == 1 for each in forms) and len(set.union(*forms)) == len(same)


def test_any_text_gives_an_answer_no_longer_than_itself():
    draw, parts = (
        random.Random(0),
        [*"*_`$#\n .,:-{}\\", "is", "the", "or", "2", "Answer", "</think>", " "],
    )
    for _ in range(3000):
        reply = "".join(draw.choices(parts, k=draw.randrange(14)))
        for question in (COLOUR, COUNT, CLOSED, "Red or blue?"):
            assert len(short_answer(reply, question)) <= len(reply)
