"""The error raised for a mistake in the input."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence

from voisin.locale import Message, msg

_NAMES_LISTED = 12


class VoisinError(ValueError):
    """A mistake that the user can mend. Its message says what, where, the value and the remedy."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message


def suggest(name: str, known: Iterable[str]) -> Message:
    """The known name nearest to a mistyped one, or else the choices."""
    by_spelling = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name.casefold(), by_spelling, n=1)
    if nearest:
        return msg('Did you mean "{name}"?', name=by_spelling[nearest[0]])
    return msg("The choices are: {names}.", names=abridge(by_spelling.values()))


def abridge(items: Iterable[object], most: int = _NAMES_LISTED) -> list[object]:
    """The first few items, so that a message stays short on a wide table."""
    listed = list(items)
    return listed if len(listed) <= most else [*listed[:most], "…"]


def quoted(names: Iterable[object]) -> list[object]:
    """The first few of the user's names, each in the reader's quotation marks."""
    return abridge(msg('"{name}"', name=str(name)) for name in names)


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        hint = suggest(str(value), choices)
        raise VoisinError(
            msg('{option} cannot be "{value}". {hint}', option=option, value=str(value), hint=hint)
        )
