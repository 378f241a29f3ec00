"""Charts of predicted numbers against the true ones."""

from __future__ import annotations

import numpy as np

from voisin.document.blocks import Block
from voisin.document.charts import (
    Axis,
    Chart,
    Layer,
    Panels,
    Points,
    Rule,
    Segments,
    Tiles,
    histogram,
    snapped,
    spread,
)
from voisin.locale import Message, msg
from voisin.metrics.rates import Floats

_MOST_POINTS = 1000
_STEPS = 50


def residual_charts(truth: Floats, predicted: Floats, show_rows: bool) -> list[Block]:
    residuals = truth - predicted
    low, high = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
    rows, marks = cloud(truth, predicted, show_rows)
    fit = Chart(
        msg("Predicted against true values"),
        Axis(msg("True value")),
        Axis(msg("Predicted value")),
        [rows, Segments([low], [low], [high], [high], dashed=True)],
        caption=msg("A perfect model would put every row on the dashed line. {marks}", marks=marks),
        size=(340, 300),
    )
    against = Chart(
        msg("Residuals against predictions"),
        Axis(msg("Predicted value")),
        Axis(msg("Residual")),
        [cloud(predicted, residuals, show_rows)[0], Rule(y=0)],
    )
    sizes = Chart(
        msg("Distribution of the residuals"),
        Axis(msg("Residual")),
        Axis(msg("Rows"), whole=True),
        [histogram(residuals), Rule(x=0)],
    )
    reading = msg(
        "A residual is the true value less the prediction. A curve or a funnel on the first chart shows "
        "where the model is biased or less sure."
    )
    return [fit, Panels([against, sizes], reading, msg("Residuals"))]


def cloud(x: Floats, y: Floats, show_rows: bool) -> tuple[Layer, Message]:
    """Any number of rows as one layer, and a sentence on how to read it."""
    if show_rows:
        rows = spread(len(x), _MOST_POINTS)
        return Points(x[rows], y[rows]), msg(
            "{shown} of the {rows} rows are drawn.", shown=len(rows), rows=len(x)
        )
    x, y = (snapped(values, values.min(), values.max(), _STEPS) for values in (x, y))
    if len(x) <= _MOST_POINTS or np.ptp(x) == 0 or np.ptp(y) == 0:
        across, up = np.unique(np.column_stack([x, y]), axis=0).T
        return Points(across, up), msg("Positions are rounded, to hide the rows' exact values.")
    columns, lines = (np.linspace(values.min(), values.max(), _STEPS) for values in (x, y))
    counts = np.histogram2d(y, x, _STEPS)[0]
    # Squeezed, so that a lone row shows beside thousands.
    shades = np.where(counts > 0, np.log1p(counts) + 1, np.nan)
    tiles = Tiles(columns, lines, shades, limits=(0, np.nanmax(shades)))
    return tiles, msg("The darker a cell, the more rows it holds.")
