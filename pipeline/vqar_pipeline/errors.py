"""Errors that are the user's to fix. The command prints them without a traceback."""

from collections.abc import Iterable


class VqarError(Exception):
    """The message names the cause and the fix."""


class MissingError(VqarError):
    """An artifact has not been made, or not finished."""


class StaleError(VqarError):
    """An artifact was made from inputs that have since changed."""


def abridged(items: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """A few examples for a message: `1, 2, 3 and 40 more`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + rest


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    return error is not None and (isinstance(error, kind) or caused_by(error.__cause__, kind))
