"""The charts of a partition: its rows on a plane, Ward's tree, and each column by class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import joined, sentences
from voisin.document.charts import (
    Axis,
    Boxes,
    Chart,
    Labels,
    Layer,
    Panels,
    Points,
    Rule,
    Segments,
    Tiles,
    spread,
)
from voisin.locale import Number, Text, msg
from voisin.metrics.components import PrincipalAxes, dots
from voisin.metrics.inertia_report import MOST_COLUMNS_SHOWN, Shown, columns_caption
from voisin.metrics.kernels import Moments
from voisin.metrics.outcome import Floats, largest, safe_to_show
from voisin.partition.clustering import Hierarchy
from voisin.partition.result import Partition, Profile
from voisin.recipe.inputs import Inputs, Rows, Source

# The plane is found on a sample of so many cells, or of so many rows if that is more.
_MOST_CELLS, _FEWEST_ROWS = 1 << 24, 10_000
# As many as can be labelled across a page: the dendrogram's branches, and a category's levels.
_BRANCHES, _LEVELS_SHOWN = 30, 6
# Boxes stand, three charts to a row, if there are so few classes and their names take so few letters.
_MOST_STANDING, _LETTERS_ACROSS = 6, 24
# The charts that a partition keeps, however many others share the report.
_FEWEST_CHARTS = 20


@dataclass(frozen=True, eq=False)
class Plane:
    """Where the rows are drawn: on two of their columns, or on their principal components."""

    title: Text
    # Only one for a table of one column: the classes then go down the chart.
    axes: list[Axis]
    # One line for each row. NaN is a missing cell.
    points: Floats
    seed: int

    @classmethod
    def of(cls, X: Floats, inputs: Inputs, plotted: tuple[int, ...], seed: int) -> Plane:
        if not plotted and (inputs.unordered or X.shape[1] > 1):
            centre = X.mean(axis=0)
            sample = X[spread(len(X), max(_MOST_CELLS // X.shape[1], _FEWEST_ROWS), seed)]
            sample -= centre
            principal = PrincipalAxes.of(sample, drawn=2)
            points = principal.project(X, 2) - principal.project(centre, 2)
            axes = [principal.chart_axis(position) for position in range(points.shape[1])]
            return cls(msg("The rows on the first principal components"), axes, points, seed)
        columns = list(plotted or (0,))
        axes = [_axis_of(inputs.sources[column], inputs.sources[column].name) for column in columns]
        return cls(msg("The rows by class"), axes, inputs.values[:, columns], seed)

    def chart(self, partition: Partition, show_rows: bool) -> Chart:
        (shown, names, cut), count = Shown.of(partition.inertia), len(partition.classes)
        group_of = np.full(count, -1)
        group_of[shown] = np.arange(len(shown))
        placed = np.where(np.isnan(self.points).any(axis=1), -1, partition.codes)
        moments = Moments.of(self.points, placed, count)
        marked = (moments.counts[:-1] > 0) & safe_to_show(partition.inertia.counts, show_rows)
        centres = np.where(marked[:, np.newaxis], moments.centres[:-1], np.nan)[shown].T
        rows = np.flatnonzero(np.isin(placed, shown))
        rows = rows[spread(len(rows), seed=self.seed)]
        places, note = dots(self.points[rows].T, len(placed), show_rows)
        groups = group_of[partition.codes[rows]]
        axes, size = self.axes, (440, 320) if len(self.axes) == 2 else None
        if len(axes) == 1:
            axes = [*axes, Axis(categories=names)]
            jitter = np.random.default_rng(self.seed).uniform(-0.25, 0.25, len(rows))
            places, centres = np.vstack([places, groups + jitter]), np.vstack([centres, group_of[shown]])
        caption = sentences(msg("The large marks are the centres."), note, cut)
        layers = [
            Points(places[0], places[1], groups),
            Points(centres[0], centres[1], group_of[shown], "centre"),
        ]
        return Chart(self.title, axes[0], axes[1], layers, names, partition.by or msg("Class"), caption, size)


def dendrogram(hierarchy: Hierarchy, partition: Partition, row_numbers: NDArray[np.int64]) -> Chart:
    linkage, count = hierarchy.linkage, len(partition.classes)
    size = len(linkage) + 1
    branches = min(size, max(_BRANCHES, count))
    tops = hierarchy.tops(branches)
    tips: list[Text] = []
    lines: list[tuple[float, float, float, float, int]] = []

    def draw(node: int) -> tuple[float, float, int]:
        """Draw what is under a node. Give its place, its height, and its class or else -1."""
        if node < 2 * size - branches:
            rows = np.flatnonzero(tops == node)
            tips.append(Number(int(row_numbers[rows[0]]), "d") if len(rows) == 1 else f"({len(rows)})")
            return len(tips) - 1, 0.0, int(partition.codes[rows[0]])
        children = [draw(int(child)) for child in linkage[node - size, :2]]
        (left, _, first), (right, _, second) = children
        height, group = float(linkage[node - size, 2]), first if first == second else -1
        lines.extend((place, foot, place, height, own) for place, foot, own in children)
        lines.append((left, height, right, height, group))
        return (left + right) / 2, height, group

    draw(2 * size - 2)
    layers: list[Layer] = []
    for coloured in (False, True):
        if chosen := [line for line in lines if (line[4] >= 0) == coloured]:
            x, y, x2, y2, groups = np.array(chosen).T
            layers.append(Segments(x, y, x2, y2, groups if coloured else None))
    if count > 1:
        heights = np.append(0.0, linkage[:, 2])
        layers.append(Rule(y=float(heights[size - count : size - count + 2].mean())))
    caption = sentences(
        msg("Two branches join at the square root of twice the inertia that their merger adds."),
        count > 1 and msg("The dashed line cuts the tree into the classes."),
        msg("Under a branch is its number of rows, in brackets, or else the number of its only row."),
    )
    return Chart(
        msg("Dendrogram"),
        Axis(categories=tips),
        Axis(msg("Height"), limits=(0.0, 1.04 * float(linkage[:, 2].max(initial=0.0)) or 1.0)),
        layers,
        [str(label) for label in partition.classes],
        msg("Class"),
        caption,
        (max(520, 14 * branches), 260),
    )


def distributions(partition: Partition, classes: Shown, sharing: int) -> Panels:
    """``sharing`` partitions divide the report's room for charts between them."""
    (codes, names, cut), inputs = classes, partition.inputs
    members = [np.flatnonzero(partition.codes == code) for code in codes]
    columns = shown_columns(partition, max(MOST_COLUMNS_SHOWN // sharing, _FEWEST_CHARTS))
    charts = []
    for column in columns:
        profile, source = partition.profiles[column], inputs.sources[column]
        title = joined([profile.name, " (", Number(profile.explained, ".0%"), ")"])
        if profile.levels:
            charts.append(_shares(title, profile, codes, names))
            continue
        values = inputs.values[:, column]
        boxes = Boxes.of([values[rows] for rows in members])
        charts.append(_boxes(title, boxes, _axis_of(source, None), names))
    guide = msg(
        "Each title gives the share of the column's variance that the classes explain. A box holds the "
        "middle half of a class and marks its median. Whiskers reach up to 1.5 box lengths further; rows "
        "beyond are not drawn."
    )
    cuts = levels_caption(partition), cut, columns_caption(len(columns), len(inputs.sources))
    return Panels(charts, sentences(guide, *cuts), msg("Distributions by class"))


def shown_columns(partition: Partition, most: int) -> list[int]:
    """The columns that the classes explain best, in the table's order."""
    return list(largest(np.array([profile.explained for profile in partition.profiles]), most))


def shown_levels(profile: Profile) -> NDArray[np.intp]:
    """The commonest, in their own order. A column that is no category has one measure."""
    return largest(profile.means[-1], _LEVELS_SHOWN)


def levels_caption(partition: Partition) -> Text:
    cut = msg("A category shows its {count} commonest levels at most.", count=_LEVELS_SHOWN)
    return cut if any(profile.means.shape[1] > _LEVELS_SHOWN for profile in partition.profiles) else ""


def _axis_of(source: Source, title: Text | None) -> Axis:
    return Axis(title, categories=[str(level) for level in source.order], dates=source.holds_dates)


def _boxes(title: Text, boxes: Boxes, values: Axis, names: list[str]) -> Chart:
    classes = Axis(categories=names)
    fits = len(names) <= _MOST_STANDING and len(names) * (max(map(len, names)) + 1) <= _LETTERS_ACROSS
    if fits and not values.categories:
        return Chart(title, classes, values, [boxes], names)
    return Chart(title, values, classes, [boxes], names)


def _shares(title: Text, profile: Profile, codes: Rows, names: list[str]) -> Chart:
    levels = shown_levels(profile)
    shares: Floats = profile.means[np.ix_(codes, levels)]
    across, down = np.arange(len(levels)), np.arange(len(codes))
    x, y = np.meshgrid(across, down)
    labels = Labels(x.ravel(), y.ravel(), [Number(share, ".0%") for share in shares.ravel().tolist()])
    horizontal = Axis(categories=[profile.levels[level] for level in levels])
    tiles = Tiles(across, down, shares, title=msg("Share of the class"), limits=(0, 1), percent=True)
    return Chart(title, horizontal, Axis(categories=names), [tiles, labels], names)
