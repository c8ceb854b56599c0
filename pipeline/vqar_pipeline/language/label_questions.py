"""Questions that a detector's labels can answer: whether a thing is there, and how many are."""

from random import Random

from vqar_pipeline.language.label_nouns import Noun

PLACES = ["", "", " here", *(f" in the {picture}" for picture in ("picture", "photo", "image"))]
ANY = ["Are there {many}", "Are there any {many}"]
# Not "Is this a cat?", which a cat in the corner does not make true.
WHETHER = {
    "singular": ["Is there {one}", *ANY, "Can you see {one}", "Do you see {one}"],
    "plural": [*ANY, "Do you see any {many}"],
    "mass": ["Is there {many}", "Is there any {many}", "Do you see any {many}"],
}
COUNTED = [" are there", " are there", " can be seen", " are shown", " are visible", ""]


def ask_whether(noun: Noun, draw: Random) -> str:
    question = draw.choice(WHETHER[noun.number]).format(one=noun.one, many=noun.many)
    return f"{question}{draw.choice(PLACES)}?"


def ask_how_many(noun: Noun, draw: Random) -> str:
    return f"How many {noun.many}{draw.choice(COUNTED)}{draw.choice(PLACES)}?"
