"""Reads a table from R's .rds and .RData files, which rdata parses.

Its converter is not used: it would stop at a model or a function saved beside the table, and keep neither
dates nor value labels. Nothing in the file is ever run.
"""

from __future__ import annotations

import codecs
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rdata import parser
from rdata.parser import CharFlags, RObject, RObjectType

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.options import Reading, check_columns
from voisin.table.read.statistics import (
    ROW_NAMES,
    Variable,
    choose_table,
    clock_times,
    dates,
    wrong_encoding,
)

_VECTORS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
# How the package bit64 marks a missing integer.
_MISSING_INT64 = np.iinfo(np.int64).min


def read_variables(data: bytes, file: str, reading: Reading) -> list[Variable]:
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parser.parse_data(data, altrep_constructor_dict=_COMPACT_FORMS)
    except (NotImplementedError, RecursionError, KeyError) as error:
        raise VoisinError(
            msg(
                '"{file}" is damaged, or holds an R object that cannot be read ({reason}). '
                'In R, save the table alone, with saveRDS(as.data.frame(table), "table.rds").',
                file=file,
                reason=str(error)[:80],
            )
        ) from error
    try:
        reader = _Objects(reading.encoding or _known(parsed.extra.encoding))
        saved = _pairs(parsed.object) if data.startswith(b"RD") else {"": parsed.object}
        tables = dict(pair for name, value in saved.items() for pair in reader.tables(name, value))
        if not tables:
            raise VoisinError(
                msg(
                    '"{file}" holds no data frame or matrix. '
                    'In R, save one with saveRDS(as.data.frame(table), "table.rds").',
                    file=file,
                )
            )
        # Beside a data frame, a matrix is more often a result than the data.
        frames = [name for name, value in tables.items() if value.info.type == RObjectType.VEC]
        names = frames if frames and reading.sheet is None else [*dict.fromkeys([*frames, *tables])]
        return reader.variables(tables[choose_table(file, names, reading.sheet)])
    except UnicodeError as error:
        raise wrong_encoding(file) from error


def _known(encoding: str | None) -> str:
    try:
        return codecs.lookup(encoding or "utf-8").name
    except LookupError:
        return "utf-8"


def _as_text(state: RObject) -> tuple[Any, Any]:
    """R puts off ``as.character`` on numbers. rdata would spell a missing one as a word."""
    numbers = state.value[0]
    missing = np.isnan(_numbers(numbers))
    numbers.value = np.where(missing, 0, np.ma.getdata(numbers.value))
    info, texts = parser.DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    for position in np.flatnonzero(missing):
        texts[position].value = None
    return info, texts


_COMPACT_FORMS = {
    **parser.DEFAULT_ALTREP_MAP,
    b"deferred_string": _as_text,
    b"wrap_list": parser.DEFAULT_ALTREP_MAP[b"wrap_real"],
}


def _pairs(node: RObject | None) -> dict[str, RObject]:
    """The named objects of a workspace, or the attributes of an object."""
    pairs = {}
    while node is not None and node.info.type == RObjectType.LIST and node.tag is not None:
        name = (node.tag.referenced_object or node.tag).value.value.decode(errors="replace")
        pairs[name], node = node.value
    return pairs


def _numbers(vector: RObject) -> NDArray[np.float64]:
    """R's NA is a signalling NaN, on which NumPy would warn at every step."""
    numbers = np.ma.filled(vector.value.astype(np.float64), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers)


