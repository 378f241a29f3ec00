"""The error raised for a mistake in the input."""

from __future__ import annotations

import difflib
import functools
import importlib.util
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar

from voisin.locale import LANGUAGES, Language, Message, asked, msg, plural, render, speaking

_NAMES_LISTED = 12

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class VoisinError(ValueError):
    """A mistake that the user can mend. Its message says what, where, the value and the remedy."""

    _lang: Language | None = None

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message
        # It is printed after the call that asked for a language has ended.
        if lang := asked.get():
            self._lang = lang

    def __str__(self) -> str:
        return render(self.message, self._lang)


def follows_lang(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Check a function's keyword ``lang``, and put its errors and warnings into that language."""

    @functools.wraps(function)
    def following(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        lang: Any = options.get("lang")
        check_choice("lang", lang or "en", LANGUAGES)
        with speaking(lang):
            return function(*arguments, **options)

    return following


def suggest(name: str, known: Iterable[str]) -> Message:
    """The known name nearest to a mistyped one, or else the choices."""
    by_spelling = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name.casefold(), by_spelling, n=1)
    if nearest:
        return msg('Did you mean "{name}"?', name=by_spelling[nearest[0]])
    return choices_among(abridge(by_spelling.values()))


def choices_among(names: Sequence[object]) -> Message:
    return plural("The only choice is: {names}.", "The choices are: {names}.", len(names), names=names)


def install_command(library: str) -> str:
    """The command names this very Python, which may be in an environment that the user never activated."""
    words = [sys.executable, "-m", "pip", "install", library]
    if importlib.util.find_spec("pip") is None:
        # uv makes its environments without pip.
        words = ["uv", "pip", "install", "--python", sys.executable, library]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def require_extra(extra: str, module: str, library: str) -> None:
    """``library`` is the name under which pip knows the module."""
    if importlib.util.find_spec(module) is None:
        raise VoisinError(
            msg(
                'This needs the extra "{extra}". To install it, run: {command}',
                extra=extra,
                command=install_command(library),
            )
        )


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
