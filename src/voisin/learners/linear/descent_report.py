"""The steps of a gradient descent, as a worked table and as charts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Blocks, Document, Formula, Grid, Paragraph, sentences
from voisin.document.charts import Axis, Chart, Layer, Line, Points, Rule, Tiles
from voisin.document.text import capitalised
from voisin.learners.arguments import lengths
from voisin.learners.linear.gradient_descent import Trace, diverging
from voisin.learners.linear.report import formula, term_name
from voisin.learners.linear.summary import Equation
from voisin.locale import Text, msg, plural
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
    table = bool(trace.batch is None or options.get("show_rows")) and _table(trace)
    charts = [_cost_chart(trace), bool(trace.point.size) and _path_chart(trace)]
    return Document(msg("Gradient descent"), [_account(trace), table, _result(trace), charts])


def _account(trace: Trace) -> Blocks:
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
    first, last, unit = trace.rate[0], trace.rate[-1], trace.space.unit
    method = sentences(
        msg("Each step uses {rows}, and its update is −rate × gradient.", rows=rows),
        msg("The rate is {rate}.", rate=first)
        if first == last
        else msg("The rate falls from {first} to {last}.", first=first, last=last),
        unit != 1 and msg("Costs are those of the target divided by {unit}.", unit=unit),
        _SPACES.get(trace.space.kind),
    )
    return [Paragraph(sentences(outcome, verdict), lead=True), method]


def _result(trace: Trace) -> Formula:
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
    steps = np.union1d(np.arange(min(_FIRST_STEPS, count)), later)
    listed = 0 < len(names) <= _COEFFICIENTS_LISTED

    def by_step(values: NDArray[Any]) -> list[Any]:
        """On the first of each step's lines."""
        return [cell for i in steps for cell in [values[i] + 0, *[""] * (len(names) - 1) * listed]]

    def by_term(values: Floats) -> Floats:
        return values[steps].ravel() + 0.0 if listed else lengths(values[steps].T)

    columns: list[Any] = [
        (msg("Step"), by_step(trace.step)),
        listed and len(names) > 1 and (msg("Term"), names * len(steps)),
        listed and (msg("Coefficient"), by_term(trace.point)),
        (msg("Prediction"), by_step(trace.prediction)),
        (msg("Error"), by_step(trace.error)),
        (msg("Gradient"), by_term(trace.gradient)),
        (msg("Update"), by_term(trace.update)),
        (msg("Cost"), by_step(trace.cost)),
    ]
    caption = sentences(
        msg("Values before each step. The prediction and the error are means over the step's rows."),
        not listed and msg("The gradient and the update are given by their lengths."),
    )
    return Grid.of_columns(columns, caption)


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
    # A coefficient that starts at its optimum moves only by rounding, and takes the other's span.
    spans = np.ptp(reach, axis=0)
    margins = 0.25 * np.where(spans > _NEGLIGIBLE * abs(reach).max(axis=0), spans, spans.max() or 1.0)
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
