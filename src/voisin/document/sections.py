"""The sections that end any report: the notices, and the command that gives the same result again."""

from __future__ import annotations

import platform
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from importlib import metadata
from typing import TYPE_CHECKING, Any

from voisin import __version__
from voisin.document.blocks import Bullets, Code, Facts, Section
from voisin.locale import msg
from voisin.notices import Notice
from voisin.options import ColumnOptions, declared, listed

if TYPE_CHECKING:
    from voisin.table.table import Table


_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn")

_REPEATED = ("param", "ordinal", "missing", "not_missing", "by", "derive", "relabel")
_COLUMN_LISTS = ("numeric", *declared(ColumnOptions))


def notices_section(notices: Sequence[Notice]) -> Section:
    return Section(msg("Notices"), bool(notices) and Bullets([one.message for one in notices]), aside=True)


def repeating_section(table: Table, command: str | None, seed: int | None) -> Section:
    versions = [f"voisin {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    facts = Facts(
        [
            seed is not None and (msg("Seed"), str(seed)),
            (msg("SHA-256 of the data"), table.checksum),
            (msg("Versions"), ", ".join(versions)),
        ]
    )
    return Section(msg("Repeating the study"), [command and Code([command]), facts])


def command_line(command: str, table: Table, options: Any, target: str | None = None) -> str | None:
    """The command that repeats a result. None if it had a frame, or an option that only Python can give."""
    if table.source is None:
        return None
    given: dict[str, Any] = {} if target is None else {"target": target}
    for chosen in (options, table.reading):
        for field in fields(chosen):
            value = getattr(chosen, field.name)
            if field.name == "seed" or repr(value) != repr(field.default):
                # True may also be the name of a class.
                given[field.name] = "True" if value is True and field.default is not False else value
    return command_of(command, [table.source], given, table.names)


def command_of(
    command: str, files: Sequence[str], options: Mapping[str, Any], columns: Sequence[str] = ()
) -> str | None:
    """``options`` are keywords of the Python function, and ``columns`` the names in the table."""
    # A word that starts with a hyphen would be taken for an option.
    arguments = ["voisin", command, *(re.sub(r"^-(?=.)", "./-", file) for file in files)]
    # Commas cannot part the names of columns if a name holds one.
    repeated = _REPEATED + _COLUMN_LISTS * any("," in name for name in columns)
    for name, value in options.items():
        texts = [None] if value is True else _texts(value, name in repeated)
        if texts is None:
            return None
        arguments += [word for text in texts for word in _option(name, text)]
    return " ".join(map(_quoted, arguments))


def _quoted(word: str) -> str:
    """Single quotes are a last resort, since Windows' cmd takes them as part of the word."""
    if re.fullmatch(r"[\w.,:=/+@-]+", word):
        return word
    return shlex.quote(word) if re.search(r'[$`"!%]|\\(\\|\n|$)', word) else f'"{word}"'


def _option(name: str, text: str | None) -> list[str]:
    flag = "--" + name.replace("_", "-")
    return [flag] if text is None else [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _texts(value: Any, repeated: bool) -> list[str] | None:
    if isinstance(value, Mapping):
        parts = {name: _text(values) for name, values in value.items()}
        return None if None in parts.values() else [f"{name}={text}" for name, text in parts.items()]
    texts = [_text(item) for item in listed(value)] if repeated else [_text(value)]
    return None if None in texts else list(map(str, texts))


def _text(value: Any) -> str | None:
    if isinstance(value, range) and value.step > 0 and value:
        return f"{value.start}:{value[-1]}" + (f":{value.step}" if value.step > 1 else "")
    items = listed(value)
    plain = all(isinstance(item, str | int | float | None) for item in items)
    return ",".join(map(str, items)) if plain and (items or not isinstance(value, Iterable)) else None
