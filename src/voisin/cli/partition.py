"""voisin partition"""

from __future__ import annotations

from typing import Annotated, Literal

from cyclopts import Parameter

from voisin.cli.common import DEFAULTS, CommonOptions
from voisin.cli.options import (
    ALL_COLUMNS,
    NO_REPORT,
    ColumnOptions,
    ReadingOptions,
    ReportOptions,
    ShowRows,
    keywords,
)
from voisin.locale import msg


def partition(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    by: list[str] | None = None,
    clusters: str | None = None,
    method: Literal["kmeans", "ward"] | None = None,
    scale: Literal["standard", "range", "rank", "none"] | None = None,
    seed: int | None = None,
    output: Annotated[str | None, Parameter(name=["--output", "-o"])] = None,
    plot: list[str] | None = None,
    reporting: ReportOptions = NO_REPORT,
    show_rows: ShowRows = False,
    columns: ColumnOptions = ALL_COLUMNS,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    data
        A CSV, workbook or Parquet file, or - for standard input.
    by
        Measure the classes that this column gives. Several columns are compared: A,B.
    clusters
        Find classes, and suggest how many: 2:10, 2,4,8 or 3.
    method
        How to find them. Default: kmeans.
    scale
        How to scale the columns. Default: standard.
    seed
        The seed of every random draw. Default: 0.
    output
        Write the rows with the class found: FILE.csv, FILE.xlsx or FILE.parquet.
    plot
        The two columns of the report's scatter plot: A,B. Default: the principal components.
    """
    with common.running():
        from voisin.partition import run

        result = run.partition(
            data,
            by,
            clusters=clusters,
            method=method,
            scale=scale,
            seed=seed,
            output=output,
            plot=plot,
            show_rows=show_rows,
            lang=common.lang,
            **vars(reporting),
            **vars(columns),
            **keywords(reading),
        )
        common.notify(result.notices)
        common.show(result)
    if output is not None:
        common.say(msg("Rows and their classes written to {path}.", path=output))
    reporting.confirm(common)
