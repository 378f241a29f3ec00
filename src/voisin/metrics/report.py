"""Confusion matrices and errors in words, tables and charts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from voisin.document.blocks import Absent, Block, Blocks, Document, Facts, Grid, Marked, flattened, joined
from voisin.document.charts import (
    Axis,
    Chart,
    Labels,
    Layer,
    Panels,
    Points,
    Rule,
    Segments,
    Tiles,
    histogram,
    snapped,
    spread,
)
from voisin.document.text import capitalised, shorten
from voisin.locale import Message, Number, Text, msg, plural
from voisin.metrics.confusion import Confusion
from voisin.metrics.outcome import Floats, of_rows, unit_of
from voisin.metrics.scores import Errors

# The most classes for which a matrix is a small table, fits a study's summary, is shown at all, and has the
# statistics of each listed.
_FEW, _SUMMARISED, _SHOWN, _CLASSES_LISTED = 4, 8, 30, 100
# The characters that the names of the classes may take in a header, in a terminal of 80.
_HEADER_ROOM = 56
_BRIEF = ("sensitivity", "specificity", "pos_pred_value")
# Limits that keep a chart light: rows drawn, and positions each way when rows are hidden.
_MOST_POINTS, _STEPS = 1000, 50
# A smaller p value would show as 0 with four decimals.
_LEAST_P = 1e-4
# Normal errors take 12% of the rows to make half of the squared error. Under this share, it is worth saying.
_FEW_ROWS = 0.04


class Statistic(NamedTuple):
    title: Text
    meaning: Message
    spec: str = ".4f"


_OVERALL = {
    "accuracy": Statistic(msg("Accuracy"), msg("The share of rows predicted rightly.")),
    "accuracy_interval": Statistic(
        msg("95% interval"),
        msg("The range of true accuracies that fit this result, for independent rows or groups."),
    ),
    "no_information_rate": Statistic(
        msg("No-information rate"),
        msg("The accuracy of always predicting the commonest class of these rows."),
    ),
    "accuracy_p": Statistic(
        msg("p-value against that rate"),
        msg("The chance of so high an accuracy from a model no better than that. Small is good."),
    ),
    "kappa": Statistic(msg("Kappa"), msg("Agreement beyond chance: 0 for guessing, 1 for no mistake.")),
    "mcnemar_p": Statistic(
        msg("McNemar's p-value"), msg("Small when mistakes go one way more often than the other.")
    ),
}
_BY_CLASS = {
    "sensitivity": Statistic(
        msg("Sensitivity (recall)"), msg("Of the rows that are positive, the share predicted positive.")
    ),
    "specificity": Statistic(
        msg("Specificity"), msg("Of the rows that are negative, the share predicted negative.")
    ),
    "pos_pred_value": Statistic(
        msg("Precision (PPV)"),
        msg("Positive predictive value: of the rows predicted positive, the share that are."),
    ),
    "neg_pred_value": Statistic(
        msg("NPV"), msg("Negative predictive value: of the rows predicted negative, the share that are.")
    ),
    "f1": Statistic(msg("F1"), msg("The harmonic mean of precision and recall.")),
    "prevalence": Statistic(msg("Prevalence"), msg("The share of all rows that are positive.")),
    "detection_rate": Statistic(
        msg("Detection rate"), msg("The share of all rows that are positive and predicted so.")
    ),
    "detection_prevalence": Statistic(
        msg("Detection prevalence"), msg("The share of all rows that are predicted positive.")
    ),
    "balanced_accuracy": Statistic(msg("Balanced accuracy"), msg("The mean of sensitivity and specificity.")),
}
_ERRORS = {
    "rmse": Statistic(
        msg("RMSE"), msg("Root mean squared error, in the target's units. Large errors weigh most."), ""
    ),
    "mse": Statistic(msg("MSE"), msg("Mean squared error: the square of the RMSE."), ""),
    "mae": Statistic(msg("MAE"), msg("Mean absolute error: how far off a prediction is, on average."), ""),
    "r2": Statistic(
        msg("R²"), msg("The share of the variance explained: 1 is perfect, 0 is no better than the mean.")
    ),
}
_PROBABILITIES = {
    "roc_auc": Statistic(
        capitalised(msg("ROC AUC")),
        msg("The chance that a positive row is ranked above a negative one. Guessing gives 0.5."),
    ),
    "average_precision": Statistic(
        msg("Average precision"), msg("The precision, averaged over recall. Guessing gives the prevalence.")
    ),
    "log_loss": Statistic(msg("Log loss"), msg("Punishes confident mistakes heavily. Lower is better.")),
    "brier": Statistic(
        capitalised(msg("Brier score")), msg("The mean squared error of the probabilities. Lower is better.")
    ),
}

_STATISTICS = _OVERALL | _BY_CLASS | _ERRORS | _PROBABILITIES
# Of some of those, by name.
Values = Mapping[str, Any]


def facts(values: Values) -> list[tuple[Text, Text]]:
    return [(_STATISTICS[name].title, _written(name, value)) for name, value in values.items()]


def with_meanings(values: Values, caption: Text | Absent = None) -> Grid:
    rows = ([*fact, _STATISTICS[name].meaning] for name, fact in zip(values, facts(values), strict=True))
    return Grid([msg("Statistic"), msg("Value"), msg("Meaning")], rows, caption)


def confusion_document(matrix: Confusion) -> Document:
    counts = _counts(matrix) if len(matrix.labels) <= _SHOWN else _commonest_mistakes(matrix, 10)
    return Document(msg("Confusion matrix"), [_origins(matrix), counts, _facts(matrix), _by_class(matrix)])


def confusion_summary(matrix: Confusion) -> list[Block]:
    """A few lines, however many the classes."""
    if len(matrix.labels) <= _SUMMARISED:
        return [_counts(matrix, _BRIEF if len(matrix.labels) > 2 else ()), _facts(matrix)]
    recall = {str(label): row["sensitivity"] for label, row in matrix.by_class.items()}
    worst = sorted((value, label) for label, value in recall.items() if value is not None)[:4]
    note = msg(
        "Lowest sensitivity: {classes}. The report and --json have more on the {count} classes.",
        classes=[joined([shorten(name, 20), " (", Number(value, ".4f"), ")"]) for value, name in worst],
        count=len(matrix.labels),
    )
    return flattened([_commonest_mistakes(matrix, 5), _facts(matrix), note])


def confusion_report(matrix: Confusion, explained: bool = True, **options: Any) -> Document:
    """Unless the statistics are ``explained`` here, the caller gives their ``glossary``."""
    size, positive = len(matrix.labels), matrix.positive
    reading = msg(
        "Of {rows}, the prediction is right for {right} and wrong for {wrong}. In the matrix, each row is "
        "a predicted class and each column a true class, so right answers lie on the diagonal.",
        rows=plural("{n} row", "{n} rows", matrix.n),
        right=matrix.correct,
        wrong=matrix.n - matrix.correct,
    )
    caption = positive is not None and msg('The positive class is "{label}".', label=str(positive))
    blocks: Blocks = [
        _origins(matrix),
        size <= _SHOWN and [reading, _counts(matrix) if size <= _FEW else _heat_map(matrix)],
        size > _FEW and _commonest_mistakes(matrix, 10),
        with_meanings(_statistics(matrix), caption) if explained else _facts(matrix),
        _by_class(matrix),
        explained and positive is None and glossary(_BY_CLASS),
    ]
    return Document(msg("Confusion matrix"), blocks)


def glossary(statistics: Mapping[str, Statistic] = _OVERALL | _BY_CLASS) -> Facts:
    """By default, of a confusion matrix."""
    return Facts((statistic.title, statistic.meaning) for statistic in statistics.values())


def errors_document(errors: Errors) -> Document:
    values = {name: getattr(errors, name) for name in _ERRORS}
    scores = Facts([(msg("Rows"), errors.n), *facts(values)])
    return Document(msg("Prediction errors"), [_origins(errors), scores])


def errors_report(errors: Errors, show_rows: bool = False) -> Document:
    table = with_meanings({name: getattr(errors, name) for name in _ERRORS})
    charts = residual_charts(errors.truth, errors.predicted, show_rows)
    return Document(msg("Prediction errors"), [_origins(errors), table, few_rows(errors), charts])


def few_rows(errors: Errors) -> list[Text]:
    """A sentence, if a few rows make most of the squared error."""
    squares = np.square(errors.residuals / unit_of(errors.residuals))
    squares *= 1 if errors.weights is None else errors.weights
    totals = np.cumsum(np.sort(squares)[::-1])
    count = 1 + int(np.searchsorted(totals, totals[-1] / 2, "right"))
    if count > _FEW_ROWS * errors.n:
        return []
    others = np.argpartition(-squares, count - 1)[count:]
    sentence = plural(
        "Just {n} of the {rows} rows makes {share:.0%} of the squared error. "
        "Without it, the RMSE would be {without}, and not {rmse}.",
        "Just {n} of the {rows} rows make {share:.0%} of the squared error. "
        "Without them, the RMSE would be {without}, and not {rmse}.",
        count,
        rows=errors.n,
        share=totals[count - 1] / totals[-1],
        without=Errors(errors.truth[others], errors.predicted[others], of_rows(errors.weights, others)).rmse,
        rmse=errors.rmse,
    )
    return [sentence]


def residual_charts(truth: Floats, predicted: Floats, show_rows: bool) -> list[Block]:
    residuals = truth - predicted
    low, high = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
    rows, marks = cloud(truth, predicted, show_rows)
    fit = Chart(
        msg("Predicted against true values"),
        Axis(msg("True value")),
        Axis(msg("Predicted value")),
        [rows, Segments([low], [low], [high], [high], dashed=True)],
        caption=msg("A perfect model would put every row on the dashed line. {marks}", marks=marks),
        size=(340, 300),
    )
    against = Chart(
        msg("Residuals against predictions"),
        Axis(msg("Predicted value")),
        Axis(msg("Residual")),
        [cloud(predicted, residuals, show_rows)[0], Rule(y=0)],
    )
    sizes = Chart(
        msg("Distribution of the residuals"),
        Axis(msg("Residual")),
        Axis(msg("Rows"), whole=True),
        [histogram(residuals), Rule(x=0)],
    )
    reading = msg(
        "A residual is the true value less the prediction. A curve or a funnel on the first chart shows "
        "where the model is biased or less sure."
    )
    return [fit, Panels([against, sizes], reading, msg("Residuals"))]


def cloud(x: Floats, y: Floats, show_rows: bool) -> tuple[Layer, Message]:
    """Any number of rows as one layer, and a sentence on how to read it."""
    if show_rows:
        rows = spread(len(x), _MOST_POINTS)
        return Points(x[rows], y[rows]), msg(
            "{shown} of the {rows} rows are drawn.", shown=len(rows), rows=len(x)
        )
    x, y = (snapped(values, values.min(), values.max(), _STEPS) for values in (x, y))
    if len(x) <= _MOST_POINTS or np.ptp(x) == 0 or np.ptp(y) == 0:
        across, up = np.unique(np.column_stack([x, y]), axis=0).T
        return Points(across, up), msg("Positions are rounded, to hide the rows' exact values.")
    columns, lines = (np.linspace(values.min(), values.max(), _STEPS) for values in (x, y))
    counts = np.histogram2d(y, x, _STEPS)[0]
    # On a log scale, so that a lone row shows beside thousands.
    tiles = Tiles(columns, lines, np.where(counts > 0, counts, np.nan), title=msg("Rows"), scale="log")
    return tiles, msg("The stronger the colour of a cell, the more rows it holds.")


def _origins(result: Confusion | Errors) -> Facts | None:
    """Swapping the two swaps precision and recall, or changes R², and nothing else would show it."""
    roles = msg("True values") if isinstance(result, Errors) else msg("True classes"), msg("Predictions")
    return result.origins and Facts(zip(roles, result.origins, strict=True))


def _written(name: str, value: Any) -> Text:
    spec = _STATISTICS[name].spec
    if isinstance(value, tuple):
        return joined((Number(end, spec) for end in value), " – ")
    if name.endswith("_p") and value is not None and value < _LEAST_P:
        return joined(["<\u00a0", Number(_LEAST_P, spec)])
    return Number(value, spec)


def _statistics(matrix: Confusion) -> Values:
    names = _OVERALL if matrix.positive is None else _OVERALL | _BY_CLASS
    return {name: getattr(matrix, name) for name in names}


def _facts(matrix: Confusion) -> Facts:
    pairs = facts(_statistics(matrix))
    if matrix.positive is not None:
        pairs.insert(len(_OVERALL), (msg("Positive class"), shorten(str(matrix.positive), 40)))
    return Facts(pairs)


def _counts(matrix: Confusion, rates: Sequence[str] = ()) -> Grid:
    """The matrix, above a line for each of the ``rates``."""
    names = heads = [str(label) for label in matrix.labels]
    if sum(map(len, names)) > max(_HEADER_ROOM, 4 * len(names)):
        # Too long to head the columns, the names are numbered.
        heads = [f"[{number}]" for number in range(1, len(names) + 1)]
        names = [f"{head} {shorten(name, 40)}" for head, name in zip(heads, names, strict=True)]
    counts = [
        [names[predicted], *(Marked(count, true == predicted) for true, count in enumerate(line))]
        for predicted, line in enumerate(matrix.rounded)
    ]
    below = [
        [_BY_CLASS[name].title, *(_written(name, row[name]) for row in matrix.by_class.values())]
        for name in rates
    ]
    return Grid([msg("Predicted \\ true"), *heads], [*counts, *below])


def _commonest_mistakes(matrix: Confusion, most: int) -> Blocks:
    predicted, true = np.nonzero(matrix.counts * ~np.eye(len(matrix.labels), dtype=bool))
    if not len(true):
        return msg("No row was misclassified.")
    counts = matrix.rounded[predicted, true]
    rows = (
        [str(matrix.labels[true[i]]), str(matrix.labels[predicted[i]]), counts[i]]
        for i in np.argsort(-counts, kind="stable")[:most]
    )
    return Grid([msg("True class"), msg("Mistaken for"), msg("Rows")], rows, msg("The commonest mistakes"))


def _by_class(matrix: Confusion) -> Grid | None:
    if matrix.positive is not None and len(matrix.labels) == 2:
        return None
    caption = msg("Each class in turn as the positive one, against all the others")
    met = np.flatnonzero(matrix.margins.actual + matrix.margins.predicted)
    if len(met) > _CLASSES_LISTED:
        met = met[np.argsort(-matrix.margins.actual[met], kind="stable")[:_CLASSES_LISTED]]
        caption = msg("The {count} largest classes, each against all the others", count=_CLASSES_LISTED)
    labels = [matrix.labels[position] for position in met]
    rows = ([str(one), *(_written(name, matrix.by_class[one][name]) for name in _BY_CLASS)] for one in labels)
    return Grid([msg("Class"), *(statistic.title for statistic in _BY_CLASS.values())], rows, caption)


def _heat_map(matrix: Confusion) -> Chart:
    names, positions = [str(label) for label in matrix.labels], np.arange(len(matrix.labels))
    predicted, true = np.nonzero(matrix.counts)
    counts = [Number(count, "d") for count in matrix.rounded[predicted, true].tolist()]
    shares = matrix.counts / np.maximum(matrix.counts.sum(axis=0), 1)
    # The root makes the small shares, which are the mistakes, visible.
    title = msg("Share of the true class")
    tiles = Tiles(positions, positions, shares, title=title, limits=(0, 1), scale="sqrt", percent=True)
    cell = max(6 * len(str(matrix.rounded.max())) + 3, 340 // len(names))
    return Chart(
        msg("Confusion matrix"),
        Axis(msg("True class"), names),
        Axis(msg("Predicted class"), names),
        [tiles, Labels(true, predicted, counts)],
        caption=msg("An empty cell has no row."),
        size=(cell * len(names), max(17, min(32, 340 // len(names))) * len(names)),
    )
