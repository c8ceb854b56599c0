import csv
from collections import Counter
from itertools import combinations
from random import Random

import pyarrow.parquet as pq
import pytest

from tests import toy
from vqar_pipeline.language.guard import objection, word_difference
from vqar_pipeline.language.pivots import MARIAN
from vqar_pipeline.language.selection import Candidate, CandidateFilter, FilterConfig, Verdict, draw
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase


@pytest.mark.parametrize(
    ("question", "candidate", "reason"),
    [
        ("What is in her left hand?", "What is in her right hand?", "side"),
        ("Is the lamp above the bed?", "Is the lamp below the bed?", "side"),
        ("Is the dog chasing the cat?", "Is the cat chasing the dog?", "roles"),
        ("Is the dog chasing the cat?", "Is the dog chased by the cat?", "roles"),
        ("What is the giraffe behind?", "What is behind the giraffe?", "roles"),
        ("Is the red cup near the blue pot?", "Is the blue cup near the red pot?", "roles"),
        ("Are there two zebras?", "Are there three zebras?", "number"),
        ("Is the bus yellow?", "Is the bus orange?", "colour"),
        ("Who is wearing a hat?", "Who isn't wearing a hat?", "negation"),
        ("Where is the kite?", "What is the kite?", "question kind"),
        ("Is there a zebra?", "Is it a zebra?", "question kind"),
        ("Is the boy swimming?", "Can the boy swim?", "question kind"),
        ("What is on the box?", "What is in the box?", "preposition"),
        ("What is on the plate?", "What is the plate?", "preposition"),
        ("Is the door open?", "Is the door closed?", "content"),
        ("What is he holding?", "What is she holding?", "content"),
        ("How many kinds of fruit are there?", "How many fruits are there?", "content"),
        ("Are the birds white?", "Are any birds white?", "content"),
        ("Is the man painting?", "Is the man painted?", "roles"),
        ("Does the man have a hat?", "Is the man a hat?", "content"),
        ("What does the man see?", "What is the man?", "content"),
        (
            "How many people sit on the bench?",
            "How many people can sit on the bench?",
            "question kind",
        ),
        ("What is the man eating?", "What has the man eaten?", "question kind"),
        ("Is this a safe place to swim?", "Is there a safe place to swim?", "question kind"),
        ("Is it -5 degrees?", "Is it 5 degrees?", "symbol"),
        ("Is he not tall and happy?", "Is he tall and not happy?", "roles"),
        ("Is he wearing glasses?", "Is he wearing glass?", "content"),
        ("What is this made of?", "What made this?", "preposition"),
        ("Is the column > 20?", "Is this column < 20?", "symbol"),
        ("Is the blood type B+?", "Is the blood type B-?", "symbol"),
        ("Is the book about C++?", "Is the book about C?", "symbol"),
        ("Is x > y?", "Is y > x?", "roles"),
        ("Is it 3.5 cm?", "Is it 35 cm?", "number"),
        ("Is it .5 cm?", "Is it 5 cm?", "number"),
        ("Is the ferry at pier A?", "Is the ferry at the pier?", "content"),
        ("Does it contain vitamin A?", "Does it contain a vitamin?", "content"),
        ("is the ferry at pier a?", "is the ferry at a pier?", "content"),
        ("Is Plan A shown?", "Is a plan shown?", "content"),
        ("A is on the left?", "It is on the left?", "content"),
        ("Can you see a type I fracture?", "Can you see a type fracture?", "content"),
        ("Is the shirt size S?", "Is the shirt this size?", "content"),
        ("Is this the IT room?", "Is this the room?", "content"),
        ("Is it 5 am?", "Is it 5?", "content"),
        ("Is this an AIDS poster?", "Is this an aid poster?", "content"),
        ('Does it say "The End"?', 'Does it say "End"?', "quotation"),
        ("Does it say 'two kids'?", "Does it say '2 children'?", "quotation"),
        ('Does the sign say "Stop"?', "Does this sign say \u201cSTOP\u201d?", None),
        ("Is the ferry at pier A?", "Is this ferry at pier A?", None),
        ("Is the column > 20?", "Is this column >20?", None),
        ("Can I see a TV?", "Can you see a television?", None),
        ("IS THERE A DOG?", "Can you see a dog?", None),
        ("Is the T-shirt red?", "Is this t shirt red?", None),
        ("Is there a dog?", "Does the picture show a dog?", None),
        ("Is there a dog?", "Can you see any dogs?", None),
        ("What color is the bowl?", "What color does the bowl have?", None),
        ("What color is the sofa?", "What's the colour of the couch?", None),
        ("How many men are in the photo?", "How many men can you see?", None),
        ("Are there 2 kids?", "Are there two children?", None),
        ("Is the dog chasing the cat?", "Is the cat being chased by the dog?", None),
        ("What is the horse eating?", "The horse is eating what?", None),
        ("What is on the table?", "On the table, what is there?", None),
        ("Is it day or night?", "Is it night or day?", None),
        ("Where is the tail of the cat?", "Where is the cat's tail?", None),
    ],
)
def test_guard(question, candidate, reason):
    assert word_difference(question, candidate) == reason
    assert word_difference(candidate, question) == reason
    assert bool(objection(question, candidate)) == bool(reason)


