"""Small charts of one column: its distribution, and its link with the target."""

from __future__ import annotations

import numpy as np

from voisin.describe.links import TargetLink
from voisin.describe.summaries import ColumnSummary, Grouping
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Points, Tiles, snapped, spread
from voisin.locale import Number, Text, msg
from voisin.metrics.outcome import Floats, largest
from voisin.recipe.inputs import Rows

# As many as a small chart can name, down its side and along its foot.
MOST_GROUPS, _MOST_ACROSS = 10, 6
# The rows of a small scatter plot, and the steps to which they are rounded unless rows may be shown.
_MOST_POINTS, _STEPS = 400, 60


def distribution(column: ColumnSummary) -> Chart:
    if column.histogram is not None:
        counts, edges = column.histogram
        bars = Bars(edges[1:] / 2 + edges[:-1] / 2, counts, thickness=float(edges[1] - edges[0]) or 1.0)
        whole = bool(edges[1] - edges[0] == 1)
        return Chart(column.name, Axis(whole=whole), Axis(msg("Count"), whole=True), [bars])
    assert column.grouping is not None
    shown, names = commonest(column.grouping, MOST_GROUPS)
    bars = Bars(np.arange(len(shown)), column.grouping.sizes[shown])
    return Chart(column.name, Axis(msg("Count"), whole=True), Axis(categories=names), [bars])


def against(column: ColumnSummary, target: ColumnSummary, link: TargetLink, show_rows: bool) -> Chart:
    title = msg("{first} and {second}", first=column.name, second=target.name)
    if column.grouping and target.grouping:
        return _shares(title, column.grouping, target, link)
    number, other = (target, column) if column.grouping else (column, target)
    assert number.values is not None
    if other.grouping:
        shown, names = commonest(other.grouping, MOST_GROUPS)
        samples = [number.values[other.grouping.codes == group] for group in shown]
        boxes = Boxes.of(samples, coloured=other is target)
        return Chart(title, Axis(number.name), Axis(categories=names), [boxes], names)
    assert other.values is not None
    rows = np.flatnonzero(~np.isnan(number.values) & ~np.isnan(other.values))
    rows = rows[spread(len(rows), _MOST_POINTS)]
    x, y = (blurred(values[rows], show_rows) for values in (number.values, other.values))
    return Chart(title, Axis(column.name), Axis(target.name), [Points(x, y)])


def commonest(groups: Grouping, most: int) -> tuple[Rows, list[Text]]:
    """Their positions and their names, in their own order."""
    shown, names = largest(groups.sizes[:-1].astype(float), most), groups.names
    return shown, [names[group] for group in shown]


def blurred(values: Floats, show_rows: bool, steps: int = _STEPS) -> Floats:
    return values if show_rows or not len(values) else snapped(values, values.min(), values.max(), steps)


def _shares(title: Text, levels: Grouping, target: ColumnSummary, link: TargetLink) -> Chart:
    assert target.grouping is not None
    down, names = commonest(levels, MOST_GROUPS)
    across, classes = commonest(target.grouping, _MOST_ACROSS)
    keys, shares = levels.keys, np.full((len(down), len(across)), np.nan)
    for line, level in enumerate(down):
        if keys[level] in link.counts:
            counts = np.array(list(link.counts[keys[level]].values()))
            shares[line] = counts[across] / counts.sum()
    y, x = np.nonzero(~np.isnan(shares))
    labels = Labels(x, y, [Number(share, ".0%") for share in shares[y, x].tolist()])
    tiles = Tiles(
        np.arange(len(across)), np.arange(len(down)), shares, title=msg("Share"), limits=(0, 1), percent=True
    )
    return Chart(title, Axis(target.name, categories=classes), Axis(categories=names), [tiles, labels])
