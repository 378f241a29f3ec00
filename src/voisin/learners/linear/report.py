"""A linear or logistic model in words, tables and charts: its summary, its section of a report, and one
prediction term by term. The steps of a descent are in descent_report.py.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from voisin.document.blocks import (
    Blocks,
    Document,
    Facts,
    Formula,
    Grid,
    Marked,
    Paragraph,
    Section,
    joined,
    sentences,
)
from voisin.document.charts import Axis, Bars, Chart, Line, Panels, Points, Segments, spread
from voisin.errors import abridge
from voisin.learners.contributions import for_each_class
from voisin.learners.decision import threshold_outcome, threshold_rule
from voisin.learners.learner import Case, Evidence
from voisin.learners.linear.kernels import scores
from voisin.learners.linear.logistic import LogisticRegression
from voisin.learners.linear.regression import LinearRegression, LinearRegressor
from voisin.learners.linear.summary import INTERCEPT, Equation, LinearSummary, LineComparison, OddsRatios
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.outcome import largest
from voisin.metrics.report import cloud, residual_charts
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import Feature, Legend, level_text

# The most that a reader can take in: in a table of coefficients, a formula and a chart.
_MOST_TERMS, _LEAST_TERMS_BY_CLASS = 60, 3
_TERMS_WRITTEN, _SQUARES_WRITTEN = 10, 8
_MOST_BARS, _MOST_PANELS, _POINTS_DRAWN = 15, 6, 200
# And in the tables of one prediction, and of a user's own line.
_MOST_COLUMNS, _MOST_CLASSES, _ROWS_LISTED = 15, 8, 20
# Below these, a p value is marked, takes an exponent, and is given only as a bound, as in R.
_SIGNIFICANT, _SMALL_P, _LEAST_P = 0.05, 1e-4, 2e-16


def describe_line(learner: LinearRegressor, evidence: Evidence) -> Document:
    legend, effects = evidence.legend, learner.coef_ * learner._deviations
    equation = Equation(legend, learner.coef_, learner.intercept_)
    blocks: list[Blocks]
    if isinstance(learner, LinearRegression) and learner.has_summary():
        blocks = [summary_document(learner.summary(legend)).blocks]
    else:
        blocks = [formula(equation, legend.target, effects), _reading_notes(legend)]
        blocks += [_coefficients(equation, effects), [notice.message for notice in learner.notices(legend)]]
    if np.count_nonzero(effects) > 1:
        blocks.append(_effects_chart(legend, effects, msg("Change in {target}", target=legend.target)))
    if evidence.train is not None:
        X, y = evidence.train.X, evidence.train.y
        predicted = equation.apply(X)
        blocks.append(_fitted_lines(equation, effects, X, y - predicted, evidence.show_rows))
        residuals = [_quartiles(y - predicted), *residual_charts(y, predicted, evidence.show_rows)[1:]]
        blocks.append(Section(msg("Residuals of the training rows"), residuals))
    if learner._trace is not None:
        descent = learner._trace.named(legend).full_document(show_rows=evidence.show_rows)
        blocks.append(Section(descent.title, [b for b in descent.blocks if not isinstance(b, Formula)]))
    return Document(msg("Linear regression"), blocks)


def describe_odds(learner: LogisticRegression, evidence: Evidence) -> Document:
    return odds_report(learner.summary(evidence.legend))


def explain_line(learner: LinearRegressor, case: Case) -> Document:
    equation = Equation(case.legend, learner.coef_, learner.intercept_)
    working = _working(
        equation, case.x, learner._means, equation.apply(case.x[np.newaxis])[0], case.legend.target
    )
    return Document(msg("The sum, term by term"), working)


def explain_odds(learner: LogisticRegression, case: Case) -> Document:
    row, labels = case.x[np.newaxis], [str(label) for label in learner._class_labels(case.legend)]
    found = for_each_class(scores(row, learner.coef_, learner.intercept_)[0])
    proba = scores(row, learner.coef_, learner.intercept_, as_proba=True)[0]
    reference = learner._reference(case.legend)
    first, second = (1 - reference, reference) if len(labels) == 2 else np.argsort(-proba, kind="stable")[:2]
    odds = float(found[first] - found[second])
    name = msg('log-odds of "{first}" against "{second}"', first=labels[first], second=labels[second])
    filled_in = joined(["1 / (1 + exp(", _sum_of(-odds, []), "))"])
    sigmoid = Formula(f"P({labels[first]})", ["1 / (1 + exp(−z))", filled_in, Number(proba[first], ".1%")])
    blocks: list[Blocks] = [
        msg("The terms add up to z, the {name}.", name=name),
        _working(learner._odds_equation(case.legend, first, second), case.x, learner._means, odds, "z"),
        sigmoid if len(labels) == 2 else _classes(labels, found - found[first], proba),
        threshold_outcome(proba, case.legend),
    ]
    return Document(msg("The sum, term by term"), blocks)


def summary_document(summary: LinearSummary) -> Document:
    equation, legend, collinear = summary.equation, summary.equation.legend, summary.collinear
    left_out = msg(
        "Left out of the table, as constant or a combination of earlier columns: {names}.",
        names=abridge(collinear),
    )
    sharing = msg(
        "The equation above shares the effect among such columns, so that their order changes no "
        "prediction. It fits the training rows just as the table's does."
    )
    shared = bool(equation.coef[np.isnan(summary.estimates[summary.has_intercept :])].any())
    blocks: list[Blocks] = [
        formula(equation, legend.target, summary.effects),
        sentences(bool(collinear) and left_out, shared and sharing),
        _reading_notes(legend),
        _summary_table(summary),
        _summary_facts(summary),
    ]
    return Document(msg("Linear regression"), blocks)


def odds_document(odds: OddsRatios) -> Document:
    legend, single = odds.equations[0].legend, len(odds.classes) == 1
    one = msg('p is the probability of "{label}", and p / (1 − p) its odds.', label=str(odds.classes[0]))
    several = msg(
        'Each class has an equation for the logarithm of its odds against "{label}".',
        label=str(odds.reference),
    )
    shrunk = msg(
        "The penalty draws odds ratios towards 1, so they have no confidence intervals. C=inf removes it."
    )
    blocks: list[Blocks] = [
        [one, formula(odds.equations[0], "ln(p / (1 − p))", odds.effects[0])] if single else several,
        threshold_rule(legend),
        _reading_notes(legend),
        _odds_table(odds),
        odds.penalised and shrunk,
        [notice.message for notice in odds.notices],
    ]
    return Document(msg("Logistic regression"), blocks)


def odds_report(odds: OddsRatios, **options: Any) -> Document:
    sizes, axis = odds.effects[0], msg('Change in the log-odds of "{label}"', label=str(odds.classes[0]))
    if len(odds.classes) > 1:
        sizes = np.vstack([odds.effects, 0 * sizes]).std(axis=0)
        axis = msg("Spread between classes of the change in log-odds")
    short = odds_document(odds)
    return Document(short.title, [short.blocks, _effects_chart(odds.equations[0].legend, sizes, axis)])


def comparison_document(comparison: LineComparison) -> Document:
    target, errors = comparison.line.legend.target, comparison.errors
    steps: list[Text] = [joined([Number(float((errors**2).sum())), Number(len(errors))], " / ")]
    if len(errors) <= _SQUARES_WRITTEN:
        squares = [joined([Number(abs(error)), "²"]) for error in errors.tolist()]
        steps.insert(0, joined(["(", joined(squares, " + "), ") / ", Number(len(errors))]))
    verdict = msg(
        "Your line has a mean squared error of {own}. The least possible is {best}.",
        own=comparison.mse,
        best=comparison.best_mse,
    )
    blocks: list[Blocks] = [
        Paragraph(verdict, lead=True),
        formula(comparison.line, msg("your {target}", target=target)),
        formula(comparison.best_line, msg("best {target}", target=target)),
        _comparison_table(comparison),
        Formula(msg("MSE"), [*steps, Number(comparison.mse)]),
        # The points are the subject, so they are always shown.
        _comparison_chart(comparison),
    ]
    return Document(msg("Your line and the best line"), blocks)


def formula(equation: Equation, left: Text, strength: Floats | None = None) -> Formula:
    """Written out, or at least its terms of greatest ``strength``."""
    used = np.flatnonzero(equation.coef)
    shown = used[largest(abs(equation.coef if strength is None else strength)[used], _TERMS_WRITTEN)]
    terms = [(equation.slopes[column], term_name(equation.legend.features[column])) for column in shown]
    return Formula(left, [_sum_of(equation.intercept, terms, more=len(shown) < len(used))])


def term_name(feature: Feature) -> Text:
    if feature.knots is not None:
        return msg("rank({name})", name=feature.name)
    if feature.is_indicator and feature.levels:
        return joined(["[", feature.source, "=", level_text(feature.levels[-1]), "]"])
    return feature.name


def _reference_name(feature: Feature) -> Text:
    return joined([feature.source, *map(level_text, feature.reference)], "=")


def _sum_of(first: float, terms: Sequence[tuple[float, Text | None]], more: bool = False) -> Text:
    """As in 3 + 2 × x − 5 × z. A first number of 0 is left out."""
    parts: list[Text] = []
    for factor, name in terms if terms and not first else [(first, None), *terms]:
        sign = (" − " if factor < 0 else " + ") if parts else ("−" if factor < 0 else "")
        parts += [sign, Number(abs(float(factor))), *([] if name is None else ["\u00a0×\u00a0", name])]
    return joined([*parts, " + …"] if more else parts)


def _reading_notes(legend: Legend) -> Text:
    """What a term's number counts, where its name does not say."""
    features = [feature for feature in legend.features if feature.unit]
    references = {f.source: _reference_name(f) for f in features if f.reference}
    unranked = [feature for feature in features if feature.knots is None]
    dates = [feature.name for feature in unranked if feature.holds_dates]
    ordinals = [feature.name for feature in unranked if feature.counts_levels]
    brackets = plural(
        "A term in brackets is 1 for rows of that level, and otherwise 0. The reference level has no term: "
        "{levels}.",
        "A term in brackets is 1 for rows of that level, and otherwise 0. The reference levels have no term: "
        "{levels}.",
        len(references),
        levels=abridge(references.values()),
    )
    ranks = msg("A rank goes from 0 for the least training value to 1 for the greatest.")
    return sentences(
        bool(references) and brackets,
        len(unranked) < len(features) and ranks,
        bool(dates) and msg("Counted in days since 1970: {names}.", names=abridge(dates)),
        bool(ordinals) and msg("Counted in levels above the lowest: {names}.", names=abridge(ordinals)),
    )


