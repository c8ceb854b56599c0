import json
import re
from collections import Counter
from random import Random

import pytest

from vqar_pipeline.language.changes import MEANINGS, Change, kind_of_change
from vqar_pipeline.language.conflicts import conflict
from vqar_pipeline.language.grammar import recast, rewordings
from vqar_pipeline.language.grammar.parser import parse
from vqar_pipeline.language.words import tokens

THINGS = ["bus", "man", "couch", "plane", "kid", "car", "tie"]
OFFERS = ["red", "gray", "big", "large", "a sofa", "a couch", "a guy", "one", "2", "under the bed"]
CHOICES = [
    "Is the {0} {1} or {2}?",
    "Is the {0} {1}, {2}?",
    "Is the {0} {1} vs {2}?",
    "Is the {0} {1}/{2}?",
    "Which is the {0}, {1} or {2}?",
    "What is near the {0}: {1} or {2}?",
]


def versions(question, draws=30):
    reading = next(iter(parse(question)), None)
    found = (rewordings(question, reading, Random(seed)) for seed in range(draws))
    return {text: kind for each in found for text, kind in each.items()}


@pytest.mark.parametrize(
    "parts",
    [
        "|is|the train station|empty|",
        "|is|the man on the left|wearing a hat|",
        "|is|the man|wearing a hat on his head|",
        "|are|these|train tracks|",
        "|are|these people|friends|",
        "|does|the shirt that looks black|look sleeveless or long sleeved|",
        "|is|the small calf|in the bottom part of the image|",
        "|is|the mass|heterogenous in consistency|",
        "|has|the player|hit the ball yet|",
        "what color|is|the brick building||",
        "what|is|the man|holding|in his hand",
        "what|is|the palm tree|in front of|",
        "what|is|the object hanging on the wall||",
        "what kind of furniture|is|||to the left of the chair",
        "how many people|are|||wearing hats",
        "how many dogs|are|there||",
        "on which side of the photo|is|the bag||",
        "which organ||||contains the lesion",
    ],
)
def test_the_parser_finds_the_parts(parts):
    question = " ".join(filter(None, parts.split("|"))).capitalize() + "?"
    assert "|".join(map(str, parse(question)[0][:5])) == parts


@pytest.mark.parametrize(
    ("question", "kind", "rephrasing"),
    [
        ("What is the man holding?", "in place", "The man is holding what?"),
        ("What is the man holding?", "voice", "What is being held by the man?"),
        ("What is the man holding?", "cleft", "What is it that the man is holding?"),
        ("What is the man holding?", "contraction", "What's the man holding?"),
        ("What is the man holding?", "synonym", "What is the guy holding?"),
        ("What does the sign say?", "indirect", "Can you tell me what the sign says?"),
        ("Did the bus leave?", "indirect", "Would you say the bus left?"),
        ("What color are the walls?", "frame", "What is the color of the walls?"),
        ("What color are the walls?", "reorder", "Look at the walls. What color are they?"),
        ("How many mice are on the desk?", "request", "Count the mice on the desk."),
        ("Is the girl carrying boxes?", "voice", "Are boxes being carried by the girl?"),
        ("Is there a dog on the bed?", "reorder", "On the bed, is there a dog?"),
        ("Do you see an owl?", "frame", "Is there an owl?"),
        ("Is this a car?", "synonym", "Is this an automobile?"),
        ("Is it day or night?", "reorder", "Is it night or day?"),
        ("The hat is what size?", "reorder", "What size is the hat?"),
        ("On which side is the bag?", "reorder", "Which side is the bag on?"),
        ('Does the sign say "Stop Here"?', "indirect", 'Would you say the sign says "Stop Here"?'),
        ("WHAT IS THE DOG EATING?", "in place", "The dog is eating what?"),
        ("Urban or suburban?", "setting", "Looking at the image, Urban or suburban?"),
    ],
)
def test_each_kind_of_change(question, kind, rephrasing):
    assert versions(question)[rephrasing] == kind


@pytest.mark.parametrize("seed", range(3))
def test_what_is_offered_as_an_answer_keeps_its_words(seed):
    draw = Random(seed)
    for _ in range(300):
        offers = draw.sample(OFFERS, 2)
        question = draw.choice(CHOICES).format(draw.choice(THINGS), *offers)
        version = recast(question, draw)
        assert all(offer in version for offer in offers), (question, version)
        assert (
            not re.search("is it true|yes or no", version, re.IGNORECASE) or " or " not in question
        )


@pytest.mark.parametrize(
    "question",
    [
        "Is the bus not red?",
        "Isn't the bus red?",
        "Is there no bus?",
        "Can you tell me what color the bus is?",
        "Do you know where the bus is?",
        "Could you describe the bus?",
        "Is it raining? What is the man holding?",
        "Look at the couch. Is it gray?",
    ],
)
def test_negations_and_requests_stay_whole_inside_a_frame(question):
    found = [text.lower().replace("colour", "color") for text in versions(question)]
    assert len(found) > 2 and all(question.lower() in text for text in found)


