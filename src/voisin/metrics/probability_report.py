"""Predicted probabilities in a report: their scores, their curves, and what each threshold would do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Grid, Marked, Section, sentences
from voisin.document.charts import Axis, Chart, Layer, Line, Panels, Points, Rule, Segments
from voisin.document.text import capitalised
from voisin.locale import Text, msg
from voisin.metrics.confusion import Confusion
from voisin.metrics.outcome import Floats, Outcome, ratio
from voisin.metrics.report import with_meanings
from voisin.metrics.scores import PROBABILITY_SCORES, Ranking, accuracy

_POINTS = 120
# The share of positives among fewer rows is mostly noise.
_ROWS_IN_BIN = 15
_DIAGONAL = Segments([0], [0], [1], [1], dashed=True)
# The table has the tenths and, for a rare class, lower thresholds down to a third of its share of the rows.
_TENTHS = np.arange(1, 10) / 10
_LOWER, _MOST_LOWER = np.outer(10.0 ** np.arange(-5, -1), [1, 2, 5]).ravel(), 5


class Alerts(NamedTuple):
    """What one threshold does. It is None for predictions whose rule is not known."""

    threshold: float | None
    caught: float
    false: float


def probability_sections(
    title: Text,
    scores: Mapping[str, float | None],
    outcome: Outcome,
    label: str,
    matrix: Confusion | None,
    threshold: float | None,
    remark: Text | None = None,
) -> list[Section]:
    """``matrix`` counts the predictions that were made, at ``threshold`` if it is known."""
    means = msg("The first two are means over the classes, each against all the others.")
    table = with_meanings(
        {name: scores[name] for name in PROBABILITY_SCORES if name in scores},
        outcome.positive is None and means,
    )
    is_positive = outcome.truth == outcome.positive
    # With rows of one class only, there are no curves.
    if outcome.proba is None or is_positive.all() or not is_positive.any():
        return [Section(title, [remark, table])]
    # Scores that only rank the rows have no log loss, and no calibration.
    probabilities, bounded = np.ascontiguousarray(outcome.proba[0, :, outcome.positive]), "log_loss" in scores
    weights = None if outcome.weights is None else outcome.weights / outcome.weights.mean()
    ranking, chosen = Ranking.of(is_positive, probabilities, weights), None
    if matrix is not None and matrix.positive is not None:
        hits, alerts, _ = (part[matrix.labels.index(matrix.positive)] for part in matrix.margins)
        chosen = Alerts(threshold, hits, alerts - hits)
    charts, reading = _curves(ranking, chosen), msg("Higher is better, and the dashed line is guessing.")
    if bounded:
        charts.append(_calibration(is_positive, probabilities))
        reading = msg(
            "On the first three charts, higher is better and the dashed line is guessing. On the last, "
            "probabilities that can be taken at their word lie on the dashed line."
        )
    caption = sentences(reading, chosen and msg("The star marks the threshold in use."))
    curves = Panels(charts, caption, msg('The probability of the class "{label}"', label=label))
    advice = msg(
        'A row raises an alert when its probability of "{label}" reaches the threshold. A lower threshold '
        "catches more of that class, and raises more false alerts. One picked from this table would look "
        "better on these rows than on new ones.",
        label=label,
    )
    alerts = advice, _thresholds(ranking, chosen, bounded), _trade_off(ranking, chosen)
    return [Section(msg("Caught, missed and false alerts"), alerts), Section(title, [remark, table, curves])]


def thinned(count: int) -> NDArray[np.intp]:
    """Enough positions to draw a curve: closest together at its start, where it moves fastest."""
    if count <= 2 * _POINTS:
        return np.arange(count)
    places = np.append(np.geomspace(1, count, _POINTS), np.linspace(1, count, _POINTS))
    return np.unique(places.round().astype(np.intp)) - 1


def _thresholds(ranking: Ranking, chosen: Alerts | None, bounded: bool) -> Grid:
    rows, positives = ranking.alerts[-1], ranking.hits[-1]
    tried = np.append(_LOWER[positives / rows / 3 <= _LOWER][-_MOST_LOWER:], _TENTHS)
    if not bounded:
        reaching = ranking.thresholds[np.searchsorted(ranking.recall, _TENTHS)]
        tried = np.unique([float(f"{value:.3g}") for value in reaching])
    places = np.searchsorted(-ranking.thresholds, -tried, "right")
    # Thresholds that raise the same alerts take one line.
    places, firsts = np.unique(places, return_index=True)
    hits, alerts = (np.append(0, counts)[places] for counts in (ranking.hits, ranking.alerts))
    lines = list(map(Alerts, tried[firsts].tolist(), hits, alerts - hits))
    if chosen is not None:
        lines = [chosen, *(line for line in lines if line.threshold != chosen.threshold)]
    lines.sort(key=lambda line: (-round(line.caught + line.false, 6), line.threshold or 0))
    caught, false = np.array([line[1:] for line in lines]).T
    thresholds = [msg("as predicted") if line.threshold is None else line.threshold for line in lines]
    columns: list[tuple[Text, Any, str]] = [
        (msg("Threshold"), thresholds, ".3g"),
        (msg("Caught"), map(round, caught), ""),
        (msg("Missed"), map(round, positives - caught), ""),
        (msg("False alerts"), map(round, false), ""),
        (msg("Recall"), caught / positives, ".1%"),
        (msg("Precision"), ratio(caught, caught + false), ".1%"),
        (msg("Accuracy"), (rows - false - positives + caught) / rows, ".1%"),
    ]
    in_use = [line is chosen for line in lines]
    return Grid.of_columns(
        [(title, map(Marked, cells, in_use), spec) for title, cells, spec in columns],
        chosen and msg("The threshold in use is in bold"),
    )


def _trade_off(ranking: Ranking, chosen: Alerts | None) -> Chart:
    # Evenly along the thresholds as well as along the rows, since the two may be far from proportional.
    along = np.linspace(ranking.thresholds[0], ranking.thresholds[-1], _POINTS // 2)
    below = np.searchsorted(-ranking.thresholds, -along)
    # A rate holds from its threshold down to the next, so a step needs both of its ends.
    kept = np.union1d(thinned(len(ranking.alerts)), [below, np.maximum(below - 1, 0)])
    rates = accuracy(ranking.margins()), ranking.recall
    layers: list[Layer] = [
        Line(ranking.thresholds[kept], rate[kept], group=group, markers=len(kept) < 2, steps=True)
        for group, rate in enumerate(rates)
    ]
    if chosen is not None and chosen.threshold is not None:
        layers.append(Rule(x=chosen.threshold, label=msg("in use: {value:.3g}", value=chosen.threshold)))
    return Chart(
        msg("Accuracy and recall by threshold"),
        Axis(msg("Threshold")),
        Axis(limits=(0, 1), percent=True),
        layers,
        [capitalised(msg("accuracy")), capitalised(msg("recall"))],
        size=(375, 170),
    )


def _curves(ranking: Ranking, chosen: Alerts | None) -> list[Chart]:
    rows, positives = ranking.alerts[-1], ranking.hits[-1]
    kept, chance = thinned(len(ranking.alerts)), Rule(y=float(positives / rows))
    recall, precision = np.append(0, ranking.recall[kept]), ranking.precision[kept]
    alerts = np.unique(np.geomspace(1, rows, _POINTS).round())
    hits = np.interp(alerts, np.append(0, ranking.alerts), np.append(0, ranking.hits))
    stars: list[list[Layer]] = [[], [], []]
    if chosen is not None:
        raised, found = chosen.caught + chosen.false, chosen.caught / positives
        right = float(ratio(chosen.caught, np.float64(raised)))
        places = (chosen.false / (rows - positives), found), (found, right), (raised, right)
        # With no alert there is no precision.
        stars = [[] if np.isnan(y) else [Points([x], [y], style="star")] for x, y in places]
    return [
        Chart(
            msg("ROC curve"),
            _shares(msg("False positive rate")),
            _shares(msg("Recall")),
            [_DIAGONAL, Line(np.append(0, ranking.false_positive_rate[kept]), recall), *stars[0]],
        ),
        Chart(
            msg("Precision against recall"),
            _shares(msg("Recall")),
            _shares(msg("Precision")),
            # In steps, so that the area under the curve is the average precision.
            [chance, Line(np.repeat(recall, 2)[1:-1], np.repeat(precision, 2)), *stars[1]],
        ),
        Chart(
            msg("Precision against alerts"),
            Axis(msg("Alerts, likeliest rows first"), log=True, whole=True),
            _shares(msg("Precision")),
            [chance, Line(alerts, hits / alerts), *stars[2]],
        ),
    ]


def _calibration(is_positive: NDArray[Any], probabilities: Floats) -> Chart:
    """The rows are in bins of about equal size, and equal probabilities stay together."""
    count = min(10, max(3, len(is_positive) // _ROWS_IN_BIN))
    bins = np.searchsorted(np.quantile(probabilities, np.linspace(0, 1, count + 1)[1:-1]), probabilities)
    rows = np.bincount(bins)
    predicted, observed = (
        np.bincount(bins, each)[rows > 0] / rows[rows > 0] for each in (probabilities, is_positive)
    )
    # The probabilities of a rare class would all lie in one corner.
    top = min(1.0, 1.1 * max(predicted.max(), observed.max()))
    return Chart(
        msg("Calibration"),
        _shares(msg("Predicted probability"), top),
        _shares(msg("Observed share"), top),
        [Segments([0], [0], [top], [top], dashed=True), Line(predicted, observed, markers=True)],
    )


def _shares(title: Text, top: float = 1.0) -> Axis:
    return Axis(title, limits=(0, top), percent=True)