class _Objects:
    def __init__(self, encoding: str) -> None:
        # That of the text that R did not mark as UTF-8 or Latin-1.
        self._encoding = encoding

    def tables(self, name: str, value: RObject, *, nested: bool = False) -> Iterator[tuple[str, RObject]]:
        """A data frame or a matrix, or those in a plain list such as ``list(train = ..., test = ...)``."""
        classes = self._attribute(value, "class")
        if "data.frame" in classes or (
            value.info.type in _VECTORS and len(self._attribute(value, "dim")) == 2
        ):
            yield name or "1", value
        elif value.info.type == RObjectType.VEC and not classes and not nested:
            for key, item in self._items(value):
                yield from self.tables(f"{name}.{key}" if name else key, item, nested=True)

    def variables(self, table: RObject) -> list[Variable]:
        attributes = _pairs(table.attributes)
        rows = attributes["dimnames"].value[0] if "dimnames" in attributes else attributes.get("row.names")
        names = self._cells(rows) if rows is not None and rows.info.type == RObjectType.STR else []
        counting = all(name == str(number) for number, name in enumerate(names, 1))
        return [*self._columns("", table), *([] if counting else [Variable(ROW_NAMES, names)])]

    def _columns(self, name: str, value: RObject) -> Iterator[Variable]:
        """A matrix or a data frame within a data frame is spread over columns, as R's write.csv does."""
        prefix = f"{name}." if name else ""
        if "data.frame" in self._attribute(value, "class"):
            for key, column in self._items(value):
                yield from self._columns(f"{prefix}{key}", column)
        elif value.info.type not in _VECTORS:
            yield Variable(name, [self._spelled(item) for item in value.value])
        elif len(shape := self._attribute(value, "dim")) == 2:
            (rows, width), whole = shape, self._vector(name, value)
            if rows * width != len(whole.values):
                raise ValueError("a matrix does not have its declared size")
            check_columns(width)
            names = _pairs(value.attributes).get("dimnames")
            keys = (names and self._cells(names.value[1])) or [None] * width
            for place, key in enumerate(keys):
                own = f"{prefix}{key}" if key else f"{prefix or 'V'}{place + 1}"
                cells = whole.values[place * rows : (place + 1) * rows]
                yield Variable(name if name and width == 1 else own, cells, whole.levels)
        else:
            yield self._vector(name, value)

    def _vector(self, name: str, vector: RObject) -> Variable:
        classes, attributes = self._attribute(vector, "class"), _pairs(vector.attributes)
        if "integer64" in classes:
            return Variable(
                name, [None if n == _MISSING_INT64 else n for n in vector.value.view(np.int64).tolist()]
            )
        numeric = vector.info.type in (RObjectType.INT, RObjectType.REAL)
        values: Any = _numbers(vector) if numeric else self._cells(vector)
        if "factor" in classes:
            levels = self._attribute(vector, "levels")
            return Variable(name, values - 1, levels, "ordinal" if "ordered" in classes else "nominal")
        if "Date" in classes:
            return Variable(name, dates(values, values * 86_400, timed=False))
        if "POSIXct" in classes:
            zone = (*self._attribute(vector, "tzone"), "")[0]
            return Variable(name, dates(values, values, timed=True), zone=zone or "UTC")
        if "hms" in classes:
            return Variable(name, clock_times(values))
        # What the package haven keeps of a file from SPSS or Stata.
        variable = Variable(
            name, values, missing=[(code, code) for code in self._attribute(vector, "na_values")]
        )
        if ends := self._attribute(vector, "na_range"):
            variable.missing.append((ends[0], ends[1]))
        if (labels := attributes.get("labels")) and labels.info.type in _VECTORS:
            pairs = zip(self._cells(labels), self._attribute(labels, "names"), strict=False)
            variable.value_labels = {
                code: label for code, label in pairs if code is not None and code == code
            }
        return variable

    def _spelled(self, item: Any) -> str | None:
        """One cell of a column of lists or of complex numbers."""
        if not isinstance(item, RObject):
            return str(item)
        return ", ".join(map(str, self._cells(item))) or None

    def _items(self, value: RObject) -> Iterator[tuple[str, RObject]]:
        names = self._attribute(value, "names") or [None] * len(value.value)
        for place, (name, item) in enumerate(zip(names, value.value, strict=True), 1):
            yield name or f"V{place}", item

    def _attribute(self, value: RObject, name: str) -> list[Any]:
        return self._cells(_pairs(value.attributes).get(name))

    def _cells(self, vector: RObject | None) -> list[Any]:
        if vector is None or vector.info.type not in _VECTORS:
            return []
        if vector.info.type != RObjectType.STR:
            return vector.value.tolist()
        marked = {CharFlags.UTF8.value: "utf-8", CharFlags.LATIN1.value: "cp1252"}
        marks = sum(marked)
        return [
            None
            if text.value is None
            else text.value.decode(marked.get(text.info.gp & marks, self._encoding))
            for text in vector.value
        ]
