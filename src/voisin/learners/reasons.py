"""The opening of an explanation: the columns that raise or lower a prediction most, and how they add up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voisin.document.blocks import Block, Grid, Paragraph, joined
from voisin.document.charts import Axis, Bars, Chart
from voisin.document.text import in_full
from voisin.learners.contributions import split_predictions
from voisin.learners.decision import decide
from voisin.learners.learner import Case, Learner
from voisin.locale import Number, Text, msg, plural
from voisin.recipe.legend import in_brief

# The lines of the table, and the columns named in a sentence, so that each is read at a glance.
_MOST_COLUMNS, _MOST_NAMED = 10, 3
# A column is named only if its part is at least this share of the largest.
_WORTH_NAMING = 0.1
_MOST_DIGITS = 15
# Two more than a result shows, so that whoever redoes a sum finds the same result.
_CHECKED_DIGITS = 7


class RowParts(NamedTuple):
    """What ``Model.contributions`` gives for one row: of a number, or of the probability of ``label``."""

    label: str | None
    start: float
    parts: NDArray[np.float64]
    end: float


def split_row(learner: Learner, case: Case) -> RowParts:
    """For classes, it is about the predicted one."""
    x, legend, label, chosen = np.array(case.x, np.float64).reshape(1, -1), case.legend, None, None
    if hasattr(learner, "classes_"):
        proba, count = learner.predict_proba(x), len(legend.classes)
        chosen = decide(proba, legend)
        number, end = (chosen if proba.size == count else learner.classes_[chosen])[0], proba[0, chosen[0]]
        if legend.calibration is not None:
            end = legend.calibration(learner.class_proba(x, count))[0, number]
        label = str(legend.classes[number])
    else:
        end = (case.scale or float)(learner.predict(x).item())
    base, values = split_predictions(learner, x, legend, case.scale, chosen)
    return RowParts(label, base[0], values[0], end)


def reasons(case: Case, row: RowParts, further: Sequence[tuple[Text, float]] = ()) -> list[Block]:
    """A sentence, a table and a chart. ``further`` names the terms that belong to no column."""
    cells, (label, start, parts, end) = case.cells(), row
    lines: list[tuple[Text, Text, float]] = [
        (name, in_full(cells.get(name, "")), part)
        for name, part in zip(case.legend.sources(), parts.tolist(), strict=True)
    ]
    lines.sort(key=lambda line: -abs(line[2]))
    spec = common_decimals([start, end, *parts]) if label is None else ".1%"
    opening = _strongest(lines, label)
    if len(lines) > _MOST_COLUMNS + 1:
        rest = sum(part for *_, part in lines[_MOST_COLUMNS:])
        lines[_MOST_COLUMNS:] = [(msg("Other columns"), "", rest)]
    lines += [(name, "", part) for name, part in further]
    what = case.target if label is None else msg("Probability of {label}", label=label)
    rows: list[list[Text]] = [
        [msg("Starting point"), "", Number(start, spec)],
        *([name, cell, Number(part, f"+z{spec}")] for name, cell, part in lines),
        [msg("Prediction"), "", Number(end, spec)],
    ]
    caption = msg("The parts add up to the prediction. They describe the model, not causes.")
    grid = Grid([msg("Column"), msg("This row"), what], rows, caption, frozenset({(len(rows) - 1, 2)}))
    sizes = np.array([part for *_, part in lines])
    chart = Chart(
        msg("How each column moves the prediction"),
        Axis(
            msg("Change in the prediction") if label is None else msg("Change in the probability"),
            percent=label is not None,
        ),
        Axis(categories=[name for name, *_ in lines]),
        [Bars(np.arange(len(lines)), sizes, group=(sizes < 0).astype(int))],
        [msg("raises"), msg("lowers")],
    )
    return [Paragraph(opening), grid, chart]


def common_decimals(values: ArrayLike) -> str:
    """One format for a column of numbers, so that they line up and visibly add up."""
    exponent = math.floor(math.log10(np.abs(values).max() or 1))
    return f",.{max(4 - exponent, 0)}f" if abs(exponent) < _MOST_DIGITS else ".4e"


def enough_digits(values: ArrayLike = 0, gap: float = 1, spare: int = 0) -> str:
    """A format in which a difference of about ``gap`` between such values keeps 7 + ``spare`` digits."""
    lost = math.log10(min(max(float(np.nanmax(np.abs(values), initial=0)) / (gap or 1), 1), 10**_MOST_DIGITS))
    return f",.{min(_CHECKED_DIGITS + spare + int(lost), _MOST_DIGITS + 2)}g"


def _strongest(lines: Sequence[tuple[Text, Text, float]], label: str | None) -> Text:
    what = msg("the prediction") if label is None else msg('the probability of "{label}"', label=label)
    raising, lowering = (
        [
            joined([name, " = ", in_brief(cell)]) if cell != "" else name
            for name, cell, part in lines
            if sign * part > _WORTH_NAMING * abs(lines[0][2])
        ][:_MOST_NAMED]
        for sign in (1, -1)
    )
    up = plural(
        "{columns} raises {what} most.",
        "{columns} raise {what} most.",
        len(raising),
        columns=_listed(raising),
        what=what,
    )
    down = plural(
        "{columns} lowers {what} most.",
        "{columns} lower {what} most.",
        len(lowering),
        columns=_listed(lowering),
        what=what,
    )
    sentences = [sentence for sentence, named in ((up, raising), (down, lowering)) if named]
    sentences = sentences[:: 1 if lines[0][2] > 0 else -1]
    return joined(sentences, " ") if sentences else msg("No column moves {what}.", what=what)


def _listed(names: list[Text]) -> Text | list[Text]:
    return msg("{first} and {second}", first=names[:-1], second=names[-1]) if len(names) > 1 else names
