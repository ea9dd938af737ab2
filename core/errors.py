"""The errors that bdx raises on purpose. Each message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class BdxError(Exception):
    """A job, a file or the database failed."""

    exit_status = 1


class UsageError(BdxError):
    """The call itself was wrong."""

    exit_status = 2


class UnsupportedError(UsageError):
    """The data can't support a protocol or a model."""


def unknown(kind: str, name: str, choices: Iterable[str], advice: str = "") -> UsageError:
    """The error for a wrong name, with the nearest one and all that are valid."""
    valid = sorted(choices)
    parts = [f"Unknown {kind} {name!r}."]
    folded = {choice.lower(): choice for choice in valid}
    parts += [f"Did you mean {folded[near]}?" for near in get_close_matches(name.lower(), folded, n=1)]
    parts.append(f"Choose from: {', '.join(valid)}." if valid else "There are none to choose from.")
    return UsageError(" ".join([*parts, advice]).strip())
