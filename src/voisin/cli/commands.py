"""The commands. Each calls one function of the library, which is imported only then, and prints.

The docstring of a command's function is its help.
"""

from __future__ import annotations

import json
import sys
import threading
import time
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import voisin as vs
from voisin.cli.common import Common, import_scikit_learn
from voisin.cli.parser import GROUPS, parsed_options
from voisin.describe.options import DescribeOptions
from voisin.document.writing import Reporting
from voisin.errors import VoisinError, require_extra
from voisin.locale import language, msg, plural
from voisin.options import share
from voisin.partition.options import PartitionOptions
from voisin.similar.options import RowNumber, SimilarOptions, one_question
from voisin.study.options import Options
from voisin.table.options import Reading
from voisin.table.write.files import Terminated, check_standard_output, unwinding_on_signal

if TYPE_CHECKING:
    from voisin.model.predict import Predicting


def _table(help: str) -> Parameter:
    return Parameter(help=f"{help}, or - for standard input.", allow_leading_hyphen=True)


Data = Annotated[str, _table("A CSV, workbook, Parquet or statistics file")]
DataOrFolder = Annotated[
    str, _table("A CSV, workbook, Parquet or statistics file, a folder of Parquet files")
]
ModelFile = Annotated[str, Parameter(help="A file from voisin study --save.")]
Scheduler = Annotated[str | None, Parameter(help="Spread the work over the Dask cluster at this address.")]
Output = Annotated[str | None, Parameter(name=["--output", "-o"])]
ShowRows = Annotated[bool, Parameter(group=GROUPS["Report"], help="Let the report show rows of the table.")]
ReportOptions: Any = parsed_options(Reporting)
ReadingOptions = Annotated[Reading | None, Parameter(name="*", group=GROUPS["Reading the table"])]
CommonOptions = Annotated[Common, Parameter(name="*", group=GROUPS["Output"])]
DEFAULTS = Common()
_DescribeOptions: Any = parsed_options(DescribeOptions)
_StudyOptions: Any = parsed_options(Options)
_SimilarOptions: Any = parsed_options(SimilarOptions)
_PartitionOptions: Any = parsed_options(PartitionOptions)


