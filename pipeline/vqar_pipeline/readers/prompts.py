"""A question as data sets write it, taken apart from the prompt that it stands in."""

import re
from typing import NamedTuple

from vqar_pipeline.language.choices import LETTERS

TAG = re.compile(r"<\|?(?:image|img)(?:[ _]?(\d+)|here|_placeholder)?\|?>|</image>", re.IGNORECASE)
# How a sentence starts that says how to answer, and asks nothing.
INSTRUCTION = re.compile(
    r"(?:^|(?<=[.?!:\n]))\s*(?:hint: *)?(?P<start>(?:please,? |just |only )*(?:"
    r"(?:answer|respond|reply)\b(?![^\n.]*\?)"
    r"|(?:give|provide|offer|write|output|return|use) [^\n.?]*\b(?:answer|response)\b"
    r"|(?:select|choose|pick) (?:the|one|from) [^\n.?]*\b(?:above|answer|letter)\b"
    r"|(?:keep|make) (?:it|the answer|your \w+) (?:very )?(?:brief|short|concise)"
    r"|(?:your|the) (?:answer|response) (?:should|must)\b"
    r"|be (?:brief|concise|succinct)\b|(?:short|concise|brief) answer\b"
    r"|when the provided information is insufficient|reference ocr tokens?:))",
    re.IGNORECASE,
)
LABEL = re.compile(r"^(?:question|q) ?: *", re.IGNORECASE)
CONTEXT = re.compile(r"(?:hint|context|lecture) ?: *(.*)", re.IGNORECASE | re.DOTALL)
HEADING = r"(?:(?i:options|choices) ?:\s*)"
FIRST_OPTION = re.compile(rf"(?:\s*{HEADING}|\s*\n\s*|(?<=\?) +)(\(?)A([.):]) ")
# Most questions are one plain sentence, and need none of this.
PLAIN = re.compile(r"[^\n<:.?!]*[.?!]*")


class Parts(NamedTuple):
    question: str
    choices: list[str] = []
    context: str = ""
    instruction: str = ""
    pictures: int = 0  # how many its tags stand for


def taken_apart(text: str, with_choices: bool = True) -> Parts:
    if PLAIN.fullmatch(text):
        return Parts(text)
    numbers = [found[1] for found in TAG.finditer(text) if found[0] != "</image>"]
    pictures = len(set(filter(None, numbers))) or len(numbers)
    text, context, instruction = TAG.sub(_in_place_of_a_tag, text).strip(), "", ""
    text = re.sub(r"\s*\b(?:short )?answer ?:$", "", text, flags=re.IGNORECASE) or text
    first, _, rest = text.partition("\n")
    if rest.strip() and (leading := INSTRUCTION.match(first)) and "?" not in first:
        text, instruction = rest.strip(), first[leading.start("start") :]
    if found := next((f for f in INSTRUCTION.finditer(text) if _ends(text, f.start())), None):
        text, instruction = text[: found.start()], f"{instruction} {text[found.start('start') :]}"
    text, choices = _options(text) if with_choices else (text, [])
    before, *after = re.split(r"\n\s*(?i:question) ?: *", text, maxsplit=1)
    if after:
        text, context = after[0], hint[1] if (hint := CONTEXT.match(before)) else before
    return Parts(LABEL.sub("", text), choices, context, instruction, pictures)


def _ends(text: str, place: int) -> bool:
    """Whether a question comes before this place, and neither one nor its options after it."""
    after = text[place:]
    asks = "?" in after and not re.match(r"\s*reference ocr", after, re.IGNORECASE)
    return bool(LABEL.sub("", text[:place]).strip()) and not (asks or FIRST_OPTION.search(after))


def _in_place_of_a_tag(tag: re.Match[str]) -> str:
    """Words, where the sentence needs them: "What is in <image 1>?"."""
    before = tag.string[: tag.start()].rpartition("\n")[2].rstrip()
    after = tag.string[tag.end() :].partition("\n")[0].strip()
    follows_a_word = before[-1:].isalnum() or before.endswith(",")
    if tag[1] and not follows_a_word and after[:1].islower():
        return "The image"
    return "the image" if follows_a_word and (tag[1] or after) else ""


def _options(text: str) -> tuple[str, list[str]]:
    """Lettered from A on, each in the same dress."""
    if not (first := FIRST_OPTION.search(text)) or not first.start():
        return text, []
    rest, choices = text[first.end() :], []
    between = r"\s*\n\s*" if "\n" in rest.strip() else r",? +"
    for letter in LETTERS[1:]:
        mark = re.escape(f"{first[1]}{letter}{first[2]} ")
        option, *more = re.split(between + mark, rest, maxsplit=1)
        choices.append(option.strip())
        if not more:
            break
        rest = more[0]
    return (text[: first.start()], choices) if len(choices) > 1 else (text, [])
