"""A naive Bayes model's section of a report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.bayes.counting import Floats
from voisin.bayes.likelihood import Likelihood
from voisin.decision import threshold_rule
from voisin.document.blocks import Block, Document, Formula, Grid, Paragraph, joined
from voisin.document.charts import Axis, Bars, Chart, Line, Panels
from voisin.legend import Feature, Legend
from voisin.locale import Number, Text, msg

if TYPE_CHECKING:
    from voisin.bayes.naive import NaiveBayes

_MOST_CLASSES = 5
_MOST_COLUMNS = 15
_MOST_LEVELS = 6
_MOST_PANELS = 6
_POINTS = 121


def class_names(learner: NaiveBayes, legend: Legend) -> list[str]:
    return [str(legend.classes[number]) for number in learner.classes_]


def describe(learner: NaiveBayes, legend: Legend) -> Document:
    laws, priors, names = learner._likelihood, learner.class_prior_, class_names(learner, legend)
    classes = np.sort(np.argsort(-priors, kind="stable")[:_MOST_CLASSES])
    labels = [names[label] for label in classes]
    telling = np.array([_separation(laws, column, priors) for column in range(len(legend.features))])
    order = np.argsort(-telling, kind="stable")[:_MOST_COLUMNS]
    idea = msg(
        "The model treats the columns as independent within each class. That is seldom so, and it makes the "
        "probabilities too sure of themselves, though the likeliest class is often right."
    )
    rows: list[list[Text]] = [
        [msg("Prior probability"), *(Number(priors[label], ".1%") for label in classes)]
    ]
    for column in order:
        rows += _law_rows(learner, legend.features[column], column, classes)
    caption = [
        msg(
            "In each class: a number's mean ± standard deviation, and a level's share, with {alpha} added to "
            "each count. The model adds {smoothing} × a column's variance to its variance in each class.",
            alpha=learner.alpha,
            smoothing=learner.var_smoothing,
        )
    ]
    if len(order) < len(telling):
        caption.append(
            msg(
                "The {shown} most telling of {count} columns are shown.", shown=len(order), count=len(telling)
            )
        )
    if len(classes) < len(names):
        caption.append(
            msg("The {shown} largest of {count} classes are shown.", shown=len(classes), count=len(names))
        )
    blocks: list[Block] = [
        Formula(
            msg("P(class | row)"), [msg("P(class) × P(column 1 | class) × P(column 2 | class) × … / P(row)")]
        ),
        Paragraph(idea),
        *threshold_rule(legend),
        Grid([msg("Column"), *labels], rows, joined(caption, " ")),
        Chart(
            msg("The columns that tell the classes apart"),
            Axis(msg("Share of the doubt removed"), percent=True),
            Axis(None, [legend.features[column].name for column in order]),
            [Bars(np.arange(len(order)), telling[order])],
            caption=msg(
                "What each column alone says of the class, under the model's own laws (mutual information)."
            ),
        ),
    ]
    curves = [column for column in order if laws.sharpness[column].all()][:_MOST_PANELS]
    if curves:
        charts = [_curves(laws, legend.features[column], column, classes, labels) for column in curves]
        blocks.append(Panels(charts, title=msg("The normal law of each class")))
    return Document(msg("Naive Bayes"), blocks)


def _level_shares(laws: Likelihood, column: int) -> Floats:
    """(levels, classes). A level never seen has the share 0."""
    logs = laws.log_shares[laws.starts[column] :][: laws.levels[column]]
    return np.exp(logs) * (logs.any(axis=1, keepdims=True) | (len(logs) == 1))


def _separation(laws: Likelihood, column: int, priors: Floats) -> float:
    """The mutual information of the column and the class, as a share of the class's entropy."""
    if laws.levels[column]:
        shares = _level_shares(laws, column)
    elif laws.sharpness[column].all():
        means, sharpness = laws.means[column], laws.sharpness[column]
        # Cut where the classes have their mass, so that a narrow law is resolved as well as a wide one.
        cuts = np.unique(
            means + np.linspace(-4, 4, max(3, 2 * _POINTS // len(means)))[:, np.newaxis] / sharpness
        )
        shares = np.diff(special.ndtr((cuts[:, np.newaxis] - means) * sharpness), axis=0, prepend=0, append=1)
    else:
        return 0.0
    joint, doubt = shares * priors, special.entr(priors).sum()
    information = special.rel_entr(joint, np.maximum(np.outer(joint.sum(axis=1), priors), 1e-300)).sum()
    return max(0.0, float(information / doubt)) if doubt else 0.0


def _law_rows(
    learner: NaiveBayes, feature: Feature, column: int, classes: NDArray[np.intp]
) -> list[list[Text]]:
    laws, priors = learner._likelihood, learner.class_prior_
    if laws.levels[column]:
        shares = _level_shares(laws, column)
        common = np.sort(np.argsort(-(shares @ priors), kind="stable")[:_MOST_LEVELS])
        rows: list[list[Text]] = [
            [
                joined([feature.name, feature.show(level)], " = "),
                *(Number(s, ".1%") for s in shares[level, classes]),
            ]
            for level in common
        ]
        if len(common) < len(shares):
            rest = np.delete(shares, common, axis=0).sum(axis=0)[classes]
            rows.append(
                [msg("{column}: other levels", column=feature.name), *(Number(s, ".1%") for s in rest)]
            )
        return rows
    if not laws.sharpness[column].all():
        return []
    means, counts = _in_units(laws, feature, column)[0], learner._counts
    deviations = np.where(counts.present[column] > 0, feature.unit * counts.deviations[column], np.nan)
    shown = [
        feature.show(laws.means[column, k])
        if feature.kind == "date" and feature.knots is None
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
    laws: Likelihood, feature: Feature, column: int, classes: NDArray[np.intp], labels: list[str]
) -> Chart:
    means, deviations = (array[classes] for array in _in_units(laws, feature, column))
    gaps = np.linspace(-3.5, 3.5, _POINTS)
    lines = [
        Line(mean + deviation * gaps, np.exp(-(gaps**2) / 2) / (deviation * np.sqrt(2 * np.pi)), group=group)
        for group, (mean, deviation) in enumerate(zip(means, deviations, strict=True))
    ]
    return Chart(_name(feature), Axis(_name(feature)), Axis(msg("Density")), lines, labels)
