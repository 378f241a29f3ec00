"""The statistics of a least-squares fit, as R's ``summary(lm(...))`` defines them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from voisin.document.blocks import Block, Document, Facts, Grid, Paragraph, joined
from voisin.document.display import Displayed
from voisin.errors import abridge
from voisin.legend import Legend
from voisin.linear.equation import INTERCEPT, Equation, reading_notes, strongest, term_name
from voisin.linear.reduction import Floats, Reduction, lengths
from voisin.linear.solution import Solution
from voisin.locale import Number, Text, msg
from voisin.metrics.rates import or_none
from voisin.parallel import serial_blas

MOST_TERMS = 60
# Residuals this small beside the target's deviation are rounding errors.
_EXACT = 1e-14
_SIGNIFICANT = 0.05
_LEAST_P = 2e-16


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
