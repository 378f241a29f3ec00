"""The opening of an explanation: the columns that raise or lower a prediction most, and how they add up."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voisin.document.blocks import Block, Grid, Paragraph, joined
from voisin.document.charts import Axis, Bars, Chart
from voisin.document.text import in_full
from voisin.learners.learner import Case
from voisin.locale import Number, Text, msg, plural

# The lines of the table, and the columns named in a sentence, so that each is read at a glance.
_MOST_COLUMNS, _MOST_NAMED = 10, 3
# A column is named only if its part is at least this share of the largest.
_WORTH_NAMING = 0.1
_MOST_DIGITS = 15


def reasons(
    case: Case,
    start: float,
    parts: NDArray[np.float64],
    end: float,
    label: str | None = None,
    further: Sequence[tuple[Text, float]] = (),
) -> list[Block]:
    """A sentence, a table and a chart. The prediction, ``end``, is ``start`` plus ``parts`` and ``further``.

    ``parts`` has a number for each column of the matrix, and ``further`` names any terms that belong to no
    column. With a ``label``, all are parts of the probability of that class.
    """
    case, start, end, slope = case.unscaled(start, end)
    cells, parts, further = case.cells(), slope * parts, [(name, slope * part) for name, part in further]
    lines: list[tuple[Text, Text, float]] = [
        (name, in_full(cells.get(name, "")), parts[columns].sum())
        for name, columns in case.legend.sources().items()
    ]
    lines.sort(key=lambda line: -abs(line[2]))
    spec = common_decimals([start, end, *parts]) if label is None else ".1%"
    opening = _strongest(lines, label)
    if len(lines) > _MOST_COLUMNS + 1:
        rest = sum(part for *_, part in lines[_MOST_COLUMNS:])
        lines[_MOST_COLUMNS:] = [(msg("Other columns"), "", rest)]
    lines += [(name, "", part) for name, part in further]
    what = case.legend.target if label is None else msg("Probability of {label}", label=label)
    rows: list[list[Text]] = [
        [msg("Starting point"), "", Number(start, spec)],
        *([name, cell, Number(part, f"+z{spec}")] for name, cell, part in lines),
        [
            msg("Prediction") if case.legend.calibration is None else msg("Before calibration"),
            "",
            Number(end, spec),
        ],
    ]
    caption = msg("The parts add up to the prediction. They describe the model, not causes.")
    grid = Grid([msg("Column"), msg("This row"), what], rows, caption, frozenset({(len(rows) - 1, 2)}))
    chart = Chart(
        msg("How each column moves the prediction"),
        Axis(what, percent=label is not None),
        Axis(categories=[name for name, *_ in lines]),
        [Bars(np.arange(len(lines)), [part for *_, part in lines])],
    )
    return [Paragraph(opening), grid, chart]


def common_decimals(values: ArrayLike) -> str:
    """One format for a column of numbers, so that they line up and visibly add up."""
    exponent = math.floor(math.log10(np.abs(values).max() or 1))
    return f",.{max(4 - exponent, 0)}f" if abs(exponent) < _MOST_DIGITS else ".4e"


def _strongest(lines: Sequence[tuple[Text, Text, float]], label: str | None) -> Text:
    what = msg("the prediction") if label is None else msg('the probability of "{label}"', label=label)
    raising, lowering = (
        [
            joined([name, " = ", cell]) if cell != "" else name
            for name, cell, part in lines
            if sign * part > _WORTH_NAMING * abs(lines[0][2])
        ][:_MOST_NAMED]
        for sign in (1, -1)
    )
    up = plural(
        "{columns} raises {what} most.",
        "{columns} raise {what} most.",
        len(raising),
        columns=raising,
        what=what,
    )
    down = plural(
        "{columns} lowers {what} most.",
        "{columns} lower {what} most.",
        len(lowering),
        columns=lowering,
        what=what,
    )
    sentences = [sentence for sentence, named in ((up, raising), (down, lowering)) if named]
    sentences = sentences[:: 1 if lines[0][2] > 0 else -1]
    return joined(sentences, " ") if sentences else msg("No column moves {what}.", what=what)
