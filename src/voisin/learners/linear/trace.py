"""The steps of a descent, as a worked table and as charts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Block, Document, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Layer, Line, Points, Rule, Tiles
from voisin.document.display import Displayed
from voisin.learners.linear.equation import Equation, strongest, term_name
from voisin.learners.linear.kernels.gradient_descent import Space
from voisin.learners.linear.kernels.least_squares import Floats, lengths
from voisin.locale import Number, Text, msg, plural
from voisin.recipe.legend import Legend

_FIRST_STEPS = 10
_LATER_STEPS = 5
_COEFFICIENTS_LISTED = 3
_COEFFICIENTS_DRAWN = 6
_TILES = 60
_NAMELESS = Legend(())

_SPACES = {
    "standardised": msg("Steps are taken, and shown, on standardised columns."),
    "decorrelated": msg(
        "The columns are strongly correlated, so steps are taken on uncorrelated combinations of them."
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Displayed):
    """The first 100 steps, ever fewer of the later ones, and the last. Arrays have a row for each.

    ``point``, ``gradient`` and ``update`` are for the working columns, which are standardised under
    ``scale=True``. ``path`` is in the units of X. The intercept comes first.
    """

    space: Space
    # None when every step is on all the rows.
    batch: int | None
    # Counted from 1.
    step: NDArray[np.int64]
    # Before each step, and then after the last.
    point: Floats
    gradient: Floats
    rate: Floats
    # Means over the step's rows. An error is the true value less the prediction.
    prediction: Floats
    error: Floats
    least_cost: float
    converged: bool
    legend: Legend = _NAMELESS

    def named(self, legend: Legend) -> Trace:
        return replace(self, legend=legend)

    @property
    def update(self) -> Floats:
        return 0.0 - self.rate[:, np.newaxis] * self.gradient

    @property
    def cost(self) -> Floats:
        """The mean squared error over all the rows, at each ``point``."""
        cost = self.space.cost(self.point)
        return np.where(cost > self._rounding, cost, 0.0)

    @property
    def _rounding(self) -> float:
        """Below this, a cost is made of rounding errors."""
        return float(1e-22 * ((self.space.targets / self.space.unit) ** 2).sum())

    @property
    def path(self) -> Floats:
        """The intercept and the slopes at each ``point``."""
        return self.space.lines(self.point)

    def document(self) -> Document:
        return Document(msg("Gradient descent"), [*self._account(), self._table(), self._result()])

    def full_document(self, **options: Any) -> Document:
        # A step on a few rows gives those rows away.
        table = [self._table()] if self.batch is None or options.get("show_rows") else []
        charts = [self._cost_chart(), *([self._path_chart()] if self.point.shape[1] else [])]
        return Document(msg("Gradient descent"), [*self._account(), *table, self._result(), *charts])

    def _account(self) -> list[Block]:
        cost = self.cost
        outcome = plural(
            "In {n} step, the cost (the mean squared error) went from {first} to {last}.",
            "In {n} steps, the cost (the mean squared error) went from {first} to {last}.",
            int(self.step[-1]),
            first=cost[0],
            last=cost[-1],
        )
        least = self.least_cost * (self.least_cost > self._rounding)
        verdict = (
            msg("That is the optimum.")
            if self.converged
            else msg("The least possible is {cost}.", cost=least)
        )
        rows = msg("all the rows") if self.batch is None else plural("{n} row", "{n} rows", self.batch)
        method = [msg("Each step uses {rows}, and its update is −rate × gradient.", rows=rows)]
        if self.rate[0] == self.rate[-1]:
            method.append(msg("The rate is {rate}.", rate=self.rate[0]))
        else:
            method.append(
                msg("The rate falls from {first} to {last}.", first=self.rate[0], last=self.rate[-1])
            )
        if self.space.unit != 1:
            method.append(msg("Costs are those of the target divided by {unit}.", unit=self.space.unit))
        if self.space.kind in _SPACES:
            method.append(_SPACES[self.space.kind])
        return [Paragraph(joined([outcome, verdict], " "), lead=True), Paragraph(joined(method, " "))]

    def _result(self) -> Block:
        line = self.path[-1]
        negligible = abs(line[0]) < 1e-10 * lengths(self.space.targets)
        return Equation(self.legend, line[1:], 0.0 if negligible else line[0]).formula(self.legend.target)

    def _names(self) -> list[Text]:
        """Of the working columns."""
        sources = [msg("intercept"), *map(term_name, self.legend.features)]
        used = np.flatnonzero(self.space.basis.any(axis=1))
        if self.space.kind != "decorrelated":
            return [sources[i] for i in used]
        return [msg("combination {number}", number=int(i)) if i else sources[0] for i in used]

    def _table(self) -> Grid:
        count, names = len(self.step), self._names()
        later = np.linspace(min(_FIRST_STEPS, count) - 1, count - 1, _LATER_STEPS + 1).astype(np.intp)
        cost, update = self.cost, self.update
        listed = 0 < len(names) <= _COEFFICIENTS_LISTED
        rows: list[list[Text]] = []
        for i in np.union1d(np.arange(min(_FIRST_STEPS, count)), later):
            step, seen = Number(int(self.step[i])), [_short(self.prediction[i]), _short(self.error[i])]
            if not listed:
                rows.append(
                    [
                        step,
                        *seen,
                        _short(lengths(self.gradient[i])),
                        _short(lengths(update[i])),
                        _short(cost[i]),
                    ]
                )
            for j, name in enumerate(names if listed else []):
                which = [name] if len(names) > 1 else []
                moved = [_short(self.gradient[i, j]), _short(update[i, j])]
                opening, middle, closing = (
                    ([step], seen, [_short(cost[i])]) if j == 0 else ([""], ["", ""], [""])
                )
                rows.append([*opening, *which, _short(self.point[i, j]), *middle, *moved, *closing])
        held = [msg("Term")] * (len(names) > 1) + [msg("Coefficient")] if listed else []
        header = [
            msg("Step"),
            *held,
            msg("Prediction"),
            msg("Error"),
            msg("Gradient"),
            msg("Update"),
            msg("Cost"),
        ]
        caption = [
            msg("Values before each step. The prediction and the error are means over the step's rows.")
        ]
        if not listed:
            caption.append(msg("The gradient and the update are given by their lengths."))
        return Grid(header, rows, joined(caption, " "))

    def _steps_taken(self) -> Floats:
        """At each ``point``."""
        return np.append(self.step - 1, self.step[-1]).astype(np.float64)

    def _step_axis(self) -> tuple[Floats, Axis]:
        taken = self._steps_taken()
        if taken[-1] <= 100:
            return taken, Axis(msg("Steps taken"), whole=True)
        return taken + 1, Axis(msg("Step"), log=True)

    def _cost_chart(self) -> Chart:
        (x, axis), cost = self._step_axis(), self.cost
        steep = bool(cost.min() > 0 and cost.max() > 100 * cost.min())
        layers: list[Layer] = [Line(x, cost, markers=len(x) <= 30)]
        if not steep or self.least_cost > cost.min() / 100:
            layers.append(Rule(y=self.least_cost, label=msg("optimum")))
        return Chart(msg("Cost by step"), axis, Axis(msg("Cost"), log=steep), layers)

    def _path_chart(self) -> Chart:
        names, title = self._names(), msg("Path of the descent")
        if len(names) > 2:
            (x, axis), shown = self._step_axis(), strongest(np.ptp(self.point, axis=0), _COEFFICIENTS_DRAWN)
            lines = [Line(x, self.point[:, j], group=group) for group, j in enumerate(shown)]
            return Chart(title, axis, Axis(msg("Coefficient")), lines, [names[j] for j in shown])
        best = np.linalg.lstsq(self.space.design, self.space.targets)[0]
        reach = np.vstack([self.point, best])
        margins = 0.25 * np.where(np.ptp(reach, axis=0) > 0, np.ptp(reach, axis=0), 1.0)
        grid = np.linspace(reach.min(axis=0) - margins, reach.max(axis=0) + margins, _TILES)
        if len(names) == 1:
            ground: Layer = Line(grid[:, 0], self.space.cost(grid))
            up, goal, axis = self.cost, self.least_cost, Axis(msg("Cost"))
            caption = msg("The curve is the cost of every coefficient, and the star is the optimum.")
        else:
            surface = self.space.cost(np.stack(np.meshgrid(*grid.T), axis=-1))
            # In bands, which read as contour lines.
            bands = np.floor(10 * np.sqrt((surface - surface.min()) / (np.ptp(surface) or 1)))
            ground = Tiles(grid[:, 0], grid[:, 1], bands)
            up, goal, axis = self.point[:, 1], best[1], Axis(names[1])
            caption = msg("The darker the ground, the higher the cost. The star is the optimum.")
        layers = [
            ground,
            Line(self.point[:, 0], up, group=0, markers=True),
            Points(best[:1], [goal], style="star"),
        ]
        return Chart(title, Axis(names[0]), axis, layers, [msg("descent")], caption=caption)


def _short(value: Any) -> Number:
    return Number(float(value) + 0.0)
