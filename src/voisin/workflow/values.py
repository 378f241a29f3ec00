"""Reads an option's value, which is text on the command line and may be anything in Python."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg

MOST_VALUES = 10_000

_RANGE = re.compile(r"(-?\d{1,18}):(-?\d{1,18})(?::([1-9]\d{0,17}))?")
_WORDS = {"true": True, "false": False, "None": None, "null": None}


def listed(given: Any) -> list[Any]:
    """One value or several, as a list. A dict is one value."""
    if isinstance(given, range):
        _check_count(len(given))
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return [item.item() if isinstance(item, np.generic) else item for item in (given if several else [given])]


def grid_values(given: Any, option: str) -> list[Any]:
    """The values to try. As text: "1,3,5", "1:25", or "1:25:2" for every other one."""
    values: list[Any] = []
    for item in listed(given):
        values += _parsed(item) if isinstance(item, str) else [item]
    _check_count(len(values))
    if not values:
        raise VoisinError(
            msg(
                '{option} has no value. Write a list such as "1,3,5", or a range such as "1:25".',
                option=option,
            )
        )
    return list({(type(value), repr(value)): value for value in values}.values())


def share(given: Any) -> Any:
    """One number, which may be typed as 0.2, 0,2 or 20%. Anything else is returned as it is."""
    if isinstance(given, np.generic):
        return given.item()
    if not isinstance(given, str):
        return given
    number = _scalar(given.strip().removesuffix("%").replace(",", "."))
    if isinstance(number, bool) or not isinstance(number, int | float):
        return given
    return number / 100 if given.strip().endswith("%") else number


def assignments(given: Any, option: str) -> dict[str, Any]:
    """A dict, or texts of the form NAME=VALUES."""
    if given is None or isinstance(given, Mapping):
        return {str(name): values for name, values in (given or {}).items()}
    found = {}
    for text in listed(given):
        name, equals, values = str(text).partition("=")
        if not (equals and name.strip()):
            raise VoisinError(
                msg('{option} is "{value}". Write it as NAME=A,B,C.', option=option, value=str(text))
            )
        if name.strip() in found:
            raise given_twice(name.strip())
        found[name.strip()] = values
    return found


def given_twice(name: str) -> VoisinError:
    return VoisinError(msg('"{name}" is given twice. Give it once, with all its values.', name=name))


def words(given: Any) -> list[Any]:
    """A list, or a text whose items are separated by commas."""
    return (
        [word.strip() for word in given.split(",") if word.strip()]
        if isinstance(given, str)
        else listed(given)
    )


def _parsed(text: str) -> list[Any]:
    values: list[Any] = []
    for word in words(text):
        if bounds := _RANGE.fullmatch(word):
            values += listed(range(int(bounds[1]), int(bounds[2]) + 1, int(bounds[3] or 1)))
        else:
            values.append(_scalar(word))
    return values


def _scalar(word: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(word)
    return _WORDS.get(word, _WORDS.get(word.casefold(), word))


def _check_count(count: int) -> None:
    if count > MOST_VALUES:
        raise VoisinError(
            msg("An option lists {count} values, and the limit is {limit}.", count=count, limit=MOST_VALUES)
        )
