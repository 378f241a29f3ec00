"""How much the best value of a parameter changes from one split to another."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from voisin.document.blocks import Block, Grid, Paragraph
from voisin.document.charts import Axis, Bars, Boxes, Chart, Panels
from voisin.document.text import capitalised
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.rates import Floats
from voisin.reporting.curve import Curve, score_axis

_LEADERS = 10
# Over a longer range, a box or a bar one unit wide would be a hair.
_LONGEST_RANGE = 40


def stability(curve: Curve) -> list[Block]:
    scores = curve.scores
    values, wins, among = scores.by_split(), scores.wins(), scores.among_best()
    axis, places = _axis(curve)
    times = Axis(msg("Times"), whole=True)
    won = msg("Splits won")
    lowest = plural("Among the {n} best score", "Among the {n} best scores", values.shape[1])
    spread = Chart(
        msg("The score on each split"),
        axis,
        score_axis(scores.metrics[0]),
        [replace(Boxes.of(list(values), coloured=False), position=places)],
        caption=msg("A box holds the middle half of the splits, and its line is the median."),
    )
    counts = Panels(
        [Chart(won, axis, times, [Bars(places, wins)]), Chart(lowest, axis, times, [Bars(places, among)])],
        msg(
            "First, how often each value was the best of its split; equal winners share the split. "
            "Then, how often it appears among the best scores, that is the lowest errors, of all the splits."
        ),
        msg("Which values do best"),
    )
    # Of equal winners, the chosen one comes first.
    ranking = np.lexsort((np.arange(len(wins)) != curve.chosen, -wins.round(9)))
    rows = [
        [curve.texts[i], Number(wins[i], ",.1f"), Number(int(among[i]))]
        for i in ranking[:_LEADERS]
        if wins[i] or among[i]
    ]
    table = Grid([capitalised(curve.label), won, lowest], rows)
    return [Paragraph(_overview(curve, ranking[0])), spread, counts, table]


def _axis(curve: Curve) -> tuple[Axis, Floats]:
    axis, places = curve.axis()
    if axis.whole and not axis.log and np.ptp(places) <= _LONGEST_RANGE:
        return axis, places
    return curve.named_axis(), np.arange(len(places), dtype=float)


def _overview(curve: Curve, winner: int) -> Text:
    score, values = curve.scores.metrics[0], curve.scores.by_split()
    return msg(
        "Over all {splits} splits and {count} candidates, the score averages {mean}, and the best is {best}. "
        "The most frequent winner is {parameter} = {value}, in {share:.0%} of the splits.",
        splits=values.shape[1],
        count=len(values),
        mean=score.show(float(np.nanmean(values))),
        best=score.show(score.sign * np.nanmax(score.sign * values)),
        parameter=curve.label,
        value=curve.texts[winner],
        share=curve.scores.wins()[winner] / values.shape[1],
    )
