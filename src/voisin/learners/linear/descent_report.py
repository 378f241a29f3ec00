"""The steps of a gradient descent, as a worked table and as charts."""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin.document.blocks import Block, Document, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Layer, Line, Points, Rule, Tiles
from voisin.document.text import capitalised
from voisin.learners.linear.gradient_descent import Trace, diverging
from voisin.learners.linear.least_squares import lengths
from voisin.learners.linear.report import formula, term_name
from voisin.learners.linear.summary import Equation
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.outcome import largest
from voisin.recipe.inputs import Floats

# The table has the first steps, which can be checked by hand, and a few of the later ones.
_FIRST_STEPS, _LATER_STEPS = 10, 5
# The most that stay legible: coefficients in the table and on a chart, steps on a plain axis, and markers.
_COEFFICIENTS_LISTED, _COEFFICIENTS_DRAWN, _PLAIN_STEPS, _MOST_MARKERS = 3, 6, 100, 30
# A cost that falls by more than this factor is drawn on a logarithmic axis.
_STEEP = 100
# The cost under the path has this many tiles each way.
_TILES = 60
# An intercept this small beside the targets is what a converged descent leaves of 0.
_NEGLIGIBLE = 1e-10

_INTERCEPT = msg("intercept")
_SPACES = {
    "standardised": msg("Steps are taken, and shown, on standardised columns."),
    "decorrelated": msg(
        "The columns are strongly correlated, so steps are taken on uncorrelated combinations of them."
    ),
}


def trace_document(trace: Trace) -> Document:
    return trace_report(trace, show_rows=True)


def trace_report(trace: Trace, **options: Any) -> Document:
    # A step on a few rows gives those rows away.
    table = [_table(trace)] if trace.batch is None or options.get("show_rows") else []
    charts = [_cost_chart(trace), *([_path_chart(trace)] if trace.point.shape[1] else [])]
    return Document(msg("Gradient descent"), [*_account(trace), *table, _result(trace), *charts])


def _account(trace: Trace) -> list[Block]:
    cost = trace.cost
    outcome = plural(
        "In {n} step, the cost (the mean squared error) went from {first} to {last}.",
        "In {n} steps, the cost (the mean squared error) went from {first} to {last}.",
        int(trace.step[-1]),
        first=cost[0],
        last=cost[-1],
    )
    least = trace.least_cost * (trace.least_cost > trace.rounding)
    verdict = (
        msg("That is the optimum.") if trace.converged else msg("The least possible is {cost}.", cost=least)
    )
    if trace.safe_rate is not None:
        verdict = diverging(trace.rate[0], trace.safe_rate)
    rows = msg("all the rows") if trace.batch is None else plural("{n} row", "{n} rows", trace.batch)
    method = [msg("Each step uses {rows}, and its update is −rate × gradient.", rows=rows)]
    if trace.rate[0] == trace.rate[-1]:
        method.append(msg("The rate is {rate}.", rate=trace.rate[0]))
    else:
        method.append(msg("The rate falls from {first} to {last}.", first=trace.rate[0], last=trace.rate[-1]))
    if trace.space.unit != 1:
        method.append(msg("Costs are those of the target divided by {unit}.", unit=trace.space.unit))
    if trace.space.kind in _SPACES:
        method.append(_SPACES[trace.space.kind])
    return [Paragraph(joined([outcome, verdict], " "), lead=True), Paragraph(joined(method, " "))]


def _result(trace: Trace) -> Block:
    line = trace.path[-1]
    negligible = abs(line[0]) < _NEGLIGIBLE * lengths(trace.space.targets)
    return formula(Equation(trace.legend, line[1:], 0.0 if negligible else line[0]), trace.legend.target)


def _names(trace: Trace) -> list[Text]:
    """Of the working columns."""
    sources = [_INTERCEPT, *map(term_name, trace.legend.features)]
    used = np.flatnonzero(trace.space.basis.any(axis=1))
    if trace.space.kind != "decorrelated":
        return [sources[i] for i in used]
    return [msg("combination {number}", number=int(i)) if i else sources[0] for i in used]


