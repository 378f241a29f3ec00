"""The commands. Each parses, calls one function of the library, and prints. Its docstring is its help."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from voisin.cli.common import DEFAULTS, Common, CommonOptions
from voisin.cli.options import (
    NO_REPORT,
    ReadingOptions,
    ReportOptions,
    ShowRows,
    keywords,
    parsed_options,
)
from voisin.cli.startup import import_scikit_learn
from voisin.errors import VoisinError
from voisin.locale import msg, plural
from voisin.partition.options import PartitionOptions
from voisin.study.options import Options

if TYPE_CHECKING:
    from voisin.model.predict import Predicting


# "-" is standard input.
_Data = Annotated[str, Parameter(allow_leading_hyphen=True)]
_StudyOptions: Any = parsed_options(Options)
_PartitionOptions: Any = parsed_options(PartitionOptions)


def study(
    data: _Data,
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
        A CSV, workbook or Parquet file, a folder of Parquet files, or - for standard input.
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


def predict(
    model: str,
    data: _Data,
    /,
    *,
    output: Annotated[str | None, Parameter(name=("--output", "-o"), allow_leading_hyphen=True)] = None,
    keep: list[str] | None = None,
    coverage: str | None = None,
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
        A CSV, workbook or Parquet file, a folder of Parquet files, or - for standard input.
    output
        Write the rows and their predictions to FILE.csv, FILE.xlsx or FILE.parquet. Default: print CSV.
    keep
        Write only these columns, A,B, and then the prediction under the target's name.
    coverage
        Add an interval, or a set of classes, that holds the truth this often: 0.9 or 90%.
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
            run = Predicting(load(model), data, reading, share(coverage), keep)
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


def explain(
    model: str,
    data: _Data,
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
        A CSV, workbook or Parquet file, or - for standard input.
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


def evaluate(
    data: _Data,
    /,
    *,
    truth: str,
    predicted: str | None = None,
    probability: list[str] | None = None,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    threshold: float | None = None,
    score: str | None = None,
    task: Literal["classification", "regression"] | None = None,
    reporting: ReportOptions = NO_REPORT,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    data
        A CSV, workbook or Parquet file, or - for standard input.
    truth
        The column of true values.
    predicted
        The column of predicted classes or numbers. Default: the columns that voisin predict writes.
    probability
        The column of the positive class's probability, or one column for each class: A,B,C.
    positive
        The class of interest. Default: the affirmative of two, such as yes or 1, or else the less frequent.
    threshold
        Predict the positive class from this probability up. Default: 0.5.
    score
        One more score, with its interval: any that a study can choose by, such as precision_at_50.
    task
        By default, text and a few whole numbers are classes.
    """
    with common.running():
        from voisin.evaluate.run import evaluate as run

        reporting.check(data)
        result = run(
            data,
            truth,
            predicted,
            probability=probability,
            positive=positive,
            threshold=threshold,
            score=score,
            task=task,
            **keywords(reading),
        )
        reporting.write(result, common)
    common.notify(result.notices)
    common.show(result)
    reporting.confirm(common)


def partition(
    data: _Data,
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
        A CSV, workbook or Parquet file, or - for standard input.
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
