"""voisin predict."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from voisin.cli.common import DEFAULTS, Common, CommonOptions
from voisin.cli.options import (
    Data,
    ReadingOptions,
)
from voisin.cli.startup import import_scikit_learn
from voisin.locale import plural

if TYPE_CHECKING:
    from voisin.model.predict import Predicting


def predict(
    model: str,
    data: Data,
    /,
    *,
    output: Annotated[str | None, Parameter(name=("--output", "-o"), allow_leading_hyphen=True)] = None,
    keep: list[str] | None = None,
    coverage: str | None = None,
    reasons: int = 0,
    verbatim: bool = False,
    scheduler: str | None = None,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    model
        A file from voisin study --save.
    data
        A CSV, workbook, Parquet or statistics file, a folder of Parquet files, or - for standard input.
    output
        Write the rows and their predictions to FILE.csv, FILE.xlsx or FILE.parquet. Default: print CSV.
    keep
        Write only these columns, A,B, and then the prediction under the target's name.
    coverage
        Add an interval, or a set of classes, that holds the truth this often: 0.9 or 90%.
    reasons
        Add so many reasons for each prediction, in words: the columns that raise or lower it most.
    verbatim
        In CSV, put no apostrophe before text that a spreadsheet would run as a formula.
    scheduler
        Spread the work over the Dask cluster at this address.
    """
    output = None if output == "-" else output
    with common.running():
        import_scikit_learn()
        from voisin.distributed import cluster
        from voisin.model.file import load
        from voisin.model.predict import PredictedPart, Predicting
        from voisin.options import share
        from voisin.table.write.files import check_standard_output
        from voisin.table.write.tables import check_table_path, write_parts

        if output is not None:
            check_table_path(output, model, data)
        else:
            check_standard_output(data)
        with cluster.using(scheduler):
            run = Predicting(load(model), data, reading, share(coverage), keep, reasons, common.lang)
            if common.json and output is None:
                _print_rows(run, common)
                return
            written = write_parts(map(PredictedPart.extended, run), output, verbatim=verbatim)
    notices = run.notices() + written
    common.notify(notices)
    if common.json:
        listed = [notice.to_dict(common.lang) for notice in notices]
        common.print_json(_heading(run) | {"n": run.rows, "output": output, "notices": listed})
    elif output is not None:
        common.say(
            plural(
                "{n} prediction written to {path}.",
                "{n} predictions written to {path}.",
                run.rows,
                path=output,
            )
        )


def _heading(run: Predicting) -> dict[str, object]:
    model = run.model
    return {"target": model.target, "task": model.task, "classes": model.classes, "positive": model.positive}


def _print_rows(run: Predicting, common: Common) -> None:
    """One JSON object, printed as it grows, and begun only once the first rows are known to be good."""
    lead = json.dumps(_heading(run)).removesuffix("}") + ', "predictions": [\n'
    for batch in run:
        with common.printing():
            print(lead + ",\n".join(json.dumps(one, default=str) for one in batch.records()), end="")
        lead = ",\n"
    common.notify(run.notices())
    notices = [notice.to_dict(common.lang) for notice in run.notices()]
    with common.printing():
        print("\n], " + json.dumps({"n": run.rows, "notices": notices}).removeprefix("{"))
