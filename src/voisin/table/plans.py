"""Chooses the columns of a large text file that polars can parse straight to numbers."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.cells import Cells, PolarsCells
from voisin.table.options import Reading
from voisin.table.parsed import Parse, ParsedCells, Run
from voisin.table.spellings import R_MISSING, missing_words
from voisin.table.survey import count


class _Plan(NamedTuple):
    # The positions of the columns of numbers, in a list for each type.
    groups: list[list[int]]
    # The keywords of read_csv.
    options: dict[str, Any]


class Plans:
    """The columns that are bare numbers all through the first block are parsed as such.

    A plan that a later block belies gives way to a more tolerant one, and at last to parsing all as text.
    """

    def __init__(self, delimiter: str, reading: Reading) -> None:
        self._delimiter, self._decimal = delimiter, reading.decimal
        self._missing = R_MISSING if R_MISSING in missing_words(reading) else ""
        self._plans: list[_Plan] | None = [] if reading.decimal == delimiter else None

    def columns(self, text: bytes, parse: Parse) -> list[Cells]:
        texts, plans = None, self._plans
        if plans is None:
            texts = parse()
            plans = self._plans = self._planned(text, texts, parse)
        for number, plan in enumerate(plans):
            with contextlib.suppress(pl.exceptions.PolarsError):
                if columns := _followed(plan, text, parse, texts):
                    return columns
            self._plans = plans[number + 1 :]
        return list(map(PolarsCells, parse() if texts is None else texts))

    def _planned(self, text: bytes, texts: pl.DataFrame, parse: Parse) -> list[_Plan]:
        """Whole numbers are quicker to parse than floats, and to look for NA slows every cell."""
        # A guess, for speed alone: the column's type decides whether these numbers are used.
        likely = "," if self._delimiter == ";" and (b"," in text or b"." not in text) else "."
        names, commas = texts.columns, (self._decimal or likely) == ","

        def unparsed(dtype: Any) -> NDArray[Any]:
            frame = parse(schema=dict.fromkeys(names, dtype), decimal_comma=commas, ignore_errors=True)
            return frame.null_count().to_numpy()[0]

        empty = np.array([cells.null_count() + (cells == self._missing).sum() for cells in texts])
        numeric = (unparsed(pl.Float64) == empty) & (empty < texts.height)
        if commas:
            # polars would take a point for the decimal mark too.
            numeric &= ~texts.select(pl.all().str.contains(".", literal=True).any()).to_numpy()[0]
        whole = numeric & (unparsed(pl.Int32) == 0)
        groups = [np.flatnonzero(group).tolist() for group in (whole, numeric & ~whole) if group.any()]
        floats = {names[column]: pl.Float64 for column in np.flatnonzero(numeric)}
        integers = {names[column]: pl.Int32 for column in np.flatnonzero(whole)}
        schema = dict.fromkeys(names, pl.String) | floats
        quick = {"schema": schema | integers, "decimal_comma": commas}
        tolerant = quick | {"schema": schema, "null_values": dict.fromkeys(floats, self._missing)}
        return [_Plan(groups, quick), _Plan(groups, tolerant)] if groups else []


def _followed(plan: _Plan, text: bytes, parse: Parse, texts: pl.DataFrame | None) -> list[Cells] | None:
    """None unless every cell of the plan's columns is missing, or a finite number with the right mark."""
    frame, commas = parse(**plan.options), plan.options["decimal_comma"]
    numbers: dict[int, NDArray[Any]] = {}
    for group in plan.groups:
        alike = frame[:, group]
        values = alike.to_numpy(order="fortran").T
        if np.count_nonzero(np.isfinite(values)) + sum(alike.null_count().row(0)) < values.size:
            return None
        numbers.update(zip(group, values, strict=True))
    words = {column: frame.to_series(column) for column in range(frame.width) if column not in numbers}
    if commas and b"." in text:
        in_words = sum(cells.str.count_matches(".", literal=True).sum() for cells in words.values())
        if in_words < count(text, b"."):
            return None
    run = Run(parse, texts, numbers, frame.height, "," if commas else ".")
    return [
        PolarsCells(words[column]) if column in words else ParsedCells([run], column)
        for column in range(frame.width)
    ]
