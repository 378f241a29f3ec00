"""The options of a study, under the names that the command gives them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin.errors import VoisinError, check_choice, suggest
from voisin.locale import msg
from voisin.table.columns import Label
from voisin.workflow.columns import ColumnOptions
from voisin.workflow.values import listed, share

if TYPE_CHECKING:
    from voisin.selection.scores import Rule
    from voisin.table.table import Table

_SCIKIT_LEARN_NAMES = {"random_state": "seed", "n_neighbors": "k", "scoring": "score"}
_REPEATED = ("param", "ordinal", "missing", "not_missing", "by")


@dataclass(frozen=True, kw_only=True)
class Options(ColumnOptions):
    """docs/studies.md explains each. A list may also be written as on the command line: "1:25", "a,b"."""

    model: Any = "knn"
    classic: bool = False
    task: str | None = None
    positive: Label | None = None
    score: str | None = None
    choose: Rule = "best"
    test_size: float | None = None
    cv: Any = None
    validation_size: float | None = None
    repeats: int = 1
    group: str | None = None
    time: str | None = None
    seed: int = 0
    k: Any = None
    weights: Any = None
    metric: Any = None
    scale: Any = None
    param: Any = None
    threshold: float | str | None = None
    costs: Any = None

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("--task", self.task, ("classification", "regression"))
        check_choice("--choose", self.choose, ("best", "one-se"))
        check_seed(self.seed)
        for option in ("group", "time"):
            if getattr(self, option) is not None:
                check_name(option, getattr(self, option))
        if self.group is not None and self.time is not None:
            raise VoisinError(msg("A study is split either by --group or by --time. Remove one of the two."))
        if self.threshold is not None and self.costs is not None:
            raise VoisinError(msg("--costs sets the threshold. Remove it, or remove --threshold."))
        for name in ("test_size", "validation_size"):
            object.__setattr__(self, name, share(getattr(self, name)))
        if isinstance(self.cv, str) and self.cv.strip().isdecimal():
            object.__setattr__(self, "cv", int(self.cv))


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
    names = [[field.name for field in fields(kind)] for kind in kinds]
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


def command_line(command: str, table: Table, options: Any, *words: str) -> str | None:
    """The command that repeats a result. None if it had a frame, or an option that only Python can give."""
    if table.source is None:
        return None
    arguments = ["voisin", command, table.source, *words]
    for chosen in (options, table.reading):
        for field in fields(chosen):
            value = getattr(chosen, field.name)
            if field.name == "seed" or repr(value) != repr(field.default):
                flag = field.default is False and value is True
                texts = [None] if flag else _texts(value, repeated=field.name in _REPEATED)
                if texts is None:
                    return None
                arguments += [word for text in texts for word in _option(field.name, text)]
    return " ".join(map(_quoted, arguments))


def _quoted(word: str) -> str:
    """Single quotes are a last resort, since Windows' cmd takes them as part of the word."""
    if re.fullmatch(r"[\w.,:=/+@-]+", word):
        return word
    return shlex.quote(word) if re.search(r'[$`"!%]|\\(\\|\n|$)', word) else f'"{word}"'


def _option(name: str, text: str | None) -> list[str]:
    flag = "--" + name.replace("_", "-")
    return [flag] if text is None else [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _texts(value: Any, repeated: bool) -> list[str | None] | None:
    if isinstance(value, Mapping):
        parts = {name: _text(values) for name, values in value.items()}
        return None if None in parts.values() else [f"{name}={text}" for name, text in parts.items()]
    texts = [_text(item) for item in listed(value)] if repeated else [_text(value)]
    return None if None in texts else texts


def _text(value: Any) -> str | None:
    if isinstance(value, range) and value.step > 0 and value:
        return f"{value.start}:{value[-1]}" + (f":{value.step}" if value.step > 1 else "")
    items = listed(value)
    plain = all(isinstance(item, str | int | float | None) for item in items)
    return ",".join(map(str, items)) if plain and (items or not isinstance(value, Iterable)) else None