@pytest.mark.parametrize(
    ("question", "candidate", "reason"),
    [
        ("What kind of bird is that?", "Is that some kind of bird?", "question kind"),
        ("Is the soup hot or cold?", "Has the soup cooled?", "question kind"),
        ("Where was this filmed?", "When did they film this?", "question kind"),
        ("How many owls are there?", "Name the owls that you see.", "question kind"),
        ("Are all the cups full?", "Is any one of the mugs filled?", "scope"),
        ("Is the dog chasing the cat?", "Would you say the cat is chasing the dog?", "roles"),
        ("What does the vase stand on?", "What stands on the vase?", "roles"),
        ("Which tree is nearest?", "Name the tree that is farthest.", "side"),
        ("Is the pole taller than the wall?", "Is the pole wider than that wall?", "comparison"),
        ("Can horses eat this?", "Are horses feeding on this?", "tense"),
        ("Is he jumping?", "Is he about to leap?", "tense"),
        ("Are there three kites?", "Can you spot four kites?", "number"),
        ("Is the column > 20?", "Would you call the column < 20?", "symbol"),
        ("Does it contain vitamin A?", "Is there a vitamin in it?", "symbol"),
        ("Who is wearing a hat?", "Who hasn't got a hat on?", "negation"),
        ("Is he not tall and happy?", "Is he tall and not happy?", "negation"),
        ("Is he wearing glasses?", "Is he wearing glass?", "content"),
        ("Is there a zebra?", "Is it a zebra?", "grammar"),
        ("What is on the plate?", "What is the plate?", "grammar"),
        ("Is the man painting?", "Is the man painted?", "grammar"),
        ("Are the birds white?", "Are any birds white?", "grammar"),
        ("Does the man have a hat?", "Is the man a hat?", "grammar"),
        ("What color is the girl's coat?", "What color is the coat girl?", "garbled"),
        ("How many lamps are there?", "What's the number of broken lamps?", "content"),
        ("How many lamps are there?", "How many broken lamps can you see?", "content"),
        ("Is there a lamp?", "Are there any broken lamps?", "content"),
        ("What is the boy painting?", "What is the boy painting with?", "roles"),
        ("How many men hold flags?", "How many flags do the men hold?", "roles"),
        ("What is the van's brand?", "Which model is that van?", "content"),
        ("Are both cats black?", "Is either cat black?", "scope"),
        ("Is the cake iced?", "Will the cake be frosted?", "tense"),
        ("Would you call them?", "Would they phone you?", "roles"),
        ("How many owls are there?", "Count the owls.", None),
        ("Is the oven gas or electric?", "Which is it, a gas oven or an electric one?", None),
        ("On which side is the cup?", "Is the mug on the left or the right?", None),
        ("Is the door open?", "Has the door been left ajar?", None),
        ("Are there two cats?", "Is a pair of cats present?", None),
        ("What color is the van?", "Tell me the shade of that van.", None),
    ],
)
def test_what_no_entailment_model_may_overrule(question, candidate, reason):
    found = objection(question, candidate)
    assert (found.reason if found and found.is_final else None) == reason


@pytest.mark.parametrize("seed", range(20))
def test_judging_only_what_is_drawn_gives_what_judging_all_would(seed):
    chance = Random(seed)
    pool = [Candidate("q", str(n), "", chance.choice("abcd")) for n in range(12)]
    verdicts = {c: Verdict(*c[:3], 1, chance.choice([None, "meaning"])) for c in pool}
    passing = [each for each in pool if not verdicts[each].reason]
    (drawn,), judged = draw([pool], 3, lambda some: {each: verdicts[each] for each in some})
    assert drawn == draw([passing], 3, lambda _: verdicts)[0][0]
    assert len({each.kind for each in drawn}) == min(3, len({each.kind for each in passing}))
    assert all(verdict.reason or each in drawn for each, verdict in judged.items())


def test_wordings_that_differ_in_a_sign_are_two_wordings_with_two_meanings():
    values = "5|-5|+5|.5|5%|5°|#5|$5|<5|>5|=5|!=5|5.5|5,5|55|5 5|5-5|5/5|5:5|5\u00d75|5²|B|B+|B-"
    values += "|C++|C#|R&B|RB|5'|5\"|+|-|कल|काल"
    for first, second in combinations([f"Is it {v} here?" for v in values.split("|")], 2):
        assert wording_key(first) != wording_key(second)
        assert word_difference(first, second), (first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Is the man's T-shirt red?", "is the mans tshirt  red"),
        ("Is it > 5 cm?", "- Is it >5cm ?"),
        ("Is it \u22125?", "Is it -5."),
        ("¿Un café?", "un cafe\u0301"),
    ],
)
def test_case_spacing_and_punctuation_make_no_new_wording(first, second):
    assert wording_key(first) == wording_key(second)


