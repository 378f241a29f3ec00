"""voisin explain."""

from __future__ import annotations

from voisin.cli.common import DEFAULTS, CommonOptions
from voisin.cli.options import (
    NO_REPORT,
    Data,
    ReadingOptions,
    ReportOptions,
)
from voisin.cli.startup import import_scikit_learn
from voisin.errors import VoisinError
from voisin.locale import msg


def explain(
    model: str,
    data: Data,
    /,
    *,
    row: int = 1,
    reporting: ReportOptions = NO_REPORT,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    model
        A model file, written by study --save.
    data
        A CSV, workbook, Parquet or statistics file, or - for standard input.
    row
        The row to explain, from 1, not counting the header. Default: 1.
    """
    with common.running():
        import_scikit_learn()
        from voisin.model.explain import explain as run
        from voisin.model.file import load
        from voisin.table.read.tables import read_table

        reporting.check(model, data)
        fitted = load(model)
        table = read_table(data, fitted.reading(reading))
        if not 1 <= row <= len(table):
            raise VoisinError(
                msg(
                    "--row is {row}, but the rows of the table run from 1 to {last}.",
                    row=str(row),
                    last=len(table),
                )
            )
        result = run(fitted, table, row - 1)
        reporting.write(result, common)
    common.notify(result.notices)
    common.show(result)
    reporting.confirm(common)
