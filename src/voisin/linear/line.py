"""A line of the user's own, laid over the points beside the best one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin.document.blocks import Block, Document, Formula, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Line, Points, Segments, spread
from voisin.document.display import Displayed
from voisin.errors import VoisinError
from voisin.linear.equation import Equation, term_name
from voisin.linear.reduction import Floats, Reduction
from voisin.linear.solution import Solution
from voisin.locale import Number, Text, msg
from voisin.parameters import check_number

if TYPE_CHECKING:
    from voisin.linear.regressor import LinearRegressor

_ROWS_LISTED = 20
_SQUARES_WRITTEN = 8
_POINTS_DRAWN = 200
_ROUNDING = 16 * np.finfo(np.float64).eps


def compare_line(learner: LinearRegressor, X: Any, y: Any, slope: Any, intercept: float) -> LineComparison:
    """``learner`` is a spare copy, which checks the rows and learns their names."""
    names, target = getattr(X, "name", None), getattr(y, "name", None)
    X, y, _ = learner._checked(np.reshape(np.asarray(X), (-1, 1)) if np.ndim(X) == 1 else X, y, None)
    if y.ndim == 2 and y.shape[1] > 1:
        raise VoisinError(msg("A line has one target. Give y as a single column."))
    y, slopes = y.ravel(), np.array(slope, object, ndmin=1)
    if slopes.shape != X.shape[1:]:
        raise VoisinError(
            msg(
                "Give one slope for each column: X has {columns}, and slope has {count}.",
                columns=X.shape[1],
                count=slopes.size,
            )
        )
    for name, value in [("intercept", intercept), *(("slope", value) for value in slopes)]:
        check_number(name, value)
    if names and isinstance(names, str):
        learner.feature_names_in_ = np.array([names], object)
    best = Solution.of(Reduction.of(X, y[:, np.newaxis]), learner.fit_intercept)
    learner.coef_ = best.coef[0]
    legend = replace(learner.legend(), target=target if target and isinstance(target, str) else "y")
    constant = best.intercept[0] * (abs(best.intercept[0]) > _ROUNDING * abs(y).max())
    own = Equation(legend, slopes.astype(np.float64), float(intercept))
    return LineComparison(np.array(X, np.float64), y.copy(), own, Equation(legend, best.coef[0], constant))


@dataclass(frozen=True, eq=False, repr=False)
class LineComparison(Displayed):
    """An error is the true value less the prediction."""

    X: Floats
    y: Floats
    line: Equation
    best_line: Equation

    @property
    def predictions(self) -> Floats:
        return self.line.apply(self.X)

    @property
    def errors(self) -> Floats:
        return self._errors(self.line)

    @property
    def best_errors(self) -> Floats:
        return self._errors(self.best_line)

    @property
    def mse(self) -> float:
        return float(np.mean(self.errors**2))

    @property
    def best_mse(self) -> float:
        return float(np.mean(self.best_errors**2))

    def _errors(self, line: Equation) -> Floats:
        """A point that is on the line but for rounding has the error 0."""
        errors = self.y - line.apply(self.X)
        return np.where(abs(errors) > _ROUNDING * abs(self.y).max(), errors, 0.0)

    def document(self) -> Document:
        target, errors = self.line.legend.target, self.errors
        steps: list[Text] = []
        if len(errors) <= _SQUARES_WRITTEN:
            squares = [joined([Number(abs(error)), "²"]) for error in errors.tolist()]
            steps.append(joined(["(", joined(squares, " + "), ") / ", Number(len(errors))]))
        steps += [joined([Number(float((errors**2).sum())), Number(len(errors))], " / "), Number(self.mse)]
        verdict = msg(
            "Your line has a mean squared error of {own}. The least possible is {best}.",
            own=self.mse,
            best=self.best_mse,
        )
        blocks: list[Block] = [
            Paragraph(verdict, lead=True),
            self.line.formula(msg("your {target}", target=target)),
            self.best_line.formula(msg("best {target}", target=target)),
            self._table(),
            Formula(msg("MSE"), steps),
        ]
        return Document(msg("Your line and the best line"), blocks)

    def full_document(self, **options: Any) -> Document:
        """The points are the subject, so they are always shown."""
        short = self.document()
        return Document(short.title, [*short.blocks, self._chart()])

    def _table(self) -> Grid:
        legend, errors, single = self.line.legend, self.errors, self.X.shape[1] == 1
        first = self.X[:, 0] if single else np.arange(1, len(errors) + 1)
        columns = first, self.y, self.predictions, errors, errors**2, self.best_errors
        rows = [
            [Number(column[row].item()) for column in columns]
            for row in range(min(len(errors), _ROWS_LISTED))
        ]
        header = [
            term_name(legend.features[0]) if single else msg("Row"),
            legend.target,
            msg("Your prediction"),
            msg("Error"),
            msg("Squared error"),
            msg("Error of the best line"),
        ]
        caption = msg("The first {shown} of {count} rows.", shown=len(rows), count=len(errors))
        return Grid(header, rows, caption if len(rows) < len(errors) else None)

    def _chart(self) -> Chart:
        rows, legend = spread(len(self.y), _POINTS_DRAWN), self.line.legend
        own, best, y = self.predictions[rows], self.best_line.apply(self.X)[rows], self.y[rows]
        single = self.X.shape[1] == 1
        # With several columns a line is straight only against its own predictions.
        x = self.X[rows, 0] if single else own
        ends = [x.argmin(), x.argmax()]
        other = Line(x[ends], best[ends], group=1, dashed=True) if single else Points(x, best, 1, "ring")
        return Chart(
            msg("Your line and the best line"),
            Axis(term_name(legend.features[0]) if single else msg("Your prediction")),
            Axis(legend.target),
            [Segments(x, own, x, y), Line(x[ends], own[ends], group=0), other, Points(x, y)],
            [msg("your line"), msg("best line")],
            caption=msg("Each upright stroke is one of your line's errors."),
        )
