"""The one exception that tools show without a traceback."""

from collections.abc import Iterable


class UserError(Exception):
    """Something the user can put right. The message names the file or flag, and the cause."""


def first_few(items: Iterable[object], most: int = 5) -> str:
    """The start of a list, for a message: `a, b and 7 more`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