def _effects_chart(legend: Legend, sizes: Floats, axis: Text) -> Chart:
    shown = np.argsort(-abs(sizes), kind="stable")[:_MOST_BARS]
    return Chart(
        msg("The terms that weigh most"),
        Axis(axis),
        Axis(None, [term_name(legend.features[column]) for column in shown]),
        [Bars(np.arange(len(shown)), sizes[shown])],
        caption=msg("For one standard deviation more of each term, so that unlike units can be compared."),
    )


def _coefficients(equation: Equation, effects: Floats) -> Grid:
    features = equation.legend.features
    rows = [[term_name(features[i]), equation.slopes[i]] for i in largest(abs(effects), _MOST_TERMS)]
    caption = _terms_cut(len(rows), len(features))
    return Grid([msg("Term"), msg("Coefficient")], [[INTERCEPT, equation.intercept], *rows], caption)


def _fitted_lines(
    equation: Equation, effects: Floats, X: Floats, residuals: Floats, show_rows: bool
) -> Blocks:
    """Partial residuals: the target against one column, with the others moved to their means."""
    features, means, several = equation.legend.features, X.mean(axis=0), np.count_nonzero(effects) > 1
    middle, target = equation.constant + (equation.coef * means).sum(), equation.legend.target
    up = Axis(msg("{target}, adjusted", target=target) if several else target)
    drawn = np.flatnonzero((effects != 0) & [not (several and feature.is_indicator) for feature in features])
    charts = []
    for column in drawn[largest(abs(effects[drawn]), _MOST_PANELS)]:
        feature, x = features[column], equation.offsets[column] + equation.units[column] * X[:, column]
        on_line = middle + equation.coef[column] * (X[:, column] - means[column])
        points, marks = cloud(x, on_line + residuals, show_rows)
        ends, name = [x.argmin(), x.argmax()], term_name(feature)
        layers = [points, Line(x[ends], on_line[ends], group=0)]
        title, caption = (name, None) if several else (msg("The fitted line"), marks)
        across = Axis(name, dates=feature.holds_dates and feature.knots is None)
        charts.append(Chart(title, across, up, layers, [msg("fitted line")], caption=caption))
    if not (several and charts):
        return charts
    reading = msg(
        "Each row is moved to where it would be if its other columns were at their means. "
        "Rows that curve about the line show an effect that is not linear."
    )
    return Panels(charts, sentences(reading, marks), msg("The fitted line, column by column"))