def _table(trace: Trace) -> Grid:
    count, names = len(trace.step), _names(trace)
    later = np.linspace(min(_FIRST_STEPS, count) - 1, count - 1, _LATER_STEPS + 1).astype(np.intp)
    cost, update = trace.cost, trace.update
    listed = 0 < len(names) <= _COEFFICIENTS_LISTED
    rows: list[list[Text]] = []
    for i in np.union1d(np.arange(min(_FIRST_STEPS, count)), later):
        step, seen = Number(int(trace.step[i])), [_short(trace.prediction[i]), _short(trace.error[i])]
        if not listed:
            sizes = lengths(trace.gradient[i]), lengths(update[i]), cost[i]
            rows.append([step, *seen, *map(_short, sizes)])
        for j, name in enumerate(names if listed else []):
            which = [name] if len(names) > 1 else []
            moved = [_short(trace.gradient[i, j]), _short(update[i, j])]
            opening, middle, closing = ([step], seen, [_short(cost[i])]) if j == 0 else ([""], ["", ""], [""])
            rows.append([*opening, *which, _short(trace.point[i, j]), *middle, *moved, *closing])
    held = [msg("Term")] * (len(names) > 1) + [msg("Coefficient")] if listed else []
    figures = [msg("Prediction"), msg("Error"), msg("Gradient"), msg("Update"), msg("Cost")]
    caption = [msg("Values before each step. The prediction and the error are means over the step's rows.")]
    if not listed:
        caption.append(msg("The gradient and the update are given by their lengths."))
    return Grid([msg("Step"), *held, *figures], rows, joined(caption, " "))


def _step_axis(trace: Trace) -> tuple[Floats, Axis]:
    """The steps taken at each ``point``, as they are drawn."""
    taken = np.append(trace.step - 1, trace.step[-1]).astype(np.float64)
    if taken[-1] <= _PLAIN_STEPS:
        return taken, Axis(msg("Steps taken"), whole=True)
    return taken + 1, Axis(msg("Step"), log=True)


def _cost_chart(trace: Trace) -> Chart:
    (x, axis), cost = _step_axis(trace), trace.cost
    steep = bool(cost.min() > 0 and cost.max() > _STEEP * cost.min())
    layers: list[Layer] = [Line(x, cost, markers=len(x) <= _MOST_MARKERS)]
    if not steep or trace.least_cost > cost.min() / _STEEP:
        layers.append(Rule(y=trace.least_cost, label=msg("optimum")))
    return Chart(msg("Cost by step"), axis, Axis(msg("Cost"), log=steep), layers)


def _path_chart(trace: Trace) -> Chart:
    names, title = _names(trace), msg("Path of the descent")
    if len(names) > 2:
        (x, axis), shown = _step_axis(trace), largest(np.ptp(trace.point, axis=0), _COEFFICIENTS_DRAWN)
        lines = [Line(x, trace.point[:, j], group=group) for group, j in enumerate(shown)]
        return Chart(title, axis, Axis(msg("Coefficient")), lines, [names[j] for j in shown])
    best = np.linalg.lstsq(trace.space.design, trace.space.targets)[0]
    reach = np.vstack([trace.point, best])
    margins = 0.25 * np.where(np.ptp(reach, axis=0) > 0, np.ptp(reach, axis=0), 1.0)
    grid = np.linspace(reach.min(axis=0) - margins, reach.max(axis=0) + margins, _TILES)
    if len(names) == 1:
        ground: Layer = Line(grid[:, 0], trace.space.cost(grid))
        up, goal, axis = trace.cost, trace.least_cost, Axis(msg("Cost"))
        caption = msg("The curve is the cost of every coefficient, and the star is the optimum.")
    else:
        surface = trace.space.cost(np.stack(np.meshgrid(*grid.T), axis=-1))
        ground = Tiles(grid[:, 0], grid[:, 1], surface, title=msg("Cost"), scale="sqrt")
        up, goal, axis = trace.point[:, 1], best[1], _coefficient_axis(names[1])
        caption = msg("The stronger the colour, the higher the cost. The star is the optimum.")
    layers = [
        ground,
        Line(trace.point[:, 0], up, group=0, markers=True),
        Points(best[:1], [goal], style="star"),
    ]
    return Chart(title, _coefficient_axis(names[0]), axis, layers, [msg("descent")], caption=caption)


def _coefficient_axis(name: Text) -> Axis:
    return Axis(capitalised(name) if name is _INTERCEPT else msg("Coefficient of {term}", term=name))


def _short(value: Any) -> Number:
    return Number(float(value) + 0.0)
