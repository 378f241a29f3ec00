"""voisin study."""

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
from voisin.cli.startup import import_scikit_learn
from voisin.locale import msg
from voisin.study.options import Options

_StudyOptions: Any = parsed_options(Options)


def study(
    data: Data,
    /,
    *,
    target: str,
    save: str | None = None,
    reporting: ReportOptions = NO_REPORT,
    show_rows: ShowRows = False,
    scheduler: str | None = None,
    options: _StudyOptions = None,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    data
        A CSV, workbook, Parquet or statistics file, a folder of Parquet files, or - for standard input.
    target
        The column to predict.
    save
        Save the model in this file.
    scheduler
        Spread the work over the Dask cluster at this address.
    """
    with common.running():
        import_scikit_learn()
        from voisin.study.run import study as run

        result = run(
            data,
            target,
            save=save,
            show_rows=show_rows,
            lang=common.lang,
            scheduler=scheduler,
            **vars(reporting),
            **keywords(options),
            **keywords(reading),
        )
    common.notify(result.notices)
    common.show(result)
    if save is not None:
        common.say(msg("Model saved as {path}.", path=save))
    reporting.confirm(common)