def _quartiles(residuals: Floats) -> Facts:
    names = (msg("Least"), msg("First quartile"), msg("Median"), msg("Third quartile"), msg("Greatest"))
    return Facts(zip(names, np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1]), strict=True))


def _working(equation: Equation, x: Floats, means: Floats, total: float, result: Text) -> Blocks:
    """The table, and its sum."""
    members, values = list(equation.legend.sources().values()), equation.values(x)
    by_term = np.column_stack([equation.slopes * values, equation.coef * (x - means)])
    # For each column of the table: its product, and that less the average row's.
    figures = np.array([by_term[own].sum(axis=0) for own in members]) + 0.0
    shown, push = largest(abs(figures[:, 1]), _MOST_COLUMNS), figures[:, 1].sum()
    rows: list[list[Any]] = [[*_term(equation, values, members[i]), *figures[i]] for i in shown]
    if len(rest := np.delete(figures, shown, axis=0)):
        rows.append([plural("{n} other column", "{n} other columns", len(rest)), "", "", *rest.sum(axis=0)])
    added = _sum_of(equation.intercept, [(row[3], None) for row in rows])
    rows = [[INTERCEPT, "", "", equation.intercept, ""], *rows, [msg("Total"), "", "", Marked(total), push]]
    header = [msg("Term"), msg("Value"), msg("Coefficient"), msg("Product"), msg("Against the average")]
    caption = msg(
        "The last column is what each term adds for this row, less what it adds for the average training "
        "row, whose total is {average}.",
        average=float(total - push),
    )
    return [
        Grid(header, rows, caption),
        _reading_notes(equation.legend),
        Formula(result, [added, Number(total)]),
    ]


