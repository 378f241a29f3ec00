"""Writes CSV that opens rightly in the spreadsheet that the input came from."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterable
from typing import Any

import polars as pl

from voisin.locale import plural
from voisin.notices import Notice
from voisin.table.cells import Cells, ListCells
from voisin.table.write.extended import Extended

_FORMULA = r"^\s*[-+=@]"
# A signed number, or a label made of signs alone, is left as it is.
_HARMLESS = r"^\s*(?:[-+=]+|[-+] ?[€$£]?[\d.,'\s]+(?:[eE][-+]?\d+)?\s?[%€$£]?)\s*$"


def write_csv(
    parts: Iterable[Extended], file: Any, *, verbatim: bool, tabs: bool = False, mark_encoding: bool = True
) -> list[Notice]:
    guarded = 0
    for number, part in enumerate(parts):
        style = part.table.style
        semicolons = style is not None and style.delimiter == ";"
        options = {
            "separator": "\t" if tabs else ";" if semicolons else ",",
            "decimal_comma": (semicolons or tabs) and part.decimal_mark() == ",",
        }
        columns = part.columns()
        rows = [[_flat(cells) for cells in columns.values()]]
        if number == 0:
            rows.insert(0, [pl.Series([name]) for name in columns])
            # Without this mark, Excel reads UTF-8 as its own code page.
            file.write(codecs.BOM_UTF8 * (mark_encoding and style is not None and style.encoding != "utf-8"))
        for series in rows:
            frame = pl.DataFrame({str(position): column for position, column in enumerate(series)})
            if not verbatim:
                frame, count = _without_formulas(frame)
                guarded += count
            file.write(_text(frame, options))
    message = plural(
        "{n} cell would run as a formula in a spreadsheet, so an apostrophe was put before it. "
        "To keep it unchanged, write .xlsx or .parquet.",
        "{n} cells would run as formulas in a spreadsheet, so an apostrophe was put before each. "
        "To keep them unchanged, write .xlsx or .parquet.",
        guarded,
    )
    return [Notice("formula-guarded", message)] if guarded else []


def _flat(cells: Cells) -> pl.Series:
    """A column of a type that CSV can hold, with all text as plain text."""
    series = cells.series()
    if isinstance(series.dtype, pl.Categorical | pl.Enum):
        return series.cast(pl.String)
    if series.dtype.is_nested() or isinstance(series.dtype, pl.Binary | pl.Duration | pl.Object):
        return ListCells(cells.to_list()).series()
    return series


def _without_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    texts = frame.select(pl.col(pl.String))
    if not texts.width:
        return frame, 0
    # Nearly every column is cleared by the first, simpler pattern.
    suspect = [flag.name for flag in texts.select(pl.all().str.contains(_FORMULA).any()) if flag.item()]
    if not suspect:
        return frame, 0
    cell = pl.col(suspect)
    risky = cell.str.contains(_FORMULA) & ~cell.str.contains(_HARMLESS)
    count = sum(frame.select(risky.sum()).row(0))
    return frame.with_columns(
        pl.when(risky).then("'" + cell).otherwise(cell).name.keep()
    ) if count else frame, count


def _text(frame: pl.DataFrame, options: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    frame.write_csv(buffer, include_header=False, **options)
    return buffer.getvalue()
