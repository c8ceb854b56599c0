from random import Random

import pytest

from vqar_pipeline.language.label_nouns import may_be_same, noun
from vqar_pipeline.language.label_questions import ask_whether


@pytest.mark.parametrize(
    ("label", "one", "many"),
    [
        ("strawberry", "a strawberry", "strawberries"),
        ("toy", "a toy", "toys"),
        ("tomato", "a tomato", "tomatoes"),
        ("photo", "a photo", "photos"),
        ("bookshelf", "a bookshelf", "bookshelves"),
        ("roof", "a roof", "roofs"),
        ("person", "a person", "people"),
        ("policeman", "a policeman", "policemen"),
        ("ottoman", "an ottoman", "ottomans"),
        ("sheep", "a sheep", "sheep"),
        ("bus", "a bus", "buses"),
        ("lens", "a lens", "lenses"),
        ("wine glass", "a wine glass", "wine glasses"),
        ("Computer_mouse_(device)", "a computer mouse", "computer mice"),
        ("bunch of grapes", "a bunch of grapes", "bunches of grapes"),
        ("hot dog,hotdog", "a hot dog", "hot dogs"),
        ("uniform", "a uniform", "uniforms"),
        ("umbrella", "an umbrella", "umbrellas"),
        ("hour hand", "an hour hand", "hour hands"),
        ("suv", "an suv", "suvs"),
    ],
)
def test_forms(label, one, many):
    assert noun(label) == ("singular", one, many)


@pytest.mark.parametrize(
    ("labels", "opening"),
    [
        (["skis", "scissors", "jeans", "people", "teeth", "cattle", "french fries"], "Are there"),
        (["broccoli", "grass", "toilet paper", "luggage"], "Is there"),
    ],
)
def test_plurals_and_mass_nouns_take_no_article(labels, opening):
    for label in labels:
        asked = {ask_whether(noun(label), Random(seed)).partition(label)[0] for seed in range(30)}
        assert asked == {f"{opening} ", f"{opening} any ", "Do you see any "}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("person", "people", True),
        ("men", "guy", True),
        ("giraffe", "giraffes", True),
        ("boat", "sailboat,sail boat", True),
        ("sign", "street sign", True),
        ("giraffe", "giraffe head", True),
        ("animal", "kitten", True),
        ("curtains", "drape", True),
        ("cat", "dog", False),
        ("car", "truck", False),
        ("person", "skateboard", False),
        ("baseball bat", "baseball glove", False),
    ],
)
def test_labels_that_may_be_one_thing(first, second, same):
    assert may_be_same(first, second) == may_be_same(second, first) == same