def test_a_candidate_goes_only_to_the_question_with_its_sign(empty, bert, tmp_path):
    rows = [
        {
            "question_id": n,
            "image_id": n,
            "question": f"Is the mass {sign} 2 cm?",
            "answers": ["no"],
        }
        for n, sign in enumerate("><")
    ]
    toy.add_split(empty, "train", rows)
    path = tmp_path / "llm.csv"
    path.write_text("question,candidate\nis the mass >2 cm,Is the mass over 2 cm?")
    config = RephraseConfig(candidates=path, guard=False, encoder=bert, threshold=-1)
    build_rephrase(empty, "train", config)
    assert pq.read_table(empty.rephrase("train"))["question_id"].to_pylist() == ["0"]


@pytest.fixture(scope="module")
def marian_sample(reference_data):
    """Round trips, their labels, and what the default filter keeps of them."""

    def read(name):
        with (reference_data / "marian" / name).open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    labels = {(r["question"], wording_key(r["candidate"])): r["label"] for r in read("labels.csv")}
    trips = [(r["question"], r["candidate"], r["pivot"]) for r in read("round-trips.csv")]
    return trips, labels, kept_by(FilterConfig(), trips)


def kept_by(config, trips):
    sieve = CandidateFilter(config)
    sieve.add(trips)
    return {(v.question, wording_key(v.candidate)) for each in sieve.kept.values() for v in each}


def test_guard_on_real_marian_output(marian_sample):
    trips, labels, kept = marian_sample
    labelled = {question for question, _ in labels}
    known = [trip for trip in trips if (trip[0], wording_key(trip[1])) in labels]
    unguarded = kept_by(FilterConfig(guard=False, threshold=0.95), known)
    plain, default = (
        Counter(labels[k] for k in keys if k[0] in labelled) for keys in (unguarded, kept)
    )
    assert (plain["same"], plain["changed"]) == (196, 16)
    assert default["same"] >= 250 and default["changed"] <= 2


def test_marian_pivots_are_ranked_by_their_yield(marian_sample):
    trips, _, kept = marian_sample
    good = Counter(pivot for text, back, pivot in trips if (text, wording_key(back)) in kept)
    assert set(MARIAN) == {pivot for _, _, pivot in trips}
    yields = [good[pivot] for pivot in MARIAN]
    assert yields == pytest.approx(sorted(yields, reverse=True), abs=2)


def test_selection(empty):
    question = "How many dogs are there?"
    good = [
        "How many dogs?",
        "How many dogs are here?",
        "How many dogs do you see?",
        "How many dogs are visible?",
    ]
    bad = {
        "how many dogs are there": "unchanged",
        "How many cats are there?": "content",
        "Could you please tell me what number of dogs is depicted in this scene?": "similarity",
    }
    rows = [
        {"question_id": n, "image_id": n, "question": question, "answers": ["2"]} for n in range(9)
    ]
    toy.add_split(empty, "train", rows)
    toy.add_translations(empty, "train", lambda text: [*good, "HOW MANY  DOGS!", *bad])
    config = RephraseConfig(threshold=0.8, entailment=None)
    stamp = build_rephrase(empty, "train", config)

    kept = pq.read_table(empty.rephrase("train")).to_pylist()
    draws = [{row["rephrasing"] for row in kept if row["question_id"] == str(n)} for n in range(9)]
    assert all(len(draw) == 3 for draw in draws) and set.union(*draws) == set(good)
    assert all(row["image_id"] == row["question_id"] and row["similarity"] >= 0.8 for row in kept)
    rejects = pq.read_table(empty.rejects("train")).to_pylist()
    assert {row["candidate"]: row["reason"] for row in rejects} == bad
    empty.rephrase("train").unlink()
    assert build_rephrase(empty, "train", config) == stamp


def test_candidates_from_a_file(empty, tmp_path):
    row = {
        "question_id": 1,
        "image_id": 1,
        "question": "Is the sofa on the left?",
        "answers": ["no"],
    }
    toy.add_split(empty, "train", [row])
    good = [
        f"Is {which} on the left?" for which in ("the couch", "this sofa", "that sofa", "a sofa")
    ]
    lines = [f"is the sofa on the left;{text}" for text in [*good, "Is the sofa on the right?"]]
    path = tmp_path / "llm.csv"
    path.write_text("\n".join(["Question;Candidate", *lines, "Why?;How come?"]))
    config = RephraseConfig(candidates=path, per_question=0, threshold=0.7, entailment=None)
    stamp = build_rephrase(empty, "train", config)
    kept = pq.read_table(empty.rephrase("train")).to_pydict()
    assert sorted(kept["rephrasing"]) == sorted(good) and set(kept["source"]) == {"llm"}
    assert stamp.summary["rejected"] == {"side": 1, "not a question of the split": 1}
    path.write_text("\n".join(["Question;Candidate", *lines[:2]]))
    assert build_rephrase(empty, "train", config).summary["rephrasings"] == 2