def _term(equation: Equation, values: Floats, columns: list[int]) -> list[Text]:
    """The name, value and coefficient that stand for one column of the table."""
    features = equation.legend.features
    active = [column for column in columns if values[column] or not features[column].reference]
    if len(active) == 1:
        return [term_name(features[active[0]]), Number(values[active[0]]), Number(equation.slopes[active[0]])]
    first = features[columns[0]]
    if not first.reference:
        return [msg("{column}: its {count} terms together", column=first.source, count=len(columns)), "", ""]
    if active:
        return [msg("{column}: new level, mean of the others", column=first.source), "", ""]
    return [msg("{level} (reference)", level=_reference_name(first)), "", ""]


def _classes(labels: list[str], odds: Floats, proba: Floats) -> Grid:
    order = np.argsort(-proba, kind="stable")[:_MOST_CLASSES]
    rows = [
        [labels[i], odds[i], Number(np.exp(odds[i]), ".4f"), Marked(Number(proba[i], ".1%"), i == order[0])]
        for i in order
    ]
    caption = msg(
        "Odds are against the likeliest class. A probability is the odds over their sum for all {count} "
        "classes, {total:.4f}.",
        count=len(labels),
        total=float(np.exp(odds).sum()),
    )
    return Grid([msg("Class"), msg("Log-odds"), msg("Odds"), msg("Probability")], rows, caption)


def _summary_table(summary: LinearSummary) -> Grid:
    names = [INTERCEPT] * summary.has_intercept + [*map(term_name, summary.equation.legend.features)]
    t, defined = summary.t_values, np.flatnonzero(~np.isnan(summary.estimates))
    shown = defined[largest(np.nan_to_num(abs(t[defined])), _MOST_TERMS)]
    reading = msg(
        "A coefficient is the change in the prediction for one more unit of its term, the others being "
        "equal. A p value below 0.05 is marked."
    )
    columns: list[Any] = [
        (msg("Term"), [names[i] for i in shown]),
        (msg("Coefficient"), summary.estimates[shown]),
        (msg("Std. error"), summary.std_errors[shown]),
        ("t", t[shown], ",.2f"),
        ("p", [Marked(_p_value(p), p < _SIGNIFICANT) for p in summary.p_values[shown]]),
        *zip(_bounds(summary.level), summary.intervals[shown].T, strict=True),
    ]
    return Grid.of_columns(columns, sentences(reading, _terms_cut(len(shown), len(defined))))


