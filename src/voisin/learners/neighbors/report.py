"""A fitted KNN model's section of a report, with its decision regions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.document.blocks import Block, Document, Facts, joined, sentences
from voisin.document.charts import (
    Axis,
    Chart,
    Layer,
    Line,
    Panels,
    Points,
    Tiles,
    renumbered,
    snapped,
    spread,
)
from voisin.learners.decision import decide, threshold_line, threshold_rule
from voisin.learners.learner import Evidence, Predictions, Sample
from voisin.learners.neighbors.estimators import NeighborLearner
from voisin.learners.neighbors.kernels.votes import Floats
from voisin.locale import Number, Text, msg, plural
from voisin.recipe.legend import Feature, Legend

# The cells along each side of a chart of regions, and the training rows drawn over them.
_STEPS, _MOST_POINTS = 64, 250
# So that a report stays quick on any table: the rows that the regions are fitted to, and the cells from
# which their columns are chosen, with the fewest rows that those may be.
_ROWS_FOR_REGIONS = 4000
_CELLS_JUDGED, _FEWEST_JUDGED = 1_000_000, 200
# More classes than this cannot be told apart by pale colours.
_CLASSES_DRAWN = 5
# With fewer distinct values, a column draws stripes.
_CONTINUOUS = 12

_DISTANCES = {
    "euclidean": msg("Euclidean"),
    "sqeuclidean": msg("squared Euclidean"),
    "seuclidean": msg("standardised Euclidean"),
    "cosine": msg("cosine"),
}
_WEIGHTS = {
    "uniform": msg("the same for every neighbour"),
    "distance": msg("the inverse of the distance, 1/d"),
    "inverse_square": msg("the inverse of the squared distance, 1/d²"),
}


def describe(learner: NeighborLearner, evidence: Evidence) -> Document:
    rule = threshold_rule(evidence.legend)
    if rule:
        answer = msg("takes each class's share of their votes as its probability")
    elif evidence.legend.classes:
        answer = msg("predicts the class with most votes among them")
    elif getattr(learner, "aggregate", None) == "median":
        answer = msg("predicts the median of their targets")
    else:
        answer = msg("predicts the mean of their targets")
    principle = msg(
        "The model keeps its {rows} training rows. For a new row it finds {nearest}, and {answer}.",
        rows=learner.n_samples_fit_,
        nearest=plural("the nearest one", "the {n} nearest", learner.n_neighbors),
        answer=answer,
    )
    ties = msg("rows at the K-th distance share the votes that remain")
    if learner.ties == "all":
        ties = msg("every row at the K-th distance has a full vote")
    facts = Facts([*settings(learner), (msg("Distance ties"), ties), _tied_votes(learner, evidence.legend)])
    return Document(learner.title, [principle, rule, facts, region_blocks(learner, evidence)])


def _tied_votes(learner: NeighborLearner, legend: Legend) -> tuple[Text, Text] | None:
    if not legend.classes or legend.threshold is not None:
        return None
    winner, rule = learner._favourite(learner.get_params()["tied_vote"]), msg("go to the nearest class")
    if winner >= 0:
        label = str(legend.classes[learner.classes_[winner]])
        rule = msg('go to the class "{label}"', label=label)
        if learner.classes_[winner] == legend.positive:
            rule = msg('go to the positive class, "{label}"', label=label)
    return msg("Tied votes"), rule


def settings(learner: NeighborLearner) -> list[tuple[Text, Text]]:
    metric = learner._index.metric
    distance: Text = _DISTANCES.get(metric.name, metric.name.title())
    if metric.name == "minkowski":
        distance = joined([distance, ", p = ", Number(metric.p)])
    weights = learner.weights or "uniform"
    return [
        (msg("K"), Number(learner.n_neighbors)),
        (msg("Distance"), distance),
        (msg("Weight of a vote"), msg("given by a function") if callable(weights) else _WEIGHTS[weights]),
    ]


@dataclass(frozen=True, eq=False)
class DrawnColumn:
    """One column as an axis: the middles of its steps, as drawn and as prepared."""

    feature: Feature
    drawn: Floats
    prepared: Floats

    @classmethod
    def of(cls, feature: Feature, values: Floats) -> DrawnColumn:
        # A long tail would squeeze all the other rows into a corner.
        least, low, high, most = np.quantile(feature.original(values), [0, 0.02, 0.96, 1])
        if low == high or high - low > (most - least) / 2:
            low, high = least, most
        original = np.linspace(low - (high - low) / 30, high + (high - low) / 30, _STEPS)
        if feature.knots is None:
            prepared = (original - feature.offset) / feature.unit
        else:
            prepared = np.interp(original, feature.knots[1], feature.knots[0])
        return cls(feature, original, prepared)

    def axis(self) -> Axis:
        return Axis(self.feature.name, dates=self.feature.holds_dates)


def region_blocks(learner: NeighborLearner, evidence: Evidence, k: int | None = None) -> list[Block]:
    """For this K, or else for three that contrast."""
    if evidence.train is None:
        return []
    legend, sample, rows = evidence.legend, evidence.train, np.arange(len(evidence.train.y))
    if sample.n_classes > _CLASSES_DRAWN:
        largest = np.argsort(-np.bincount(sample.y), kind="stable")[:_CLASSES_DRAWN]
        rows = np.flatnonzero(np.isin(sample.y, largest))
    sample = sample.take(rows[spread(len(rows), _ROWS_FOR_REGIONS, evidence.seed)])
    judged = spread(len(sample.y), max(_FEWEST_JUDGED, _CELLS_JUDGED // len(legend.features)), evidence.seed)
    columns = _columns_to_draw(sample.take(judged), legend.features, learner._index.metric.weights)
    sample = sample.take(np.flatnonzero(np.isfinite(sample.X[:, columns]).all(axis=1)))
    if not columns or len(sample.y) < 2 or (np.ptp(sample.X[:, columns], axis=0) == 0).any():
        return []
    background = msg("The background shows the class with most votes.")
    if legend.threshold is not None:
        background = msg("The background shows the class that the threshold gives.")
    coloured = bool(sample.n_classes) and len(columns) == 2
    caption = sentences(
        msg("A small K follows every row, noise included; a large K smooths the detail away."),
        len(columns) < len(legend.features)
        and msg("This illustration fits the model again on the columns drawn, without the others."),
        sample.n_classes > _CLASSES_DRAWN
        and msg("Only the {count} largest classes take part.", count=_CLASSES_DRAWN),
        len(rows) > _ROWS_FOR_REGIONS
        and msg("It uses a sample of {count} training rows.", count=_ROWS_FOR_REGIONS),
        coloured and background,
        coloured and not evidence.show_rows and msg("Points are training rows, at rounded positions."),
    )
    ks = _contrasting_ks(learner.n_neighbors, sample) if k is None else [min(k, len(sample.y))]
    charts = _regions(learner, sample, columns, ks, legend, evidence.show_rows)
    title = msg("Decision regions") if sample.n_classes else msg("What the model predicts")
    return [Panels(charts, caption, title)]


def _contrasting_ks(chosen: int, sample: Sample) -> list[int]:
    """A small K, the chosen one and a large one. If the chosen K is at either end, one between."""
    rows = len(sample.y)
    # Large enough to look smooth, but not so large a share of the rows that one class takes the plane.
    smooth = min(max(5 * chosen, 100), max(rows // 3, 5), 500)
    large = min(rows, max(2 * chosen, smooth))
    middle = chosen if 1 < chosen < large else round(large**0.5)
    return sorted({1, middle, large})


def _columns_to_draw(
    sample: Sample, features: Sequence[Feature], weights: Sequence[float] | None
) -> list[int]:
    """At most two columns: the one most related to the target, and one that adds to it."""
    ranks, merit = np.zeros(sample.X.shape), np.zeros(len(features))
    for column, feature in enumerate(features):
        values = sample.X[:, column]
        ignored = weights and not weights[column]
        if ignored or not feature.drawable or np.isnan(values).mean() > 0.5:
            continue
        ranks[:, column], distinct = _standard_ranks(values)
        if distinct > 1:
            # An unrelated column, or one that draws stripes, is still better than none.
            penalty = 1 if distinct >= _CONTINUOUS else 1e-3
            merit[column] = (1e-6 + _relation(ranks[:, column], sample)) * penalty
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


def _regions(
    learner: NeighborLearner,
    sample: Sample,
    columns: list[int],
    ks: list[int],
    legend: Legend,
    show_rows: bool,
) -> list[Chart]:
    """One chart for each K. ``sample`` has no missing value in ``columns``."""
    sides = [DrawnColumn.of(legend.features[column], sample.X[:, column]) for column in columns]
    grid = np.stack(np.meshgrid(*(side.prepared for side in sides)), axis=-1).reshape(-1, len(sides))
    flat = _on_columns(learner, columns, sample).fit(sample.X[:, columns], sample.y)
    predicted = flat.predict_by_k(grid, ks)
    titles = [msg("K = {k}, chosen", k=k) if k == learner.n_neighbors else msg("K = {k}", k=k) for k in ks]
    if len(sides) == 1:
        return _profiles(titles, sides[0], predicted, flat, legend)
    x, y = sides
    groups, group_of = renumbered([str(label) for label in legend.classes], sample.y)
    proba = predicted.proba
    values = predicted.values if proba is None else group_of[flat.classes_[decide(proba, legend)]]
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


def _points(sample: Sample, columns: list[int], sides: list[DrawnColumn], show_rows: bool) -> Points:
    rows = spread(len(sample.y), _MOST_POINTS)
    places = np.array([s.feature.original(sample.X[rows, c]) for s, c in zip(sides, columns, strict=True)])
    ends = np.array([side.drawn[[0, -1]] for side in sides])
    inside = ((places >= ends[:, :1]) & (places <= ends[:, 1:])).all(axis=0)
    if not show_rows:
        places = np.array(
            [snapped(at, low, high, _STEPS) for at, (low, high) in zip(places, ends, strict=True)]
        )
    return Points(places[0, inside], places[1, inside], sample.y[rows][inside])


def _profiles(
    titles: Sequence[Text], side: DrawnColumn, predicted: Predictions, flat: NeighborLearner, legend: Legend
) -> list[Chart]:
    """With a single column there is no plane: draw the prediction along it."""
    groups, charts = [str(label) for label in legend.classes], []
    for position, title in enumerate(titles):
        if predicted.proba is None:
            lines, up = [Line(side.drawn, predicted.values[position])], Axis(legend.target)
        else:
            proba = zip(flat.classes_.tolist(), predicted.proba[position].T, strict=True)
            lines = [Line(side.drawn, share, group=group) for group, share in proba]
            up = Axis(msg("Share of the vote"), percent=True)
        charts.append(Chart(title, side.axis(), up, [*lines, *threshold_line(legend)], groups, legend.target))
    return charts
