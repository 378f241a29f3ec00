"""The picture of a row among its neighbours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from voisin.document.charts import Axis, Chart, Labels, Layer, Line, Points, Segments
from voisin.learner import Case
from voisin.locale import Number, msg
from voisin.neighbors.electorate import Floats, Ints
from voisin.neighbors.plane import on_axis

_SIDE = 320
_MOST_LABELS = 15
# The room that a label needs across and up, in pixels.
_LABEL_ROOM = np.array([32, 13])


@dataclass(frozen=True, eq=False)
class Nearby:
    """Training rows by distance. The first ``voters`` of them vote."""

    rows: Ints
    numbers: list[int]
    X: Floats
    distances: Floats
    # Positions in the legend's classes, or targets.
    values: Floats
    voters: int


def surroundings(nearby: Nearby, case: Case) -> Chart:
    features, voters = case.legend.features, nearby.voters
    layers: list[Layer] = []
    if len(features) == 2 and np.isfinite([*nearby.X.ravel(), *case.x]).all():
        every = np.vstack([case.x, nearby.X])
        x, y = (on_axis(feature, every[:, column]) for column, feature in enumerate(features))
        across, up = (
            Axis(feature.name, limits=_padded(v)) for feature, v in zip(features, (x, y), strict=True)
        )
        caption = msg("The star is the row to predict. Lines join it to the rows that vote.")
    else:
        turn = np.linspace(0, 2 * np.pi, 97)
        angles, radius = _bearings(np.nan_to_num(nearby.X - case.x)), nearby.distances[voters - 1]
        x, y = (np.append(0, nearby.distances * wave(angles)) for wave in (np.cos, np.sin))
        reach = 1.08 * nearby.distances.max() or 1.0
        across = up = Axis(limits=(-reach, reach), hidden=True)
        layers.append(Line(radius * np.cos(turn), radius * np.sin(turn), dashed=True))
        caption = msg(
            "The star is the row to predict, and each row is drawn at its true distance from it. The circle, "
            "of radius {radius}, holds those that vote. Directions are only approximate.",
            radius=radius,
        )
    groups = nearby.values.astype(int) if case.legend.classes else None
    labelled = _apart(np.column_stack([x[1 : voters + 1], y[1 : voters + 1]]), across, up)
    layers += [
        Segments(x[0], y[0], x[1 : voters + 1], y[1 : voters + 1]),
        Points(x[:1], y[:1], style="star"),
        Points(x[1:], y[1:], groups),
        Labels(
            x[1:][labelled], y[1:][labelled], [Number(nearby.numbers[i], "d") for i in labelled], side="right"
        ),
    ]
    names = [str(label) for label in case.legend.classes]
    title = msg("The row among its neighbours")
    return Chart(title, across, up, layers, names, case.legend.target, caption, (_SIDE, _SIDE))


def _padded(values: Floats) -> tuple[float, float]:
    room = np.ptp(values) / 10 or abs(values[0]) / 10 or 1
    return values.min() - room, values.max() + room


def _bearings(gaps: Floats) -> Floats:
    """The angle of each gap in the plane that keeps most of their directions."""
    largest = np.abs(gaps).max(axis=1, keepdims=True)
    directions = gaps / np.where(largest > 0, largest, 1)
    plane = directions @ np.linalg.svd(directions, full_matrices=False)[2][:2].T
    return np.arctan2(plane[:, 1] if plane.shape[1] > 1 else 0.0, plane[:, 0])


def _apart(places: Floats, across: Axis, up: Axis) -> list[int]:
    """The nearest rows whose labels cover neither each other nor a point."""
    pixels = places / [np.ptp(axis.limits or (0, 1)) for axis in (across, up)] * _SIDE
    kept: list[int] = []
    for position, place in enumerate(pixels[:_MOST_LABELS]):
        ahead = pixels - place
        covers = (ahead[:, 0] > 4) & (ahead[:, 0] < _LABEL_ROOM[0] + 9) & (np.abs(ahead[:, 1]) < 8)
        if not covers.any() and not (np.abs(ahead[kept]) < _LABEL_ROOM).all(axis=1).any():
            kept.append(position)
    return kept
