"""A fitted KNN model's own section of a report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voisin.decision import threshold_rule
from voisin.document.blocks import Block, Document, Facts, Paragraph, joined
from voisin.document.charts import Panels, spread
from voisin.learner import Evidence, Sample
from voisin.locale import Number, Text, msg, plural
from voisin.neighbors.plane import regions, telling_columns

if TYPE_CHECKING:
    from voisin.neighbors.learner import NeighborLearner

_ROWS_FOR_REGIONS = 4000
_CELLS_JUDGED = 1_000_000
# More classes than this cannot be told apart by pale colours.
_CLASSES_DRAWN = 5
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
    facts = Facts([*settings(learner), (msg("Distance ties"), ties)])
    return Document(learner.title, [Paragraph(principle), *rule, facts, *_regions(learner, evidence)])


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


def _regions(learner: NeighborLearner, evidence: Evidence) -> list[Block]:
    if evidence.train is None:
        return []
    legend, notes = evidence.legend, []
    sample = evidence.train
    rows = np.arange(len(sample.y))
    if sample.n_classes > _CLASSES_DRAWN:
        largest = np.argsort(-np.bincount(sample.y), kind="stable")[:_CLASSES_DRAWN]
        rows = np.flatnonzero(np.isin(sample.y, largest))
        notes.append(msg("Only the {count} largest classes take part.", count=_CLASSES_DRAWN))
    if len(rows) > _ROWS_FOR_REGIONS:
        notes.append(msg("It uses a sample of {count} training rows.", count=_ROWS_FOR_REGIONS))
    sample = sample.take(rows[spread(len(rows), _ROWS_FOR_REGIONS, evidence.seed)])
    judged = spread(len(sample.y), max(200, _CELLS_JUDGED // len(legend.features)), evidence.seed)
    columns = telling_columns(sample.take(judged), legend.features, learner._index.metric.weights)
    sample = sample.take(np.flatnonzero(np.isfinite(sample.X[:, columns]).all(axis=1)))
    if not columns or len(sample.y) < 2 or (np.ptp(sample.X[:, columns], axis=0) == 0).any():
        return []
    if len(columns) < len(legend.features):
        notes.insert(
            0, msg("This illustration fits the model again on the columns drawn, without the others.")
        )
    if sample.n_classes and len(columns) == 2:
        notes.append(
            msg("The background shows the class with most votes.")
            if legend.threshold is None
            else msg("The background shows the class that the threshold gives.")
        )
        if not evidence.show_rows:
            notes.append(msg("Points are training rows, at rounded positions."))
    lesson = msg("A small K follows every row, noise included; a large K smooths the detail away.")
    charts = regions(
        learner, sample, columns, _contrasting_ks(learner.n_neighbors, sample), legend, evidence.show_rows
    )
    title = msg("Decision regions") if sample.n_classes else msg("What the model predicts")
    return [Panels(charts, joined([lesson, *notes], " "), title)]


def _contrasting_ks(chosen: int, sample: Sample) -> list[int]:
    """A small K, the chosen one and a large one. If the chosen K is at either end, one between."""
    rows = len(sample.y)
    large = min(rows, max(2 * chosen, min(max(5 * chosen, 100), max(rows // 3, 5), 500)))
    middle = chosen if 1 < chosen < large else round(large**0.5)
    return sorted({1, middle, large})
