"""The options that choose and type columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter


@dataclass(frozen=True, kw_only=True)
class Columns:
    """
    Parameters
    ----------
    columns
        Use only these columns: A,B.
    drop
        Leave these columns out: A,B.
    categorical
        Read these numeric columns as categories.
    ordinal
        Order a column's levels: 'A=low,mid,high'. May be repeated.
    drop_missing
        Leave out the rows where these columns are empty.
    """

    columns: list[str] | None = None
    drop: list[str] | None = None
    categorical: list[str] | None = None
    ordinal: list[str] | None = None
    drop_missing: list[str] | None = None


ColumnOptions = Annotated[Columns, Parameter(name="*", group=Group("Columns", sort_key=1))]
ALL_COLUMNS = Columns()
