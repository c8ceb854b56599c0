"""Questions that a detector's labels can answer: whether a thing is there, and how many are."""

from random import Random

from vqar_pipeline.language.recasting import PICTURES

IRREGULAR = {"person": "people", "man": "men", "woman": "women", "child": "children"}
IRREGULAR |= {"foot": "feet", "mouse": "mice", "knife": "knives", "leaf": "leaves"}
IRREGULAR |= {"bus": "buses", "sheep": "sheep", "shelf": "shelves"}
PLACES = ["", "", " here", *(f" in the {picture}" for picture in PICTURES[:3])]
WHETHER = [
    "Is there {one}",
    "Are there {many}",
    "Are there any {many}",
    "Is this {one}",
    "Do you see {one}",
]
COUNTED = [" are there", " are there", " can be seen", " are shown", " are visible", ""]


def plural(name: str) -> str:
    *others, last = name.split()
    if last in IRREGULAR:
        last = IRREGULAR[last]
    elif last.endswith(("ch", "sh", "ss", "x")):
        last += "es"
    elif not last.endswith("s"):
        last += "s"
    return " ".join([*others, last])


def ask_whether(name: str, draw: Random) -> str:
    one = f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
    return f"{draw.choice(WHETHER).format(one=one, many=plural(name))}{draw.choice(PLACES)}?"


def ask_how_many(name: str, draw: Random) -> str:
    return f"How many {plural(name)}{draw.choice(COUNTED)}{draw.choice(PLACES)}?"
