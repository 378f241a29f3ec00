"""Confusion matrices and errors in words, tables and charts: briefly for a screen, in full for a report."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from voisin.document.blocks import Block, Document, Facts, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Labels, Tiles
from voisin.document.text import shorten
from voisin.locale import Number, Text, msg
from voisin.metrics.residuals import residual_charts
from voisin.metrics.statistics import BY_CLASS, ERRORS, OVERALL, Statistic

if TYPE_CHECKING:
    from voisin.metrics.confusion import Confusion
    from voisin.metrics.regression import Errors

Values = list[tuple[Statistic, Text]]

# The most classes for which a matrix is a small table, fits a study's summary, and is shown at all.
_FEW, _SUMMARISED, _SHOWN = 4, 8, 30
_CLASSES_LISTED = 100
_HEADER_ROOM = 56
_BRIEF = ("sensitivity", "specificity", "pos_pred_value")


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
            [BY_CLASS[name].title, *(_share(row[name]) for row in matrix.by_class.values())]
            for name in _BRIEF
        ]
        counts = Grid(counts.header, [*counts.rows, *rates], marked=counts.marked)
    return [counts, _facts(matrix)]


def confusion_report(matrix: Confusion) -> Document:
    size = len(matrix.labels)
    reading = msg(
        "Of {rows} rows, {right} were predicted rightly and {wrong} wrongly. In the matrix, each row is a "
        "predicted class and each column a true class, so right answers lie on the diagonal.",
        rows=matrix.n,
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
    blocks.append(_explained(_statistics(matrix), caption))
    blocks += _by_class(matrix)
    if matrix.positive is None:
        blocks.append(Facts([(statistic.title, statistic.meaning) for statistic in BY_CLASS.values()]))
    return Document(msg("Confusion matrix"), blocks)


def errors_document(errors: Errors) -> Document:
    pairs = [(statistic.title, value) for statistic, value in _error_values(errors)]
    return Document(msg("Prediction errors"), [Facts([(msg("Rows"), Number(errors.n)), *pairs])])


def errors_report(errors: Errors, show_rows: bool = False) -> Document:
    charts = residual_charts(errors.truth, errors.predicted, show_rows)
    return Document(msg("Prediction errors"), [_explained(_error_values(errors)), *charts])


def _origins(matrix: Confusion) -> list[Block]:
    """Swapping the two swaps precision and recall, and nothing else in the result would show it."""
    roles = msg("True classes"), msg("Predictions")
    return [Facts(list(zip(roles, matrix.origins, strict=True)))] if matrix.origins else []


def _error_values(errors: Errors) -> Values:
    return [(statistic, Number(getattr(errors, name), statistic.spec)) for name, statistic in ERRORS.items()]


def _share(value: float | None) -> Number:
    return Number(value, ".4f")


def _statistics(matrix: Confusion) -> Values:
    values: Values = []
    for name, statistic in OVERALL.items():
        value = getattr(matrix, name)
        if isinstance(value, tuple):
            values.append((statistic, joined(map(_share, value), " – ")))
        elif name.endswith("_p") and value is not None and value < 1e-4:
            values.append((statistic, joined(["<\u00a0", _share(1e-4)])))
        else:
            values.append((statistic, _share(value)))
    if matrix.positive is not None:
        row = matrix.by_class[matrix.positive]
        values += [(statistic, _share(row[name])) for name, statistic in BY_CLASS.items()]
    return values


def _facts(matrix: Confusion) -> Facts:
    pairs: list[tuple[Text, Text]] = [(statistic.title, value) for statistic, value in _statistics(matrix)]
    if matrix.positive is not None:
        pairs.insert(len(OVERALL), (msg("Positive class"), shorten(str(matrix.positive), 40)))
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
        [[name, *map(Number, row)] for name, row in zip(names, matrix.counts.tolist(), strict=True)],
        marked=frozenset((position, position + 1) for position in range(len(names))),
    )


def _commonest_mistakes(matrix: Confusion, most: int) -> Block:
    predicted, true = np.nonzero(matrix.counts * ~np.eye(len(matrix.labels), dtype=bool))
    if not len(true):
        return Paragraph(msg("No row was misclassified."))
    counts = matrix.counts[predicted, true]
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
        [str(label), *(_share(row[name]) for name in BY_CLASS)] for label, row in classes
    ]
    return [Grid([msg("Class"), *(statistic.title for statistic in BY_CLASS.values())], rows, caption)]


def _heat_map(matrix: Confusion) -> Chart:
    names, positions = [str(label) for label in matrix.labels], np.arange(len(matrix.labels))
    predicted, true = np.nonzero(matrix.counts)
    counts = [Number(count, "d") for count in matrix.counts[predicted, true].tolist()]
    shares = matrix.counts / np.maximum(matrix.counts.sum(axis=0), 1)
    cell = max(6 * len(str(matrix.counts.max())) + 3, 340 // len(names))
    return Chart(
        msg("Confusion matrix"),
        Axis(msg("True class"), names),
        Axis(msg("Predicted class"), names),
        # The root makes the small shares, which are the mistakes, visible.
        [Tiles(positions, positions, np.sqrt(shares)), Labels(true, predicted, counts)],
        caption=msg("The darker a cell, the larger its share of the true class. An empty cell has no row."),
        size=(cell * len(names), max(17, min(32, 340 // len(names))) * len(names)),
    )
