"""The errors that Surehand raises on purpose."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class SurehandError(Exception):
    """The base class of every error that Surehand raises on purpose."""


class InputError(SurehandError, ValueError):
    """The caller's input is wrong. The message names the cause and the fix; commands exit with status 2."""


class RobotError(SurehandError):
    """The robot could not carry out a command. The episode stops the arm and ends as `error`."""


class LinkLost(RobotError):
    """The robot can no longer be reached. Its last command ends at rest, so the other arms of a team may go on."""


def unknown(what: str, name: object, valid: Iterable[str]) -> InputError:
    """Build the `InputError` for a `name` that is not in `valid`. The message lists the valid names.

    `what` says what kind of name it is, such as "colour".
    """
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Valid {what}s: {', '.join(names) or 'none'}.")


def pick(what: str, name: str, valid: Iterable[str]) -> str:
    """Return the member of `valid` that equals `name`, ignoring letter case. Raises `InputError` if there is none."""
    names = list(valid)
    for candidate in names:
        if candidate.lower() == str(name).strip().lower():
            return candidate
    raise unknown(what, name, names)


def one_line(text: str) -> str:
    """Replace line breaks and control characters, which could break a row or control a terminal, with spaces."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def describe(error: "ValidationError") -> str:
    """Format a pydantic validation error as `key: problem` phrases."""
    phrases = []
    for item in error.errors():
        key = ".".join(str(part) for part in item["loc"])
        problem = "unknown key" if item["type"] == "extra_forbidden" else item["msg"].removeprefix("Value error, ")
        phrases.append(f"{key}: {problem}" if key else problem)
    return "; ".join(phrases)
