"""The statistics of a least-squares fit, as R defines them, and its comparison with a user's own line."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Line, Points, Segments, spread
from voisin.document.display import Displayed
from voisin.errors import VoisinError, abridge
from voisin.learners.arguments import check_number
from voisin.learners.linear.equation import INTERCEPT, Equation, reading_notes, strongest, term_name
from voisin.learners.linear.kernels.least_squares import Floats, Reduction, Solution, lengths
from voisin.locale import Number, Text, msg
from voisin.metrics.outcome import or_none
from voisin.parallel import serial_blas
from voisin.recipe.legend import Legend

if TYPE_CHECKING:
    from voisin.learners.linear.regression import LinearRegressor


MOST_TERMS = 60
# Residuals this small beside the target's deviation are rounding errors.
_EXACT = 1e-14
_SIGNIFICANT = 0.05
_LEAST_P = 2e-16

_ROWS_LISTED = 20
_SQUARES_WRITTEN = 8
_POINTS_DRAWN = 200
_ROUNDING = 16 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False, repr=False)
class LinearSummary(Displayed):
    """Arrays have an entry for each of ``terms``. NaN and None are undefined, as for a collinear column."""

    equation: Equation
    has_intercept: bool
    estimates: Floats
    std_errors: Floats
    level: float
    n: int
    # Degrees of freedom: of the columns, and of the residuals.
    df_model: int
    df_residual: int
    sigma: float | None
    # With no intercept, R² and F compare the line with 0 and not with the mean.
    r_squared: float | None
    adjusted_r_squared: float | None
    f: float | None
    # By column, in proportion to the change in the prediction for one standard deviation.
    effects: Floats

    @classmethod
    def of(
        cls, reduction: Reduction, solution: Solution, intercept: bool, legend: Legend, level: float
    ) -> LinearSummary:
        equation = Equation(legend, solution.coef[0], solution.intercept[0])
        df_model = len(solution.kept)
        df_residual = reduction.rows - df_model - intercept
        explained, left = solution.explained[0], solution.unexplained[0]
        left *= left > _EXACT * explained
        with np.errstate(divide="ignore", invalid="ignore"):
            sigma = left / np.sqrt(df_residual or np.nan)
            lost = (left / np.hypot(explained, left)) ** 2
            adjusted = 1 - lost * (reduction.rows - intercept) / (df_residual or np.nan)
            f = (explained / (sigma or np.nan)) ** 2 / (df_model or np.nan)
        errors = unit_errors(reduction, solution, intercept, equation)
        estimates = np.where(np.isnan(errors), np.nan, np.append(equation.intercept, equation.slopes))
        # A line through the origin of shifted columns has an intercept in the user's units.
        first = int(not (intercept or equation.intercept))
        sizes = reduction.rows, df_model, df_residual
        effects = equation.coef * lengths(reduction.triangle[1:, 1:-1])
        figures = or_none(sigma), or_none(1 - lost), or_none(adjusted), or_none(f)
        return cls(
            equation, not first, estimates[first:], sigma * errors[first:], level, *sizes, *figures, effects
        )

    @property
    def terms(self) -> list[str]:
        return [str(INTERCEPT)] * self.has_intercept + [
            feature.name for feature in self.equation.legend.features
        ]

    @property
    def collinear(self) -> list[str]:
        return [term for term, estimate in zip(self.terms, self.estimates, strict=True) if np.isnan(estimate)]

    @property
    def t_values(self) -> Floats:
        # An exact fit leaves nothing to test against.
        return self.estimates / np.where(self.std_errors > 0, self.std_errors, np.nan)

    @property
    def p_values(self) -> Floats:
        return 2 * special.stdtr(self.df_residual, -abs(self.t_values))

    @property
    def intervals(self) -> Floats:
        """(terms, 2): the confidence intervals at ``level``."""
        margins = self.std_errors * special.stdtrit(self.df_residual or np.nan, (1 + self.level) / 2)
        return np.column_stack([self.estimates - margins, self.estimates + margins])

    @property
    def f_p_value(self) -> float | None:
        return None if self.f is None else or_none(special.fdtrc(self.df_model, self.df_residual, self.f))

    def to_dict(self) -> dict[str, Any]:
        names = ("estimate", "std_error", "t", "p", "low", "high")
        table = np.column_stack(
            [self.estimates, self.std_errors, self.t_values, self.p_values, self.intervals]
        )
        coefficients = [
            {"term": term, **dict(zip(names, map(or_none, row), strict=True))}
            for term, row in zip(self.terms, table, strict=True)
        ]
        overall = (
            "n",
            "df_model",
            "df_residual",
            "sigma",
            "r_squared",
            "adjusted_r_squared",
            "f",
            "f_p_value",
        )
        return {"coefficients": coefficients, **{name: getattr(self, name) for name in overall}}

    def document(self) -> Document:
        legend = self.equation.legend
        blocks = [
            self.equation.formula(legend.target, self.effects),
            *reading_notes(legend),
            self._table(),
            self._facts(),
        ]
        if self.collinear:
            left_out = msg(
                "Left out, as constant or a combination of earlier columns: {names}.",
                names=abridge(self.collinear),
            )
            blocks.append(Paragraph(left_out))
        return Document(msg("Linear regression"), blocks)

    def _table(self) -> Block:
        names = [INTERCEPT] * self.has_intercept + [*map(term_name, self.equation.legend.features)]
        t, p, intervals = self.t_values, self.p_values, self.intervals
        defined = np.flatnonzero(~np.isnan(self.estimates))
        shown = defined[strongest(np.nan_to_num(abs(t[defined])), MOST_TERMS)]
        rows: list[list[Text]] = [
            [
                names[i],
                *map(Number, (self.estimates[i], self.std_errors[i])),
                Number(t[i], ",.2f"),
                p_value(p[i]),
                *map(Number, intervals[i]),
            ]
            for i in shown
        ]
        header = [msg("Term"), msg("Coefficient"), msg("Std. error"), "t", "p", *bounds(self.level)]
        caption: Text = msg(
            "A coefficient is the change in the prediction for one more unit of its term, the others being "
            "equal. A p value below 0.05 is marked."
        )
        if len(shown) < len(defined):
            caption = joined([caption, partial(len(shown), len(defined))], " ")
        return Grid(
            header, rows, caption, frozenset((row, 4) for row, i in enumerate(shown) if p[i] < _SIGNIFICANT)
        )

    def _facts(self) -> Facts:
        return Facts(
            [
                (msg("Rows"), Number(self.n)),
                (msg("Residual standard error"), Number(self.sigma)),
                ("R²", Number(self.r_squared, ".4f")),
                (msg("Adjusted R²"), Number(self.adjusted_r_squared, ".4f")),
                ("F", Number(self.f)),
                (
                    msg("Degrees of freedom"),
                    msg("{first} and {second}", first=self.df_model, second=self.df_residual),
                ),
                (msg("p value of F"), p_value(self.f_p_value)),
            ]
        )


def unit_errors(reduction: Reduction, solution: Solution, intercept: bool, equation: Equation) -> Floats:
    """The standard errors of the user's intercept and slopes, were the residuals' deviation 1."""
    kept, errors = solution.kept, np.full(1 + reduction.columns, np.nan)
    # The user's intercept is the prediction where all of their values are 0.
    gap = (-equation.offsets / equation.units - intercept * reduction.means[: reduction.columns])[kept]
    with serial_blas:
        # The covariance of the coefficients is R⁻¹R⁻ᵀ.
        sides = np.column_stack([gap, np.eye(len(kept))])
        spread = lapack.dtrtrs(solution.triangle, sides, trans=1)[0] if len(kept) else sides
    errors[np.append(0, 1 + kept)] = lengths(spread) / np.append(1.0, equation.units[kept])
    errors[0] = np.hypot(errors[0], intercept / reduction.weight**0.5)
    return errors


def p_value(value: float | None) -> Text:
    if value is not None and value < _LEAST_P:
        return joined(["<\u00a0", Number(_LEAST_P, ".0e")])
    return Number(value, ".1e" if value is not None and value < 1e-4 else ".4f")


def bounds(level: float) -> list[Text]:
    return [Number(share, ".1%") for share in ((1 - level) / 2, (1 + level) / 2)]


def partial(shown: int, count: int) -> Text:
    return msg("The {shown} strongest of {count} terms are shown.", shown=shown, count=count)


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
