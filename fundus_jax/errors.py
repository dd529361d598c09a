"""Errors that a user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable


class InputError(Exception):
    """A setting, table or folder is wrong. The message says what was found and what to do."""


class PhotographError(InputError):
    """One row's files cannot be used. The message becomes that row's reason for exclusion."""


class MissingColumnError(InputError):
    """A table lacks a column that is needed."""


def first_few(items: Iterable[object], limit: int = 5) -> str:
    """Lists items in a message without flooding the terminal."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