def _summary_facts(summary: LinearSummary) -> Facts:
    freedom = msg("{first} and {second}", first=summary.df_model, second=summary.df_residual)
    return Facts(
        [
            (msg("Rows"), summary.n),
            (msg("Residual standard error"), summary.sigma),
            ("R²", Number(summary.r_squared, ".4f")),
            (msg("Adjusted R²"), Number(summary.adjusted_r_squared, ".4f")),
            ("F", summary.f),
            (msg("Degrees of freedom"), freedom),
            (msg("p value of F"), _p_value(summary.f_p_value)),
        ]
    )


def _comparison_table(comparison: LineComparison) -> Grid:
    legend, errors, count = comparison.line.legend, comparison.errors, len(comparison.y)
    single = comparison.X.shape[1] == 1
    columns = [
        (term_name(legend.features[0]), comparison.X[:, 0]) if single else (msg("Row"), 1 + np.arange(count)),
        (legend.target, comparison.y),
        (msg("Your prediction"), comparison.predictions),
        (msg("Error"), errors),
        (msg("Squared error"), errors**2),
        (msg("Error of the best line"), comparison.best_errors),
    ]
    caption = count > _ROWS_LISTED and msg(
        "The first {shown} of {count} rows.", shown=_ROWS_LISTED, count=count
    )
    return Grid.of_columns([(name, cells[:_ROWS_LISTED]) for name, cells in columns], caption)


def _comparison_chart(comparison: LineComparison) -> Chart:
    rows, legend = spread(len(comparison.y), _POINTS_DRAWN), comparison.line.legend
    own, best = (line.apply(comparison.X[rows]) for line in (comparison.line, comparison.best_line))
    y = comparison.y[rows]
    single = comparison.X.shape[1] == 1
    # With several columns a line is straight only against its own predictions.
    x = comparison.X[rows, 0] if single else own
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


def _odds_table(odds: OddsRatios) -> Grid:
    features = odds.equations[0].legend.features
    names, several = [INTERCEPT, *map(term_name, features)], len(odds.classes) > 1
    tested = not np.isnan(odds.std_errors).all()
    used = np.flatnonzero(odds.effects.any(axis=0))
    most = max(_LEAST_TERMS_BY_CLASS, _MOST_TERMS // len(odds.classes))
    ratios, intervals, p = odds.odds_ratios, odds.intervals, odds.p_values
    rows: list[list[Text]] = []
    for k, label in enumerate(odds.classes[:_MOST_TERMS]):
        terms = 1 + used[largest(abs(odds.effects[k, used]), most)]
        # A table cut short for several classes has no room for their intercepts.
        has_intercept = odds.estimates[k, 0] != 0 or odds.std_errors[k, 0] > 0
        for i in (0, *terms) if has_intercept and not (several and most < len(used)) else terms:
            row: list[Text] = [names[i], Number(odds.estimates[k, i]), Number(ratios[k, i], ",.6g")]
            test = [*(Number(end, ",.6g") for end in intervals[k, i]), _p_value(p[k, i])] if tested else []
            rows.append([str(label), *row] if several else row + test)
    header: list[Text] = [msg("Term"), msg("Coefficient"), msg("Odds ratio")]
    header = [msg("Class"), *header] if several else header + [*_bounds(odds.level), "p"] * tested
    caption = sentences(
        msg("One more unit of a term multiplies the odds by its odds ratio, the others being equal."),
        _terms_cut(most, len(used)),
        len(odds.classes) > _MOST_TERMS
        and msg("Only the first {count} classes are shown.", count=_MOST_TERMS),
    )
    return Grid(header, rows, caption)


def _p_value(value: float | None) -> Text:
    if value is not None and value < _LEAST_P:
        return joined(["<\u00a0", Number(_LEAST_P, ".0e")])
    return Number(value, ".1e" if value is not None and value < _SMALL_P else ".4f")


def _bounds(level: float) -> list[Text]:
    return [Number(share, ".1%") for share in ((1 - level) / 2, (1 + level) / 2)]


def _terms_cut(shown: int, count: int) -> Text:
    return sentences(
        shown < count and msg("The {shown} strongest of {count} terms are shown.", shown=shown, count=count)
    )
