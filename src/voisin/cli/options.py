"""The options that several commands share: for columns, for reading a table and for a report."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from voisin.cli.common import Common, refuse_fractions
from voisin.locale import msg
from voisin.table.options import Reading

_READING_GROUP = Group("Reading the table", sort_key=100, validator=refuse_fractions)

ReadingOptions = Annotated[
    Reading | None, Parameter(name="*", group=_READING_GROUP, negative=(), show_default=False)
]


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


def keywords(reading: Reading | None) -> dict[str, Any]:
    """The options as keywords of ``read_table``."""
    return {} if reading is None else dataclasses.asdict(reading)


@dataclass(frozen=True, kw_only=True)
class Report:
    """
    Parameters
    ----------
    report
        Write a report: FILE.html, FILE.pdf or FILE.md.
    title
        The report's title.
    author
        The report's author.
    """

    report: str | None = None
    title: str | None = None
    author: str | None = None

    def check(self, *inputs: str) -> None:
        if self.report is not None:
            from voisin.document.writing import check_report_path
            from voisin.table.write.files import check_output

            check_output(check_report_path(self.report), *inputs)

    def write(self, result: Any, common: Common) -> None:
        if self.report is not None:
            from voisin.document import writing

            writing.report(result, self.report, common.lang, title=self.title, author=self.author)

    def confirm(self, common: Common) -> None:
        if self.report is not None:
            common.say(msg("Report written to {path}.", path=self.report))


_REPORT_GROUP = Group("Report", sort_key=5)
ReportOptions = Annotated[Report, Parameter(name="*", group=_REPORT_GROUP)]
ShowRows = Annotated[bool, Parameter(group=_REPORT_GROUP, help="Let the report show rows of the table.")]
NO_REPORT = Report()
