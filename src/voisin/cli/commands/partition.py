"""voisin partition."""

from __future__ import annotations

from typing import Annotated, Any

from cyclopts import Parameter

from voisin.cli.common import DEFAULTS, CommonOptions
from voisin.cli.options import (
    NO_REPORT,
    Data,
    ReadingOptions,
    ReportOptions,
    ShowRows,
    keywords,
    parsed_options,
)
from voisin.locale import msg
from voisin.partition.options import PartitionOptions

_PartitionOptions: Any = parsed_options(PartitionOptions)


def partition(
    data: Data,
    /,
    *,
    options: _PartitionOptions = None,
    output: Annotated[str | None, Parameter(name=["--output", "-o"])] = None,
    reporting: ReportOptions = NO_REPORT,
    show_rows: ShowRows = False,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    data
        A CSV, workbook, Parquet or statistics file, or - for standard input.
    output
        Write the rows with the class found: FILE.csv, FILE.xlsx or FILE.parquet.
    """
    with common.running():
        from voisin.partition.run import partition as run

        result = run(
            data,
            output=output,
            show_rows=show_rows,
            lang=common.lang,
            **vars(reporting),
            **keywords(options),
            **keywords(reading),
        )
        common.notify(result.notices)
        common.show(result)
    if output is not None:
        common.say(msg("Rows and their classes written to {path}.", path=output))
    reporting.confirm(common)
