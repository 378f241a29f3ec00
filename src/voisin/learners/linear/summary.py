"""What a fitted model says in numbers: its equation in the user's units, and the statistics that R gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from voisin.document.display import Displayed, written_by
from voisin.learners.arguments import lengths
from voisin.learners.linear.kernels import scores
from voisin.learners.linear.least_squares import Reduction, Solution
from voisin.locale import msg
from voisin.metrics.outcome import or_none
from voisin.notices import Notice
from voisin.parallel import serial_blas
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Legend
from voisin.table.column import Label

INTERCEPT = msg("(Intercept)")
# Residuals this small beside the target's deviation are rounding errors.
_EXACT = 1e-14
# So is an error this small beside the largest target: each product and sum of a line loses a rounding step.
_ROUNDING = 16 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Equation:
    """``constant + coef · x`` for a matrix row x is ``intercept + slopes · values(x)``."""

    legend: Legend
    coef: Floats
    constant: float

    @cached_property
    def units(self) -> Floats:
        """A column that did not vary has no unit, and no coefficient either."""
        return np.array([feature.unit or 1.0 for feature in self.legend.features])

    @cached_property
    def offsets(self) -> Floats:
        return np.array([feature.offset for feature in self.legend.features])

    @property
    def slopes(self) -> Floats:
        return self.coef / self.units

    @property
    def intercept(self) -> float:
        return float(self.constant - (self.slopes * self.offsets).sum())

    @property
    def terms(self) -> list[str]:
        return [str(INTERCEPT), *(feature.name for feature in self.legend.features)]

    def apply(self, X: Floats) -> Floats:
        return scores(X, self.coef, self.constant)[:, 0]

    def values(self, X: Floats) -> Floats:
        """A rank stays a rank: the model is not linear in the value that it stands for."""
        return self.offsets + self.units * X


@dataclass(frozen=True, eq=False, repr=False)
class LinearSummary(Displayed):
    """Arrays have an entry for each of ``terms``. NaN and None are undefined, as for a collinear column."""

    # The model's. Unlike the ``estimates``, it may share an effect among collinear columns.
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
        cls, reduction: Reduction, model: Equation, intercept: bool, tol: float, level: float
    ) -> LinearSummary:
        solution = Solution.of(reduction, intercept, tol)
        equation = Equation(model.legend, solution.coef[0], solution.intercept[0])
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
        effects = model.coef * lengths(reduction.triangle[1:, 1:-1])
        figures = or_none(sigma), or_none(1 - lost), or_none(adjusted), or_none(f)
        return cls(
            model, not first, estimates[first:], sigma * errors[first:], level, *sizes, *figures, effects
        )

    @property
    def terms(self) -> list[str]:
        return self.equation.terms[not self.has_intercept :]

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
        table = zip(
            self.estimates, self.std_errors, self.t_values, self.p_values, *self.intervals.T, strict=True
        )
        coefficients = [
            {"term": term, **dict(zip(names, map(or_none, row), strict=True))}
            for term, row in zip(self.terms, table, strict=True)
        ]
        overall = "n", "df_model", "df_residual", "sigma", "r_squared", "adjusted_r_squared", "f", "f_p_value"
        return {"coefficients": coefficients, **{name: getattr(self, name) for name in overall}}

    document = written_by("voisin.learners.linear.report:summary_document")


@dataclass(frozen=True, eq=False, repr=False)
class OddsRatios(Displayed):
    """The odds of each of ``classes`` against ``reference``. Arrays are (classes, terms), intercept first."""

    classes: list[Label]
    reference: Label
    equations: list[Equation]
    # NaN for a collinear column.
    estimates: Floats
    # Wald's, as in R's glm. NaN unless there are two classes and no penalty.
    std_errors: Floats
    # (classes, columns): the change in log-odds for one standard deviation of each column.
    effects: Floats
    level: float
    penalised: bool
    notices: list[Notice]

    @property
    def terms(self) -> list[str]:
        return self.equations[0].terms

    @property
    def odds_ratios(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.estimates)

    @property
    def p_values(self) -> Floats:
        return 2 * special.ndtr(-abs(self.estimates) / np.where(self.std_errors > 0, self.std_errors, np.nan))

    @property
    def intervals(self) -> Floats:
        """(classes, terms, 2): of the odds ratios, at ``level``."""
        margins = self.std_errors * special.ndtri((1 + self.level) / 2)
        with np.errstate(over="ignore"):
            return np.exp(np.stack([self.estimates - margins, self.estimates + margins], axis=-1))

    document = written_by("voisin.learners.linear.report:odds_document")
    full_document = written_by("voisin.learners.linear.report:odds_report")


@dataclass(frozen=True, eq=False, repr=False)
class LineComparison(Displayed):
    """An error is the true value less the prediction."""

    X: Floats
    y: Floats
    line: Equation
    best_line: Equation

    @classmethod
    def of(cls, X: Floats, y: Floats, line: Equation, best: Solution) -> LineComparison:
        constant = best.intercept[0] * (abs(best.intercept[0]) > _ROUNDING * abs(y).max())
        return cls(np.array(X, np.float64), y.copy(), line, Equation(line.legend, best.coef[0], constant))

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

    document = written_by("voisin.learners.linear.report:comparison_document")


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
