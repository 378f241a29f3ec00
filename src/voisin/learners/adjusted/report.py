"""What a fit of adjusted neighbours found: a few sentences for the summary, and its section of a report."""

from __future__ import annotations

import numpy as np

from voisin.document.blocks import Document, Grid, sentences
from voisin.document.charts import Axis, Bars, Chart
from voisin.learners.adjusted.estimators import AdjustedNeighbors
from voisin.learners.adjusted.fitting import COUNTING_SHARE
from voisin.learners.adjusted.reasons import distance_shares
from voisin.learners.learner import Evidence, Findings
from voisin.locale import Number, msg, plural
from voisin.recipe.legend import Legend

# What a prediction draws on beside the neighbours: the mean, and then each trend.
SOURCES = (msg("Mean of all rows"), msg("Trend: boosted trees"), msg("Trend: column curves"))
_COLUMNS_DRAWN = 15


def findings(learner: AdjustedNeighbors, legend: Legend) -> Findings:
    model, errors = learner._predictor, learner._errors
    if errors is None:
        return Findings()
    weighed = min(model.n_neighbors, len(model.kriging.coordinates))
    counting = plural(
        "A prediction uses only the most similar row.",
        "A prediction weighs up to {n} similar rows, with {share:.0%} of their weight on about "
        "{count} of them.",
        weighed,
        count=errors.counting,
        share=COUNTING_SHARE,
    )
    said = [counting]
    if errors.trend is None:
        said.append(msg("The table has too few rows or too many classes for a trend, so they predict alone."))
    elif errors.mixed >= errors.mean:
        said.append(msg("In validation, the model does no better than a guess that uses no column."))
    else:
        said.append(
            msg(
                "The neighbours alone remove {neighbours:.0%} of the error of a guess that uses no column, "
                "the trend alone {trend:.0%}, and the two together {mixed:.0%}.",
                **{
                    name: max(0.0, 1 - getattr(errors, name) / errors.mean)
                    for name in ("neighbours", "trend", "mixed")
                },
            )
        )
    figures = {
        "neighbors": weighed,
        "neighbors_that_count": errors.counting,
        "neighbors_share": model.mix.neighbours,
        "held_out_rows": errors.rows,
        "error": {
            "mean": errors.mean,
            "neighbors": errors.neighbours,
            "adjusted": errors.adjusted,
            "trend": errors.trend,
            "mix": errors.mixed,
        },
    }
    return Findings(said, figures)


def describe(learner: AdjustedNeighbors, evidence: Evidence) -> Document:
    model, legend = learner._predictor, evidence.legend
    method = msg(
        "The model predicts a row from the training rows most like it. It learns how much each column should "
        "count in that likeness. It also learns a trend, from boosted trees and from one curve for each "
        "column, which adjusts each neighbour's answer for the ways in which that neighbour differs."
    )
    by_feature, sources = distance_shares(model, learner._fit_X), legend.sources()
    names, shares = list(sources), np.array([by_feature[columns].sum() for columns in sources.values()])
    order = np.argsort(-shares, kind="stable")[:_COLUMNS_DRAWN]
    chart = Chart(
        msg("The columns that make two rows alike"),
        Axis(msg("Share of the squared distance"), percent=True),
        Axis(categories=[names[i] for i in order]),
        [Bars(np.arange(len(order)), shares[order])],
    )
    found = sentences(*findings(learner, legend).sentences)
    return Document(learner.title, [method, found, _ways(learner, legend), chart])


def _ways(learner: AdjustedNeighbors, legend: Legend) -> Grid | None:
    errors, mix = learner._errors, learner._predictor.mix
    if errors is None or errors.trend is None:
        return None
    error = msg("Square root of the Brier score") if legend.classes else msg("RMSE")
    ways = [
        (msg("A guess that uses no column"), errors.mean, None),
        (msg("The neighbours alone"), errors.neighbours, mix.plain),
        (msg("The neighbours, adjusted by the trend"), errors.adjusted, mix.adjusted.sum()),
        (msg("The trend alone"), errors.trend, mix.alone.sum()),
        (msg("Their mix, which is the model"), errors.mixed, 1.0),
    ]
    return Grid(
        [msg("Way of predicting"), error, msg("Share of the mix")],
        [
            [name, "" if own is None else Number(own, ",.5g"), "" if share is None else Number(share, ".0%")]
            for name, own, share in ways
        ],
        msg("On {count} training rows, each predicted without its own fold", count=errors.rows),
    )
