"""How an option is declared, once for Python, the command line and the reference, and how its value is read.

A value is text on the command line, and may be anything in Python.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from voisin.errors import VoisinError, suggest
from voisin.locale import msg

MOST_VALUES = 10_000

_RANGE = re.compile(r"(-?\d{1,18}):(-?\d{1,18})(?::([1-9]\d{0,17}))?")
_FRACTION = re.compile(r"(\d{1,18}) ?/ ?([1-9]\d{0,17})")
_WORDS = {"true": True, "false": False, "None": None, "null": None}

_SCIKIT_LEARN_NAMES = {"random_state": "seed", "n_neighbors": "k", "scoring": "score"}


class Declared(NamedTuple):
    """What the command line and the reference know of an option."""

    section: str
    help: str
    # The type that the command line parses it as.
    typed: Any
    # Whether its value may start with a hyphen, as the class -1 does.
    signed: bool


def option(section: str, help: str, default: Any = None, typed: Any = str, signed: bool = False) -> Any:
    """A field of a dataclass of options."""
    return field(default=default, metadata={Declared: Declared(section, help, typed, signed)})


def declared(kind: Any) -> dict[str, Declared]:
    return {member.name: member.metadata[Declared] for member in fields(kind)}


def document_keywords(function: Any, *kinds: Any) -> None:
    """Add the options that a function takes as keywords to what ``help`` shows."""
    entries = (pair for kind in kinds for pair in declared(kind).items())
    listing = "".join(f"    {name}\n        {entry.help}\n" for name, entry in entries)
    function.__doc__ = f"{function.__doc__.rstrip()}\n\n    Other Parameters\n    ----------------\n{listing}"


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The options that choose and type columns, in a study or a partition."""

    columns: Any = option("Columns", "Use only these columns: A,B.", typed=list[str])
    drop: Any = option("Columns", "Leave these columns out: A,B.", typed=list[str])
    categorical: Any = option("Columns", "Read these numeric columns as categories.", typed=list[str])
    ordinal: Any = option(
        "Columns", "Order a column's levels: 'A=low,mid,high'. May be repeated.", typed=list[str]
    )
    text: Any = option("Columns", "Read these columns as free text, and keep them: A,B.", typed=list[str])
    drop_missing: Any = option(
        "Columns", "Leave out the rows where these columns are empty.", typed=list[str]
    )
    derive: Any = option(
        "Columns",
        "Add a column, from an SQL expression: 'withFam=SibSp + Parch > 0'. May be repeated.",
        typed=list[str],
    )
    relabel: Any = option(
        "Columns", "Rename a column's levels: 'Survived:0=Died,1=Survived'. May be repeated.", typed=list[str]
    )

    @property
    def textbook(self) -> bool:
        """Whether a date is only a count of days and a category only levels: with --classic, or no target."""
        return bool(getattr(self, "classic", True))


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
    """One number, which may be typed as 0.2, 0,2, 20% or 1/5. Anything else is returned as it is."""
    if isinstance(given, np.generic):
        return given.item()
    if not isinstance(given, str):
        return given
    if parts := _FRACTION.fullmatch(given.strip()):
        return int(parts[1]) / int(parts[2])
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
    if not isinstance(given, str):
        return listed(given)
    return [word.strip() for word in given.split(",") if word.strip()]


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


def check_name(option: str, name: Any) -> None:
    if not isinstance(name, str | int):
        raise VoisinError(
            msg(
                "{option} must be the name of a column of the table, not a {kind}.",
                option=option,
                kind=type(name).__name__,
            )
        )


def check_seed(seed: Any) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise VoisinError(
            msg("--seed is {value}. Give a whole number from 0 to 4294967295.", value=str(seed))
        )


def sort_keywords(given: Mapping[str, Any], *kinds: Any) -> list[Any]:
    """Build one dataclass of each kind from the keywords that it has."""
    names = [[member.name for member in fields(kind)] for kind in kinds]
    known = [name for own in names for name in own]
    for name in given:
        if name not in known:
            raise VoisinError(
                msg(
                    'There is no option "{name}". {hint}',
                    name=name,
                    hint=suggest(_SCIKIT_LEARN_NAMES.get(name, name), known),
                )
            )
    return [
        kind(**{name: given[name] for name in own if given.get(name) is not None})
        for kind, own in zip(kinds, names, strict=True)
    ]
