"""Predicted probabilities in a report: their scores, and the ROC, precision and calibration curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Grid
from voisin.document.charts import Axis, Chart, Line, Panels, Rule, Segments
from voisin.document.text import capitalised
from voisin.locale import Number, Text, msg
from voisin.metrics.ranking import Calibration, Ranking
from voisin.metrics.rates import Floats
from voisin.metrics.statistics import PROBABILITIES

_DIAGONAL = Segments([0], [0], [1], [1], dashed=True)
_POINTS = 120
# The share of positives among fewer rows is mostly noise.
_ROWS_IN_BIN = 15


def probability_table(scores: Mapping[str, float | None], caption: Text | None = None) -> Grid:
    rows: list[list[Text]] = [
        [capitalised(statistic.title), Number(scores[name], statistic.spec), statistic.meaning]
        for name, statistic in PROBABILITIES.items()
        if name in scores
    ]
    return Grid([msg("Statistic"), msg("Value"), msg("Meaning")], rows, caption)


def probability_curves(
    is_positive: NDArray[Any], probabilities: Floats, label: str, bounded: bool = True
) -> Panels:
    """With rows of one class only, there are no curves. Scores not ``bounded`` have no calibration."""
    if is_positive.all() or not is_positive.any():
        return Panels([])
    ranking = Ranking.of(is_positive, probabilities)
    kept, chance = thinned(len(ranking.alerts)), Rule(y=float(is_positive.mean()))
    recall, precision = np.append(0, ranking.recall[kept]), ranking.precision[kept]
    alerts = np.unique(np.geomspace(1, len(probabilities), _POINTS).round())
    hits = np.interp(alerts, np.append(0, ranking.alerts), np.append(0, ranking.hits))
    charts = [
        Chart(
            msg("ROC curve"),
            _shares(msg("False positive rate")),
            _shares(msg("Recall")),
            [_DIAGONAL, Line(np.append(0, ranking.false_positive_rate[kept]), recall)],
        ),
        Chart(
            msg("Precision against recall"),
            _shares(msg("Recall")),
            _shares(msg("Precision")),
            # In steps, so that the area under the curve is the average precision.
            [chance, Line(np.repeat(recall, 2)[1:-1], np.repeat(precision, 2))],
        ),
        Chart(
            msg("Precision against alerts"),
            Axis(msg("Alerts, likeliest rows first"), log=True, whole=True),
            _shares(msg("Precision")),
            [chance, Line(alerts, hits / alerts)],
        ),
    ]
    title = msg('The probability of the class "{label}"', label=label)
    if not bounded:
        return Panels(charts, title=title)
    reading = msg(
        "On the first three charts, higher is better and the dashed line is guessing. On the last, "
        "probabilities that can be taken at their word lie on the dashed line."
    )
    return Panels([*charts, _calibration(is_positive, probabilities)], reading, title)


def _calibration(is_positive: NDArray[Any], probabilities: Floats) -> Chart:
    bins = Calibration.of(is_positive, probabilities, min(10, max(3, len(is_positive) // _ROWS_IN_BIN)))
    # The probabilities of a rare class would all lie in one corner.
    top = min(1.0, 1.1 * max(bins.predicted.max(), bins.observed.max()))
    return Chart(
        msg("Calibration"),
        _shares(msg("Predicted probability"), top),
        _shares(msg("Observed share"), top),
        [Segments([0], [0], [top], [top], dashed=True), Line(bins.predicted, bins.observed, markers=True)],
    )


def thinned(count: int) -> NDArray[np.intp]:
    """Enough positions to draw a curve: closest together at its start, where it moves fastest."""
    if count <= 2 * _POINTS:
        return np.arange(count)
    places = np.append(np.geomspace(1, count, _POINTS), np.linspace(1, count, _POINTS))
    return np.unique(places.round().astype(np.intp)) - 1


def _shares(title: Text, top: float = 1.0) -> Axis:
    return Axis(title, limits=(0, top), percent=True)
