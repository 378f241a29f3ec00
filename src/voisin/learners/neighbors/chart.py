"""The picture of a row among its neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voisin.document.charts import Axis, Chart, Labels, Layer, Line, Points, Segments, renumbered
from voisin.learners.learner import Case
from voisin.learners.neighbors.kernels.voters import Floats, Ints
from voisin.learners.neighbors.report import on_axis
from voisin.locale import Text, msg, render
from voisin.recipe.legend import Feature

_SIDE = 320
_MOST_LABELS = 15
# Rows further than this many times the last voter would shrink the voters to a dot.
_FURTHEST = 1.7
# Radians between two rows that would be drawn at one place.
_FAN = 0.14


@dataclass(frozen=True, eq=False)
class Nearby:
    """Training rows by distance. The first ``voters`` of them vote."""

    rows: Ints
    # As in the file.
    names: list[Text]
    X: Floats
    distances: Floats
    # Positions in the legend's classes, or targets.
    values: Floats
    voters: int


def surroundings(nearby: Nearby, case: Case) -> Chart:
    radius = nearby.distances[nearby.voters - 1]
    count = np.count_nonzero(nearby.distances <= (_FURTHEST * radius or np.inf))
    X, distances, voters = nearby.X[:count], nearby.distances[:count], slice(1, nearby.voters + 1)
    features, layers = case.legend.features, list[Layer]()
    # Position 0 is the row itself.
    every = np.vstack([case.x, X])
    if len(features) == 2 and np.isfinite(every).all() and all(map(_is_measure, features)):
        x, y = (on_axis(feature, values) for feature, values in zip(features, every.T, strict=True))
        across, up = _square(features, every)
        caption = msg("The star is the row to predict. Lines join it to the rows that vote.")
    else:
        angles, turn = _bearings(np.nan_to_num(X - case.x), distances), np.linspace(0, 2 * np.pi, 97)
        x, y = (np.append(0, distances * wave(angles)) for wave in (np.cos, np.sin))
        reach = 1.08 * distances.max() or 1.0
        across = up = Axis(limits=(-reach, reach), hidden=True)
        layers.append(Line(radius * np.cos(turn), radius * np.sin(turn), dashed=True))
        caption = msg(
            "The star is the row to predict, and each row is drawn at its true distance from it. The circle, "
            "of radius {radius}, holds those that vote. Directions are only approximate.",
            radius=radius,
        )
    names, group_of = renumbered([str(label) for label in case.legend.classes], nearby.values[:count])
    layers += [
        Segments(x[0], y[0], x[voters], y[voters]),
        *_row_labels(x, y, nearby.names, across, up),
        Points(x[:1], y[:1], style="star"),
        Points(x[1:], y[1:], group_of[nearby.values[:count].astype(int)] if names else None),
    ]
    title = msg("The row among its neighbours")
    return Chart(title, across, up, layers, names, case.legend.target, caption, (_SIDE, _SIDE))


def _is_measure(feature: Feature) -> bool:
    return feature.kind in ("number", "date") and feature.knots is None and feature.unit != 0


def _square(features: Sequence[Feature], prepared: Floats) -> list[Axis]:
    """Axes of one length in prepared units, so that the nearer row looks nearer."""
    middles = (prepared.min(axis=0) + prepared.max(axis=0)) / 2
    half = 0.6 * np.ptp(prepared, axis=0).max() or 1.0
    ends = [on_axis(f, middle + np.array([-half, half])) for f, middle in zip(features, middles, strict=True)]
    return [
        Axis(feature.name, limits=(low, high)) for feature, (low, high) in zip(features, ends, strict=True)
    ]


def _bearings(gaps: Floats, distances: Floats) -> Floats:
    """The angle of each gap in the plane that keeps most of their directions. No two rows coincide."""
    largest = np.abs(gaps).max(axis=1, keepdims=True)
    directions = gaps / np.where(largest > 0, largest, 1)
    plane = directions @ np.linalg.svd(directions, full_matrices=False)[2][:2].T
    angles = np.arctan2(plane[:, 1] if plane.shape[1] > 1 else 0.0, plane[:, 0])
    for row in range(1, len(angles)):
        tried = angles[row] + _FAN * np.arange(2 * np.pi / _FAN)
        placed = distances[:row] * np.exp(1j * angles[:row])
        room = np.abs(distances[row] * np.exp(1j * tried)[:, np.newaxis] - placed).min(axis=1)
        angles[row] = tried[np.argmax(room > distances.max() / 20)]
    return angles


def _row_labels(x: Floats, y: Floats, names: list[Text], across: Axis, up: Axis) -> list[Labels]:
    """The names of the nearest rows, on the side away from the star, where they cover nothing."""
    pixels = np.column_stack([x, y]) / [np.ptp(axis.limits or (0, 1)) for axis in (across, up)] * _SIDE
    leftward, taken = x < x[0], list(pixels)
    kept: dict[bool, list[int]] = {True: [], False: []}
    for row in range(1, min(len(x), _MOST_LABELS + 1)):
        half = 3 * len(render(names[row - 1]))
        middle = pixels[row] + [(9 + half) * (-1 if leftward[row] else 1), 0]
        if not (np.abs(taken - middle) < [half + 5, 11]).all(axis=1).any():
            kept[bool(leftward[row])].append(row)
            taken += [middle + np.array([shift, 0]) for shift in (-half, 0, half)]
    return [
        Labels(
            x[rows],
            y[rows],
            [names[row - 1] for row in rows],
            side="left" if left else "right",
        )
        for left, rows in kept.items()
    ]
