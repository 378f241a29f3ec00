"""A fitted line's section of a report, and one prediction term by term."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart, Line, Panels
from voisin.learners.decision import threshold_outcome
from voisin.learners.learner import Case, Evidence
from voisin.learners.linear.equation import (
    INTERCEPT,
    Equation,
    effects_chart,
    reading_notes,
    reference_name,
    strongest,
    sum_of,
    term_name,
)
from voisin.learners.linear.kernels.least_squares import Floats, scores
from voisin.learners.linear.odds_ratios import class_labels, first_class, odds_equation
from voisin.learners.linear.regression import LinearRegression, LinearRegressor
from voisin.learners.linear.summary import MOST_TERMS, partial
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.report import cloud, residual_charts

if TYPE_CHECKING:
    from voisin.learners.linear.logistic import LogisticRegression


_MOST_PANELS = 6

_MOST_COLUMNS = 15
_MOST_CLASSES = 8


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


def explain_line(learner: LinearRegressor, case: Case) -> Document:
    equation = Equation(case.legend, learner.coef_, learner.intercept_)
    total = equation.apply(case.x[np.newaxis])[0]
    return Document(
        msg("The sum, term by term"), _working(equation, case.x, learner._means, total, case.legend.target)
    )


def explain_odds(learner: LogisticRegression, case: Case) -> Document:
    row, labels = case.x[np.newaxis], [str(label) for label in class_labels(learner, case.legend)]
    found = scores(row, learner.coef_, learner.intercept_)[0]
    proba = scores(row, learner.coef_, learner.intercept_, as_proba=True)[0]
    if len(labels) == 2:
        found, second = np.append(0.0, found), first_class(learner, case.legend)
        first = 1 - second
    else:
        first, second = np.argsort(-proba, kind="stable")[:2]
    odds = float(found[first] - found[second])
    name = msg('log-odds of "{first}" against "{second}"', first=labels[first], second=labels[second])
    equation = odds_equation(learner, case.legend, first, second)
    blocks = [Paragraph(msg("The terms add up to z, the {name}.", name=name))]
    working = _working(equation, case.x, learner._means, odds, "z")
    if len(labels) == 2:
        steps: list[Text] = [
            "1 / (1 + exp(−z))",
            joined(["1 / (1 + exp(", sum_of(-odds, []), "))"]),
            Number(proba[first], ".1%"),
        ]
        closing: Block = Formula(f"P({labels[first]})", steps)
    else:
        closing = _classes(labels, found - found[first], proba)
    outcome = threshold_outcome(proba, case.legend)
    return Document(msg("The sum, term by term"), [*blocks, *working[:-1], closing, *outcome, working[-1]])


def _classes(labels: list[str], odds: Floats, proba: Floats) -> Grid:
    order = np.argsort(-proba, kind="stable")[:_MOST_CLASSES]
    rows: list[list[Text]] = [
        [labels[i], Number(odds[i]), Number(np.exp(odds[i]), ".4f"), Number(proba[i], ".1%")] for i in order
    ]
    caption = msg(
        "Odds are against the likeliest class. A probability is the odds over their sum for all {count} "
        "classes, {total:.4f}.",
        count=len(labels),
        total=float(np.exp(odds).sum()),
    )
    return Grid(
        [msg("Class"), msg("Log-odds"), msg("Odds"), msg("Probability")], rows, caption, frozenset({(0, 3)})
    )


def _working(equation: Equation, x: Floats, means: Floats, total: float, result: Text) -> list[Block]:
    """The table, its sum, and last a chart."""
    sources = equation.legend.sources()
    names, members = list(sources), list(sources.values())
    values = equation.values(x)
    products = np.array([(equation.slopes[own] * values[own]).sum() for own in members])
    pushes = np.array([(equation.coef[own] * (x[own] - means[own])).sum() for own in members])
    shown = strongest(abs(pushes), _MOST_COLUMNS)
    rest = np.delete(np.arange(len(names)), shown)

    rows: list[list[Text]] = [[INTERCEPT, "", "", Number(equation.intercept), ""]]
    rows += [
        [*_term(equation, values, members[i]), Number(products[i] + 0.0), Number(pushes[i] + 0.0)]
        for i in shown
    ]
    addends = [*products[shown]]
    if len(rest):
        others = plural("{n} other column", "{n} other columns", len(rest))
        addends.append(products[rest].sum())
        rows.append([others, "", "", Number(addends[-1]), Number(pushes[rest].sum())])
    rows.append([msg("Total"), "", "", Number(total), Number(pushes.sum())])
    header = [msg("Term"), msg("Value"), msg("Coefficient"), msg("Product"), msg("Against the average")]
    caption = msg(
        "The last column is what each term adds for this row, less what it adds for the average training "
        "row, whose total is {average}.",
        average=float(total - pushes.sum()),
    )
    by_size = shown[np.argsort(-abs(pushes[shown]), kind="stable")]
    chart = Chart(
        msg("What sets this row apart from the average"),
        Axis(msg("Change in {target}", target=result)),
        Axis(None, [names[i] for i in by_size]),
        [Bars(np.arange(len(by_size)), pushes[by_size])],
    )
    return [
        Grid(header, rows, caption, frozenset({(len(rows) - 1, 3)})),
        *reading_notes(equation.legend),
        Formula(result, [sum_of(equation.intercept, [(addend, None) for addend in addends]), Number(total)]),
        chart,
    ]


def _term(equation: Equation, values: Floats, columns: list[int]) -> list[Text]:
    """The name, value and coefficient that stand for one column of the table."""
    features = equation.legend.features
    active = [column for column in columns if values[column] or not features[column].reference]
    if len(active) == 1:
        return [term_name(features[active[0]]), Number(values[active[0]]), Number(equation.slopes[active[0]])]
    first = features[columns[0]]
    if active:
        return [msg("{column}: new level, mean of the others", column=first.source), "", ""]
    return [msg("{level} (reference)", level=reference_name(first)), "", ""]
