"""voisin similar."""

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
from voisin.cli.startup import import_scikit_learn
from voisin.locale import msg
from voisin.similar.options import RowNumber, SimilarOptions, one_question

_SimilarOptions: Any = parsed_options(SimilarOptions)


def similar(
    data: Data,
    /,
    *,
    options: _SimilarOptions = None,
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
        The table to search: a CSV, workbook, Parquet or statistics file, or - for standard input.
    output
        Write the rows with their matches or scores: FILE.csv, FILE.xlsx or FILE.parquet.
    """
    with common.running():
        given = keywords(options)
        if given.get("row") is None and given.get("to") is None and not given.get("unusual"):
            raise one_question()
        if given["row"] is not None:
            given["row"] = RowNumber(given["row"])
        import_scikit_learn()
        from voisin.similar.run import similar as run

        result = run(
            data,
            output=output,
            show_rows=show_rows,
            lang=common.lang,
            **vars(reporting),
            **given,
            **keywords(reading),
        )
        common.notify(result.notices)
        common.show(result)
    if output is not None:
        common.say(msg("Rows written to {path}.", path=output))
    reporting.confirm(common)
