"""A fitted line's section of a report."""

from __future__ import annotations

import numpy as np

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Chart, Line, Panels
from voisin.learner import Evidence
from voisin.linear.equation import INTERCEPT, Equation, effects_chart, reading_notes, strongest, term_name
from voisin.linear.least_squares import LinearRegression
from voisin.linear.reduction import Floats
from voisin.linear.regressor import LinearRegressor
from voisin.linear.summary import MOST_TERMS, partial
from voisin.locale import Number, Text, msg
from voisin.metrics.residuals import cloud, residual_charts

_MOST_PANELS = 6


def describe_line(learner: LinearRegressor, evidence: Evidence) -> Document:
    legend = evidence.legend
    equation = Equation(legend, learner.coef_, learner.intercept_)
    effects = learner.coef_ * learner._deviations
    if isinstance(learner, LinearRegression) and learner.has_summary():
        blocks = list(learner.summary(legend).document().blocks)
    else:
        blocks = [
            equation.formula(legend.target, effects),
            *reading_notes(legend),
            _coefficients(equation, effects),
        ]
        blocks += [Paragraph(notice.message) for notice in learner.notices(legend)]
    if np.count_nonzero(effects) > 1:
        blocks.append(effects_chart(legend, effects, msg("Change in {target}", target=legend.target)))
    if evidence.train is not None:
        X, y = evidence.train.X, evidence.train.y
        predicted = equation.apply(X)
        blocks += _fitted_lines(equation, effects, X, y - predicted, evidence.show_rows)
        residuals = [_quartiles(y - predicted), *residual_charts(y, predicted, evidence.show_rows)[1:]]
        blocks.append(Section(msg("Residuals of the training rows"), residuals))
    if learner._trace is not None:
        descent = learner._trace.named(legend).full_document(show_rows=evidence.show_rows)
        blocks.append(Section(descent.title, [b for b in descent.blocks if not isinstance(b, Formula)]))
    return Document(msg("Linear regression"), blocks)


def _coefficients(equation: Equation, effects: Floats) -> Grid:
    features = equation.legend.features
    rows: list[list[Text]] = [[INTERCEPT, Number(equation.intercept)]]
    rows += [
        [term_name(features[i]), Number(equation.slopes[i])] for i in strongest(abs(effects), MOST_TERMS)
    ]
    caption = partial(MOST_TERMS, len(features)) if len(features) > MOST_TERMS else None
    return Grid([msg("Term"), msg("Coefficient")], rows, caption)


def _fitted_lines(
    equation: Equation, effects: Floats, X: Floats, residuals: Floats, show_rows: bool
) -> list[Block]:
    """Partial residuals: the target against one column, with the others moved to their means."""
    features, means = equation.legend.features, X.mean(axis=0)
    middle = equation.constant + (equation.coef * means).sum()
    several = np.count_nonzero(effects) > 1
    drawn = np.flatnonzero(
        [size and not (several and f.kind == "indicator") for f, size in zip(features, effects, strict=True)]
    )
    charts = []
    for column in drawn[strongest(abs(effects[drawn]), _MOST_PANELS)]:
        x = equation.offsets[column] + equation.units[column] * X[:, column]
        on_line = middle + equation.coef[column] * (X[:, column] - means[column])
        points, marks = cloud(x, on_line + residuals, show_rows)
        ends, name = [x.argmin(), x.argmax()], term_name(features[column])
        layers = [points, Line(x[ends], on_line[ends], group=0)]
        title, caption = (name, None) if several else (msg("The fitted line"), marks)
        charts.append(
            Chart(
                title, Axis(name), Axis(equation.legend.target), layers, [msg("fitted line")], caption=caption
            )
        )
    if not (several and charts):
        return [*charts]
    reading = msg(
        "Each row is moved to where it would be if its other columns were at their means. "
        "Rows that curve about the line show an effect that is not linear."
    )
    return [Panels(charts, joined([reading, marks], " "), msg("The fitted line, column by column"))]


def _quartiles(residuals: Floats) -> Facts:
    names = (msg("Least"), msg("First quartile"), msg("Median"), msg("Third quartile"), msg("Greatest"))
    return Facts(list(zip(names, map(Number, np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1])), strict=True)))
