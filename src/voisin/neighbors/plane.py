"""Decision regions: the same kind of model, fitted again on two columns so that it can be drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.decision import decide, threshold_line
from voisin.document.charts import Axis, Chart, Layer, Line, Points, Tiles, renumbered, snapped, spread
from voisin.learner import Predictions, Sample
from voisin.legend import Feature, Legend
from voisin.locale import Text, msg
from voisin.neighbors.electorate import Floats

if TYPE_CHECKING:
    from voisin.neighbors.learner import NeighborLearner

_STEPS = 64
_MOST_POINTS = 250
_DAYS_IN_YEAR = 365.2425
# With fewer distinct values, a column draws stripes.
_CONTINUOUS = 12
_DRAWABLE = ("number", "date", "ordinal", "indicator")


@dataclass(frozen=True, eq=False)
class Side:
    """One column as an axis: the middles of its steps, as drawn and as prepared."""

    feature: Feature
    drawn: Floats
    prepared: Floats

    @classmethod
    def of(cls, feature: Feature, values: Floats) -> Side:
        # A long tail would squeeze all the other rows into a corner.
        least, low, high, most = np.quantile(feature.original(values), [0, 0.02, 0.96, 1])
        if low == high or high - low > (most - least) / 2:
            low, high = least, most
        original = np.linspace(low - (high - low) / 30, high + (high - low) / 30, _STEPS)
        if feature.knots is None:
            prepared = (original - feature.offset) / feature.unit
        else:
            prepared = np.interp(original, feature.knots[1], feature.knots[0])
        return cls(feature, _readable(feature, original), prepared)

    def axis(self) -> Axis:
        return Axis(self.feature.name)


def on_axis(feature: Feature, values: Floats) -> Floats:
    """Prepared values in the user's units."""
    return _readable(feature, np.asarray(feature.original(values)))


def _readable(feature: Feature, original: Floats) -> Floats:
    return 1970 + original / _DAYS_IN_YEAR if feature.kind == "date" else original


def telling_columns(
    sample: Sample, features: Sequence[Feature], weights: Sequence[float] | None
) -> list[int]:
    """At most two columns: the one most related to the target, and one that adds to it."""
    ranks, merit = np.zeros(sample.X.shape), np.zeros(len(features))
    for column, feature in enumerate(features):
        values = sample.X[:, column]
        if (
            feature.kind not in _DRAWABLE
            or np.isnan(values).mean() > 0.5
            or (weights and not weights[column])
        ):
            continue
        ranks[:, column], distinct = _standard_ranks(values)
        if distinct > 1:
            merit[column] = (1e-6 + _relation(ranks[:, column], sample)) * (
                1 if distinct >= _CONTINUOUS else 1e-3
            )
    first = int(merit.argmax())
    if not merit[first]:
        return []
    merit *= 1 + 1e-6 - (ranks.T @ ranks[:, first] / len(ranks)) ** 2
    merit[first] = 0
    return [first, int(merit.argmax())] if merit.any() else [first]


def _standard_ranks(values: Floats) -> tuple[Floats, int]:
    levels, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[inverse]
    return (ranks - ranks.mean()) / (ranks.std() or 1), int(np.isfinite(levels).sum())


def _relation(ranks: Floats, sample: Sample) -> float:
    """The share of the ranks' variance that goes with the target."""
    if sample.n_classes:
        return float(
            (np.bincount(sample.y, ranks) ** 2 / np.maximum(np.bincount(sample.y), 1)).sum() / len(ranks)
        )
    return float(np.mean(ranks * _standard_ranks(sample.y)[0]) ** 2)


def regions(
    learner: NeighborLearner,
    sample: Sample,
    columns: list[int],
    ks: list[int],
    legend: Legend,
    show_rows: bool,
) -> list[Chart]:
    """One chart for each K. ``sample`` has no missing value in ``columns``."""
    sides = [Side.of(legend.features[column], sample.X[:, column]) for column in columns]
    grid = np.stack(np.meshgrid(*(side.prepared for side in sides)), axis=-1).reshape(-1, len(sides))
    flat = _on_columns(learner, columns, sample).fit(sample.X[:, columns], sample.y)
    predicted = flat.predict_by_k(grid, ks)
    titles = [msg("K = {k}, chosen", k=k) if k == learner.n_neighbors else msg("K = {k}", k=k) for k in ks]
    if len(sides) == 1:
        return _profiles(titles, sides[0], predicted, flat, legend)
    x, y = sides
    groups, group_of = renumbered([str(label) for label in legend.classes], sample.y)
    shares = predicted.shares
    values = predicted.values if shares is None else group_of[flat.classes_[decide(shares, legend)]]
    points = [_points(replace(sample, y=group_of[sample.y]), columns, sides, show_rows)] if groups else []
    limits, charts = (values.min(), values.max()), []
    for title, cells in zip(titles, values, strict=True):
        tiles = Tiles(x.drawn, y.drawn, cells.reshape(_STEPS, _STEPS), bool(groups), legend.target, limits)
        layers: list[Layer] = [tiles, *points]
        charts.append(Chart(title, x.axis(), y.axis(), layers, groups, legend.target))
    return charts


def _on_columns(learner: NeighborLearner, columns: list[int], sample: Sample) -> NeighborLearner:
    """An unfitted copy, less the options that name a column or a class that the drawing may lack."""
    per_column = {key: held for key, held in (learner.metric_params or {}).items() if held is not None}
    per_column |= {key: np.asarray(per_column[key])[columns] for key in ("w", "V") if key in per_column}
    per_column.pop("categorical", None)
    # A tree would be quicker on two columns, but by less than it takes to compile.
    params: dict[str, Any] = {"metric_params": per_column, "algorithm": "brute"}
    if sample.n_classes:
        present, own = np.unique(sample.y).tolist(), learner.get_params()
        if own["tied_vote"] not in present:
            params["tied_vote"] = "nearest"
        if isinstance(own["class_weight"], Mapping):
            params["class_weight"] = {number: own["class_weight"].get(number, 1) for number in present}
    return learner.with_params(params)


def _points(sample: Sample, columns: list[int], sides: list[Side], show_rows: bool) -> Points:
    rows = spread(len(sample.y), _MOST_POINTS)
    places: NDArray[Any] = np.array(
        [on_axis(s.feature, sample.X[rows, c]) for s, c in zip(sides, columns, strict=True)]
    )
    ends = np.array([side.drawn[[0, -1]] for side in sides])
    inside = ((places >= ends[:, :1]) & (places <= ends[:, 1:])).all(axis=0)
    if not show_rows:
        places = np.array(
            [snapped(at, low, high, _STEPS) for at, (low, high) in zip(places, ends, strict=True)]
        )
    return Points(places[0, inside], places[1, inside], sample.y[rows][inside])


def _profiles(
    titles: Sequence[Text], side: Side, predicted: Predictions, flat: NeighborLearner, legend: Legend
) -> list[Chart]:
    """With a single column there is no plane: draw the prediction along it."""
    groups, charts = [str(label) for label in legend.classes], []
    for position, title in enumerate(titles):
        if predicted.shares is None:
            lines, up = [Line(side.drawn, predicted.values[position])], Axis(legend.target)
        else:
            shares = zip(flat.classes_.tolist(), predicted.shares[position].T, strict=True)
            lines = [Line(side.drawn, share, group=group) for group, share in shares]
            up = Axis(msg("Share of the vote"), percent=True)
        charts.append(Chart(title, side.axis(), up, [*lines, *threshold_line(legend)], groups, legend.target))
    return charts
