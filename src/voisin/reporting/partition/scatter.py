"""The rows on a plane, coloured by class: on two columns, or on the first principal components."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from voisin.clustering.ledger import Floats
from voisin.clustering.moments import Moments
from voisin.clustering.partition import Partition
from voisin.clustering.presenting import captions, classes_caption, shown_classes
from voisin.document.blocks import joined
from voisin.document.charts import Axis, Chart, Points, snapped, spread
from voisin.locale import Text, msg
from voisin.recipe.inputs import Inputs, Source

_DAYS_IN_YEAR = 365.2425
_STEPS = 100


@dataclass(frozen=True, eq=False)
class Plane:
    title: Text
    # None for a table of one column: the classes then go down the chart.
    axes: tuple[Axis, Axis | None]
    # One line for each row. NaN is a missing cell.
    points: Floats
    seed: int

    @classmethod
    def of(cls, X: Floats, inputs: Inputs, plotted: tuple[int, ...], seed: int) -> Plane:
        if not plotted and (inputs.categorical or X.shape[1] > 1):
            return cls._principal(X, seed)
        sources = {column: inputs.sources[column] for column in plotted or (0,)}
        points = np.column_stack([drawable(source, inputs.values[:, i]) for i, source in sources.items()])
        first, *second = (axis_of(source, source.name) for source in sources.values())
        return cls(msg("The rows by class"), (first, second[0] if second else None), points, seed)

    @classmethod
    def _principal(cls, X: Floats, seed: int) -> Plane:
        from sklearn.decomposition import PCA
        from threadpoolctl import threadpool_limits

        # With one thread, the picture is the same whatever the number of cores.
        with threadpool_limits(1), np.errstate(invalid="ignore"):
            analysis = PCA(min(2, *X.shape), copy=False, random_state=seed)
            points = analysis.fit_transform(X - X.mean(axis=0))
        first, *second = (
            Axis(msg("Component {number} ({share:.1%} of the inertia)", number=number, share=float(share)))
            for number, share in enumerate(analysis.explained_variance_ratio_, 1)
        )
        title = msg("The rows on the first principal components")
        return cls(title, (first, second[0] if second else None), points, seed)

    def chart(self, partition: Partition, show_rows: bool) -> Chart:
        shown, count = shown_classes(partition.inertia), len(partition.classes)
        names = [str(partition.classes[code]) for code in shown]
        group_of = np.full(count, -1)
        group_of[shown] = np.arange(len(shown))
        placed = np.where(np.isnan(self.points).any(axis=1), -1, partition.codes)
        moments = Moments.of(self.points, placed, count)
        centres = np.where(moments.counts[:, np.newaxis], moments.centres, np.nan)[shown].T
        rows = np.flatnonzero(np.isin(placed, shown))
        rows = rows[spread(len(rows), seed=self.seed)]
        dots, groups = self.points[rows].T, group_of[partition.codes[rows]]
        if blurred := not show_rows and len(rows) > 0:
            dots = np.array([snapped(line, line.min(), line.max(), _STEPS) for line in dots])
        horizontal, vertical = self.axes
        if vertical is None:
            jitter = np.random.default_rng(self.seed).uniform(-0.25, 0.25, len(rows))
            dots, centres = np.vstack([dots, groups + jitter]), np.vstack([centres, group_of[shown]])
        caption = captions(
            msg("The large marks are the centres."),
            msg("{count} of the {rows} rows are drawn.", count=len(rows), rows=len(placed))
            if len(rows) < len(placed)
            else None,
            msg("Positions are rounded, to hide the rows' exact values.") if blurred else None,
            classes_caption(partition.inertia),
        )
        layers = [Points(dots[0], dots[1], groups), Points(centres[0], centres[1], group_of[shown], "centre")]
        legend = partition.by or msg("Class")
        size = (440, 320) if vertical else None
        return Chart(
            self.title, horizontal, vertical or Axis(categories=names), layers, names, legend, caption, size
        )


def drawable(source: Source, values: Floats) -> Floats:
    """Dates become years, with a fraction."""
    return 1970 + values / _DAYS_IN_YEAR if source.role == "date" else values


def axis_of(source: Source, title: Text | None) -> Axis:
    if source.role == "date":
        return Axis(msg("year") if title is None else joined([title, " (", msg("year"), ")"]))
    return Axis(title, categories=[str(level) for level in source.order])
