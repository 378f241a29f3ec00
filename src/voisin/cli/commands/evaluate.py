"""voisin evaluate."""

from __future__ import annotations

from typing import Annotated, Literal

from cyclopts import Parameter

from voisin.cli.common import DEFAULTS, CommonOptions
from voisin.cli.options import (
    NO_REPORT,
    Data,
    ReadingOptions,
    ReportOptions,
    keywords,
)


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
    reporting: ReportOptions = NO_REPORT,
    reading: ReadingOptions = None,
    common: CommonOptions = DEFAULTS,
) -> None:
    """
    Parameters
    ----------
    data
        A CSV, workbook, Parquet or statistics file, or - for standard input.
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
