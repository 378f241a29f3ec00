"""Small charts of one column: its distribution, and its link with the target."""

from __future__ import annotations

import numpy as np

from voisin.describe.links import cross_table
from voisin.describe.summaries import ColumnSummary, Grouping
from voisin.document.blocks import joined
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Layer, Points, Tiles, snapped, spread
from voisin.document.text import in_full
from voisin.locale import Number, Text, msg
from voisin.metrics.outcome import Floats, ratio

# As many as a small chart can name, down its side and along its foot.
MOST_GROUPS, _MOST_ACROSS = 10, 6
# The mean number of rows at each value, from which a number is drawn as a category.
_LEAST_REPEATS = 5
# The rows of a small scatter plot, and the steps to which they are rounded unless rows may be shown.
_MOST_POINTS, _STEPS = 400, 60


def distribution(column: ColumnSummary) -> Chart:
    if column.histogram is not None:
        counts, edges = column.histogram
        bars = Bars(edges[1:] / 2 + edges[:-1] / 2, counts, thickness=float(edges[1] - edges[0]) or 1.0)
        whole = bool(edges[1] - edges[0] == 1)
        return Chart(column.name, Axis(whole=whole), Axis(msg("Count"), whole=True), [bars])
    assert column.grouping is not None
    shown, names = column.grouping.commonest(MOST_GROUPS)
    bars = Bars(np.arange(len(shown)), column.grouping.sizes[shown])
    return Chart(column.name, Axis(msg("Count"), whole=True), Axis(categories=names), [bars])


def against(column: ColumnSummary, target: ColumnSummary, show_rows: bool) -> Chart:
    title = msg("{first} and {second}", first=column.name, second=target.name)
    levels, classes = column.grouping or _few_values(column), target.grouping
    if levels and classes:
        return _shares(title, levels, classes, target.name)
    number = target if levels else column
    assert number.values is not None
    if groups := levels or classes:
        shown, names = groups.commonest(MOST_GROUPS)
        boxes = Boxes.of([number.values[groups.codes == group] for group in shown], coloured=not levels)
        return Chart(title, Axis(number.name), Axis(categories=names), [boxes], names)
    assert target.values is not None
    rows = np.flatnonzero(~np.isnan(number.values) & ~np.isnan(target.values))
    rows = rows[spread(len(rows), _MOST_POINTS)]
    x, y = (blurred(values[rows], show_rows) for values in (number.values, target.values))
    return Chart(title, Axis(column.name), Axis(target.name), [Points(x, y)])


def _few_values(column: ColumnSummary) -> Grouping | None:
    """A number with a few values that repeat, such as a 0 or a 1, is drawn as a category."""
    if column.values is None or column.distinct > min(MOST_GROUPS, column.filled / _LEAST_REPEATS):
        return None
    values = np.unique(column.values)[: column.distinct]
    labels = tuple(joined([in_full(Number(value))]) for value in values.tolist())
    return Grouping(labels, np.searchsorted(values, column.values))


def blurred(values: Floats, show_rows: bool, steps: int = _STEPS) -> Floats:
    return values if show_rows or not len(values) else snapped(values, values.min(), values.max(), steps)


def _shares(title: Text, levels: Grouping, classes: Grouping, target: str) -> Chart:
    down, names = levels.commonest(MOST_GROUPS)
    across, labels = classes.commonest(_MOST_ACROSS)
    table = cross_table(levels, classes)[down]
    shares = ratio(table[:, across], table.sum(axis=1, keepdims=True))
    y, x = np.nonzero(~np.isnan(shares))
    layers: list[Layer] = [
        Tiles(range(len(across)), range(len(down)), shares, title=msg("Share"), limits=(0, 1), percent=True),
        Labels(x, y, [Number(share, ".0%") for share in shares[y, x].tolist()]),
    ]
    return Chart(title, Axis(target, categories=labels), Axis(categories=names), layers)
