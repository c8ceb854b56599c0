"""Whether a question can be answered from the things that it names."""

import re
from pathlib import Path

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.words import stems

SCENE = set(stems(read_yaml(Path(__file__).with_name("label_words.yaml"))["scene"]))
CLOSED = r"(is|are|was|were|do|does|did|has|have|can|could|will|would|should)\b"
# Whether, how many, what it is like, and what is on it or in its grasp.
ABOUT_THE_THING = re.compile(
    rf"""^{CLOSED} | \bhow\ (?!far|close) | \b(
        colou?rs?|kinds?|types?|sort|shape|brand|breed|pattern|number|size|gender|name|made|side
        |direction|way|time|animals?|vehicles?|sport|says?|written|doing
        |wearing|holding|carrying|eating|drinking|riding|hands?|head
        |(sitting|standing|lying|laying)\ on|(is|are)\ (on|in|inside)
    )\b""",
    re.VERBOSE,
)
# These only say which things are meant.
PLACING = re.compile(r"(?<!what is)(?<!what's) in the (sky|background|room)\b|\beach other\b")


def reaches_further(question: str, answer_is_detected: bool) -> bool:
    """What a man looks at may be anywhere, so the detector must have found it."""
    if SCENE & set(stems(PLACING.sub("", question.lower()))):
        return True
    return not (answer_is_detected or ABOUT_THE_THING.search(question.lower()))
