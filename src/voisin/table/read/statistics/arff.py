"""Reads the ARFF files of Weka and OpenML, through liac-arff."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from typing import Any

import arff
import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.column import shown
from voisin.table.options import MOST_SHEET_CELLS, check_columns
from voisin.table.read.statistics import Variable

_ATTRIBUTE = re.compile(
    r"""@attribute\s++(?P<name>'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[^\s{]++)\s*+
    (?:\{(?P<levels>.*)\} | (?P<type>numeric|real|integer|string|date)\b \s*+(?P<rest>[^%]*+))""",
    re.IGNORECASE | re.VERBOSE,
)
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
# Java's letters for the parts of a date, longest first, and Python's.
_DATE_PARTS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
}
_DATE_PARTS |= {"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"}
_DATE_PARTS |= {"EEEE": "%A", "EEE": "%a", "XXX": "%z", "X": "%z", "Z": "%z", "z": "%Z"}
_DATE_PART = re.compile("'([^']*)'|" + "|".join(_DATE_PARTS))


class _Decoder(arff.ArffDecoder):
    """The library's own reading of a declaration knows no dates and no tabs, cuts the decimals of an
    INTEGER column, and takes exponential time on a faulty list of levels."""

    def __init__(self) -> None:
        super().__init__()
        self.date_patterns: dict[str, str] = {}

    def _decode_relation(self, line: str) -> str:
        return ""

    def _decode_attribute(self, line: str) -> tuple[str, Any]:
        found = _ATTRIBUTE.match(line)
        if found is None:
            raise arff.BadAttributeType
        name, kind = arff._unquote(found["name"]) or "?", (found["type"] or "").upper()
        if kind == "DATE":
            self.date_patterns[name] = arff._unquote(found["rest"].strip()) or _ISO_DATE
        if kind:
            return name, "STRING" if kind in ("STRING", "DATE") else "REAL"
        return name, list(arff._parse_values(found["levels"].strip() or "?"))


def read_variables(text: str, file: str) -> list[Variable]:
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))]
    decoder, rows, numbers = _Decoder(), [], []
    try:
        found = decoder.decode(lines, encode_nominal=True, return_type=arff.DENSE_GEN)
        attributes = found["attributes"]
        check_columns(len(attributes))
        _check_size(file, len(lines) - decoder._current_line, len(attributes), len(text))
        for row in found["data"]:
            rows.append(row)
            numbers.append(decoder._current_line)
    except VoisinError:
        raise
    except Exception as error:
        raise _faulty(file, lines, decoder._current_line, error) from error
    variables = []
    columns = zip(*rows, strict=True) if rows else [()] * len(attributes)
    for (name, kind), cells in zip(attributes, columns, strict=True):
        if name in decoder.date_patterns:
            variables.append(Variable(name, _dates(cells, decoder.date_patterns[name], file, numbers)))
        elif kind == "STRING":
            variables.append(Variable(name, list(cells)))
        else:
            variables.append(Variable(name, np.array(cells, np.float64), None if kind == "REAL" else kind))
    return variables


def _check_size(file: str, rows: int, columns: int, length: int) -> None:
    """A sparse file leaves out its zeros, so it can stand for far more cells than it has characters."""
    if rows * columns > max(MOST_SHEET_CELLS, length):
        raise VoisinError(
            msg(
                '"{file}" stands for {rows} rows of {columns} columns, and the limit for a sparse file is '
                "{limit} cells. Keep fewer rows or columns.",
                file=file,
                rows=rows,
                columns=columns,
                limit=MOST_SHEET_CELLS,
            )
        )


def _dates(cells: Sequence[str | None], pattern: str, file: str, lines: list[int]) -> list[Any]:
    if "y" not in pattern:
        # A time of day, which is read from its text.
        return list(cells)
    spelling = _DATE_PART.sub(lambda part: _DATE_PARTS.get(part[0], part[1]), pattern.replace("%", "%%"))
    read: dict[str | None, Any] = {None: None}
    for cell, line in zip(cells, lines, strict=True):
        if cell not in read:
            try:
                moment = datetime.datetime.strptime(str(cell), spelling)
                moment = moment.astimezone(datetime.UTC) if moment.tzinfo else moment
            except (ValueError, OverflowError, re.error):
                raise VoisinError(
                    msg(
                        'Line {line} of "{file}": "{value}" is not a date of the declared form, {pattern}. '
                        "Correct the cell, or declare the attribute as a string.",
                        line=str(line),
                        file=file,
                        value=shown(cell),
                        pattern=shown(pattern),
                    )
                ) from None
            read[cell] = moment if re.search("[Hh]", pattern) else moment.date()
    return [read[cell] for cell in cells]


def _faulty(file: str, lines: list[str], line: int, error: Exception) -> VoisinError:
    rules = {
        arff.BadAttributeType: msg("An attribute must be numeric, string, date, or a list such as {{a,b}}."),
        arff.BadAttributeName: msg("Each attribute must have a name of its own."),
        arff.BadNominalValue: msg("Each value must be among those that its attribute lists."),
        arff.BadNumericalValue: msg("A numeric attribute must hold a number, or ? for a missing one."),
        arff.BadDataFormat: msg("A row must have one value for each attribute."),
    }
    rule = rules.get(type(error)) or msg(
        "It must have @relation, then each @attribute, then @data, with quotes around any value that holds a "
        "space."
    )
    return VoisinError(
        msg(
            'Line {line} of the ARFF file "{file}" cannot be read: "{text}". {rule}',
            line=str(line),
            file=file,
            text=shown(lines[line - 1]),
            rule=rule,
        )
    )