@pytest.mark.parametrize("question", ["Is de kat zwart?", "Was ist das?", "公交车是什么颜色", "?"])
def test_what_is_not_english_is_left_alone(question):
    assert not versions(question) and recast(question, Random(0)) == question


@pytest.mark.parametrize(
    ("question", "kept"),
    [
        ("Which one is over 20?", "one over 20"),
        ("What plane is the scan in?", "plane"),
        ("Did the game end in a tie?", "tie"),
        ("Is there little snow on the seat?", "little seat"),
        ("Are the kids in middle school?", "middle"),
        ("Is the large bowel under pressure?", "large under"),
        ("Is the train car on the road sign?", "car road"),
        ("Is this a car crash scene?", "car"),
        ("Is the woman taller than the lady?", "woman lady"),
        ("Does the carton contain vitamin A?", "A"),
        ("Is IT in the US?", "IT US"),
        ('Is "Big Man" on the truck?', "Big Man"),
        ("Does the sign say two cars?", "two cars"),
    ],
)
def test_words_whose_sense_hangs_on_their_place_stay(question, kept):
    found = versions(question)
    assert len(found) > 2
    assert all(set(kept.split()) <= set(re.findall(r"\w+", version)) for version in found)


@pytest.mark.parametrize(
    ("question", "never"),
    [
        ("Is this a hot dog?", "dog hot"),
        ("Is this ice cream or cake?", "cake or cream"),
        ("Is this tomato soup or chili?", "tomato chili"),
        ("Is the flower real?", "seem|appear"),
        ("Is there enough light?", "see|show"),
        ("What is the giraffe behind?", "behind is what"),
        ("What is chasing the dog?", "dog (is )?what"),
        ("What do giraffes usually eat?", "In this"),
        ("How many years old is the boy?", "Count"),
        ("How many stories is the building?", "number of"),
        ("Is there a man in a suit?", "^In a suit"),
        ("What is the skier holding?", "is it holding"),
        ("Is a dog in the picture?", "is a dog\\?"),
    ],
)
def test_frames_that_would_ask_something_else(question, never):
    assert not [version for version in versions(question) if re.search(never, version)]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_words_is_taken_without_a_fault(seed):
    draw = Random(seed)
    words = "what how many is are does did the a this there of or not man's holding red bus you see"
    words = [*words.split(), "on", "made", "have", "why", "who", '"x y"', "3", "-", ",", "é", "'s"]
    for _ in range(400):
        opening = draw.choice(["What is", "Is", "How many", "Do you see", "Does the", ""])
        question = " ".join([opening, *draw.choices(words, k=draw.randrange(6))]) + "?"
        for text, kind in versions(question, 1).items():
            assert text == text.strip() and "  " not in text and kind in MEANINGS
            assert text.count('"x y"') == question.count('"x y"')
            assert not conflict(text, text)


@pytest.mark.parametrize("source", ["vqa2-slice/train_questions.json", "gqa-slice/train.jsonl"])
def test_real_questions_get_three_kinds_that_keep_what_decides_the_answer(reference_data, source):
    text = (reference_data / source).read_text()
    rows = (
        map(json.loads, text.splitlines()) if "jsonl" in source else json.loads(text)["questions"]
    )
    questions = Random(0).sample(sorted({row["question"] for row in rows}), 500)
    found = {question: versions(question, 1) for question in questions}
    assert sum(len({*kinds.values()}) >= 3 for kinds in found.values()) >= 450
    deciding = {"left", "right", "not", "no", "two", "three", "all", "both", "red", "white"}
    for question, kinds in found.items():
        wanted = Counter(word for word in tokens(question) if word in deciding)
        assert all(Counter(tokens(text)) >= wanted for text in kinds), question


@pytest.mark.parametrize(
    ("rephrasing", "kind"),
    [
        ("What's the man holding on the left?", Change.CONTRACTION),
        ("What is the guy holding on the left?", Change.SYNONYM),
        ("On the left, what is the man holding?", Change.REORDER),
        ("The man is holding what on the left?", Change.IN_PLACE),
        ("What is it that the man is holding on the left?", Change.CLEFT),
        ("What is being held by the man on the left?", Change.VOICE),
        ("Could you tell me what the man is holding on the left?", Change.INDIRECT),
        ("Name the thing in the man's left hand.", Change.REQUEST),
        ("Which item does the man have in hand at left?", Change.FRAME),
        ("In this photo, what is the man holding on the left?", Change.SETTING),
    ],
)
def test_the_kind_of_another_writers_rephrasing(rephrasing, kind):
    assert kind_of_change("What is the man holding on the left?", rephrasing) == kind
