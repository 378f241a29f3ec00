"""voisin study"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from voisin.cli.common import DEFAULTS, CommonOptions, refuse_fractions
from voisin.cli.options import (
    ALL_COLUMNS,
    NO_REPORT,
    ColumnOptions,
    ReadingOptions,
    ReportOptions,
    ShowRows,
    keywords,
)
from voisin.cli.startup import import_scikit_learn
from voisin.locale import msg


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """
    Parameters
    ----------
    model
        knn (the default), tree, forest, linear, logistic or bayes; a list of them; or all.
    classic
        Use the classic KNN recipe: range scaling, Euclidean distance, equal votes, K from 1 to 25.
    task
        By default, text and a few whole numbers are classes.
    positive
        The class of interest. Default: the affirmative of two, such as yes or 1, or else the less frequent.
    score
        What to choose by: accuracy, balanced_accuracy, kappa, mcc, recall, specificity, precision, f1,
        roc_auc, average_precision, precision_at_N, log_loss, brier; or rmse, mse, mae, r2.
    choose
        The best mean score (the default), or the simplest model within one standard error of it.
    k
        The numbers of neighbours to try: 1:25, 1:51:2 or 1,5,9.
    weights
        uniform, distance or inverse_square, or a list.
    metric
        euclidean, manhattan, chebyshev, minkowski, hamming, cosine or gower, or a list.
    scale
        range, standard, rank, learned or none, or a list.
    param
        Any other parameter: NAME=V1,V2, or MODEL.NAME=V1,V2. May be repeated.
    threshold
        The probability from which the positive class is predicted, or a score to tune it for.
    costs
        Tune the threshold for the costs of a false alert and of a miss: 1,20.
    """

    model: str | None = None
    classic: bool = False
    task: Literal["classification", "regression"] | None = None
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    score: str | None = None
    choose: Literal["best", "one-se"] | None = None
    k: str | None = None
    weights: str | None = None
    metric: str | None = None
    scale: str | None = None
    param: list[str] | None = None
    threshold: str | None = None
    costs: str | None = None


@dataclass(frozen=True, kw_only=True)
class Splitting:
    """
    Parameters
    ----------
    test_size
        The share or number of rows kept for the test. Default: 0.2. With 0, there is only validation.
    cv
        A number of folds (10 by default), loo for leave-one-out, or holdout.
    validation_size
        With holdout, the share of all rows that validates. Default: 0.2.
    repeats
        Repeat the folds or the holdout this many times.
    group
        Keep the rows that share a value of this column on one side of every split.
    time
        Train on the earlier values of this column, and validate and test on the later ones.
    seed
        The seed of every random draw. Default: 0.
    """

    test_size: str | None = None
    cv: str | None = None
    validation_size: str | None = None
    repeats: int | None = None
    group: str | None = None
    time: str | None = None
    seed: int | None = None


_TUNING, _SPLITTING = Tuning(), Splitting()
_VALIDATION = Group("Validation", sort_key=3, validator=refuse_fractions)


def study(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    target: str,
    save: str | None = None,
    reporting: ReportOptions = NO_REPORT,
    show_rows: ShowRows = False,
    scheduler: str | None = None,
    columns: ColumnOptions = ALL_COLUMNS,
    tuning: Annotated[Tuning, Parameter(name="*", group=Group("Model", sort_key=2))] = _TUNING,
    splitting: Annotated[Splitting, Parameter(name="*", group=_VALIDATION)] = _SPLITTING,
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
        from voisin.study import run

        options = vars(columns) | vars(tuning) | vars(splitting) | keywords(reading)
        result = run.study(
            data,
            target,
            save=save,
            show_rows=show_rows,
            lang=common.lang,
            scheduler=scheduler,
            **vars(reporting),
            **options,
        )
    common.notify(result.notices)
    common.show(result)
    if save is not None:
        common.say(msg("Model saved as {path}.", path=save))
    reporting.confirm(common)
