"""voisin explain"""

from __future__ import annotations

from typing import Annotated

from cyclopts import Group, Parameter

from voisin.cli.common import DEFAULTS, CommonOptions
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.options import Reading

_READING = Reading()


def explain(
    model: str,
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    row: int = 1,
    report: str | None = None,
    reading: Annotated[Reading, Parameter(name="*", group=Group("Reading", sort_key=4))] = _READING,
    common: CommonOptions = DEFAULTS,
) -> None:
    """Work through the prediction for one row.

    Parameters
    ----------
    model
        A model file, written by study --save.
    data
        A CSV, workbook or Parquet file, or - for standard input.
    row
        The row to explain, from 1, not counting the header. Default: 1.
    report
        Also write it, with its charts: FILE.html, FILE.pdf or FILE.md.
    """
    with common.running():
        from voisin.store import load
        from voisin.table.output import check_output
        from voisin.table.read import read_table
        from voisin.workflow import explaining, publishing

        if report is not None:
            check_output(publishing.check_report_path(report), model, data)
        fitted, table = load(model), read_table(data, reading)
        if not 1 <= row <= len(table):
            raise VoisinError(
                msg(
                    "--row is {row}, but the rows of the table run from 1 to {last}.",
                    row=str(row),
                    last=len(table),
                )
            )
        result = explaining.explain(fitted, table, row - 1)
        if report is not None:
            publishing.report(result, report, common.lang)
    common.notify(result.notices)
    common.show(result)
    if report is not None:
        common.say(msg("Report written to {path}.", path=report))
