"""A naive Bayes model's section of a report, and one prediction column by column."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.document.blocks import Document, Formula, Grid, Marked, joined, sentences
from voisin.document.charts import Axis, Bars, Chart, Line, Panels
from voisin.errors import abridge
from voisin.learners.bayes.estimators import NaiveBayes
from voisin.learners.bayes.kernels import Floats, Likelihood
from voisin.learners.decision import decide, threshold_outcome, threshold_rule
from voisin.learners.learner import Case, Evidence
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.outcome import largest
from voisin.recipe.legend import Feature, Legend

# The most that a reader can take in, of the model and of one prediction.
_MOST_CLASSES, _MOST_COLUMNS, _MOST_LEVELS, _MOST_PANELS = 5, 15, 6, 6
_CLASSES_EXPLAINED = 3
# Enough for a smooth bell curve, and odd so that one is at its peak.
_POINTS = 121
# The exponential of anything larger, or its inverse, does not fit in a float.
_LARGEST_LOG = 700.0


def describe(learner: NaiveBayes, evidence: Evidence) -> Document:
    legend = evidence.legend
    laws, priors, names = learner._likelihood, learner.class_prior_, legend.class_names(learner.classes_)
    classes = largest(priors, _MOST_CLASSES)
    labels = [names[label] for label in classes]
    telling = np.array([_separation(laws, column, priors) for column in range(len(legend.features))])
    order = np.argsort(-telling, kind="stable")[:_MOST_COLUMNS].tolist()
    idea = msg(
        "The model treats the columns as independent within each class. That is seldom so, and it makes the "
        "probabilities too sure of themselves, though the likeliest class is often right."
    )
    rows = [[msg("Prior probability"), *_percents(priors[classes])]]
    for column in order:
        rows += _law_rows(learner, legend.features[column], column, classes)
    caption = sentences(
        msg(
            "In each class: a number's mean ± standard deviation, and a level's share, with {alpha} added to "
            "each count. The model adds {smoothing} × a column's variance to its variance in each class.",
            alpha=learner.alpha,
            smoothing=learner.var_smoothing,
        ),
        bool(laws.pairs.any()) and msg("A number that takes only two values counts as a category."),
        len(order) < len(telling)
        and msg(
            "The {shown} most telling of {count} columns are shown.", shown=len(order), count=len(telling)
        ),
        len(classes) < len(names)
        and msg("The {shown} largest of {count} classes are shown.", shown=len(classes), count=len(names)),
    )
    rule = msg("P(class) × P(column 1 | class) × P(column 2 | class) × … / P(row)")
    table = Grid([msg("Column"), *labels], rows, caption)
    bars = Chart(
        msg("The columns that tell the classes apart"),
        Axis(msg("Share of the doubt removed"), percent=True),
        Axis(None, [legend.features[column].name for column in order]),
        [Bars(np.arange(len(order)), telling[order])],
        caption=msg(
            "What each column alone says of the class, under the model's own laws (mutual information)."
        ),
    )
    normal = [column for column in order if laws.sharpness[column].all()][:_MOST_PANELS]
    curves = [_curves(laws, legend, column, classes, labels) for column in normal]
    panels = len(curves) and Panels(curves, title=msg("The normal law of each class"))
    return Document(
        msg("Naive Bayes"),
        [Formula(msg("P(class | row)"), [rule]), idea, threshold_rule(legend), table, bars, panels],
    )


def explain(learner: NaiveBayes, case: Case) -> Document:
    laws, features, names = (
        learner._likelihood,
        case.legend.features,
        case.legend.class_names(learner.classes_),
    )
    joint, proba = (laws.joint(case.x[np.newaxis], as_proba)[0] for as_proba in (False, True))
    # Probabilities that round to 0 are still ranked by their logarithms.
    classes = np.lexsort((-joint, np.arange(len(proba)) != decide(proba, case.legend)))[:_CLASSES_EXPLAINED]
    first, second = classes[0], classes[min(1, len(classes) - 1)]
    terms = np.vstack([laws.terms(case.x[np.newaxis], column) for column in range(len(features))])
    # A density is per unit, so it is given per unit of the user's.
    counted = np.count_nonzero(terms, axis=1) > 0
    per_unit = np.log([feature.unit or 1.0 for feature in features]) * (counted & (laws.levels == 0))
    terms, joint = terms - per_unit[:, np.newaxis], joint - per_unit.sum()
    log_ratios = terms[:, first] - terms[:, second]
    by_size = [column for column in np.argsort(-abs(log_ratios), kind="stable").tolist() if counted[column]]
    shown, rest = by_size[:_MOST_COLUMNS], by_size[_MOST_COLUMNS:]

    def row(name: Text, value: Text, logs: Floats) -> list[Text | Marked]:
        return [name, value, *map(_power, logs[classes]), _power(logs[first] - logs[second])]

    rows = [row(msg("Prior probability"), "", laws.log_priors)]
    rows += [
        row(features[column].name, features[column].show(case.x[column]), terms[column]) for column in shown
    ]
    if rest:
        rows.append(
            row(plural("{n} other column", "{n} other columns", len(rest)), "", terms[rest].sum(axis=0))
        )
    rows.append(row(msg("Product"), "", joint))
    best, *others = _percents(proba[classes])
    rows.append([msg("Probability"), "", Marked(best), *others, ""])
    caption = msg(
        "Under each class stands the share of its rows with this level, or the density of this number. "
        'A ratio above 1 speaks for "{first}" against "{second}". '
        "A probability is the class's product over the sum of the products of all {count} classes.",
        first=names[first],
        second=names[second],
        count=len(names),
    )
    order = msg(
        "The {count} likeliest classes are shown, and the most decisive columns come first.",
        count=len(classes),
    )
    header = [msg("Column"), msg("Value"), *(names[label] for label in classes), msg("Ratio")]
    table = Grid(header, rows, sentences(caption, len(classes) < len(names) and order))
    silent = [features[column].name for column in np.flatnonzero(~counted).tolist()]
    note = len(silent) and msg("Not counted, being missing, new or constant: {names}.", names=abridge(silent))
    chart = len(shown) and Chart(
        msg('What speaks for "{first}" against "{second}"', first=names[first], second=names[second]),
        Axis(msg("Logarithm of the ratio")),
        Axis(None, [features[column].name for column in shown]),
        [Bars(np.arange(len(shown)), log_ratios[shown])],
    )
    outcome = threshold_outcome(proba, case.legend)
    return Document(msg("The product, column by column"), [table, outcome, note, chart])


def _percents(shares: Floats) -> list[Text]:
    return [Number(share, ".1%") for share in shares]


def _level_shares(laws: Likelihood, column: int) -> Floats:
    """(levels, classes). A level never seen has the share 0."""
    logs = laws.log_proba[laws.starts[column] :][: laws.levels[column]]
    return np.exp(logs) * (logs.any(axis=1, keepdims=True) | (len(logs) == 1))


def _separation(laws: Likelihood, column: int, priors: Floats) -> float:
    """The mutual information of the column and the class, as a share of the class's entropy."""
    if laws.levels[column]:
        proba = _level_shares(laws, column)
    elif laws.sharpness[column].all():
        means, sharpness = laws.means[column], laws.sharpness[column]
        # Cut where the classes have their mass, so that a narrow law is resolved as well as a wide one.
        cuts = np.unique(
            means + np.linspace(-4, 4, max(3, 2 * _POINTS // len(means)))[:, np.newaxis] / sharpness
        )
        proba = np.diff(special.ndtr((cuts[:, np.newaxis] - means) * sharpness), axis=0, prepend=0, append=1)
    else:
        return 0.0
    joint, entropy = proba * priors, special.entr(priors).sum()
    information = special.rel_entr(joint, np.maximum(np.outer(joint.sum(axis=1), priors), 1e-300)).sum()
    return max(0.0, float(information / entropy)) if entropy else 0.0


def _law_rows(
    learner: NaiveBayes, feature: Feature, column: int, classes: NDArray[np.intp]
) -> list[list[Text]]:
    laws, priors = learner._likelihood, learner.class_prior_
    if laws.levels[column]:
        proba = _level_shares(laws, column)
        common = largest(proba @ priors, _MOST_LEVELS)
        values = laws.pairs[column] if laws.pairs[column].any() else np.arange(len(proba))
        rows = [
            [joined([feature.name, feature.show(values[level])], " = "), *_percents(proba[level, classes])]
            for level in common
        ]
        if len(common) < len(proba):
            rest = np.delete(proba, common, axis=0).sum(axis=0)[classes]
            rows.append([msg("{column}: other levels", column=feature.name), *_percents(rest)])
        return rows
    if not laws.sharpness[column].all():
        return []
    means, counts = _in_units(laws, feature, column)[0], learner._counts
    deviations = np.where(counts.present[column] > 0, feature.unit * counts.deviations[column], np.nan)
    shown = [
        feature.show(laws.means[column, k])
        if feature.holds_dates and feature.knots is None
        else Number(means[k])
        for k in classes
    ]
    cells = [joined([mean, Number(deviations[k])], " ± ") for mean, k in zip(shown, classes, strict=True)]
    return [[_name(feature), *cells]]


def _in_units(laws: Likelihood, feature: Feature, column: int) -> tuple[Floats, Floats]:
    return feature.offset + feature.unit * laws.means[column], feature.unit / laws.sharpness[column]


def _name(feature: Feature) -> Text:
    return feature.name if feature.knots is None else msg("rank({name})", name=feature.name)


def _curves(
    laws: Likelihood, legend: Legend, column: int, classes: NDArray[np.intp], labels: list[str]
) -> Chart:
    feature = legend.features[column]
    means, deviations = (array[classes] for array in _in_units(laws, feature, column))
    gaps = np.linspace(-3.5, 3.5, _POINTS)
    lines = [
        Line(mean + deviation * gaps, np.exp(-(gaps**2) / 2) / (deviation * np.sqrt(2 * np.pi)), group=group)
        for group, (mean, deviation) in enumerate(zip(means, deviations, strict=True))
    ]
    across = Axis(_name(feature), dates=feature.holds_dates and feature.knots is None)
    return Chart(_name(feature), across, Axis(msg("Density")), lines, labels, legend.target)


def _power(log: float) -> Text:
    if _LARGEST_LOG < abs(log) < np.inf:
        return joined(["exp(", Number(float(log)), ")"])
    return Number(float(np.exp(log)), ".4g")
