"""A workbook's cell as the sheet shows it: 50% and 10:30, not 0.5 and 0.4375."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from typing import Any, NamedTuple

# Excel's built-in short date, without and with the time. Each country sees its own.
LOCAL_DATES = {"mm-dd-yy", "m/d/yy h:mm"}
LOCAL_MARKS = ("[$-f800]", "[$-f400]", "[$-x-sys")
LITERAL = r'"[^"]*"|\\.|[_*].|\[[^\]]*\]'
NUMBER_PARTS = re.compile(rf"{LITERAL}|General|[#0?][#0?,.]*(?:E[+-]0+| \?+/\?+|/\?+)?|.", re.I)
TIME_PARTS = re.compile(rf"{LITERAL}|AM/PM|y+|m+|d+|h+|s+|\.0+|.", re.IGNORECASE)
EXCELS_FIRST_DAY = datetime(1899, 12, 31)


class UnclearCell(NamedTuple):
    """It stops an import only if its column is used."""

    value: Any
    number_format: str


def shown(value: Any, number_format: str | None) -> str | UnclearCell | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    pattern = number_format or "General"
    try:
        if isinstance(value, date | time | timedelta):
            return _moment(value, pattern)
        return _number(Decimal(f"{value:.15g}") if value % 1 else Decimal(int(value)), pattern)
    except (ValueError, ArithmeticError):
        return UnclearCell(value, pattern)


def _literal(part: str) -> str:
    if part[0] == "[":  # a colour or a locale, which may name a currency
        if part[1] in "<>=":
            raise ValueError("a conditional format")
        return part[2:-1].split("-")[0] if part[1] == "$" else ""
    return {'"': part[1:-1], "\\": part[1:], "_": "", "*": ""}.get(part[0], part)


def _number(value: Decimal, pattern: str) -> str:
    sections: list[list[str]] = [[]]  # for positive numbers, negative ones and zero
    for part in NUMBER_PARTS.findall(pattern.replace("@", "General")):
        if part == ";":
            sections.append([])
        else:
            sections[-1].append(part)
    own = 1 if value < 0 else 2 if value == 0 else 0
    parts = sections[own if own < len(sections) else 0]
    places = [part for part in parts if part[0] in "#0?" or part.lower() == "general"]
    if len(places) > 1:
        raise ValueError("digits in several places")
    size = abs(value) * 100 ** parts.count("%")
    text = "".join(_digits(size, part) if part in places else _literal(part) for part in parts)
    signed = value < 0 and len(sections) == 1 and re.search("[1-9]", text)
    return ("-" if signed else "") + text.strip()


def _digits(size: Decimal, pattern: str) -> str:
    if pattern.lower() == "general":
        return f"{size:f}"
    if "/" in pattern:
        nearest = Fraction(size).limit_denominator(10 ** len(pattern.split("/")[1]) - 1)
        whole, rest = divmod(nearest, 1) if " " in pattern else (0, nearest)
        return " ".join(str(each) for each in (whole, rest) if each) or "0"
    pattern, scientific, exponent = pattern.upper().partition("E")
    if scientific:
        power = size.adjusted() if size else 0
        return f"{_digits(size.scaleb(-power), pattern)}E{power:+0{len(exponent)}d}"
    size = size.scaleb(-3 * (len(pattern) - len(pattern.rstrip(","))))
    before, point, after = pattern.rstrip(",").partition(".")
    rounded = size.quantize(Decimal(1).scaleb(-len(after)), ROUND_HALF_UP)
    units, _, decimals = f"{rounded:{',' * (',' in before)}f}".partition(".")
    decimals = decimals.rstrip("0").ljust(after.count("0"), "0")
    return units.removeprefix("0").zfill(before.count("0")) + point + decimals


def _moment(value: date | time | timedelta, pattern: str) -> str:
    if pattern in LOCAL_DATES or pattern.lower().startswith(LOCAL_MARKS):
        raise ValueError("a local format")
    if isinstance(value, timedelta):
        moment = EXCELS_FIRST_DAY + value
    elif isinstance(value, time):
        moment = datetime.combine(EXCELS_FIRST_DAY, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    parts = TIME_PARTS.findall(pattern.split(";")[0])
    codes = [part.lower() for part in parts]
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in codes else moment.hour
    seconds = int((moment - EXCELS_FIRST_DAY).total_seconds())
    numbers = {"d": moment.day, "h": hour, "m": moment.month, "s": moment.second}
    numbers |= {"[h": seconds // 3600, "[m": seconds // 60, "[s": seconds}
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
    units = {n: c.strip("[]")[0] for n, c in enumerate(codes) if re.fullmatch(r"\[?[ymdhs]+\]?", c)}
    order, text = ["", *units.values(), ""], ""
    for position, (part, code) in enumerate(zip(parts, codes, strict=True)):
        if code in names:
            text += moment.strftime(names[code])
        elif code == "am/pm":
            text += "AM" if moment.hour < 12 else "PM"
        elif re.fullmatch(r"\.0+", code):
            text += f".{moment.microsecond:06d}"[: len(code)]
        elif position in units:
            turn, unit = list(units).index(position), units[position]
            if len(code.strip("[]")) > 2 or unit == "y":
                raise ValueError("an unusual code")
            # m is minutes after hours or before seconds, and otherwise the month.
            minutes = code[0] == "m" and (order[turn] == "h" or order[turn + 2] == "s")
            number = moment.minute if minutes else numbers["[" * (code[0] == "[") + unit]
            text += f"{number:0{len(code.strip('[]'))}d}"
        else:
            text += _literal(part)
    return text.strip()
