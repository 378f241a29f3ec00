"""Finds the dates that a spreadsheet read in the wrong order.

Where it expects the month first, Excel takes 02/01/2023 for the first of February, and leaves 13/01/2023 as
text. The column is then a mix of true dates, whose days never pass 12, and of texts, whose days all do.
"""

from __future__ import annotations

import datetime
import math

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.types.conversion import RawColumn, Spellings
from voisin.table.types.parsing import read_date

_MONTHS = 12


def check_dates(raw: RawColumn) -> None:
    """For a column that holds some dates as text."""
    if raw.cells.is_polars_text():
        return
    spellings = Spellings(raw)
    dates = {p: cell for p, cell in enumerate(spellings.cells) if isinstance(cell, datetime.date)}
    swapped = [position for position, date in dates.items() if date.day != date.month]
    if not swapped or any(date.day > _MONTHS for date in dates.values()):
        return
    texts = {p: day for p, cell in enumerate(spellings.cells) if p not in dates and (day := read_date(cell))}
    if texts and all(math.isnan(day.dmy + day.mdy) for day in texts.values()):
        raise VoisinError(
            msg(
                'Column "{column}" mixes dates with texts such as "{text}". No date has a day over 12 and '
                "every text has one, so a spreadsheet has probably swapped the day and the month of the "
                'dates, as in {place}: "{value}". Give voisin the original CSV file. If the dates are right, '
                "type the texts again as dates.",
                text=spellings.first(texts)["value"],
                **spellings.first(swapped),
            )
        )