def describe(
    data: Data,
    /,
    *,
    options: _DescribeOptions = None,
    reporting: ReportOptions = None,
    show_rows: ShowRows = False,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    with common.running():
        result = vs.describe(
            data, show_rows=show_rows, lang=common.lang, **_keywords(reporting, options, reading)
        )
    common.show(result, reporting)


def study(
    data: DataOrFolder,
    /,
    *,
    target: str,
    save: str | None = None,
    reporting: ReportOptions = None,
    show_rows: ShowRows = False,
    scheduler: Scheduler = None,
    options: _StudyOptions = None,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    target
        The column to predict.
    save
        Save the model in this file.
    """
    with common.running():
        import_scikit_learn()
        given = _keywords(reporting, options, reading, save=save, scheduler=scheduler, show_rows=show_rows)
        result = vs.study(data, target, lang=common.lang, **given)
    common.show(result, reporting, save and msg("Model saved as {path}.", path=save))


def predict(
    model: ModelFile,
    data: DataOrFolder,
    /,
    *,
    output: Annotated[str | None, Parameter(name=("--output", "-o"), allow_leading_hyphen=True)] = None,
    keep: list[str] | None = None,
    coverage: str | None = None,
    reasons: int = 0,
    verbatim: bool = False,
    scheduler: Scheduler = None,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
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
    """
    output = None if output == "-" else output
    with common.running():
        import_scikit_learn()
        from voisin.distributed import cluster
        from voisin.model.predict import PredictedPart, Predicting
        from voisin.table.write.tables import check_table_path, write_parts

        if output is not None:
            check_table_path(output, model, data)
        else:
            check_standard_output(data)
        with cluster.using(scheduler):
            run = Predicting(vs.load(model), data, reading, share(coverage), keep, reasons, common.lang)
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
        done = plural(
            "{n} prediction written to {path}.", "{n} predictions written to {path}.", run.rows, path=output
        )
        common.say(done)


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


def explain(
    model: ModelFile,
    data: Data,
    /,
    *,
    row: int = 1,
    reporting: ReportOptions = None,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    row
        The row to explain, from 1, not counting the header. Default: 1.
    """
    with common.running():
        import_scikit_learn()
        (report := Reporting(**_keywords(reporting))).check(model, data)
        fitted = vs.load(model)
        table = vs.read_table(data, fitted.reading(reading))
        if not 1 <= row <= len(table):
            raise VoisinError(
                msg(
                    "--row is {row}, but the rows of the table run from 1 to {last}.",
                    row=str(row),
                    last=len(table),
                )
            )
        result = vs.explain(fitted, table, row - 1)
        report.write(result, common.lang)
    common.show(result, reporting)


def evaluate(
    data: Data,
    /,
    *,
    truth: str,
    predicted: str | None = None,
    probability: list[str] | None = None,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    threshold: float | None = None,
    score: str | None = None,
    task: Literal["classification", "regression"] | None = None,
    reporting: ReportOptions = None,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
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
        given = _keywords(reporting, reading, probability=probability, positive=positive, threshold=threshold)
        result = vs.evaluate(data, truth, predicted, score=score, task=task, lang=common.lang, **given)
    common.show(result, reporting)


def similar(
    data: Data,
    /,
    *,
    options: _SimilarOptions = None,
    output: Output = None,
    reporting: ReportOptions = None,
    show_rows: ShowRows = False,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    output
        Write the rows with their matches or scores: FILE.csv, FILE.xlsx or FILE.parquet.
    """
    with common.running():
        given = _keywords(reporting, options, reading, output=output, show_rows=show_rows)
        if given.get("row") is not None:
            given["row"] = RowNumber(given["row"])
        elif given.get("to") is None and not given.get("unusual"):
            raise one_question()
        import_scikit_learn()
        result = vs.similar(data, lang=common.lang, **given)
    common.show(result, reporting, output and msg("Rows written to {path}.", path=output))


def partition(
    data: Data,
    /,
    *,
    options: _PartitionOptions = None,
    output: Output = None,
    reporting: ReportOptions = None,
    show_rows: ShowRows = False,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    output
        Write the rows with the class found: FILE.csv, FILE.xlsx or FILE.parquet.
    """
    with common.running():
        given = _keywords(reporting, options, reading, output=output, show_rows=show_rows)
        result = vs.partition(data, lang=common.lang, **given)
    common.show(result, reporting, output and msg("Rows and their classes written to {path}.", path=output))


def app(*, port: int = 0, no_browser: bool = False, common: CommonOptions = DEFAULTS) -> None:
    """
    Parameters
    ----------
    port
        The port to listen on. Default: any that is free.
    no_browser
        Only print the address of the page, and do not open it.
    """
    with common.running():
        require_extra("app", "flask", "flask")
        import_scikit_learn()
        import webbrowser

        from voisin.app import serving

        try:
            with unwinding_on_signal(), serving(port, language(common.lang)) as server:
                common.say(msg("voisin is ready at this address. Keep this window open. Ctrl-C stops it."))
                if common.json:
                    common.print_json({"url": server.address})
                else:
                    print(server.address)
                sys.stdout.flush()
                if not no_browser:
                    # With some browsers, this returns only when they close.
                    threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
                while True:
                    time.sleep(1)
        except (KeyboardInterrupt, Terminated):
            common.say(msg("voisin has stopped, and has removed its temporary files."))


def _keywords(*groups: Any, **others: Any) -> dict[str, Any]:
    """What the parser found for some groups of options, as keywords of the Python function."""
    return {name: value for group in filter(None, groups) for name, value in vars(group).items()} | others
