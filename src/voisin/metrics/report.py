"""Confusion matrices and errors in words, tables and charts."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from voisin.document.blocks import Block, Document, Facts, Grid, Paragraph, joined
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
from voisin.document.text import shorten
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
    title: Message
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
PROBABILITIES = {
    "roc_auc": Statistic(
        msg("ROC AUC"),
        msg("The chance that a positive row is ranked above a negative one. Guessing gives 0.5."),
    ),
    "average_precision": Statistic(
        msg("Average precision"), msg("The precision, averaged over recall. Guessing gives the prevalence.")
    ),
    "log_loss": Statistic(msg("Log loss"), msg("Punishes confident mistakes heavily. Lower is better.")),
    "brier": Statistic(
        msg("Brier score"), msg("The mean squared error of the probabilities. Lower is better.")
    ),
}


Values = list[tuple[Statistic, Text]]


def confusion_document(matrix: Confusion) -> Document:
    counts = _counts(matrix) if len(matrix.labels) <= _SHOWN else _commonest_mistakes(matrix, 10)
    blocks = [*_origins(matrix), counts, _facts(matrix), *_by_class(matrix)]
    return Document(msg("Confusion matrix"), blocks)


def confusion_summary(matrix: Confusion) -> list[Block]:
    """A few lines, however many the classes."""
    if len(matrix.labels) > _SUMMARISED:
        recall = {str(label): row["sensitivity"] for label, row in matrix.by_class.items()}
        worst = sorted((value, label) for label, value in recall.items() if value is not None)[:4]
        lowest = [joined([shorten(name, 20), " (", _share(value), ")"]) for value, name in worst]
        note = msg(
            "Lowest sensitivity: {classes}. The report and --json have more on the {count} classes.",
            classes=lowest,
            count=len(matrix.labels),
        )
        return [_commonest_mistakes(matrix, 5), _facts(matrix), Paragraph(note)]
    counts = _counts(matrix)
    if len(matrix.labels) > 2:
        rates: list[list[Text]] = [
            [_BY_CLASS[name].title, *(_share(row[name]) for row in matrix.by_class.values())]
            for name in _BRIEF
        ]
        counts = Grid(counts.header, [*counts.rows, *rates], marked=counts.marked)
    return [counts, _facts(matrix)]


def confusion_report(matrix: Confusion, explained: bool = True, **options: Any) -> Document:
    """Unless the statistics are ``explained`` here, the caller gives their ``glossary``."""
    size = len(matrix.labels)
    reading = msg(
        "Of {rows}, the prediction is right for {right} and wrong for {wrong}. In the matrix, each row is "
        "a predicted class and each column a true class, so right answers lie on the diagonal.",
        rows=plural("{n} row", "{n} rows", matrix.n),
        right=matrix.correct,
        wrong=matrix.n - matrix.correct,
    )
    blocks = _origins(matrix)
    if size <= _SHOWN:
        blocks += [Paragraph(reading), _counts(matrix) if size <= _FEW else _heat_map(matrix)]
    if size > _FEW:
        blocks.append(_commonest_mistakes(matrix, 10))
    caption = None
    if matrix.positive is not None:
        caption = msg('The positive class is "{label}".', label=str(matrix.positive))
    blocks.append(_explained(_statistics(matrix), caption) if explained else _facts(matrix))
    blocks += _by_class(matrix)
    if explained and matrix.positive is None:
        blocks.append(Facts([(statistic.title, statistic.meaning) for statistic in _BY_CLASS.values()]))
    return Document(msg("Confusion matrix"), blocks)


def glossary() -> Facts:
    """Of a confusion matrix."""
    return Facts([(statistic.title, statistic.meaning) for statistic in (_OVERALL | _BY_CLASS).values()])


def errors_document(errors: Errors) -> Document:
    pairs = [(statistic.title, value) for statistic, value in _error_values(errors)]
    return Document(msg("Prediction errors"), [Facts([(msg("Rows"), Number(errors.n)), *pairs])])


def errors_report(errors: Errors, show_rows: bool = False) -> Document:
    charts = residual_charts(errors.truth, errors.predicted, show_rows)
    few = map(Paragraph, few_rows(errors))
    return Document(msg("Prediction errors"), [_explained(_error_values(errors)), *few, *charts])


def few_rows(errors: Errors) -> list[Text]:
    """A sentence, if a few rows make most of the squared error."""
    squares = np.square(errors.residuals / unit_of(errors.residuals))
    squares *= 1 if errors.weights is None else errors.weights
    order = np.argsort(-squares, kind="stable")
    totals = np.cumsum(squares[order])
    count = 1 + int(np.searchsorted(totals, totals[-1] / 2, "right"))
    if count > _FEW_ROWS * errors.n:
        return []
    others = order[count:]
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


def _origins(matrix: Confusion) -> list[Block]:
    """Swapping the two swaps precision and recall, and nothing else in the result would show it."""
    roles = msg("True classes"), msg("Predictions")
    return [Facts(list(zip(roles, matrix.origins, strict=True)))] if matrix.origins else []


def _error_values(errors: Errors) -> Values:
    return [(statistic, Number(getattr(errors, name), statistic.spec)) for name, statistic in _ERRORS.items()]


def _share(value: float | None) -> Number:
    return Number(value, ".4f")


def _statistics(matrix: Confusion) -> Values:
    values: Values = []
    for name, statistic in _OVERALL.items():
        value = getattr(matrix, name)
        if isinstance(value, tuple):
            values.append((statistic, joined(map(_share, value), " – ")))
        elif name.endswith("_p") and value is not None and value < _LEAST_P:
            values.append((statistic, joined(["<\u00a0", _share(_LEAST_P)])))
        else:
            values.append((statistic, _share(value)))
    if matrix.positive is not None:
        row = matrix.by_class[matrix.positive]
        values += [(statistic, _share(row[name])) for name, statistic in _BY_CLASS.items()]
    return values


def _facts(matrix: Confusion) -> Facts:
    pairs: list[tuple[Text, Text]] = [(statistic.title, value) for statistic, value in _statistics(matrix)]
    if matrix.positive is not None:
        pairs.insert(len(_OVERALL), (msg("Positive class"), shorten(str(matrix.positive), 40)))
    return Facts(pairs)


def _explained(values: Values, caption: Text | None = None) -> Grid:
    rows = [[statistic.title, value, statistic.meaning] for statistic, value in values]
    return Grid([msg("Statistic"), msg("Value"), msg("Meaning")], rows, caption)


def _counts(matrix: Confusion) -> Grid:
    names = heads = [str(label) for label in matrix.labels]
    if sum(map(len, names)) > max(_HEADER_ROOM, 4 * len(names)):
        # Too long to head the columns, the names are numbered.
        heads = [f"[{number}]" for number in range(1, len(names) + 1)]
        names = [f"{head} {shorten(name, 40)}" for head, name in zip(heads, names, strict=True)]
    return Grid(
        [msg("Predicted \\ true"), *heads],
        [[name, *map(Number, row)] for name, row in zip(names, matrix.rounded.tolist(), strict=True)],
        marked=frozenset((position, position + 1) for position in range(len(names))),
    )


def _commonest_mistakes(matrix: Confusion, most: int) -> Block:
    predicted, true = np.nonzero(matrix.counts * ~np.eye(len(matrix.labels), dtype=bool))
    if not len(true):
        return Paragraph(msg("No row was misclassified."))
    counts = matrix.rounded[predicted, true]
    rows: list[list[Text]] = [
        [str(matrix.labels[true[i]]), str(matrix.labels[predicted[i]]), Number(int(counts[i]))]
        for i in np.argsort(-counts, kind="stable")[:most]
    ]
    return Grid([msg("True class"), msg("Mistaken for"), msg("Rows")], rows, msg("The commonest mistakes"))


def _by_class(matrix: Confusion) -> list[Block]:
    if matrix.positive is not None and len(matrix.labels) == 2:
        return []
    caption = msg("Each class in turn as the positive one, against all the others")
    met = matrix.margins.actual + matrix.margins.predicted > 0
    classes = list(itertools.compress(matrix.by_class.items(), met))
    if len(classes) > _CLASSES_LISTED:
        classes = sorted(classes, key=lambda entry: -(entry[1]["prevalence"] or 0))[:_CLASSES_LISTED]
        caption = msg("The {count} largest classes, each against all the others", count=_CLASSES_LISTED)
    rows: list[list[Text]] = [
        [str(label), *(_share(row[name]) for name in _BY_CLASS)] for label, row in classes
    ]
    return [Grid([msg("Class"), *(statistic.title for statistic in _BY_CLASS.values())], rows, caption)]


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
