"""One naive Bayes prediction, column by column."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voisin.bayes.counting import Floats
from voisin.bayes.describing import class_names
from voisin.decision import decide, threshold_outcome
from voisin.document.blocks import Block, Document, Grid, Paragraph, joined
from voisin.document.charts import Axis, Bars, Chart
from voisin.errors import abridge
from voisin.learner import Case
from voisin.locale import Number, Text, msg, plural

if TYPE_CHECKING:
    from voisin.bayes.naive import NaiveBayes

_MOST_CLASSES = 3
_MOST_COLUMNS = 15
# The exponential of anything larger, or its inverse, does not fit in a float.
_LARGEST_LOG = 700.0


def explain(learner: NaiveBayes, case: Case) -> Document:
    laws, features, names = learner._likelihood, case.legend.features, class_names(learner, case.legend)
    joint, shares = (laws.joint(case.x[np.newaxis], as_shares)[0] for as_shares in (False, True))
    classes = np.lexsort((-joint, -shares, np.arange(len(shares)) != decide(shares, case.legend)))
    classes = classes[:_MOST_CLASSES]
    first, second = classes[0], classes[min(1, len(classes) - 1)]
    terms = laws.terms(case.x)
    # A density is per unit, so it is given per unit of the user's.
    counted = np.count_nonzero(terms, axis=1) > 0
    per_unit = np.log([feature.unit or 1.0 for feature in features]) * counted
    terms, joint = terms - per_unit[:, np.newaxis], joint - per_unit.sum()
    pushes = terms[:, first] - terms[:, second]
    by_size = [column for column in np.argsort(-abs(pushes), kind="stable") if counted[column]]
    shown, rest = by_size[:_MOST_COLUMNS], by_size[_MOST_COLUMNS:]

    def row(name: Text, value: Text, logs: Floats) -> list[Text]:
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
    rows.append([msg("Probability"), "", *(Number(share, ".1%") for share in shares[classes]), ""])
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
    blocks: list[Block] = [
        Grid(
            header,
            rows,
            joined([caption, order], " ") if len(classes) < len(names) else caption,
            frozenset({(len(rows) - 1, 2)}),
        ),
        *threshold_outcome(shares, case.legend),
    ]
    if not counted.all():
        silent = abridge(features[column].name for column in np.flatnonzero(~counted).tolist())
        blocks.append(Paragraph(msg("Not counted, being missing, new or constant: {names}.", names=silent)))
    if shown:
        blocks.append(
            Chart(
                msg('What speaks for "{first}" against "{second}"', first=names[first], second=names[second]),
                Axis(msg("Logarithm of the ratio")),
                Axis(None, [features[column].name for column in shown]),
                [Bars(np.arange(len(shown)), pushes[shown])],
            )
        )
    return Document(msg("The product, column by column"), blocks)


def _power(log: float) -> Text:
    if _LARGEST_LOG < abs(log) < np.inf:
        return joined(["exp(", Number(float(log)), ")"])
    return Number(float(np.exp(log)), ".4g")
