"""voisin describe."""

from __future__ import annotations

from typing import Any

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
from voisin.describe.options import DescribeOptions

_DescribeOptions: Any = parsed_options(DescribeOptions)


def describe(
    data: Data,
    /,
    *,
    options: _DescribeOptions = None,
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
    """
    with common.running():
        from voisin.describe.run import describe as run

        given = vars(reporting) | keywords(options) | keywords(reading)
        result = run(data, show_rows=show_rows, lang=common.lang, **given)
        common.notify(result.notices)
        common.show(result)
    reporting.confirm(common)
