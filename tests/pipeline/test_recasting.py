import re
from random import Random

import pytest

from vqar_pipeline.language.guard import rejection_reason
from vqar_pipeline.language.recasting import recast

THINGS = ["bus", "man", "couch", "plane", "kid", "car", "tie"]
OFFERS = ["red", "gray", "big", "large", "a sofa", "a couch", "a guy", "one", "2", "under the bed"]
# Anything may go before these, but their own words must stay as they are.
DELICATE = [
    "Is the {0} {1} or {2}?",
    "Is the {0} {1}, {2}?",
    "Is the {0} {1} vs {2}?",
    "Is the {0} {1}/{2}?",
    "Which is the {0}, {1} or {2}?",
    "Are there one or two dogs near the {0}?",
    "Does the {0} say two cars?",
    "What is the {0} called?",
]
ORDERED = [
    "Is the {} not red?",
    "Isn't the {} red?",
    "Is there no {}?",
    "What is not on the {}?",
    "Can you tell me what color the {} is?",
    "Do you know where the {} is?",
    "Can you see what the {} holds?",
    "Could you describe the {}?",
    "Is the {} real?",
    "Is there a {} and what is on it?",
]
FRAMES = r"(here, |in this \w+, )?(tell me, |please say, |i wonder, )?{}( here| in this \w+)?\?"


def versions(question, draws=200):
    return {recast(question, Random(seed)) for seed in range(draws)}


def is_only_framed(version, question):
    return re.fullmatch(FRAMES.format(re.escape(question[:-1])), version, re.IGNORECASE)


@pytest.mark.parametrize("seed", range(3))
def test_choices_negations_and_requests_keep_their_form(seed):
    draw = Random(seed)
    for _ in range(1000):
        choice = draw.choice(DELICATE).format(draw.choice(THINGS), *draw.sample(OFFERS, 2))
        other = draw.choice(ORDERED).format(draw.choice(["bus", "cat"]))
        assert is_only_framed(recast(choice, draw), choice)
        assert is_only_framed(recast(other, draw).replace("colour", "color"), other)


@pytest.mark.parametrize(
    "question",
    [
        "Is it raining? What is the man holding?",
        "Look at the couch. Is it gray?",
        'Is "Big Man" on the truck?',
        "Is 'the car' on the poster?",
        "Is de kat zwart?",
        "Was ist das?",
        "公交车是什么颜色",
        "?",
    ],
)
def test_what_the_rules_cannot_read_is_left_alone(question):
    assert versions(question) == {question}


@pytest.mark.parametrize(
    ("question", "kept"),
    [
        ("Which one is over 20?", "which one over 20"),
        ("Which man is taller?", "which man"),
        ("What plane is the scan in?", "plane"),
        ("Did the game end in a tie?", "tie"),
        ("Is there little snow on the seat?", "little seat"),
        ("Are some kids in middle school?", "some middle"),
        ("Is that a lie?", "lie"),
        ("Is the large bowel under pressure?", "large under"),
        ("Is the train car on the road sign?", "car road"),
        ("Is the woman taller than the lady?", "woman lady"),
        ("Does the carton contain vitamin A?", "A"),
        ("Is IT in the US?", "IT US"),
    ],
)
def test_words_whose_sense_hangs_on_their_place_stay(question, kept):
    found = versions(question)
    assert len(found) > 2
    assert all(set(kept.split()) <= set(re.findall(r"\w+", version)) for version in found)


@pytest.mark.parametrize(
    ("question", "never"),
    [
        ("Is he at the window?", "look at"),
        ("Does he live?", "live here"),
        ("What is the giraffe behind?", "behind is what"),
        ("What is chasing the dog?", "dog (is )?what"),
        ("What do giraffes usually eat?", "here|in this"),
    ],
)
def test_frames_that_would_ask_something_else(question, never):
    assert not [version for version in versions(question) if re.search(never, version)]


def test_plain_questions_still_vary():
    found = versions("Is the man on the couch?")
    assert len(found) > 40 and all(any(w in v for v in found) for w in ("guy", "sofa", "true"))
    plain = [version for version in found if re.fullmatch(r"is the \w+ on the \w+\?", version)]
    assert plain and not any(rejection_reason("Is the man on the couch?", each) for each in plain)
