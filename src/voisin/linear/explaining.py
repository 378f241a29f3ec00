"""One prediction, term by term."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voisin.decision import threshold_outcome
from voisin.document.blocks import Block, Document, Formula, Grid, Paragraph, joined
from voisin.document.charts import Axis, Bars, Chart
from voisin.learner import Case
from voisin.linear.equation import (
    INTERCEPT,
    Equation,
    reading_notes,
    reference_name,
    strongest,
    sum_of,
    term_name,
)
from voisin.linear.odds import class_labels, first_class, odds_equation
from voisin.linear.reduction import Floats
from voisin.linear.scoring import scores
from voisin.locale import Number, Text, msg, plural

if TYPE_CHECKING:
    from voisin.linear.logistic import LogisticRegression
    from voisin.linear.regressor import LinearRegressor

_MOST_COLUMNS = 15
_MOST_CLASSES = 8


def explain_line(learner: LinearRegressor, case: Case) -> Document:
    equation = Equation(case.legend, learner.coef_, learner.intercept_)
    total = equation.apply(case.x[np.newaxis])[0]
    return Document(
        msg("The sum, term by term"), _working(equation, case.x, learner._means, total, case.legend.target)
    )


def explain_odds(learner: LogisticRegression, case: Case) -> Document:
    row, labels = case.x[np.newaxis], [str(label) for label in class_labels(learner, case.legend)]
    found = scores(row, learner.coef_, learner.intercept_)[0]
    shares = scores(row, learner.coef_, learner.intercept_, as_shares=True)[0]
    if len(labels) == 2:
        found, second = np.append(0.0, found), first_class(learner, case.legend)
        first = 1 - second
    else:
        first, second = np.argsort(-shares, kind="stable")[:2]
    odds = float(found[first] - found[second])
    name = msg('log-odds of "{first}" against "{second}"', first=labels[first], second=labels[second])
    equation = odds_equation(learner, case.legend, first, second)
    blocks = [Paragraph(msg("The terms add up to z, the {name}.", name=name))]
    working = _working(equation, case.x, learner._means, odds, "z")
    if len(labels) == 2:
        steps: list[Text] = [
            "1 / (1 + exp(−z))",
            joined(["1 / (1 + exp(", sum_of(-odds, []), "))"]),
            Number(shares[first], ".1%"),
        ]
        closing: Block = Formula(f"P({labels[first]})", steps)
    else:
        closing = _classes(labels, found - found[first], shares)
    outcome = threshold_outcome(shares, case.legend)
    return Document(msg("The sum, term by term"), [*blocks, *working[:-1], closing, *outcome, working[-1]])


def _classes(labels: list[str], odds: Floats, shares: Floats) -> Grid:
    order = np.argsort(-shares, kind="stable")[:_MOST_CLASSES]
    rows: list[list[Text]] = [
        [labels[i], Number(odds[i]), Number(np.exp(odds[i]), ".4f"), Number(shares[i], ".1%")] for i in order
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
